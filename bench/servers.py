"""Starts servers on loopback, and calls them."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from typing import Any, NamedTuple

from bench.process import Argument, BenchError, note

PATIENCE = 600


class Server(NamedTuple):
    port: int
    process: int


def call(port: int, path: str, body: object = None) -> Any:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
    with connection.getresponse() as response:
        if response.status != 200:
            raise BenchError(f"{path} answered {response.status}: {response.read().decode()}")
        return json.load(response)


@contextmanager
def server(*command: Argument) -> Iterator[Server]:
    """Runs a server on loopback, and gives it once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    note(f"  {' '.join(words)}")
    variables = {"PATH": os.environ["PATH"]}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=variables) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    raise BenchError(f"{words[0]} ended with status {process.returncode}")
                time.sleep(0.01)
            yield Server(port, process.pid)
        finally:
            process.terminate()


def is_ready(port: int) -> bool:
    with suppress(OSError, BenchError):
        return bool(call(port, "/health"))
    return False
