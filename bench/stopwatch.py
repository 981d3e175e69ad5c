"""Runs a command, and prints the seconds until its first visible output and its peak resident bytes.

This is a small process of its own because a child's peak starts from that of its parent.
"""

import json
import resource
import subprocess
import sys
import time


def main(command: list[str]) -> int:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        while (byte := child.stdout.read(1)).isspace():
            pass
        seconds = time.perf_counter() - start
        child.stdout.read()
    if not byte and not child.returncode:
        sys.exit("the command printed nothing")
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps([seconds, unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
    return child.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
