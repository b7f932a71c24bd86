"""Runs a Python program under keyway, unmodified.

usage: python -m keyway [OPTION...] SCRIPT [ARGUMENT...]
       python -m keyway [OPTION...] -m MODULE [ARGUMENT...]
       python -m keyway [OPTION...] -c CODE [ARGUMENT...]

At exit it prints one screen to stderr, which says where the time went and what to change.
Meanwhile, keyway-trace top, dump and record take its process id.

  --memory      also say who holds the peak of memory, what leaks, and why it ran out
  -o FILE       also write a report (.html) or a trace (.json, .json.gz or .pftrace)
  --json=FILE   also write the explanation as JSON

KEYWAY_PROFILE asks for something else:

  KEYWAY_PROFILE=table                        the profiler's table
  KEYWAY_PROFILE=trace.json,shapes,stack      a trace of each process, with shapes and stacks
  KEYWAY_PROFILE=last.json,ring,signal=USR2   a flight recorder, with a snapshot on that signal
  KEYWAY_PROFILE=run.pftrace,stream           a trace that is written as the program runs
  KEYWAY_PROFILE=stats                        the table with percentiles
  KEYWAY_PROFILE=metrics=ops.prom,every=10    a Prometheus text file, every ten seconds
  KEYWAY_PROFILE=stall=60                     a dump of every thread whenever it hangs for that long
  KEYWAY_PROFILE=crash                        a crash report that names the operator in flight
  KEYWAY_PROFILE=off                          nothing but the USDT probes

The bpftrace scripts for the probes are in {scripts}
"""

import os
import sys
from pathlib import Path
from typing import NoReturn

from keyway import _attach, _capture, _launcher, _native


def _take_options(words: list[str]) -> list[str]:
    """Removes keyway's options from the start of `words`, and returns KEYWAY_PROFILE's items."""
    items = []
    while words and (name := words[0].partition("=")[0]) in (
        "-o",
        "--output",
        "--json",
        "--memory",
    ):
        word = words.pop(0)
        if name == "--memory":
            items.append("memory" if word == name else _fail("--memory takes no value"))
            continue
        path = word.partition("=")[2] if "=" in word else words.pop(0) if words else ""
        kinds = (".html", ".json", ".json.gz", ".pftrace", ".pftrace.gz")
        if not path or "," in path or (name != "--json" and not path.lower().endswith(kinds)):
            wanted = (
                "" if name == "--json" else ", which ends in .html, .json, .json.gz or .pftrace"
            )
            _fail(f"{name} needs a file name with no comma{wanted}")
        items.append(f"{'json' if name == '--json' else 'file'}={path}")
    return items


def _fail(problem: str) -> NoReturn:
    print(f"keyway: {problem}. See python -m keyway -h.", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    """Runs the program that the command line names, as python itself would."""
    usage = __doc__.format(scripts=Path(__file__).with_name("scripts"))
    words = sys.argv[1:]
    items = _take_options(words)
    if words[:1] in (["-h"], ["--help"]):
        print(usage, end="")
        return
    try:
        program = _launcher.parse(words)
    except ValueError:
        print(usage, end="", file=sys.stderr)
        sys.exit(2)
    if program.option is None and program.name != "-" and not Path(program.name).exists():
        _fail(f"there is no script {program.name!r}")

    if not os.environ.get("KEYWAY_PROFILE"):
        os.environ["KEYWAY_PROFILE"] = request = ",".join(["explain", *items])  # For its children.
        _native.start_capture(request)
        if not _native.is_capturing():
            sys.exit(2)  # It has said why.
        _capture.cover_the_run()
    elif items:
        _fail(f"KEYWAY_PROFILE is set too. Unset it, or add {','.join(items)} to it")
    if _native.is_capturing():
        _attach.offer_stacks()
        _native.allow_attach(0, False)
    _launcher.run(program)


if __name__ == "__main__":
    main()
