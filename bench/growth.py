"""How time and memory grow when a request is ten times as large."""

from collections.abc import Callable
from pathlib import Path

from bench.breadth.cases import seconds
from bench.breadth.routes import CHATS, FIXED, QUESTION, Body, schema, send, turns
from bench.models import ModelFile, Models
from bench.ranks import largest_peak
from bench.servers import server
from bench.serving import NOTICE
from bench.table import Table, ratio

ONE_TOKEN: Body = FIXED | {"messages": QUESTION, "max_tokens": 1, "ignore_eos": False}


def tools(count: int) -> list[Body]:
    return [{"type": "function", "function": {"name": f"tool_{n}", "parameters": schema(5)}} for n in range(count)]


CASES: list[tuple[str, int, str, Callable[[int], list[Body]]]] = [
    ("tokens of prompt", 800, "/completion", lambda size: [FIXED | {"prompt": [100] * size, "max_tokens": 1}]),
    ("tokens of reply", 200, "/completion", lambda size: [FIXED | {"prompt": "Hello", "max_tokens": size}]),
    ("bytes to tokenize", 10**6, "/tokenize", lambda size: [{"content": NOTICE * (size // len(NOTICE))}]),
    ("letters in one word", 10**5, "/tokenize", lambda size: [{"content": "a" * size}]),
    ("turns", 200, f"{CHATS}/input_tokens", lambda size: [turns(size)]),
    ("tools", 100, f"{CHATS}/input_tokens", lambda size: [{"messages": QUESTION, "tools": tools(size)}]),
    ("fields of a schema", 200, CHATS, lambda size: [ONE_TOKEN | {"json_schema": schema(size)}]),
    ("prompts in a request", 12, "/v1/completions", lambda size: [FIXED | {"prompt": ["Hello"] * size}]),
    ("requests at once", 25, CHATS, lambda size: [ONE_TOKEN] * size),
]


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int) -> None:
    for file in files:
        columns = ["Request", "ms", "At ten times", "Ratio", "More MiB", "At ten times"]
        table = Table(f"Growth, {file}", *columns)
        for name, size, path, bodies in CASES:
            with server(vicugna, "serve", models.get(file), "-t", threads, "-dev", "none") as own:
                send(own.port, path, bodies(2))
                idle, times, peaks = largest_peak(own.process), [], []
                for scale in [1, 10]:
                    times.append(1e3 * seconds(send, own.port, path, bodies(scale * size)))
                    peaks.append(f"{(largest_peak(own.process) - idle) / 1024:.0f}")
            table.row(f"{size:,} {name}", *(f"{time:,.0f}" for time in times), ratio(times[1], times[0]), *peaks)
