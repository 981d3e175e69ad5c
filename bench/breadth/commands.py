"""The cases that are commands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import engines
from bench.accuracy import prose
from bench.breadth.cases import MEDIUM, SMALL, Bench, Case, seconds
from bench.cap import MAPPED, forget
from bench.engines import Engine, Test
from bench.launch import cost
from bench.models import ModelFile
from bench.process import Argument, output
from bench.speed import read_through

SHORT = [*(Test(prompt=tokens) for tokens in [1, 7, 30, 200]), Test(decode=16)]
TESTS = {
    SMALL: [*SHORT, Test(prompt=8000), Test(decode=16, depth=16_000)],
    ModelFile("SmolLM2-135M", "BF16"): SHORT[1:],
    ModelFile("SmolLM2-135M", "F16"): SHORT[3:],
    MEDIUM: SHORT,
    ModelFile("Llama-3-8B", "Q4_K_M"): [Test(prompt=30), Test(decode=8)],
}


def bench_cases(bench: Bench) -> Iterator[Case]:
    def best(engine: Engine, model: Path, test: Test, is_slow: bool) -> float:
        settings = [()] if is_slow else engine.weight_settings
        return (test.prompt + test.decode) / max(engine.speed(model, test, own, bench.threads) for own in settings)

    pair = engines.vicugna(bench.vicugna), engines.llama_cpp(bench.models.llama.tool("llama-bench"))
    for file, tests in TESTS.items():
        read_through(model := bench.models.get(file))
        for test in tests:
            is_long = test.prompt + test.depth > 1000
            ours, theirs = (partial(best, engine, model, test, is_long) for engine in pair)
            yield Case(f"{test}, {file}", ours, theirs, is_long or model.stat().st_size > 1 << 32)
    medium, test = bench.models.get(MEDIUM), Test(decode=16)
    ours, theirs = (partial(best, replace(engine, weight_settings=[MAPPED]), medium, test, False) for engine in pair)
    yield Case(f"{test} with `--repack 0`, {MEDIUM}", ours, theirs)


def tool_cases(bench: Bench) -> Iterator[Case]:
    def case(name: str, command: str, *words: Argument) -> Case:
        programs: list[list[Argument]] = [[bench.vicugna, command], [bench.models.llama.tool(f"llama-{command}")]]
        ours, theirs = (partial(seconds, output, *program, *words) for program in programs)
        return Case(name, ours, theirs)

    def first_token(is_cold: bool, *command: Argument) -> float:
        (forget if is_cold else read_through)(medium)
        return cost(*command, "-m", medium, "-t", bench.threads, "-p", "Why is the sky blue?", "-n", 1).seconds

    medium, original, text = bench.models.get(MEDIUM), bench.models.get(SMALL.original()), bench.scratch / "prose.txt"
    text.write_text(prose(bench.models.llama.source()), "utf-8")
    scored: list[Argument] = ["-m", bench.models.get(SMALL), "-f", text, "--chunks", 2, "-t", bench.threads]
    yield case(f"`perplexity` of 1,024 tokens, {SMALL}", "perplexity", *scored)
    for recipe in ["Q8_0", "Q4_K_M"]:
        target = bench.scratch / "quantized.gguf"
        yield case(f"`quantize` {SMALL.model} to {recipe}", "quantize", original, target, recipe, bench.threads)
    peer: list[Argument] = [bench.models.llama.tool("llama-completion"), "--single-turn", "--no-display-prompt"]
    for state, is_cold in [("cold", True), ("warm", False)]:
        sides = partial(first_token, is_cold, bench.vicugna, "run"), partial(first_token, is_cold, *peer)
        yield Case(f"a {state} start, {MEDIUM}", *sides)
