"""The engines behind one interface: each has a llama-bench, with its own dialect and settings."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.process import Argument, output

Setting = tuple[str, ...]


@dataclass(frozen=True)
class Test:
    """Reading a prompt, or decoding after `depth` tokens."""

    prompt: int = 0
    decode: int = 0
    depth: int = 0

    def __str__(self) -> str:
        return f"pp{self.prompt}" if self.prompt else f"tg{self.decode}" + (f" @ d{self.depth}" if self.depth else "")


def llama_flags(test: Test) -> list[Argument]:
    if test.prompt:
        return ["-p", test.prompt, "-n", 0]
    return ["-p", 0, "-n", test.decode, "-d", test.depth]


def ik_flags(test: Test) -> list[Argument]:
    if test.depth:
        return ["-p", 0, "-n", 0, "-gp", f"{test.depth},{test.decode}"]
    # Its own warm-up is one token, where llama.cpp's is the whole prompt.
    return ["-p", f"{test.prompt},{test.prompt}" if test.prompt else 0, "-n", test.decode]


@dataclass(frozen=True)
class Engine:
    name: str
    command: tuple[Argument, ...]
    flags: Callable[[Test], list[Argument]] = llama_flags
    weight_settings: Sequence[Setting] = ((),)
    attention_settings: Sequence[Setting] = ((),)

    def speed(self, model: Path, test: Test, setting: Setting, threads: int) -> float:
        """Tokens per second in one launch."""
        report = output(*self.command, "-m", model, "-t", threads, "-r", 1, "-o", "json", *self.flags(test), *setting)
        return float(json.loads(report)[-1]["avg_ts"])


def vicugna(command: Path) -> Engine:
    return Engine("Vicugna", (command, "bench", "-dev", "none"))


def llama_cpp(bench: Path) -> Engine:
    return Engine("llama.cpp", (bench,), llama_flags, each("--repack", "0", "1"), each("-fa", "on", "off"))


def ik_llama_cpp(bench: Path) -> Engine:
    return Engine("ik_llama.cpp", (bench,), ik_flags, each("-rtr", "0", "1"), each("-fa", "1", "0"))


def each(flag: str, *values: str) -> tuple[Setting, ...]:
    return tuple((flag, value) for value in values)
