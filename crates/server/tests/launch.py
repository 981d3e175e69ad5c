"""Starts the built binary for a class of tests: `cargo build`, then `python -m unittest` in this folder."""

import re
import subprocess
import threading
import time
import unittest
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[3]
MODELS = ROOT / "crates/models/tests/fixtures"
KEY = "key"
SKY = "Why is the sky blue?"
ANSWER = "The sky is blue because air scatters blue light more than red light."
# The tiny model has not learnt to think, so this template opens the block for it.
THINKING_TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}<think>\n"


def serve(tests: type[unittest.TestCase], *flags: str | Path) -> str:
    """The server's address, once it is ready."""
    command = [ROOT / "target/debug/vicugna", "serve", *flags, "--port", "0", "--temp", "0", "--api-key", KEY]
    variables = {"HF_HUB_OFFLINE": "1", "HF_HOME": "absent"}
    server = tests.enterClassContext(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables))
    log = threading.Thread(target=server.stderr.read)
    url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))
    log.start()
    tests.addClassCleanup(log.join)
    tests.addClassCleanup(server.terminate)
    while server.poll() is None:
        with suppress(urllib.error.HTTPError), urllib.request.urlopen(f"{url}/health"):
            break
        time.sleep(0.01)
    return url
