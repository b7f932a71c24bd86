"""Runs a Python program under keyway, unmodified.

usage: python -m keyway SCRIPT [ARGUMENT...]
       python -m keyway -m MODULE [ARGUMENT...]
       python -m keyway -c CODE [ARGUMENT...]

At exit it prints the profiler's table to stderr, for the program and its child processes together.
KEYWAY_PROFILE asks for something else:

  KEYWAY_PROFILE=trace.json,shapes,stack      a trace of each process, with shapes and stacks
  KEYWAY_PROFILE=last.json,ring,signal=USR2   a flight recorder, with a snapshot on that signal
  KEYWAY_PROFILE=run.pftrace,stream           a trace that is written as the program runs
  KEYWAY_PROFILE=stats                        the table with percentiles
  KEYWAY_PROFILE=metrics=ops.prom,every=10    a Prometheus text file, every ten seconds
  KEYWAY_PROFILE=crash                        a crash report that names the operator in flight
  KEYWAY_PROFILE=off                          nothing but the USDT probes

The bpftrace scripts for the probes are in {scripts}
"""

import os
import sys
from pathlib import Path

from keyway import _attach, _capture, _launcher, _native


def main() -> None:
    """Runs the program that the command line names, as python itself would."""
    usage = __doc__.format(scripts=Path(__file__).with_name("scripts"))
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(usage, end="")
        return
    try:
        program = _launcher.parse(words)
    except ValueError:
        print(usage, end="", file=sys.stderr)
        sys.exit(2)
    if program.option is None and program.name != "-" and not Path(program.name).exists():
        print(
            f"keyway: there is no script {program.name!r}. See python -m keyway -h.",
            file=sys.stderr,
        )
        sys.exit(2)
    try:
        _attach.check_version()
    except RuntimeError as error:
        sys.exit(str(error))

    if not os.environ.get("KEYWAY_PROFILE"):
        os.environ["KEYWAY_PROFILE"] = "table"  # For the program's children.
        _native.start_capture("table")
        _capture.cover_the_run()
    _launcher.run(program)


if __name__ == "__main__":
    main()
