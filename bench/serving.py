"""Whole requests to each server, timed from outside."""

import json
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bench.models import ModelFile, Models
from bench.process import Argument, BenchError, note
from bench.table import Table, ratio

NOTICE = (
    "The library will close at six on Friday for repairs to the roof. Books that are due that day may be returned on "
    "Monday without a fine. The reading group meets in the town hall instead, and the children's hour moves to "
    "Saturday morning. We hope to open the upper floor again by the end of the month."
)
FUNCTION = "def mean(xs):\n    total = 0\n    for x in xs:\n        total += x\n    return total / len(xs)\n"
KINDS = {
    "chat": "What should I think about before getting a dog?",
    "code": "Write a Python class for a stack, with push, pop, peek and is_empty.",
    "sums": "A shop sells 12 apples at 3 dollars each and 7 pears at 4 dollars each. Work out the total step by step.",
    "summary": f"Summarise this notice in three bullet points:\n\n{NOTICE}",
    "edit": f"Rename xs to values, and add type hints:\n\n```python\n{FUNCTION}```",
}
PLACES = ["Norway", "Peru", "Kenya", "Japan", "Canada", "Egypt", "India", "Italy"]
REPLY_TOKENS = 96
TOGETHER = f"{len(PLACES)} clients together"
NGRAM = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "3"]
PATIENCE = 600


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int) -> None:
    peer: list[Argument] = [models.llama.tool("llama-server"), "-np", len(PLACES), "-kvu"]
    for file in files:
        flags: list[Argument] = ["-m", models.get(file), "-t", threads, "-c", 4096, "--offline"]
        with server(vicugna, "serve", *flags) as port:
            ours, (cold, warm) = speeds(port), turns(port)
        with server(vicugna, "serve", "--spec-type", "none", *flags) as port:
            plain = speeds(port)
        peers = []
        for setting in [[], NGRAM]:
            with server(*peer, *setting, *flags) as port:
                peers.append(speeds(port))
        columns = ["Requests", "Vicugna", "without drafts", "llama-server", "To llama-server"]
        table = Table(f"Reply tokens per second of whole requests, {file}", *columns)
        for name in ours:
            best = max(speed[name] for speed in peers)
            table.row(name, *(f"{speed:.1f}" for speed in (ours[name], plain[name], best)), ratio(ours[name], best))
        print(f"\nThe next turn of a long chat starts in {warm:.2f} s, {warm / cold:.1%} of the first's {cold:.1f} s.")


def speeds(port: int) -> dict[str, float]:
    def speed(*questions: str) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(len(questions)) as clients:
            replies = list(clients.map(lambda question: ask(port, [question], REPLY_TOKENS), questions))
        return float(sum(reply["usage"]["completion_tokens"] for reply in replies) / (time.perf_counter() - start))

    ask(port, ["Hello"], 8)
    alone = {kind: speed(question) for kind, question in KINDS.items()}
    together = speed(*(f"Tell me about a journey through {place}." for place in PLACES))
    return {**alone, "geometric mean": statistics.geometric_mean(alone.values()), TOGETHER: together}


def turns(port: int) -> tuple[float, float]:
    """The seconds to the first token of a chat of about 2,000 tokens, and of its next turn."""
    chat = ["\n".join(f"{number}. {NOTICE}" for number in range(29))]
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        reply = ask(port, chat, 1)
        seconds.append(time.perf_counter() - start)
        chat += [reply["choices"][0]["message"]["content"], "When does the reading group meet?"]
    return seconds[0], seconds[1]


def ask(port: int, texts: list[str], tokens: int) -> Any:
    messages = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
    return call(port, "/v1/chat/completions", {"messages": messages, "max_tokens": tokens, "temperature": 0})


def call(port: int, path: str, body: object = None) -> Any:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
    with connection.getresponse() as response:
        if response.status != 200:
            raise BenchError(f"{path} answered {response.status}: {response.read().decode()}")
        return json.load(response)


@contextmanager
def server(*command: Argument) -> Iterator[int]:
    """Runs a server on loopback, and gives its port once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    note(f"  {' '.join(words)}")
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={}) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    raise BenchError(f"{words[0]} ended with status {process.returncode}")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def is_ready(port: int) -> bool:
    with suppress(OSError, BenchError):
        return bool(call(port, "/health"))
    return False
