"""PyTorch's memory: the columns, the peak, leaks, and running out."""

import ctypes
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import torch
from playwright.sync_api import sync_playwright
from test_explain import JOBS, explain_file, findings_of
from torch import nn

import keyway


def peak_by(key, device):
    parts = {}
    for each in device["holders"]:
        parts[each[key]] = parts.get(each[key], 0) + each["bytes"]
    return parts


def memory_columns(rows):
    columns = {row.key: (row.cpu_memory_usage, row.self_cpu_memory_usage) for row in rows}
    return {name: sizes for name, sizes in columns.items() if any(sizes) and name != "[memory]"}


def allocations_in(path):
    events = json.loads(Path(path).read_text())["traceEvents"]
    events = sorted((e for e in events if e["name"] == "[memory]"), key=lambda e: e["ts"])
    return [e["args"]["Bytes"] for e in events if "Bytes" in e["args"]]


def test_the_columns_and_the_allocations_are_torch_profilers(tmp_path):
    model = nn.Sequential(nn.Linear(30, 50), nn.ReLU(), nn.Linear(50, 7))
    optimizer = torch.optim.Adam(model.parameters())
    with (
        keyway.profile(profile_memory=True) as ours,
        torch.profiler.profile(profile_memory=True) as theirs,
    ):
        for _ in range(2):
            model(torch.ones(9, 30)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    ours.export_chrome_trace(tmp_path / "ours.json")
    theirs.export_chrome_trace(str(tmp_path / "theirs.json"))
    assert len(allocations_in(tmp_path / "ours.json")) > 100
    assert allocations_in(tmp_path / "ours.json") == allocations_in(tmp_path / "theirs.json")
    assert memory_columns(ours.key_averages(torch_compatible=True)) == memory_columns(
        theirs.key_averages()
    )
    assert "Self CPU Mem" in ours.key_averages().table()

    # The parameters are from before. Only keyway knows of them, and the rest is the same.
    weights = 4 * sum(each.numel() for each in model.parameters())
    a, b = (
        peak_by("role", explain_file(tmp_path / name)["memory"]["devices"][0])
        for name in ("ours.json", "theirs.json")
    )
    assert a.pop("earlier") >= weights
    assert a == b
    assert a["gradients"] == weights


def test_hooks_are_in_place_only_while_asked_for_and_are_safe_with_threads_and_forks(request):
    def allocate():
        while not done.is_set():
            torch.empty(100)

    done = threading.Event()
    request.addfinalizer(done.set)
    threads = [threading.Thread(target=allocate, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(3):
        with keyway.profile(profile_memory=True) as p:
            seen = torch.empty(25)
            assert keyway._native.size_of_block(seen.data_ptr()) == 100
            if (child := os.fork()) == 0:
                os._exit(torch.empty(3).numel())
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
        assert memory_columns(p.key_averages())["aten::empty"][0] % 400 == 100
    done.set()
    for thread in threads:
        thread.join()
    unseen = torch.empty(25)
    assert keyway._native.size_of_block(unseen.data_ptr()) == 0


def test_a_leak_and_the_peak_are_on_the_screen_and_the_page(python, tmp_path):
    screen = python(
        "-m", "keyway", "--memory", "--json=e.json", "-o", "r.html", JOBS, "leak"
    ).stderr
    answer = json.loads((tmp_path / "e.json").read_text())
    assert findings_of(answer) == [("leak", "jobs.py: remember")], screen
    assert answer["memory"]["growth_bytes_per_step"] == 2 << 20
    device = answer["memory"]["devices"][0]
    roles = peak_by("role", device)
    assert sum(roles.values()) == device["peak_bytes"] == answer["memory"]["peak_bytes"]
    weights = 4 * (2 * 49_984 + 650)
    assert roles["parameters"] == weights
    assert roles["optimizer_state"] == pytest.approx(2 * weights, abs=200)
    assert roles["saved_activations"] > 3 << 20
    assert peak_by("module", device)["0.layers.1.linear1"] >= 4 * 65 * 256
    lines = screen[screen.index("keyway: ") :].splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 100

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto((tmp_path / "r.html").as_uri())
        assert page.locator("#memory .bars div").count() >= 64
        assert "remember" in page.locator("#memory .key").first.text_content()
        assert "saved activations" in page.text_content("#memory .parts")
        assert errors == []


def test_a_cache_is_no_leak(python, tmp_path):
    python("-m", "keyway", "--memory", "--json=e.json", JOBS, "cache")
    assert findings_of(json.loads((tmp_path / "e.json").read_text())) == []


def test_a_tensor_that_gets_longer_is_a_cache_only_inside_the_model(python, tmp_path):
    source = """
        import sys, torch
        class Cache(torch.nn.Module):
            held = torch.ones(0)
            def forward(self, x):
                self.held = torch.cat([self.held, x])
        model, results = Cache(), torch.ones(0)
        model.child = torch.nn.Tanh()
        for _ in range(40):
            model(torch.ones(1024))
            results = torch.cat([results, torch.ones(int(sys.argv[1]))])
    """
    words = "-m", "keyway", "--memory", "--json=e.json", "script.py"
    screen = " ".join(python(*words, "0", source=source).stderr.split())
    assert "4 KiB longer at each step, in script.py(6): Cache.forward" in screen
    assert json.loads((tmp_path / "e.json").read_text())["memory"]["growth_bytes_per_step"] == 0
    screen = " ".join(python(*words, "4096", source=source).stderr.split())
    assert "grows by 20 KiB at each step, allocated in script.py(11): <module>" in screen


def test_growth_is_noticed_with_no_option(python):
    screen = " ".join(python("-m", "keyway", JOBS, "leak").stderr.split())
    assert "The process's memory grows by" in screen
    assert "python -m keyway --memory" in screen


FAILS = """
    import os, signal, sys, time, torch
    def load():
        return torch.ones(1 << 20)
    def grow(x):
        return x.repeat(1 << 30)
    x = load()
    try:
        grow(x)
    except RuntimeError as error:
        print(type(error).__name__, "can't allocate memory" in str(error), flush=True)
    y = torch.mm(torch.ones(2000, 1), torch.ones(1, 2000))
    while b"mm" not in open("run.pftrace", "rb").read():
        time.sleep(0.05)
    time.sleep(0.3)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_running_out_is_explained_at_once_and_by_a_stream_after_a_kill(python, tmp_path):
    done = python(
        "-m",
        "keyway",
        "script.py",
        source=FAILS,
        status=-9,
        KEYWAY_PROFILE="run.pftrace,stream,memory",
    )
    assert done.stdout == "RuntimeError True\n"
    assert "4 PiB was asked for by aten::repeat in script.py(6): grow" in done.stderr
    assert "4 MiB script.py(4): load" in done.stderr
    device = explain_file(tmp_path / "run.pftrace")["memory"]["devices"][0]
    assert (device["failed_bytes"], device["failed_cause"]) == (
        4 << 50,
        "aten::repeat in script.py(6): grow",
    )
    assert device["peak_cause"] == "aten::mm in script.py(12): <module>"
    assert peak_by("location", device)["script.py(4): load"] == 4 << 20


def test_a_profile_explains_running_out_too(capfd):
    held = torch.empty(1 << 20)
    with keyway.profile(profile_memory=True), pytest.raises(RuntimeError, match="allocate"):
        held.repeat(1 << 29)
    message = capfd.readouterr().err
    assert "2 PiB was asked for by aten::repeat in test_memory.py(" in message
    assert "from before profiling" in message


# It stands in for CUDA's allocator, and makes the same two calls into PyTorch.
FAKE_CUDA_ALLOCATOR = """
    #include <cstddef>
    namespace c10 {
    struct Device { signed char type, index; };
    void reportMemoryUsageToProfiler(void*, long, size_t, size_t, Device);
    void reportOutOfMemoryToProfiler(long, size_t, size_t, Device);
    }
    extern "C" void change(long address, long bytes, long total) {
      c10::reportMemoryUsageToProfiler((void*)address, bytes, total, 8 << 20, {1, 3});
    }
    extern "C" void fail(long bytes, long total) {
      c10::reportOutOfMemoryToProfiler(bytes, total, 8 << 20, {1, 3});
    }
"""


@pytest.mark.skipif(bool(torch.version.cuda), reason="The real libc10_cuda hides the fake.")
def test_cudas_allocator_is_followed_with_its_totals(tmp_path, capfd):
    library = tmp_path / "libc10_cuda.so"
    c10 = next(
        line.split()[-1]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if line.endswith("/libc10.so")
    )
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-xnone", c10, "-o", library]
    subprocess.run(
        [*command, "-Wl,-soname,libc10_cuda.so,-z,now,-z,relro"],
        input=FAKE_CUDA_ALLOCATOR,
        text=True,
        check=True,
    )
    cuda = ctypes.CDLL(str(library))
    with keyway.profile(profile_memory=True) as p, keyway.record_function("step"):
        cuda.change(512, 1 << 20, 3 << 20)
        cuda.change(1024, -(1 << 20), 2 << 20)
        cuda.fail(1 << 30, 2 << 20)
    assert "already 2 MiB allocated of 8 MiB reserved" in capfd.readouterr().err
    screen = " ".join(p.explain().split())
    assert "Peak memory on CUDA 3: 3 MiB allocated of 8 MiB reserved" in screen
    assert "2 MiB from before profiling" in screen
