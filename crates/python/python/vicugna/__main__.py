"""The `vicugna` command."""

import signal
import sys

from . import _native, _nvrtc


def main() -> int:
    # Python's handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _nvrtc.load()
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
