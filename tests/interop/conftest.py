import subprocess
from pathlib import Path

import pytest
from perfetto_ui import open_page

TRAIN = Path(__file__).resolve().parents[2] / "bazel-bin/examples/tinynet/train"


def pytest_addoption(parser):
    parser.addoption("--screenshot", metavar="PNG", help="save a picture of Perfetto's timeline")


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
