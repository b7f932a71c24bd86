"""keyway.profile, with PyTorch's own profiler as the reference wherever it has an answer."""

import contextlib
import ctypes
import gc
import inspect
import json
import threading
import time
import weakref
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.profiler import ProfilerActivity, record_function
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import GPT2Config, GPT2LMHeadModel

import keyway


def is_hooked():
    return bool(ctypes.CDLL("libtorch_cpu.so")._ZN2at12hasCallbacksEv() & 0xFF)


def counts(profiler):
    total = Counter()
    for row in profiler.key_averages():
        total[row.name] += row.count
    return total


def row_named(rows, name):
    (row,) = (row for row in rows if row.name == name)
    return row


def slices(profiler, path):
    profiler.export_chrome_trace(str(path))
    events = json.loads(path.read_text())["traceEvents"]
    kept = [e for e in events if e.get("cat") in ("cpu_op", "user_annotation") and e["ph"] == "X"]
    return sorted(kept, key=lambda event: event["args"]["External id"])


@pytest.fixture(params=["inference", "training"])
def workload(request):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=100))
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(100, (2, 8))

    def infer():
        with torch.no_grad():
            model.eval().generate(tokens, max_new_tokens=4, min_new_tokens=4, do_sample=False)

    def train():
        optimizer.zero_grad()
        with record_function("forward"):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()

    work = infer if request.param == "inference" else train
    work()
    return work


@pytest.mark.parametrize("together", [False, True])
def test_counts_equal_kinetos_raw_events(workload, together):
    ours = keyway.profile(with_stack=together)
    with torch.profiler.profile(record_shapes=together) as theirs:
        if together:
            ours.start()
        workload()
    if not together:
        ours.start()
        workload()
    ours.stop()

    expected = Counter(event.name() for event in theirs.profiler.kineto_results.events())
    assert sum(expected.values()) > 500
    assert counts(ours) == expected
    by_their_rules = {row.key: row.count for row in ours.key_averages(torch_compatible=True)}
    assert by_their_rules == {row.key: row.count for row in theirs.key_averages()}


def test_inputs_and_sequence_numbers_equal_kinetos(workload, tmp_path):
    with (
        torch.profiler.profile(record_shapes=True) as theirs,
        keyway.profile(record_shapes=True) as ours,
    ):
        workload()

    for a, b in zip(slices(ours, tmp_path / "a"), slices(theirs, tmp_path / "b"), strict=True):
        assert (a["name"], a["cat"]) == (b["name"], b["cat"])
        # Afterwards, Kineto copies each backward node's number to the range around it.
        is_wrapper = a["name"].startswith("autograd::engine::evaluate_function")
        a, b = a["args"], b["args"]
        assert a.get("Sequence number") == (None if is_wrapper else b.get("Sequence number"))
        assert a.get("Input Dims", []) == b.get("Input Dims", [])
        assert a.get("Input Strides", []) == b.get("Input Strides", [])
        # Kineto leaves some kinds of input blank.
        for mine, kinetos in zip(a.get("Input type", []), b.get("Input type", []), strict=True):
            assert kinetos in (mine, "")


def test_rows_hold_numbers_under_both_names():
    x = torch.ones(2, 3)
    with keyway.profile(record_shapes=True) as p:
        x.add(x, alpha=2.5)
        x.sum(dim=[0])
    rows = p.key_averages(group_by_input_shape=True, group_by_overload_name=True)

    add = row_named(rows, "aten::add")
    assert (add.key, add.overload, add.count) == ("aten::add", "Tensor", 1)
    assert add.input_shapes == [[2, 3], [2, 3], []]
    assert add.self_cpu_time_total == add.self_cpu_us > 0
    assert add.self_cpu_percent == pytest.approx(100 * add.self_cpu_us / rows.self_cpu_time_total)
    assert sum(row.self_cpu_percent for row in rows) == pytest.approx(100)
    assert rows[-1].name == rows[len(rows) - 1 :][0].name
    table = rows.table(sort_by="self_cpu_time_total", row_limit=1)
    assert max(rows, key=lambda row: row.self_cpu_us).name in table
    with pytest.raises(RuntimeError, match="cannot sort by 'speed'"):
        rows.table(sort_by="speed")

    stub = Path(keyway.__file__).with_name("_native.pyi").read_text()
    assert [
        name for name in dir(keyway._native.Row) if name[0] != "_" and f" {name}: " not in stub
    ] == []


