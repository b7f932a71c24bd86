"""Runs a Python program under keyway, unmodified.

usage: python -m keyway SCRIPT [ARGUMENT...]
       python -m keyway -m MODULE [ARGUMENT...]

It prints the profiler's table to stderr at exit. KEYWAY_PROFILE asks for something else:

  KEYWAY_PROFILE=trace.json,shapes,stack      a trace, with shapes and Python stacks
  KEYWAY_PROFILE=trace.%r.json                one for each rank, under torchrun
  KEYWAY_PROFILE=last.json,ring,signal=USR2   a flight recorder, with a snapshot on that signal
  KEYWAY_PROFILE=run.pftrace,stream           a trace that is written as the program runs
  KEYWAY_PROFILE=stats                        the table, in fixed memory
  KEYWAY_PROFILE=metrics=ops.prom,every=10    a Prometheus text file, every ten seconds
  KEYWAY_PROFILE=crash                        a crash report that names the operator in flight
  KEYWAY_PROFILE=off                          nothing but the USDT probes

The bpftrace scripts for the probes are in {scripts}
"""

import os
import runpy
import sys
from pathlib import Path

from keyway import _attach, _native


def main() -> None:
    """Runs the program that the command line names, as python itself would."""
    usage = __doc__.format(scripts=Path(__file__).with_name("scripts"))
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(usage, end="")
        return
    is_module = words[:1] == ["-m"]
    words = words[is_module:]
    if not words or words[0].startswith("-"):
        print(usage, end="", file=sys.stderr)
        sys.exit(2)
    if not is_module and not Path(words[0]).exists():
        print(f"keyway: there is no script {words[0]!r}. See python -m keyway -h.", file=sys.stderr)
        sys.exit(2)
    try:
        _attach.check_version()
    except RuntimeError as error:
        sys.exit(str(error))

    if not os.environ.get("KEYWAY_PROFILE"):
        _native.start_capture("table")
    sys.argv = words
    if is_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(words[0]).resolve().parent)
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    main()
