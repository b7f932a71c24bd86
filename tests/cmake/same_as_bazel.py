"""same_as_bazel.py BUILD PREFIX: fails if CMake's files, targets or versions are not Bazel's."""

import base64
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
build, prefix = map(Path, sys.argv[1:])


def found(pattern, file):
    return re.findall(pattern, (ROOT / file).read_text(), re.DOTALL)


def bazel(query):
    command = ["./bazelw", "query", "--noshow_progress", "--noimplicit_deps", query]
    return subprocess.check_output(command, cwd=ROOT, text=True).split()


def bazel_files(target, pattern):
    labels = bazel(f'kind("source file", deps(//:{target}))')
    paths = {label[2:].replace(":", "/") for label in labels if label.startswith("//")}
    return {path for path in paths if re.search(pattern, path)}


def cmake_files(output):
    commands = subprocess.check_output(["ninja", "-C", build, "-t", "commands", output], text=True)
    compiled = re.findall(r" -c (\S+)", commands)
    for unity_file in [path for path in compiled if "/Unity/" in path]:
        compiled += re.findall(r'#include "(.*)"', (build / unity_file).read_text())
    return {path.split("/keyway/", 1)[1] for path in compiled if path.endswith(".cpp")}


def compare(what, bazels, cmakes):
    assert bazels, f"found none of Bazel's {what}"
    assert bazels == cmakes, (
        f"{what}: only Bazel has {bazels - cmakes}, only CMake {cmakes - bazels}"
    )


compare("sources of libkeyway.so", bazel_files("shared", r"\.cpp$"), cmake_files("keyway_shared"))
# CMake has all of support/ in one archive, from which the linker takes what it needs.
compare(
    "sources of keyway-trace",
    bazel_files("keyway-trace", r"^(?!support/).*\.cpp$"),
    {path for path in cmake_files("keyway/keyway-trace") if not path.startswith("support/")},
)
headers = prefix / "include/keyway"
compare(
    "public headers",
    bazel_files("headers", r"\.h$") | {"profiler_plugin/trace_reader.h"},
    {str(path.relative_to(headers)) for path in headers.rglob("*.h")},
)
public = {label[3:] for label in bazel('attr(visibility, "public", //:all)')}
(exported,) = prefix.glob("lib*/cmake/keyway/keywayTargets.cmake")
offered = set(re.findall(r"\(keyway::(?!internal_)([\w-]+) ", exported.read_text()))
compare("targets", public, offered)

# Each archive that CMake pins is one that Bazel pins, at the same address.
starlark = (ROOT / "bazel/repositories.bzl").read_text()
digests = {base64.b64decode(text).hex() for text in re.findall(r'"sha256-(.*?)"', starlark)}
pins = found(r"\nkeyway_pin\((\w+) (\S+)\s+(\w+)\)", "cmake/dependencies.cmake")
for name, path, digest in pins:
    assert digest in digests, f"CMake's {name} is not the archive that Bazel has"
    assert path.replace(name.removeprefix("boost_"), "%s" if "boost" in name else name) in starlark

# The registry's modules and conda-forge's packages are of those versions too, give or take a patch.
paths = {name: path for name, path, _ in pins}
for name, module, package in [
    ("absl", "abseil-cpp", "libabseil"),
    ("boost_stacktrace", "boost.stacktrace", "libboost-headers"),
    ("cli11", "cli11", "cli11"),
    ("simdjson", "simdjson", "simdjson"),
    ("zlib", "zlib", "zlib"),
]:
    versions = found(rf'name = "{module}", version = "(\d+\.\d+)', "MODULE.bazel")
    compare(f"version of {name}", set(versions), set(re.findall(r"[-/v](\d+\.\d+)", paths[name])))
    assert versions == found(rf"{package}=(\d+\.\d+)", "bazel/environment.txt"), package

version = ".".join(found(r"define KEYWAY_VERSION_\w+ (\d+)", "dispatcher/version.h"))
for file in ("MODULE.bazel", "pyproject.toml"):
    assert found(r'name = "keyway",?\s+version = "(.*?)"', file) == [version], file