def test_scalars_and_unusual_tensors_are_recorded(tmp_path):
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
    sparse = torch.eye(2).to_sparse()
    with keyway.profile(record_shapes=True, with_flops=True) as p:
        torch.ones(2).add(torch.ones(2), alpha=2.5)
        nested.relu()
        sparse.neg()
        torch.ones(4, device="meta").mul(2j)
    events = {event["name"]: event["args"] for event in reversed(slices(p, tmp_path / "t"))}
    assert events["aten::add"]["Concrete Inputs"] == ["", "", "2.5"]
    assert events["aten::relu"]["Input type"] == ["float"]
    assert (events["aten::neg"]["Input Dims"], events["aten::neg"]["Input Strides"]) == (
        [[2, 2]],
        [[]],
    )
    assert events["aten::mul"]["Input Dims"][0] == [4]


def test_backward_is_linked_to_the_forward_of_its_own_thread(tmp_path):
    losses = {}

    def forward():
        losses[threading.get_native_id()] = torch.ones(2, requires_grad=True).sum()

    with keyway.profile() as p:
        for _ in range(2):  # Each new thread counts its operators from zero.
            thread = threading.Thread(target=forward)
            thread.start()
            thread.join()
        for loss in losses.values():
            loss.backward()
    backward = [e for e in slices(p, tmp_path / "t") if e["name"] == "SumBackward0"]
    backward.sort(key=lambda event: event["ts"])
    assert [event["args"]["Fwd thread id"] for event in backward] == list(losses)


def test_ranges_may_overlap_and_end_on_another_thread():
    with keyway.profile() as p:
        first, second, moved = (record_function(name) for name in ("first", "second", "moved"))
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        moved.__enter__()
        thread = threading.Thread(target=moved.__exit__, args=(None, None, None))
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError):
            torch.ones(2, 3).mm(torch.ones(2, 3))
    rows = p.key_averages()
    assert [(row.name, row.is_async) for row in rows if row.kind == "scope"] == [
        ("first", True),
        ("second", False),
        ("moved", True),
    ]
    assert "Unfinished" not in rows.table()


def test_stacks_are_pythons_with_their_lines(tmp_path):
    def naïve_步(x):
        return x.t(), inspect.currentframe().f_lineno

    x = torch.ones(2, 2)
    with keyway.profile(with_stack=True) as p:
        _, line = naïve_步(x)
        naïve_步(x)
    frame = f"{__file__}({line}): test_stacks_are_pythons_with_their_lines.<locals>.naïve_步"
    assert {event.stack[0] for event in p.events()} == {frame}
    assert [row.count for row in p.key_averages(group_by_stack_n=1) if row.name == "aten::t"] == [2]
    assert [row.count for row in p.key_averages(group_by_stack_n=2) if row.name == "aten::t"] == [
        1,
        1,
    ]
    p.export_stacks(tmp_path / "stacks.txt")
    assert f";{frame};aten::t " in (tmp_path / "stacks.txt").read_text()


def test_code_at_a_freed_address_is_not_taken_for_the_old_code():
    x = torch.ones(2)
    with keyway.profile(with_stack=True) as p:
        for i in range(200):
            exec(compile("\n" * (i % 3) + "x.neg()", f"made{i // 3:03}", "exec"), {"x": x})
    assert [event.stack[0] for event in p.events()] == [
        f"made{i // 3:03}({i % 3 + 1}): <module>" for i in range(200)
    ]


