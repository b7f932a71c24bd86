"""python -m keyway, on programs that know nothing of it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from hta.trace_analysis import TraceAnalysis
from perfetto_ui import ERRORS, QUERY, open_page

import keyway

PACKAGE = Path(keyway.__file__).parent
GENERATE = Path(__file__).with_name("generate.py")


def names_in(path):
    events = json.loads(path.read_text())["traceEvents"]
    return Counter(event["name"] for event in events if event["ph"] == "X")


def test_distilgpt2_prints_its_text_and_has_no_finding(python):
    done = python("-m", "keyway", GENERATE)
    assert done.stdout.startswith("A profiler should ")
    # Eight tokens, six layers, and four projections in each.
    assert re.search(r"aten::addmm .* 192\n", done.stderr)
    assert "then 8 steps of" in done.stderr
    assert done.stderr.count("No finding") == 1


def test_perfetto_loads_distilgpt2s_trace(python, tmp_path):
    python("-m", "keyway", GENERATE, KEYWAY_PROFILE="trace.json,shapes,stack")
    with open_page() as page:
        page.set_input_files("input.trace_file", tmp_path / "trace.json")
        page.get_by_text(re.compile(r"^python\S* \d+")).first.wait_for(timeout=120_000)
        assert page.evaluate(QUERY, ERRORS) == []
        loaded = page.evaluate(QUERY, "select name, count(*) from slice group by name")
    assert {name: int(count) for name, count in loaded} == names_in(tmp_path / "trace.json")


@pytest.mark.parametrize("words", [["script.py"], ["-m", "script"]])
def test_the_program_runs_as_it_would_without(python, words):
    source = """
        import os, sys
        os.environ["OMP_NUM_THREADS"] = "1"
        import torch
        print(__name__, sys.argv[1:], sys.path[0], torch.get_num_threads(), torch.ones(1))
        sys.exit(3)
    """
    plain = python(*words, "-h", "x", source=source, status=3)
    watched = python("-m", "keyway", *words, "-h", "x", source=source, status=3)
    assert watched.stdout == plain.stdout
    assert "aten::ones" in watched.stderr


LOOKS_AROUND = """
import atexit, os, pickle, sys, threading, time
class Config: pass
def look():
    print(sorted(set(globals()) - {"__file__", "__cached__"}), pickle.dumps(Config()))
