"""Starts servers, and calls them. `run` gives these tests a network of their own, since `mpiexec` listens widely."""

import json
import os
import re
import signal
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[4]
BINARY = ROOT / "target/debug/vicugna"
MODELS = ROOT / "crates/models/tests/fixtures"
VARIABLES = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1", "LLAMA_ARG_DEVICE": "cpu"}
PORT = 8080


def request(path, body=None):
    data = json.dumps(body).encode() if body else None
    own = urllib.request.Request(f"http://127.0.0.1:{PORT}{path}", data, {"Content-Type": "application/json"})
    return urllib.request.urlopen(own, timeout=60)


def call(path, body=None):
    with request(path, body) as response:
        return json.load(response)


def events(response):
    return [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]


@contextmanager
def running(*command, ready="/health"):
    """Gives the process, whose `log` grows. Nothing that it started outlives it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(map(str, command), env=VARIABLES, text=True, start_new_session=True, **pipes) as process:
        process.log = []
        threading.Thread(target=lambda: [process.log.append(line) for line in process.stdout], daemon=True).start()
        try:
            for _ in range(600):
                assert process.poll() is None, "".join(process.log)
                with suppress(OSError), request(ready):
                    break
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def logged(process, pattern):
    return re.findall(pattern, "".join(process.log))