def test_stacks_never_wait_for_the_gil(python):
    # One thread holds the GIL inside a C call until the other's operators have all begun.
    source = """
        import ctypes, sys, threading, torch, keyway
        script = torch.jit.CompilationUnit('''def f(x, gate):
            gate[1] = 1
            while bool(gate[0] == 0):
                pass
            x.neg_()
        ''')
        x, gate = torch.ones(1), torch.zeros(2)
        # PyTorch itself takes the GIL when a tensor gets its second owner, so each has one already.
        owners = x.view(1), gate.view(2)
        value = ctypes.c_float.from_address(x.data_ptr())
        flags = (ctypes.c_float * 2).from_address(gate.data_ptr())
        with keyway.profile(with_stack=True, ring_bytes=1 << 20) as p:
            thread = threading.Thread(target=script.f, args=(x, gate))
            thread.start()
            while flags[1] == 0: pass
            sys.setswitchinterval(1000)
            flags[0] = 1
            for _ in range(200):
                if value.value < 0: break
                ctypes.PyDLL(None).usleep(50_000)
            print(value.value)
            thread.join()
    """
    assert python("script.py", source=source).stdout == "-1.0\n"


def test_an_operator_defined_in_place_of_another_has_its_own_name():
    with keyway.profile() as p:
        for i in range(50):
            library = torch.library.Library("reloaded", "FRAGMENT")
            library.define(f"op{i}(Tensor x) -> ()")
            library.impl(f"op{i}", lambda x: None, "CPU")
            getattr(torch.ops.reloaded, f"op{i}")(torch.empty(1))
            library._destroy()
    assert counts(p) == {"aten::empty": 50} | {f"reloaded::op{i}": 1 for i in range(50)}


def test_inductors_ranges_are_graphs_with_their_ids():
    options = {
        "profiler_mark_wrapper_call": True,
        "fx_graph_cache": False,
    }
    graphs = [
        torch.compile(function, options=options)
        for function in (lambda x: (x @ x).relu(), lambda x: (x @ x).sin())
    ]
    x = torch.ones(4, 4)
    for graph in graphs:
        graph(x)
    with keyway.profile() as p:
        for graph in graphs:
            graph(x)
    ids = [row.graph_id for row in p.events() if row.kind == "graph"]
    assert len(set(ids)) == 2
    assert [row.name for row in p.events() if row.kind == "graph"] == [
        f"graph_{each}_inductor_wrapper_call" for each in ids
    ]
    assert [row.graph_id for row in p.events() if row.name == "aten::mm"] == ids


def test_pytorchs_schedule_and_trace_handler_work(tmp_path):
    save = torch.profiler.tensorboard_trace_handler(str(tmp_path))
    cycles = []

    def on_trace_ready(p):
        torch.ones(1)
        cycles.append((p.step_num, [row.name for row in p.events() if row.kind == "scope"]))
        assert "aten::ones" not in counts(p)
        save(p)

    with keyway.profile(
        activities=[ProfilerActivity.CPU],
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=on_trace_ready,
    ) as p:
        for _ in range(10):
            torch.zeros(1)
            p.step()
    assert cycles == [
        (4, ["ProfilerStep#2", "ProfilerStep#3"]),
        (8, ["ProfilerStep#6", "ProfilerStep#7"]),
    ]
    assert counts(p)["aten::zeros"] == 2
    assert len(list(tmp_path.glob("*.pt.trace.json"))) == 2


def test_a_ring_is_read_while_it_runs_and_a_full_buffer_warns():
    with keyway.profile(ring_bytes=4096) as p:
        for _ in range(1000):
            torch.empty(1)
        rows = p.key_averages()
        assert 0 < rows.dropped_events == 1000 - rows[0].count
    with pytest.warns(RuntimeWarning, match="dropped: the buffers"), keyway.profile(max_bytes=100):
        for _ in range(1000):
            torch.empty(1)


def test_a_ring_hides_no_other_warning():
    with pytest.warns(RuntimeWarning) as caught, keyway.profile(ring_bytes=4096):
        for _ in range(1000):
            torch.empty(1)
        keyway.report_counter("loss", float("nan"))
    assert ["not finite" in str(warning.message) for warning in caught] == [True]


def test_a_schedule_keeps_its_cycles_or_says_that_it_had_none():
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2)
    with keyway.profile(schedule=schedule) as p:
        for _ in range(12):
            torch.empty(1)
            p.step()
    assert counts(p)["aten::empty"] == 6
    with (
        pytest.warns(RuntimeWarning, match=r"step\(\)"),
        keyway.profile(schedule=schedule, on_trace_ready=print),
    ):
        torch.empty(1)


