"""Builds the benchmarks, keyway's and its peers', and takes one round of measurements."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Named "<program>/<case>" for a time in nanoseconds, and "<program>/<case>/<counter>" otherwise.
Round = dict[str, float]

# What Bazel's -c opt gives keyway.
FLAGS = ["-O2", "-DNDEBUG", "-fno-omit-frame-pointer", "-fstack-protector"]

CALL_SITES = {
    "keyway": (
        '#include "keyway/dispatcher/op.h"\n',
        """struct Tensor { const keyway::KeySet* keys; };
           template <> struct keyway::ArgTraits<Tensor> {
             static constexpr const char* kName = "Tensor";
             static KeySet Keys(const Tensor& t) { return *t.keys; }
           };""",
        """inline keyway::Op<void(const Tensor&, const Tensor&)> op{i}{{"n::op{i}"}};
           void Call{i}(const Tensor& a, const Tensor& b) {{ op{i}(a, b); }}""",
    ),
    "torch": (
        "#include <ATen/core/dispatch/Dispatcher.h>\n",
        "using at::Tensor;",
        """void Call{i}(const Tensor& a, const Tensor& b) {{
             static auto op = c10::Dispatcher::singleton().findSchemaOrThrow("n::op{i}", "")
                                  .typed<void(const Tensor&, const Tensor&)>();
             op.call(a, b);
           }}""",
    ),
}


def output_of(command: Sequence[str | Path]) -> str:
    """Runs a command, and shows what it said only if it fails."""
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"bench/compare: {command[0]} failed:\n{done.stderr[-4000:]}")
    return done.stdout


class Bench:
    """The programs to compare, and the machine to run them on."""

    def __init__(self) -> None:
        self.work = Path(os.environ["KEYWAY_CACHE_DIR"]) / "compare"
        self.work.mkdir(exist_ok=True)
        (self.work / "keyway").unlink(missing_ok=True)
        (self.work / "keyway").symlink_to(ROOT)
        self.torch = Path(os.environ["KEYWAY_TORCH_ENV"])
        self.compiler = [
            os.environ.get("CXX", "g++"),
            "-std=c++20",
            *FLAGS,
            f"-I{self.work}",
        ]
        self.torch_headers = [
            f"-isystem{self.torch}/include",
            f"-isystem{self.torch}/include/torch/csrc/api/include",
        ]
        self.programs: dict[str, list[str | Path]] = {}

    def build(self) -> None:
        """Builds every program, the peers only if their sources have changed."""
        ours = ["dispatch", "dispatch_shared", "profiler"]
        output_of(["./bazelw", "build", "-c", "opt", *(f"//bench:{name}" for name in ours)])
        folder = Path(output_of(["./bazelw", "info", "-c", "opt", "bazel-bin"]).strip())
        self.programs = {name: [folder / "bench" / name] for name in ours}

        libraries = ["-ltorch_cpu", "-lc10"]
        self.programs["torch"] = [self._peer("torch", self.torch, self.torch_headers, libraries)]

        # Tracy's client opens a port and announces itself, so it runs only without a network.
        tracy = Path(os.environ["KEYWAY_TRACY_ENV"])
        isolate = ["unshare", "--map-root-user", "--net"]
        if subprocess.run([*isolate, "true"], check=False).returncode == 0:
            flags = ["-DTRACY_ENABLE", f"-isystem{tracy}/include/tracy"]
            self.programs["tracy"] = [
                *isolate,
                self._peer("tracy", tracy, flags, ["-lTracyClient"]),
            ]
        else:
            print(
                "Skipping Tracy: it needs a network namespace of its own.",
                file=sys.stderr,
            )

    def _peer(self, name: str, env: Path, flags: list[str], libraries: list[str]) -> Path:
        source = ROOT / "bench" / "peers" / f"{name}_bench.cpp"
        program = self.work / f"{name}_bench"
        changed = max(path.stat().st_mtime for path in (source, ROOT / "bench" / "measure.h"))
        if not program.exists() or program.stat().st_mtime < changed:
            ours = Path(os.environ["KEYWAY_BAZEL_ENV"])
            search = f"{env}/lib:{ours}/lib"
            compile_flags = [*self.compiler, *flags, f"-isystem{ours}/include", str(source)]
            link_flags = [
                f"-L{env}/lib",
                f"-L{ours}/lib",
                f"-Wl,-rpath,{search},-rpath-link,{search}",
            ]
            link_flags += [*libraries, "-lbenchmark_main", "-lbenchmark", "-pthread"]
            output_of([*compile_flags, *link_flags, "-o", program])
        return program

    def run(self, program: str, case: str) -> Round:
        """Runs one case in a process of its own, so that none inherits another's memory."""
        if program not in self.programs:
            return {}
        options = [
            f"--benchmark_filter=^{case}(/iter|/threads|$)",
            "--benchmark_min_time=0.1s",
        ]
        text = output_of([*self.programs[program], *options, "--benchmark_format=json"])
        (result,) = json.loads(text)["benchmarks"]
        if result.get("error_occurred"):
            sys.exit(f"bench/compare: {program}/{case}: {result['error_message']}")
        counters = (
            "bytes_recording",
            "bytes_peak",
            "stop_s",
            "events_s",
            "export_s",
            "perfetto_s",
            "null_s",
            "lost_events",
        )
        found = {f"{program}/{case}/{name}": result[name] for name in counters if name in result}
        return {f"{program}/{case}": result["real_time"], **found}

    def compile(self, library: str, operators: int) -> Round:
        """Compiles the call header and that many call sites. Both libraries get C++20."""
        header, setup, call_site = CALL_SITES[library]
        calls = [call_site.format(i=i) for i in range(operators)]
        ns, size = self._compile([header, setup if calls else "", *calls])
        name = f"{library}/Compile{operators}"
        return {name: ns, f"{name}/bytes": size}

    def compile_kernels(self) -> Round:
        """What each of 200 more kernels adds to a file that registers them."""

        def with_kernels(count: int) -> tuple[float, float]:
            lines = ['#include "keyway/dispatcher/library.h"', CALL_SITES["keyway"][1]]
            signature = "(const Tensor&, const Tensor&)"
            lines += [
                f"extern keyway::Op<Tensor{signature}> op{i}; Tensor F{i}{signature};"
                for i in range(count)
            ]
            lines += [
                'constexpr auto kCpu = keyway::Key::Backend(0, "CPU");',
                "KEYWAY_LIBRARY(n, lib) {",
            ]
            lines += [f"lib.Kernel<&F{i}>(op{i}, kCpu);" for i in range(count)]
            return self._compile([*lines, "}"])

        ns, size = (
            (more - one) / 200 for one, more in zip(with_kernels(1), with_kernels(201), strict=True)
        )
        return {"keyway/Kernels": ns, "keyway/Kernels/bytes": size}

    def _compile(self, lines: list[str]) -> tuple[float, float]:
        source = self.work / "compiled.cpp"
        source.write_text("\n".join(lines))
        output = source.with_suffix(".o")
        start = time.perf_counter_ns()
        output_of([*self.compiler, *self.torch_headers, "-c", source, "-o", output])
        ns = time.perf_counter_ns() - start
        return ns, float(output_of(["size", output]).splitlines()[1].split()[3])
