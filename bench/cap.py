"""Speed with less memory than the model takes, in a Linux control group inside the caller's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench.engines import Engine, Test
from bench.models import ModelFile, Models
from bench.process import BenchError
from bench.table import Table, ratio

SHARE = 0.7
# With its weights repacked, llama.cpp does not fit.
MAPPED = ("--repack", "0")


def report(
    files: list[ModelFile], models: Models, engines: list[Engine], tests: list[Test], threads: int, rounds: int
) -> None:
    if not files:
        return
    table = Table(
        f"Tokens per second in {SHARE:.0%} of the file's size", "Model", "Test", "Vicugna", "llama.cpp", "To llama.cpp"
    )
    for file in files:
        model = models.get(file)
        for test in tests:
            speeds = [0.0, 0.0]
            for _ in range(rounds):
                for index, (engine, setting) in enumerate(zip(engines, [(), MAPPED], strict=True)):
                    forget(model)
                    with capped(engine, int(SHARE * model.stat().st_size)) as inside:
                        speeds[index] = max(speeds[index], inside.speed(model, test, setting, threads))
            table.row(str(file), str(test), *(f"{speed:.1f}" for speed in speeds), ratio(*speeds))


def forget(path: Path) -> None:
    """Pages that are cached already would not count against the group."""
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def capped(engine: Engine, most: int) -> Iterator[Engine]:
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    is_old = "memory" in own
    parent = "/sys/fs/cgroup/memory" + own["memory"] if is_old else "/sys/fs/cgroup" + own[""]
    group = Path(parent, f"vicugna-bench-{os.getpid()}")
    try:
        group.mkdir()
        try:
            (group / ("memory.limit_in_bytes" if is_old else "memory.max")).write_text(str(most))
            yield replace(
                engine, command=("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group, *engine.command)
            )
        finally:
            group.rmdir()
    except PermissionError as error:
        raise BenchError(f"this section needs the right to limit memory in a group under {parent}") from error
