"""What the cases share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.models import ModelFile, Models

SMALL = ModelFile("SmolLM2-135M", "Q4_K_M")
MEDIUM = ModelFile("SmolLM2-1.7B", "Q4_K_M")


class Bench(NamedTuple):
    models: Models
    vicugna: Path
    threads: int
    scratch: Path


class Case(NamedTuple):
    """Each side gives its seconds."""

    name: str
    ours: Callable[[], float]
    theirs: Callable[[], float]
    is_slow: bool = False


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start
