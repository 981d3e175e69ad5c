"""Whole requests to each server, timed from outside."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.models import ModelFile, Models
from bench.process import Argument
from bench.servers import call, server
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
DRAFT_MODEL = ModelFile("SmolLM2-135M", "Q8_0")


def report(files: list[ModelFile], models: Models, vicugna: Path, threads: int, rounds: int) -> None:
    for file in files:
        flags: list[Argument] = ["-m", models.get(file), "-t", threads, "-c", 4096, "--offline"]
        ours: list[Argument] = [vicugna, "serve", *flags]
        peer: list[Argument] = [models.llama.tool("llama-server"), "-np", len(PLACES), "-kvu", *flags]
        drafter: list[Argument] = ["--spec-type", "draft-simple", "-md", models.get(DRAFT_MODEL)]
        commands = [ours, [*ours, "--spec-type", "none"], [*ours, *drafter], peer, [*peer, *NGRAM], [*peer, *drafter]]
        with ExitStack() as servers:
            ports = [servers.enter_context(server(*command)).port for command in commands]
            print_speeds(file, ports, rounds)
            cold, warm = turns(ports[0])
        print(f"\nThe next turn of a long chat starts in {warm:.2f} s, {warm / cold:.1%} of the first's {cold:.1f} s.")


def print_speeds(file: ModelFile, ports: list[int], rounds: int) -> None:
    """The servers take turns, so that a change in the machine's load falls on all alike."""

    def medians(*questions: str) -> list[float]:
        timed = [[speed(port, questions) for port in ports] for _ in range(rounds)]
        return [statistics.median(own) for own in zip(*timed, strict=True)]

    def row(name: str, speeds: list[float]) -> list[float]:
        table.row(name, *(f"{speed:.1f}" for speed in speeds), ratio(speeds[0], max(speeds[3:])))
        return speeds

    for port in ports:
        ask(port, ["Hello"], 8)
    columns = ["Requests", "Vicugna", "no drafts", "-md", "llama-server", "n-grams", "-md", "To its best"]
    table = Table(f"Reply tokens per second of whole requests, {file}", *columns)
    alone = [row(kind, medians(question)) for kind, question in KINDS.items()]
    row("geometric mean", [statistics.geometric_mean(own) for own in zip(*alone, strict=True)])
    row(TOGETHER, medians(*(f"Tell me about a journey through {place}." for place in PLACES)))


def speed(port: int, questions: tuple[str, ...]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(questions)) as clients:
        replies = list(clients.map(lambda question: ask(port, [question], REPLY_TOKENS, cached=False), questions))
    return float(sum(reply["usage"]["completion_tokens"] for reply in replies) / (time.perf_counter() - start))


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


def ask(port: int, texts: list[str], tokens: int, *, cached: bool = True) -> Any:
    messages = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
    request = {"messages": messages, "max_tokens": tokens, "temperature": 0, "cache_prompt": cached}
    return call(port, "/v1/chat/completions", request)
