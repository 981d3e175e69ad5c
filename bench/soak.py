"""Many clients of every kind for a long time. Each reply must be the one that its request gets alone."""

import json
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bench.models import ModelFile, Models
from bench.process import BenchError, output
from bench.servers import PATIENCE, server
from bench.serving import KINDS, NOTICE
from bench.table import Table

CLIENTS = 32
HANG_UPS = 0.2
# Small, so that the cache is soon full and always being reused.
CACHE_MIB = 128
SPANS = 5
PLACE = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}
# What differs between two answers to one request, and the counts of cached tokens.
INCIDENTAL = {"id", "call_id", "item_id", "created", "created_at", "timings", "usage"}

Request = tuple[str, dict[str, Any]]


def requests() -> list[Request]:
    made: list[Request] = []
    for seed, question in enumerate([*KINDS.values(), *(f"{NOTICE * size} When is it?" for size in [2, 9])]):
        chat = {"messages": [{"role": "user", "content": question}]}
        tool = {"name": "visit", "input_schema": PLACE}
        kinds: list[Request] = [
            ("/v1/chat/completions", chat | {"logprobs": True}),
            ("/v1/chat/completions", chat | {"json_schema": PLACE}),
            ("/v1/messages", chat | {"tools": [tool], "tool_choice": {"type": "any"}}),
            ("/v1/responses", {"input": question, "instructions": f"You are clerk {seed}."}),
            ("/completion", {"prompt": question, "repeat_penalty": 1.1}),
        ]
        shared = {"seed": seed, "max_tokens": 24 + 8 * seed}
        made += [(path, body | shared | {"stream": stream}) for path, body in kinds for stream in [False, True]]
    return made


def answer(port: int, request: Request, hang_up_after: float | None = None) -> tuple[int, list[Any]] | None:
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("POST", request[0], json.dumps(request[1]))
        if hang_up_after is not None:
            time.sleep(hang_up_after)
            return None
        with connection.getresponse() as response:
            found = re.findall(r"^(?:data: )?(\{.*)$", response.read().decode(), re.MULTILINE)
            return response.status, [json.loads(text, object_hook=essential) for text in found]


def essential(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in INCIDENTAL}


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int, minutes: float) -> None:
    for file in files:
        with server(vicugna, "serve", models.get(file), "-t", threads, "-c", 2048, "-cram", CACHE_MIB) as running:
            table = Table(f"{CLIENTS} clients, {file}", "Minutes", "Right", "Wrong", "Errors", "Hung up", "Memory, MiB")
            alone = [(request, answer(running.port, request)) for request in requests()]
            for span in range(1, SPANS + 1):
                end = time.monotonic() + minutes * 60 / SPANS
                with ThreadPoolExecutor(CLIENTS) as pool:
                    clients = [
                        pool.submit(client, running.port, alone, span * CLIENTS + seed, end) for seed in range(CLIENTS)
                    ]
                counts = sum((done.result() for done in clients), Counter[str]())
                kibibytes = int(output("ps", "-o", "rss=", "-p", running.process))
                cells = [counts[name] for name in ["right", "wrong", "error", "hung up"]] + [kibibytes // 1024]
                table.row(f"{minutes * span / SPANS:g}", *map(str, cells))
                if counts["wrong"] or counts["error"]:
                    raise BenchError("a request got another answer than it gets alone")


def client(port: int, alone: list[tuple[Request, Any]], seed: int, end: float) -> Counter[str]:
    dice, counts = random.Random(seed), Counter[str]()
    while time.monotonic() < end:
        request, expected = dice.choice(alone)
        got = answer(port, request, dice.uniform(0, 4) if dice.random() < HANG_UPS else None)
        counts["hung up" if got is None else "error" if got[0] != 200 else "right" if got == expected else "wrong"] += 1
    return counts