print(globals().get("__file__"), type(__loader__), __spec__ and __spec__.name, sys.argv, sys.path)
atexit.register(look)
threading.Thread(target=lambda: (time.sleep(0.2), look())).start()
def fail(): raise ValueError("as it should")
fail()
"""


@pytest.mark.parametrize(
    "words", [["./script.py"], ["-mscript"], ["-c", LOOKS_AROUND], ["app"], ["-c", "1 +"]]
)
def test_main_and_tracebacks_are_as_under_python(python, tmp_path, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(LOOKS_AROUND)
    plain = python(*words, "x", source=LOOKS_AROUND, status=1)
    watched = python("-m", "keyway", *words, "x", source=LOOKS_AROUND, status=1)
    assert watched.stdout == plain.stdout
    ours = r"keyway: .* in all\n\nNote: No operator ran, so nothing is judged.\n"
    assert re.fullmatch(re.escape(plain.stderr) + ours, watched.stderr)


def test_mistakes_get_a_short_message(python):
    assert "usage:" in python("-m", "keyway", status=2).stderr
    assert "no script 'gone.py'" in python("-m", "keyway", "gone.py", status=2).stderr
    assert "Valid forms" in python("-m", "keyway", "script.py", KEYWAY_PROFILE="tabel").stderr


def test_ctrl_c_still_gives_the_table(python):
    source = """
        import torch, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        torch.ones(1)
        signal.raise_signal(signal.SIGINT)
    """
    done = python("-m", "keyway", "script.py", source=source, status=-signal.SIGINT)
    assert "aten::ones" in done.stderr


def test_a_signal_writes_the_flight_recorders_snapshot(python, tmp_path):
    source = """
        import os, signal, time, torch
        for _ in range(100_000): torch.empty(1)
        signal.raise_signal(signal.SIGUSR2)
        while not os.path.exists("last.1.json"): time.sleep(0.01)
    """
    value = "last.%n.json,ring=64k,signal=USR2"
    python("-m", "keyway", "script.py", source=source, KEYWAY_PROFILE=value)
    assert 1000 < names_in(tmp_path / "last.1.json")["aten::empty"] < 10_000


def test_a_crash_report_names_the_operator_in_flight(python):
    source = """
        import ctypes, mmap, resource, torch
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = torch.frombuffer(mmap.mmap(-1, 4096), dtype=torch.float32)
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(x.data_ptr()), 4096, 0)
        with torch.profiler.record_function("serve"):
            x.sum()
    """
    done = python(
        "-m", "keyway", "script.py", source=source, KEYWAY_PROFILE="crash", status=-signal.SIGSEGV
    )
    assert re.search(r"in flight, innermost first:\n(    aten::sum.*\n)+    serve, ", done.stderr)
    assert re.search(r"Python stack:\n    \S*script.py\(7\): <module>", done.stderr)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_dataloader_worker_writes_its_own_events(python, tmp_path, method):
    source = f"""
        import torch
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 8
            def __getitem__(self, index): return torch.ones(2).sin()
        if __name__ == "__main__":
            torch.ones(2).cos()
            options = dict(num_workers=2, multiprocessing_context="{method}")
            # Persistent workers are still there at exit, and are then terminated.
            loader = torch.utils.data.DataLoader(Data(), persistent_workers=True, **options)
            list(loader)
    """
    python("-m", "keyway", "script.py", source=source, KEYWAY_PROFILE="t.json")
    files = [names_in(path) for path in tmp_path.glob("t.*json")]
    seen = sorted((names["aten::cos"], names["aten::sin"]) for names in files)
    assert seen == [(0, 4), (0, 4), (1, 0)]


def test_one_table_covers_every_kind_of_child(python):
    source = """
        import os, subprocess, sys, torch, torch.multiprocessing as mp
        def work(_=None): torch.ones(2).sin()
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                mp.start_processes(work, nprocs=1, start_method=method)
            with mp.get_context("fork").Pool(2) as pool: pool.map(work, range(4))
            if os.fork() == 0: work(); os._exit(0)
            os.wait()
            code = "import torch; torch.ones(2).sin()"
            subprocess.run([sys.executable, "-I", "-c", code], cwd="/")
            for options in ({}, {"env": {}}):
                code = "import sys; print('keyway' in sys.modules)"
                subprocess.run([sys.executable, "-c", code], check=True, **options)
    """
    done = python("-m", "keyway", "script.py", source=source)
    assert re.search(r"aten::sin .* 9\n", done.stderr)
    assert done.stderr.count("Self CPU time total") == 1
    assert "lost" not in done.stderr
    assert done.stdout == "False\nFalse\n"


def test_a_child_forked_inside_a_profile_stops_recording(python):
    source = """
        import os, torch, keyway
        import ctypes
        is_hooked = ctypes.CDLL("libtorch_cpu.so")._ZN2at12hasCallbacksEv
        with keyway.profile() as p:
            child = os.fork()
            p.step()
            print(bool(child), bool(is_hooked() & 0xFF), flush=True)
        if child: os.wait()
    """
    lines = python("script.py", source=source).stdout.splitlines()
    assert sorted(lines) == ["False False", "True True"]


def test_a_worker_can_profile_itself(python):
    source = """
        import torch, keyway
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 2
            def __getitem__(self, index):
                with keyway.profile(with_stack=True) as p: torch.empty(1)
                return p.key_averages()[0].name
        with keyway.profile():
            options = dict(num_workers=2, batch_size=None, multiprocessing_context="fork")
            print(list(torch.utils.data.DataLoader(Data(), **options)))
    """
    assert python("script.py", source=source).stdout == "['aten::empty', 'aten::empty']\n"


def test_torchrun_gives_a_trace_for_each_rank_that_hta_loads_as_one_job(python, tmp_path):
    source = """
        import torch, torch.distributed as dist, keyway
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        with keyway.profile() as p:
            for _ in range(3):
                model(torch.ones(2, 4)).sum().backward()
                for _ in range(1 + dist.get_rank()): torch.ones(1).sin()
                p.step()
        p.export_chrome_trace("api/rank%r.json")
        dist.destroy_process_group()
    """
    for folder in ("api", "variable"):
        (tmp_path / folder).mkdir()
    python(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"),
        *("-m", "keyway", "script.py"),
        source=source,
        KEYWAY_PROFILE="variable/rank%r.json",
        GLOO_SOCKET_IFNAME="lo",
    )
    for folder in ("api", "variable"):
        job = TraceAnalysis(trace_dir=str(tmp_path / folder), include_last_profiler_step=True).t
        symbols = job.symbol_table.get_sym_table()
        loaded = [Counter(symbols[i] for i in job.get_trace(rank)["name"]) for rank in (0, 1)]
        assert [names["aten::sin"] for names in loaded] == [3, 6]
        assert all(names["c10d::allreduce_"] >= 3 for names in loaded)


def test_ranks_that_export_to_one_name_keep_each_others_files(python, tmp_path):
    source = """
        import os, subprocess, sys, keyway, torch
        with keyway.profile() as p: torch.ones(1)
        if os.environ["RANK"] == "1":
            subprocess.run([sys.executable, __file__], env=os.environ | {"RANK": "0"}, check=True)
        for _ in range(2): p.export_chrome_trace("t.json")
    """
    done = python("script.py", source=source, RANK="1", WORLD_SIZE="2")
    assert done.stderr.count("another process has written") == 1
    assert sorted(path.name for path in tmp_path.glob("t.*")) == ["t.json", "t.rank1.json"]


def test_keyway_trace_is_installed(python, tmp_path):
    python(
        "-m", "keyway", "script.py", source="import torch; torch.ones(1)", KEYWAY_PROFILE="t.json"
    )
    command = [Path(sys.executable).with_name("keyway-trace"), "summary", tmp_path / "t.json"]
    assert "aten::ones" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([PACKAGE / "scripts/top.bt"], "@calls[aten::select]: 100"),
        ([PACKAGE / "scripts/latency.bt"], "@latency_us[aten::select]"),
        ([PACKAGE / "scripts/slow.bt", "0"], "aten::select took"),
        ([PACKAGE / "scripts/args.bt", "aten::select"], "(self=float[100, 3], dim=0, index=99)"),
        (
            [
                "-e",
                """usdt:*:keyway:operator_start /str(arg0) == "aten::select"/ {
                     @[str(*(uint64*)arg3, 16), str(*(uint64*)(arg3 + 16), 16)] =
                         sum(*(int64*)*(uint64*)(arg2 + 16)); }""",
            ],
            "@[Tensor, int]: 4950",
        ),
    ],
)
def test_bpftrace_attaches_to_stock_pytorch(tmp_path, script, expected):
    if "KEYWAY_REQUIRE_TOOLS" not in os.environ and (os.geteuid() or not shutil.which("bpftrace")):
        pytest.skip("This needs bpftrace, and root.")
    (tmp_path / "script.py").write_text("""if True:
        import sys, torch
        x = torch.ones(100, 3)
        print("ready", flush=True)
        sys.stdin.read()
        for i in range(100): x.select(0, i)
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"KEYWAY_PROFILE": "off", "BPFTRACE_STRLEN": "100"}
    command = [sys.executable, "-m", "keyway", tmp_path / "script.py"]
    with subprocess.Popen(command, env=environment, **pipes) as program:
        assert program.stdout.readline() == "ready\n"
        command = ["timeout", "100", "bpftrace", "-B", "line", "-p", str(program.pid), *script]
        with subprocess.Popen(command, env=environment, **pipes) as tracer:
            assert "Attaching" in tracer.stdout.readline()
            time.sleep(3)  # It says so a moment before it has.
            program.stdin.close()
            assert program.wait() == 0
            assert expected in tracer.stdout.read()
