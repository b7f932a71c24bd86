"""The keyway-trace command, whose program is beside the libraries that it loads."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Becomes that program."""
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).with_name("keyway-trace")
    os.execv(program, [program.name, *sys.argv[1:]])
