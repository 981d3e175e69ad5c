"""Runs other programs. Standard output is kept for the tables, so everything else goes to standard error."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

Argument = str | int | Path

LINES_OF_LOG = 20


class BenchError(Exception):
    """A failure that is told to the user without a traceback."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(*command: Argument) -> None:
    """Runs a long step of the set-up, showing its progress."""
    words = [str(word) for word in command]
    note(f"$ {shlex.join(words)}")
    if status := subprocess.run(words, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
        raise BenchError(f"`{shlex.join(words)}` ended with status {status}")


def output(*command: Argument) -> str:
    """What a program prints. Its log is shown only if it fails."""
    words = [str(word) for word in command]
    # Every engine would take these for flags.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_ARG_")}
    result = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", env=variables
    )
    if result.returncode:
        log = "\n".join(result.stderr.splitlines()[-LINES_OF_LOG:])
        raise BenchError(f"`{shlex.join(words)}` ended with status {result.returncode}:\n{log}")
    return result.stdout
