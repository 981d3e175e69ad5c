"""The model files. llama.cpp's own tools make them all, so no engine is timed on a file of our making."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from bench import random_weights
from bench.llama_cpp import LlamaCpp
from bench.process import BenchError, note
from bench.shapes import SHAPES

REPOSITORIES = {f"SmolLM2-{size}": f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ["135M", "360M", "1.7B"]}
REPOSITORIES["all-MiniLM-L6-v2"] = "sentence-transformers/all-MiniLM-L6-v2"
ORIGINAL = "BF16"


class ModelFile(NamedTuple):
    model: str
    recipe: str

    def __str__(self) -> str:
        return f"{self.model}{' shapes' if self.model in SHAPES else ''} {self.recipe}"

    def original(self) -> "ModelFile":
        return ModelFile(self.model, ORIGINAL)


@dataclass(frozen=True)
class Models:
    """A folder of files named MODEL-RECIPE.gguf."""

    folder: Path
    llama: LlamaCpp

    def get(self, file: ModelFile) -> Path:
        """The file's path, after making it if the folder lacks it."""
        path = self.folder / f"{file.model}-{file.recipe}.gguf"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".partial")
            self.make(file, unfinished)
            unfinished.rename(path)
        return path

    def make(self, file: ModelFile, target: Path) -> None:
        note(f"making {file}")
        quantize = partial(self.llama.quantize, recipe=file.recipe)
        if file.model in SHAPES:
            random_weights.write(file.model, target, quantize)
        elif file.recipe != ORIGINAL:
            quantize(self.get(file.original()), target)
        elif file.model in REPOSITORIES:
            folder = snapshot_download(REPOSITORIES[file.model], allow_patterns=["*.json", "*.txt", "*.safetensors"])
            self.llama.convert(Path(folder), target)
        else:
            known = ", ".join([*REPOSITORIES, *SHAPES])
            raise BenchError(f"{self.folder} has no {file.model}-{ORIGINAL}.gguf, and only these can be made: {known}")
