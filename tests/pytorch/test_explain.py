"""The explanation of jobs with a planted problem, and of healthy ones."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import torch
from playwright.sync_api import sync_playwright
from torch import nn

import keyway

JOBS = Path(__file__).with_name("jobs.py")


def findings_of(answer):
    return [(each["kind"], re.sub(r"\(\d+\)", "", each["location"])) for each in answer["findings"]]


def explain_file(*paths):
    tool = Path(sys.executable).with_name("keyway-trace")
    return json.loads(subprocess.check_output([tool, "explain", "--format=json", *paths]))


@pytest.mark.parametrize(
    ("job", "findings"),
    [
        ("healthy", []),
        ("compiled", []),
        ("waiting", [("python", "jobs.py: poll")]),
        ("items", [("tiny_operators", "jobs.py: accuracy.<locals>.<genexpr>")]),
        ("casts", [("copies", "jobs.py: look_up")]),
        ("workers", [("dataloader", "jobs.py: Examples.__getitem__")]),
        ("two_loaders", [("dataloader", "jobs.py: Examples.__getitem__")]),
        ("prefetch", [("python", "jobs.py: prefetch")]),
        ("closure", [("python", "jobs.py: count_in_python")]),
        ("two_optimizers", []),
        ("recompiles", [("recompiles", "jobs.py: scale")]),
        ("graph_breaks", [("graph_breaks", "jobs.py: piece")]),
    ],
)
def test_each_planted_problem_is_the_only_finding(python, tmp_path, job, findings):
    screen = python("-m", "keyway", "--json=e.json", JOBS, job).stderr
    answer = json.loads((tmp_path / "e.json").read_text())
    assert findings_of(answer) == findings, screen
    assert answer["steps"] == 40
    assert sum(answer["phases"].values()) == pytest.approx(answer["wall_us"])
    assert (answer["phases"]["compile"] > 0) == (job in ("compiled", "recompiles", "graph_breaks"))
    lines = screen[screen.index("keyway: ") :].splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 100


def test_an_imported_loop_is_judged_by_the_calls_of_its_model(python, tmp_path):
    (tmp_path / "generate.py").write_text(
        textwrap.dedent("""
            import time, torch
            encoder, model, x = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.ones(8)
            transform = torch.nn.Tanh()
            encoder(x), encoder(x)
            for _ in range(30):
                model(transform(transform(x)))
                time.sleep(0.01)
        """)
    )
    python("-m", "keyway", "--json=e.json", "script.py", source="import generate")
    answer = json.loads((tmp_path / "e.json").read_text())
    assert findings_of(answer) == [("python", "generate.py: <module>")]
    assert answer["steps"] == 32


def test_threads_that_take_turns_with_a_model_are_not_waiting(python, tmp_path):
    source = """
        import threading, torch
        torch.set_num_threads(1)
        model, x, turn = torch.nn.Linear(900, 900), torch.ones(900, 900), threading.Condition()
        calls = 0
        def serve(index):
            global calls
            for _ in range(20):
                with turn:
                    turn.wait_for(lambda: calls % 4 == index)
                    model(x)
                    calls += 1
                    turn.notify_all()
        threads = [threading.Thread(target=serve, args=(index,)) for index in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    screen = python("-m", "keyway", "--json=e.json", "script.py", source=source).stderr
    phases = json.loads((tmp_path / "e.json").read_text())["steady_phases"]
    assert phases["forward"] > phases["outside"], screen


def test_ranks_that_the_first_one_has_started_share_its_explanation(python, tmp_path):
    source = f"""
        import subprocess, sys, time, torch
        rank = len(sys.argv) - 1
        if rank == 0:
            subprocess.Popen([sys.executable, __file__, "child"])
        torch.distributed.init_process_group("gloo", "file://{tmp_path}/s", rank=rank, world_size=2)
        torch.distributed.all_reduce(torch.ones(1))
        time.sleep(rank)
    """
    screen = python("-m", "keyway", "script.py", source=source).stderr
    assert screen.count("Self CPU time total") == 1, screen


def test_the_screen_the_page_and_the_trace_give_one_answer(python, tmp_path):
    start = time.perf_counter()
    screen = python("-m", "keyway", "-o", "r.html", "-o", "t.pftrace", JOBS, "python").stderr
    answer = explain_file(tmp_path / "t.pftrace")
    assert 0.5 < answer["wall_us"] / 1e6 / (time.perf_counter() - start) < 1
    assert findings_of(answer) == [("python", "jobs.py: count_in_python")]
    assert answer["findings"][0]["evidence"] in " ".join(screen.split())

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto((tmp_path / "r.html").as_uri())
        assert page.text_content("#findings strong") == answer["findings"][0]["evidence"]
        # A sample that comes late joins two steps into one bar.
        assert page.locator("#history .bars div").count() in range(30, 40)
        assert "step 39" in page.text_content("#history .across")
        assert "self_attn: " in page.text_content("#modules .tree")
        frames = page.locator("#flame .frames button").all_text_contents()
        assert any(frame.startswith("count_in_python (jobs.py:") for frame in frames)
        assert not [
            frame for frame in frames if re.search("runpy|_launcher|_call_impl|/.*/", frame)
        ]
        assert errors == []


def test_a_straggler_is_named_with_its_line(python, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "-m", "keyway"]
    screen = python(*launch, "--json=e.json", JOBS, "straggler", "25").stderr
    assert screen.count("Self CPU time total") == 1
    (path,) = tmp_path.glob("e*.json")
    answer = json.loads(path.read_text())
    assert findings_of(answer)[0] == ("straggler", "jobs.py: poll"), screen
    assert "wait for rank 1" in answer["findings"][0]["message"]


def test_a_trace_of_torch_profiler_is_explained(tmp_path):
    def count_in_python():
        end = time.perf_counter() + 0.02
        while time.perf_counter() < end:
            for _ in range(10_000):
                pass

    model = nn.Linear(200, 200)
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    with torch.profiler.profile(with_stack=True) as p:
        for _ in range(5):
            model(torch.ones(200, 200)).sum().backward()
            optimizer.step()
            count_in_python()
    p.export_chrome_trace(str(tmp_path / "t.json"))
    answer = explain_file(tmp_path / "t.json")
    assert findings_of(answer) == [("python", "test_explain.py: count_in_python")]
    assert answer["steps"] == 5
    assert all(answer["phases"][name] > 0 for name in ("forward", "backward", "optimizer"))


def test_the_sampler_survives_frames_and_threads_that_come_and_go(python):
    source = """
        import threading, time, torch
        x = torch.ones(300, 300)
        def churn(depth):
            code = compile(f"def f(g): return g()\\n#{depth}", "made", "exec")
            scope = {}
            exec(code, scope)
            return scope["f"](lambda: next(churn(depth - 1) for _ in [0])) if depth else x @ x
        end = time.monotonic() + 1
        while time.monotonic() < end:
            thread = threading.Thread(target=lambda: [churn(100) for _ in range(20)])
            thread.start()
            churn(200)
            thread.join()
    """
    assert "aten::mm" in python("-m", "keyway", "script.py", source=source).stderr


def test_backward_is_charged_to_the_module_and_line_of_its_forward():
    model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 2)))
    with keyway.profile(with_modules=True, record_shapes=True) as p:
        with keyway.record_function("model"):
            loss = model(torch.ones(3, 4)).sum()
        loss.backward()
    rows = p.key_averages(group_by_module=True, group_by_line=True, group_by_label=True)
    assert {row.module for row in rows if row.name == "aten::addmm"} == {"0", "1.1"}
    forward, backward = (
        next(row for row in rows if row.name == f"aten::{name}")
        for name in ("tanh", "tanh_backward")
    )
    assert (backward.module, backward.line, backward.label) == ("1.0", forward.line, "model")
    assert forward.line.startswith("test_explain.py(")
    assert {
        row.dtype for row in p.key_averages(group_by_dtype=True) if row.name == "aten::tanh"
    } == {"float"}


def test_modules_break_no_graph_and_keep_the_fused_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    torch.compiler.reset()
    compiled = torch.compile(
        nn.Sequential(nn.Linear(8, 8), nn.ReLU()), backend="eager", fullgraph=True
    )
    with keyway.profile(with_modules=True) as p, torch.no_grad():
        compiled(layer(torch.ones(1, 2, 8)))
    names = [row.name for row in p.key_averages()]
    assert "aten::_transformer_encoder_layer_fwd" in names
    assert len([name for name in names if name.startswith("[compile]")]) == 1


def test_a_recompilation_is_an_event_with_its_reason():
    def scale(x, tag):
        return x * len(tag)

    torch.compiler.reset()
    compiled = torch.compile(scale, backend="eager")
    with keyway.profile() as p:
        compiled(torch.ones(1), "a"), compiled(torch.ones(1), "bb")
    first, second = (row.name for row in p.key_averages() if row.kind == "scope")
    assert re.fullmatch(r"\[compile\] test_explain.py\(\d+\): scale", first)
    assert re.fullmatch(r"\[recompile\] .*: scale, because .*tag == 'a'", second)
