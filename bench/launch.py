"""Launch to first token, and peak memory, for a short chat with each engine's defaults."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from bench import stopwatch
from bench.models import ModelFile, Models
from bench.process import Argument, output
from bench.table import Table, ratio

CHAT: list[Argument] = ["-p", "Why is the sky blue?", "-n", 32, "--seed", 1]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int, rounds: int) -> None:
    commands: list[list[Argument]] = [
        [vicugna, "run"],
        [models.llama.tool("llama-completion"), "--single-turn", "--no-display-prompt"],
    ]
    table = Table("Launch and memory", "Model", "Measure", "Vicugna", "llama.cpp", "To llama.cpp")
    for file in files:
        model = models.get(file)
        size = model.stat().st_size
        # One round more than asked, since the first may have to read the file and the programs from the disk.
        runs = [[cost(*command, "-m", model, "-t", threads, *CHAT) for command in commands] for _ in range(rounds + 1)]
        by_engine = list(zip(*runs, strict=True))
        seconds = [min(run.seconds for run in own) for own in by_engine]
        peaks = [max(run.peak_bytes for run in own) for own in by_engine]
        table.row(str(file), "launch to first token", *(f"{time:.2f} s" for time in seconds), ratio(*seconds))
        cells = (f"{peak / 2**20:.0f} MiB ({ratio(peak, size)} the file)" for peak in peaks)
        table.row(str(file), "peak memory", *cells, ratio(*peaks))


def cost(*command: Argument) -> Cost:
    return Cost(*json.loads(output(sys.executable, stopwatch.__file__, *command)))
