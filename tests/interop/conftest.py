import os
import subprocess
from pathlib import Path

import pytest
from perfetto_ui import open_page

BUILT = Path(__file__).resolve().parents[2] / "bazel-bin"
TRAIN = BUILT / "examples/tinynet/train"


def pytest_addoption(parser):
    parser.addoption("--screenshot", metavar="PNG", help="save a picture of Perfetto's timeline")
    parser.addoption("--report-screenshot", metavar="PNG", help="save a picture of the report")


@pytest.fixture
def train():
    def run(trace, *flags):
        subprocess.run([TRAIN, f"--trace={trace}", *flags], check=True, capture_output=True)
        return trace

    return run


@pytest.fixture
def page():
    with open_page() as tab:
        yield tab


@pytest.fixture
def keyway_trace():
    def run(*arguments):
        command = [BUILT / "profiler_plugin/cli/keyway-trace", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return run


@pytest.fixture
def gpu_traces():
    if "KEYWAY_REFERENCE_DIR" not in os.environ:
        assert "KEYWAY_REQUIRE_TOOLS" not in os.environ, "KEYWAY_REFERENCE_DIR is not set."
        pytest.skip("KEYWAY_REFERENCE_DIR is not set.")
    return Path(os.environ["KEYWAY_REFERENCE_DIR"]) / "gpu_traces"
