"""Launches the keyway-trace executable, which is installed in this package with its libraries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Replaces this process with the executable."""
    # Python ignores SIGPIPE. Restore the default, or the executable would inherit that setting.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).with_name("keyway-trace")
    os.execv(program, [program.name, *sys.argv[1:]])
