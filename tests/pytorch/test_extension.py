"""A C++ extension that links libkeyway.so beside PyTorch's libc10.so."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

import keyway

ROOT = Path(__file__).resolve().parents[2]
LIBC10 = Path(torch.__file__).parent / "lib/libc10.so"
SOURCE = """
#include "keyway/dispatcher/library.h"
keyway::Op<int(int)> twice{"ext::twice"};
KEYWAY_LIBRARY(ext, lib) { lib.Default(twice, [](int x) { return 2 * x; }); }
extern "C" int Twice(int x) { return twice(x); }
"""


@pytest.fixture(scope="module", params=["wheel", "bazel"])
def library(request):
    if request.param == "wheel":
        return Path(keyway.__file__).with_name("libkeyway.so")
    # bazel-bin would not do, because it follows the latest build, which may be a sanitizer's.
    built = os.environ.get("KEYWAY_TEST_LIBKEYWAY")
    if not built:
        assert "KEYWAY_REQUIRE_TOOLS" not in os.environ, "KEYWAY_TEST_LIBKEYWAY is not set."
        pytest.skip("Set KEYWAY_TEST_LIBKEYWAY to the absolute path of //:shared's libkeyway.so.")
    return Path(built)


def link(folder, *libraries):
    (folder / "keyway").symlink_to(ROOT)
    (folder / "ext.cpp").write_text(SOURCE)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-I.", "ext.cpp", "-oext.so"]
    command += ["-Wl,--no-as-needed", *libraries, *(f"-Wl,-rpath,{x.parent}" for x in libraries)]
    subprocess.run(command, cwd=folder, check=True)
    (folder / "keyway").unlink()


@pytest.mark.parametrize("keyway_first", [True, False])
def test_it_loads_in_either_order(library, keyway_first, python, tmp_path):
    link(tmp_path, *((library, LIBC10) if keyway_first else (LIBC10, library)))
    source = "import torch, ctypes; print(ctypes.CDLL('./ext.so').Twice(21))"
    assert python("script.py", source=source).stdout == "42\n"


def test_its_operators_and_pytorchs_share_a_profile(python, tmp_path):
    link(tmp_path, Path(keyway.__file__).with_name("libkeyway.so"), LIBC10)
    source = """
        import ctypes, torch, keyway
        with keyway.profile() as p:
            ctypes.CDLL("./ext.so").Twice(torch.empty(1).dim())
        print([row.name for row in p.key_averages()])
    """
    done = python("script.py", source=source)
    assert (done.stdout, done.stderr) == ("['aten::empty', 'ext::twice']\n", "")
