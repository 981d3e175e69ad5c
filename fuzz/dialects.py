"""Sends a server changed requests of each dialect. Each must be answered or refused, promptly and in bounded memory."""

import copy
import json
import random
import sys
import time
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from bench.servers import server

ROOT = Path(__file__).parent.parent
PATIENCE, MOST_PAGES = 10, (2 << 30) // 4096
REQUESTS: list[list[Any]] = json.loads((ROOT / "fuzz/seeds/dialects.json").read_text("utf-8"))
NUMBERS = [0, 1, -1, 2, 255, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1, -(2**63), 0.5, 1e-40, 1e38, 1e308, -1e308]
TEXTS = ["", " ", "\0", "é🦀", "<|im_end|>", "{{ a }}", "{", "#", "a" * 5000]
ODDITIES: list[Any] = [None, True, False, [], {}, [[]], [None], *NUMBERS, *TEXTS]


def places(value: Any) -> list[tuple[Any, Any]]:
    """Each container within a value, with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *places(value[key])]]


ENTRIES = [(key, owner[key]) for _, body in REQUESTS for owner, key in places(body)]


def change(body: Any, dice: random.Random) -> None:
    owner, key = dice.choice(places(body))
    name, known = copy.deepcopy(dice.choice(ENTRIES))
    match dice.randrange(5):
        case 0:
            owner[key] = copy.deepcopy(dice.choice(ODDITIES))
        case 1:
            owner[key] = known
        case 2 if len(owner) > 1:
            owner.pop(key)
        case _ if isinstance(owner, list):
            owner.insert(key, copy.deepcopy(dice.choice([known, *owner])))
        case _:
            dice.choice([owner, body])[str(name)] = dice.choice([known, dice.choice(NUMBERS)])


def fault(port: int, path: str, body: Any) -> str | None:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("POST", path, json.dumps(body))
        with connection.getresponse() as response:
            text = response.read().decode()
            return text if response.status == 500 or response.status > 501 else None
    except (OSError, HTTPException, UnicodeError) as error:
        return repr(error)


def main(seconds: float) -> int:
    dice, end, runs, faults = random.Random(), time.monotonic() + seconds, 0, 0
    model = ROOT / "crates/models/tests/fixtures/chat.gguf"
    with server(ROOT / "target/debug/vicugna", "serve", model, "-dev", "none", "-t", 1, "-c", 1024, "-n", 3) as own:
        while time.monotonic() < end and faults < 10:
            path, body = copy.deepcopy(dice.choice(REQUESTS))
            for _ in range(dice.randint(1, 4)):
                change(body, dice)
            pages = int(Path(f"/proc/{own.process}/statm").read_text().split()[1])
            problem = "too much memory" if pages > MOST_PAGES else fault(own.port, path, body)
            runs, faults = runs + 1, faults + bool(problem)
            if problem:
                print(path, json.dumps(body), problem, sep="\n", flush=True)
    print(f"{runs} requests, {faults} faults")
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
