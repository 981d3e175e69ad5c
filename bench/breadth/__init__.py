"""Every feature beside llama.cpp, in one table with the worst first."""

import statistics
from pathlib import Path

from bench.breadth.cases import Bench
from bench.breadth.commands import bench_cases, tool_cases
from bench.breadth.routes import route_cases
from bench.models import Models
from bench.process import note
from bench.table import Table, ratio


def report(models: Models, vicugna: Path, threads: int, rounds: int, scratch: Path) -> None:
    bench, rows = Bench(models, vicugna, threads, scratch), []
    for cases in [route_cases, tool_cases, bench_cases]:
        for case in cases(bench):
            timed = [(case.ours(), case.theirs()) for _ in range(1 if case.is_slow else rounds)]
            ours, theirs = (min(own) for own in zip(*timed, strict=True))
            rows.append((theirs / ours, case.name, ours, theirs))
            note(f"  {case.name}: {ours * 1e3:.1f} ms, {ratio(theirs, ours)}")
    table = Table("Milliseconds for each feature", "Case", "Vicugna", "llama.cpp", "As fast")
    for _, name, ours, theirs in sorted(rows):
        table.row(name, f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", ratio(theirs, ours))
    for kind in ["pp", "tg"]:
        mean = statistics.geometric_mean(gain for gain, name, *_ in rows if name.startswith(kind))
        table.row(f"geometric mean of {kind}", "", "", ratio(mean, 1))