def test_a_profile_in_a_reference_cycle_is_collected():
    class Trainer:
        def __init__(self):
            self.profiler = keyway.profile(schedule=self.action, on_trace_ready=self.action)
            self.profiler.start()

        def action(self, _):
            return torch.profiler.ProfilerAction.RECORD

    trainer = weakref.ref(Trainer())
    gc.collect()
    assert trainer() is None
    assert not is_hooked()


@pytest.mark.parametrize("depth", [1, 2])
def test_a_scope_under_dispatch_modes_is_an_ordinary_one(depth):
    class Marks(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is not torch.ops.aten.neg.default:
                return op(*args, **(kwargs or {}))
            with record_function("in the mode"):
                return op(*args)

    x = torch.ones(2)
    with keyway.profile() as p, keyway.statistics() as s, contextlib.ExitStack() as modes:
        for _ in range(depth):
            modes.enter_context(Marks())
        with record_function("outer"), record_function("inner"):
            x.neg()
            time.sleep(0.02)
    for rows in (p.key_averages(), s.key_averages()):
        assert not [row.name for row in rows if row.is_async]
        assert row_named(rows, "inner").self_cpu_us >= 19_000
        assert row_named(rows, "outer").cpu_total_us > row_named(rows, "aten::neg").cpu_total_us


def test_stacks_take_memory_in_proportion_and_outlast_a_full_table(python):
    source = """
        import os, random, keyway, torch
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        x = torch.ones(1)
        exec("def forward():\\n" + "    x.neg()\\n" * 8000)
        before = resident()
        with keyway.profile(with_stack=True): forward()
        assert resident() - before < 20 << 20
        def walk(depth):
            if depth == 0: return x.neg()
            if random.random() < 0.5: return walk(depth - 1)
            return walk(depth - 1)
        random.seed(1)
        with keyway.profile(with_stack=True, ring_bytes=4096) as full:
            for _ in range(20_000): walk(100)
        with keyway.profile(with_stack=True) as later: walk(3), walk(300)
        for _ in range(2):  # Each of these makes keyway free an earlier table.
            with keyway.profile(with_stack=True, ring_bytes=4096):
                for _ in range(2000): walk(100)
        with keyway.profile(with_stack=True): walk(0)
        for event in (full.events()[-1], *later.events()):
            print(len(event.stack), event.stack[0].split()[-1], event.stack[-1].split(": ")[-1])
    """
    assert python("script.py", source=source).stdout.splitlines() == [
        "2 walk (too many different stacks)",
        "5 walk <module>",
        "256 walk ...",
    ]


def test_an_unknown_keyword_is_an_error(tmp_path):
    with keyway.profile() as p:
        pass
    with pytest.raises(TypeError, match="use_gzip"):
        p.export_chrome_trace(tmp_path / "t.json", use_gzip=True)


def test_pytorch_is_hooked_only_while_somebody_watches():
    assert not is_hooked()
    with keyway.profile(record_shapes=True):
        assert is_hooked()
    assert not is_hooked()
    keyway.profile().start()
    gc.collect()
    assert not is_hooked()


def test_what_it_cannot_do_is_an_error_that_says_so():
    with pytest.raises(ValueError, match="does not support execution_trace_observer"):
        keyway.profile(execution_trace_observer=True)
    with pytest.raises(ValueError, match="not XPU"):
        keyway.profile(activities=[ProfilerActivity.XPU])
    with pytest.raises(ValueError, match="records CPU and CUDA"):
        keyway.profile(activities=[ProfilerActivity.CPU, {ProfilerActivity.CUDA: ["GPU_MEMCPY"]}])
    with pytest.raises(RuntimeError, match="not recording"):
        keyway.profile().key_averages()
    with pytest.raises(RuntimeError, match="ring_bytes"):
        keyway.profile(ring_bytes=1).start()
    with pytest.warns(RuntimeWarning, match="No TPU activity"), keyway.profile(device="tpu"):
        pass
