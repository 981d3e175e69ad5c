"""The command line, and the files that each section uses by default."""

import argparse
import os
from itertools import product
from pathlib import Path

from bench.models import ModelFile

QUANTIZED = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]
FORMATS = ["F32", "F16", "BF16", *QUANTIZED, "Q5_1", "Q5_0", "Q4_1", "IQ4_NL", "IQ4_XS", "Q3_K_M", "Q2_K"]
TIMED = [
    *(ModelFile("SmolLM2-1.7B", recipe) for recipe in ["Q4_K_M", "Q4_0", "Q8_0"]),
    ModelFile("SmolLM2-360M", "Q8_0"),
    ModelFile("Qwen3-0.6B", "Q4_K_M"),
]
DEFAULT_FILES = {
    "prompt": TIMED,
    "decode": TIMED,
    "depth": [ModelFile("Qwen3-0.6B", "Q4_K_M")],
    "cap": [ModelFile("Qwen3-30B-A3B", "Q4_K_M")],
    "launch": [ModelFile("SmolLM2-1.7B", "Q4_K_M")],
    "serve": [ModelFile("SmolLM2-1.7B", "Q4_K_M")],
    "embed": [ModelFile("all-MiniLM-L6-v2", "Q8_0")],
    "soak": [ModelFile("SmolLM2-135M", "Q8_0")],
    "download": [ModelFile("SmolLM2-1.7B", "Q4_K_M")],
    "accuracy": [ModelFile("SmolLM2-360M", recipe) for recipe in FORMATS],
    "quantize": [ModelFile("SmolLM2-360M", recipe) for recipe in QUANTIZED],
    "ranks": [ModelFile("SmolLM2-1.7B", "Q4_K_M")],
    "breadth": [ModelFile("SmolLM2-135M", "Q4_K_M")],
    "growth": [ModelFile("SmolLM2-135M", "Q4_K_M")],
    "files": TIMED,
}
GROUPS = {
    "speed": ["prompt", "decode", "depth"],
    "all": [name for name in DEFAULT_FILES if name not in ("cap", "ranks", "growth", "files")],
}


class Options(argparse.Namespace):
    sections: list[list[str]]
    models: list[str] | None
    recipes: list[str] | None
    threads: int
    prompt: int
    decode: int
    depth: int
    rounds: int
    depth_rounds: int
    all_settings: bool
    minutes: int
    chunks: int
    text: Path | None
    avx2: bool
    cache: Path
    models_dir: Path | None
    llama_cpp: Path | None
    ik: Path | None
    openvino: bool
    vicugna: Path | None

    def files(self, section: str) -> list[ModelFile]:
        """Empty if the section was not asked for."""
        if not any(section in group for group in self.sections):
            return []
        defaults = DEFAULT_FILES[section]
        if not (self.models or self.recipes):
            return defaults
        models = self.models or dict.fromkeys(file.model for file in defaults)
        recipes = self.recipes or dict.fromkeys(file.recipe for file in defaults)
        return [ModelFile(model, recipe.upper()) for model, recipe in product(models, recipes)]


def parse() -> Options:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vicugna-bench")
    parser = argparse.ArgumentParser("bench/run", description="Vicugna beside its peers. See docs/benchmarks.md.")
    add = parser.add_argument
    names = ", ".join([*GROUPS, *DEFAULT_FILES])
    add("sections", nargs="*", type=section, default=[GROUPS["speed"]], help=f"{names} (default: speed)")
    add("-m", "--models", type=listed, metavar="A,B", help="in place of each section's models")
    add("-q", "--recipes", type=listed, metavar="A,B", help="in place of each section's llama-quantize types")
    for flags, default, meaning in [
        (["-t", "--threads"], 2, "threads of every engine"),
        (["-p", "--prompt"], 512, "tokens in the prompt"),
        (["-n", "--decode"], 32, "tokens to decode"),
        (["-d", "--depth"], 4096, "tokens before those decoded in the depth section"),
        (["-r", "--rounds"], 2, "turns that each engine gets at a case"),
        (["--depth-rounds"], 1, "the same in the depth section"),
        (["--minutes"], 10, "the length of the soak"),
        (["--chunks"], 8, "chunks of 512 tokens for KL divergence"),
    ]:
        add(*flags, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add("--all-settings", action="store_true", help="try every combination of the peers' settings on every case")
    add("--text", type=existing, metavar="FILE", help="for KL divergence (default: prose from llama.cpp's manual)")
    add("--avx2", action="store_true", help="compile llama.cpp for AVX2 alone, and set VICUGNA_ISA=avx2")
    add("--cache", type=Path, default=cache, metavar="DIR", help="for llama.cpp and the models (default: %(default)s)")
    add("--models-dir", type=Path, metavar="DIR", help="holds MODEL-RECIPE.gguf; missing files are made there")
    add("--llama-cpp", type=existing, metavar="DIR", help="a CMake build folder of llama.cpp, used as it is")
    add("--ik", type=existing, metavar="FILE", help="the llama-bench of ik_llama.cpp, as a second peer")
    add("--openvino", action="store_true", help="our OpenVINO back end on the CPU, as a further peer")
    add("--vicugna", type=existing, metavar="DIR", help="holds vicugna and examples/limits, used as they are")
    return parser.parse_intermixed_args(namespace=Options())


def section(name: str) -> list[str]:
    if name not in GROUPS and name not in DEFAULT_FILES:
        raise ValueError(name)
    return GROUPS.get(name, [name])


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()
