"""Runs the manual's commands and Python, and checks or redraws the output that it shows.

Each page runs in a scratch folder of its own. In a `console` block, a line that starts with "$ " is
a command, and what follows is its output. "..." as the first or last line of that stands for more.
After a command that ends in "&" has printed something, the block goes on, with "$!" as its id.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?<=^```)(console|python)\n(.*?)(?=^```$)", re.MULTILINE | re.DOTALL)
NEEDS_WHEEL = re.compile(r"^\$ .*\b(python|torchrun|keyway-trace)\b", re.MULTILINE)
# What a page is there to show: a heading, a finding or a verdict. These may not vary.
CONCLUSION = re.compile(r"keyway: |\d+\. |The others |Wall time")
QUIET_BAZEL = "--noshow_progress --ui_event_filters=-info,-warning,-stdout,-stderr"


def without_figures(text):
    text = re.sub(r"[-+]?\d[\d.,]*\d? ?([mun]?s|[KMGT]i?B|B)\b|[-+]?\d[\d.,]*", "#", text)
    return " ".join(re.sub(r"[\u2588-\u258f]|--+", "", text).split())


def check(command, shown, real):
    """Measurements vary, and so do the rows that they select. Other output must be exact."""
    lines = [line for line in shown if line not in ("", "...")]
    missing = [line for line in lines if line not in real]
    if "$!" in command or re.search(r"\d ?(%|[KMGT]iB)", " ".join(shown)):
        words = without_figures(" ".join(real))
        missing = [line for line in lines if without_figures(line) not in words]
        if len(missing) <= len(lines) // 3:
            missing = [line for line in missing if CONCLUSION.match(line)]
    if missing:
        sys.exit("\n".join(["The manual shows:", *missing, "But the output is:", *real[:60]]))


def redrawn(shown, real):
    """The part of `real` that stands where `shown` does."""
    if shown[0] == "...":
        first = [without_figures(line) for line in real].index(without_figures(shown[1]))
        real = ["...", *real[first:]]
    return [*real[: len(shown) - 1], "..."] if shown[-1] == "..." else real


def start(command, folder):
    # The caller chooses the build, so that a check can reuse that of the tests.
    options = os.environ.get("KEYWAY_BAZEL_OPTIONS", "")
    command = command.replace(
        "./bazelw run -c opt", f"env -C '{ROOT}' ./bazelw run {QUIET_BAZEL} {options}"
    )
    # The environment's own torchrun belongs to a Python that does not have the wheel.
    command = command.replace("torchrun ", "python -m torch.distributed.run ")
    command = command.replace("keyway-gen ", "bazel-bin/dispatcher/generator/keyway-gen ")
    return subprocess.Popen(
        ["bash", "-c", command.replace("/tmp/", f"{folder}/")],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_console(block, folder, redraw):
    """Returns the block with its real output."""
    lines = []
    with contextlib.ExitStack() as jobs:
        job = None
        for command, *shown in map(str.splitlines, re.split(r"^\$ ", block, flags=re.M)[1:]):
            print("$", command, flush=True)
            lines.append("$ " + command)
            if command.endswith("&"):
                job = jobs.enter_context(start(f"exec {command[:-1]} 2>/dev/null", folder))
                jobs.callback(job.send_signal, signal.SIGTERM)
                assert job.stdout.readline(), "The job has ended."
                continue
            process = start(command.replace("$!", str(job and job.pid)), folder)
            output = process.communicate(timeout=1800)[0].replace(str(folder), "/tmp")
            real = [line.rstrip() for line in output.strip("\n").splitlines()]
            if not shown:
                assert process.returncode == 0, output
            elif redraw:
                lines += redrawn(shown, real)
            else:
                check(command, shown, real)
    return "".join(line + "\n" for line in lines)


def run_page(page, needs, redraw, folder):
    for name in ("bazel-bin", "examples", "profiler_plugin"):
        (folder / name).symlink_to(ROOT / name)
    python = []

    def run_block(match):
        language, block = match.groups()
        if (language == "python" or bool(NEEDS_WHEEL.search(block))) != (needs == "wheel"):
            return match[0]
        if language == "python":
            python.append(block)
            return match[0]
        return "console\n" + run_console(block, folder, redraw)

    text = BLOCK.sub(run_block, page.read_text())
    if python:
        subprocess.run([sys.executable, "-c", "".join(python)], cwd=folder, check=True)
    if redraw:
        page.write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("needs", choices=["bazel", "wheel"], help="which examples to run")
    parser.add_argument("pages", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--redraw", action="store_true")
    args = parser.parse_intermixed_args()
    if args.needs == "wheel":  # Bazel would build everything again for another PATH.
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    for page in args.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        with tempfile.TemporaryDirectory() as folder:
            run_page(page, args.needs, args.redraw, Path(folder))


if __name__ == "__main__":
    main()
