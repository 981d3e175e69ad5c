"""Times one reply through the command, the C example and the Python module, in turn."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

QUESTION = "Tell me a long story about a crab."
TOKENS = 300
SETTINGS = json.dumps({"seed": 1, "max_tokens": TOKENS, "ignore_eos": True})
IN_PYTHON = """
import json, sys, vicugna
for piece in vicugna.Model(sys.argv[1]).chat(sys.argv[2], **json.loads(sys.argv[3])):
    print(piece, end="", flush=True)
"""


def reply(command: list[str]) -> tuple[bytes, float]:
    """The text, and the tokens a second between its first piece and its last."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        text, times = b"", []
        while piece := os.read(process.stdout.fileno(), 1 << 16):
            text += piece
            times.append(time.perf_counter())
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return text.strip(), (TOKENS - 1) / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--vicugna", default="target/release/vicugna")
    parser.add_argument("--chat", default="./chat", help="crates/c/examples/chat.c, compiled")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    flags = ["-p", QUESTION, "--seed", "1", "-n", str(TOKENS), "--ignore-eos", "--no-show-timings"]
    commands = {
        "command": [options.vicugna, "run", options.model, *flags],
        "C": [options.chat, options.model, QUESTION, SETTINGS],
        "Python": [sys.executable, "-c", IN_PYTHON, options.model, QUESTION, SETTINGS],
    }
    rounds = [{name: reply(command) for name, command in commands.items()} for _ in range(options.rounds)]
    if len({text for replies in rounds for text, _ in replies.values()}) > 1:
        sys.exit("the replies differ")
    for name in commands:
        rate = statistics.median(replies[name][1] for replies in rounds)
        ratio = statistics.median(replies[name][1] / replies["command"][1] for replies in rounds)
        print(f"{name:8} {rate:7.1f} tokens/s  {ratio:.3f} of the command's")


if __name__ == "__main__":
    main()
