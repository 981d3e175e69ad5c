"""One model over two ranks of one thread each, beside one process of one thread. It needs Linux and MPICH."""

import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.models import ModelFile, Models
from bench.process import Argument
from bench.servers import Server, call, server
from bench.serving import NOTICE, PLACES
from bench.table import Table, ratio

LARGE = ModelFile("Qwen3-4B", "Q4_K_M")
REPLY_TOKENS = 64


def report(files: list[ModelFile], models: Models, vicugna: Path, rounds: int) -> None:
    def both(file: ModelFile, stack: ExitStack) -> list[Server]:
        alone: list[Argument] = [vicugna, "serve", models.get(file), "-dev", "none", "-t", 1, "-c", 4096, "-np", 32]
        commands: list[list[Argument]] = [["mpiexec", "-n", 2, *alone, "--split-mode", "mpi"], alone]
        return [stack.enter_context(server(*command)) for command in commands]

    for file in files:
        table = Table(f"Two ranks, {file}", "Measure", "Two ranks", "One process", "Ratio")
        cases: dict[str, Callable[[int], float]] = {"prompt tokens/s": long_prompt}
        cases |= {f"reply tokens/s, {count} at once": partial(clients, count) for count in [32, 8, 2, 1]}
        with ExitStack() as stack:
            servers = both(file, stack)
            for name, case in cases.items():
                timed = [[case(own.port) for own in servers] for _ in range(rounds)]
                speeds = [statistics.median(own) for own in zip(*timed, strict=True)]
                table.row(name, *(f"{speed:.1f}" for speed in speeds), ratio(*speeds))
        with ExitStack() as stack:
            servers = both(LARGE, stack)
            for own in servers:
                call(own.port, "/completion", {"prompt": list(range(300, 428)), "n_predict": 4})
            peaks = [largest_peak(own.process) for own in servers]
            table.row(f"peak MiB of a process, {LARGE}", *(f"{peak / 1024:.0f}" for peak in peaks), ratio(*peaks))


def long_prompt(port: int) -> float:
    start = time.perf_counter()
    reply = call(port, "/completion", {"prompt": NOTICE * 32, "n_predict": 1, "cache_prompt": False})
    return float(reply["tokens_evaluated"] / (time.perf_counter() - start))


def clients(count: int, port: int) -> float:
    def ask(seed: int) -> None:
        body = {"prompt": f"A journey through {PLACES[seed % len(PLACES)]}", "seed": seed, "cache_prompt": False}
        call(port, "/completion", body | {"n_predict": REPLY_TOKENS, "ignore_eos": True})

    start = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(ask, range(count)))
    return count * REPLY_TOKENS / (time.perf_counter() - start)


def largest_peak(process: int) -> int:
    """In KiB, among a process and all below it."""
    folder = Path("/proc", str(process))
    [own] = re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
    children = (folder / "task" / str(process) / "children").read_text().split()
    return max([int(own), *(largest_peak(int(child)) for child in children)])
