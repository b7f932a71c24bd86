"""keyway-trace on PyTorch jobs that are still running, and statistics that are sampled."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from test_explain import JOBS

TOOL = Path(sys.executable).with_name("keyway-trace")


def kill_with_descendants(process):
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{process}/task").glob("*/children")
        for child in [child for each in lists for child in each.read_text().split()]:
            kill_with_descendants(int(child))
    with contextlib.suppress(ProcessLookupError):
        os.kill(process, signal.SIGKILL)


@pytest.fixture
def start(tmp_path):
    """Starts Python as the fixture `python` does, and kills it and its children after the test."""
    jobs = []

    def run(*words, source="", **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        with (tmp_path / "stderr").open("w") as stderr:
            job = subprocess.Popen(
                [sys.executable, *words], cwd=tmp_path, env=os.environ | variables, stderr=stderr
            )
        jobs.append(job)
        return job.pid

    yield run
    for job in jobs:
        kill_with_descendants(job.pid)
        job.wait()


def trace(*words):
    done = subprocess.run([TOOL, *map(str, words)], capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def once_it_has(pattern, read):
    deadline = time.monotonic() + 300
    while not re.search(pattern, text := read()):
        assert time.monotonic() < deadline, text
        time.sleep(0.2)
    return text


def test_the_rank_that_the_other_waits_for_is_named_with_its_line(start):
    source = """
        import time, torch
        def read_batch():
            time.sleep(1000)
        torch.distributed.init_process_group("gloo")
        for step in range(9):
            if step == 3 and torch.distributed.get_rank() == 1:
                read_batch()
            torch.distributed.all_reduce(torch.ones(2))
    """
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "-m", "keyway"]
    # As under Slurm, the launcher has a rank in its environment too.
    launcher = start(
        "-m", "keyway", *launch, "script.py", source=source, SLURM_PROCID="0", SLURM_NTASKS="2"
    )
    verdict = r"The others wait for rank 1 \(process \d+\), which is in script.py\(4\): read_batch"
    dump = once_it_has(verdict, lambda: trace("dump", launcher))
    assert re.search(r"\n +0 +\d+ +3 .*all_reduce in script.py\(9\)", dump), dump
    assert re.search(r"\n +1 +\d+ +3 .*read_batch", dump), dump
    assert dump.count("The others wait") == 1, dump


def test_spawned_ranks_have_their_numbers_and_their_workers_are_none(start, tmp_path):
    source = """
        import time, torch
        def run(rank):
            store = "file://FOLDER/store"
            torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            data = torch.utils.data.DataLoader(
                range(99), num_workers=rank, multiprocessing_context="forkserver" if rank else None
            )
            for batch in data:
                if rank == 0:
                    time.sleep(1000)
                torch.distributed.all_reduce(batch)
        if __name__ == "__main__":
            torch.multiprocessing.spawn(run, nprocs=2)
    """
    job = start("-m", "keyway", "script.py", source=source.replace("FOLDER", str(tmp_path)))
    dump = once_it_has(r"(?s)\nworker .*The others wait", lambda: trace("dump", job))
    assert re.findall(r"The others wait for (.*) \(process", dump) == ["rank 0"], dump


def test_a_rank_that_never_meets_the_others_has_stalled(start, tmp_path):
    source = f"""
        import torch
        torch.distributed.init_process_group("gloo", "file://{tmp_path}/s", rank=0, world_size=2)
    """
    start("-m", "keyway", "script.py", source=source, KEYWAY_PROFILE="stall=0.5")
    once_it_has("(?s)stalled.*init_process_group", (tmp_path / "stderr").read_text)


def test_top_shows_an_event_that_outlasts_it(start):
    source = """
        import time, torch
        torch.ones(1)
        with torch.profiler.record_function("data"):
            time.sleep(1000)
    """
    job = start("-m", "keyway", "script.py", source=source)
    once_it_has("data, for", lambda: trace("dump", job))
    top = trace("top", "--once", job)
    assert "100%  getting data" in top
    assert float(re.search(r"\ndata +([\d.]+)%", top)[1]) == pytest.approx(100, abs=5)


def test_top_and_record_see_a_job_in_training(start, tmp_path):
    job = start("-m", "keyway", JOBS, "healthy", "1000000")
    once_it_has("Backward", lambda: trace("dump", job))
    top = once_it_has("steps a second", lambda: trace("top", "--once", job))
    assert all(word in top for word in ("%  forward", "%  backward", "\naten::mm "))
    path = tmp_path / "t.json"
    trace("record", job, "--seconds=1", "--shapes", "--stack", f"--output={path}")
    events = json.loads(path.read_text())["traceEvents"]
    losses = [each["args"] for each in events if each["name"] == "aten::cross_entropy_loss"]
    assert losses[-1]["Input Dims"][0] == [512, 10]
    assert "jobs.py(" in losses[-1]["Call stack"]


def test_a_stall_is_shown_while_the_gil_is_held(start, tmp_path):
    source = """
        import ctypes, threading, torch, keyway
        def listen():
            is_listening.set(), threading.Event().wait()
        def hold_the_gil():
            ctypes.PyDLL(None).pause()
        is_listening = threading.Event()
        threading.Thread(target=listen).start()
        is_listening.wait()
        keyway.allow_attach(stall_seconds=0.5)
        with keyway.record_function("serve"):
            hold_the_gil()
    """
    job = start("script.py", source=source)
    stall = once_it_has("serve, for", (tmp_path / "stderr").read_text)
    for text in (stall, trace("dump", job)):
        assert re.search(r"script.py\(6\): hold_the_gil\n.*script.py\(12\): <module>", text)
        assert "script.py(4): listen" in text


def test_an_idle_worker_has_not_stalled(python):
    source = """
        import os, time, torch
        data = torch.utils.data.DataLoader(torch.ones(4), num_workers=1, persistent_workers=True,
            multiprocessing_context="fork")
        list(data)
        time.sleep(1.5)
        print(os.getpid())
    """
    done = python("-m", "keyway", "script.py", source=source, KEYWAY_PROFILE="stall=0.5")
    assert "script.py(6): <module>" in done.stderr
    assert set(re.findall(r"process (\d+)", done.stderr)) == {done.stdout.strip()}


def test_sampled_statistics_are_estimates_of_the_whole_run(python, tmp_path):
    source = """
        import time, torch
        x, calls, end = torch.ones(100), 0, time.monotonic() + 3
        while time.monotonic() < end:
            x.sin(), x.cos(), x.cos()
            calls += 1
        print(calls)
    """
    value = "stats,sample=25,metrics=m.prom,names=aten::sin|aten::co?,buckets=1"
    done = python("-m", "keyway", "script.py", source=source, KEYWAY_PROFILE=value)
    assert "These are estimates, from 25% of the time" in done.stderr
    metrics = (tmp_path / "m.prom").read_text()
    counts = dict(re.findall(r'_count\{estimated="true",name="(.*?)".*\} (\d+)', metrics))
    assert counts.keys() == {"aten::sin", "aten::cos"}
    assert int(counts["aten::cos"]) / int(counts["aten::sin"]) == pytest.approx(2, rel=0.02)
    # A quarter of the calls, unscaled, would be outside these bounds.
    assert 0.4 < int(counts["aten::sin"]) / int(done.stdout) < 2
