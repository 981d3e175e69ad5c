"""Downloads from a hub on loopback, beside `huggingface_hub`, and starts from the cache beside starts from a path."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.mock_hub import Hub, running
from bench.models import ModelFile, Models
from bench.process import Argument
from bench.table import Table, ratio

REPOSITORY = "owner/repo"
STARTS_IN_A_ROUND = 10
# Its own time, without that of starting Python.
PEER = """
import sys, time
from huggingface_hub import hf_hub_download
start = time.perf_counter()
hf_hub_download(*sys.argv[1:])
print(time.perf_counter() - start)
"""


def report(files: list[ModelFile], models: Models, vicugna: Path, rounds: int, scratch: Path) -> None:
    for file in files:
        path, home = models.get(file), scratch / "home"
        with running(Hub({REPOSITORY: {path.name: path}})) as hub:
            variables = {"HF_ENDPOINT": hub.url, "HF_HOME": str(home)}
            theirs, ours = [], []
            # The first round also has the mock hash the file.
            for _ in range(rounds + 1):
                shutil.rmtree(home, ignore_errors=True)
                theirs.append(float(timed(variables, sys.executable, "-c", PEER, REPOSITORY, path.name)[1]))
                shutil.rmtree(home)
                seconds, cached = timed(variables, vicugna, "pull", REPOSITORY)
                ours.append(seconds)
        table = Table(f"Downloading and starting, {file}", "Measure", "Vicugna", "Beside", "Its figure", "Ratio")
        speeds = [path.stat().st_size / 1e6 / statistics.median(seconds[1:]) for seconds in (ours, theirs)]
        table.row("download, MB/s", f"{speeds[0]:.0f}", "huggingface_hub", f"{speeds[1]:.0f}", ratio(*speeds))

        start: list[Argument] = [vicugna, "run", "--offline", "-p", "Hi", "-n", 1]
        pairs = [
            [timed(variables, *start, name)[0] for name in (REPOSITORY, cached)]
            for _ in range(rounds * STARTS_IN_A_ROUND)
        ]
        by_name, by_path = (1e3 * statistics.median(own) for own in zip(*pairs, strict=True))
        table.row("offline start, ms", f"{by_name:.0f}", "from its path", f"{by_path:.0f}", ratio(by_name, by_path))


def timed(variables: dict[str, str], *command: Argument) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(
        [*map(str, command)], env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, done.stdout.strip()
