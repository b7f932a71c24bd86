"""What keyway reads of PyTorch and CPython. These run on every version that CI has."""

import importlib.metadata
import json
import subprocess
import sys
import traceback

import pytest
import torch

import keyway


def slices(profiler, path):
    profiler.export_chrome_trace(str(path))
    events = json.loads(path.read_text())["traceEvents"]
    kept = [e for e in events if e.get("cat") in ("cpu_op", "user_annotation") and e["ph"] == "X"]
    return sorted(kept, key=lambda event: event["args"]["External id"])


def test_a_training_step_is_as_kineto_sees_it(tmp_path):
    model = torch.nn.Sequential(
        torch.nn.Conv1d(4, 4, 3), torch.nn.TransformerEncoderLayer(8, 2, 16)
    )
    optimizer = torch.optim.Adam(model.parameters())
    with (
        torch.profiler.profile(record_shapes=True) as theirs,
        keyway.profile(record_shapes=True) as ours,
    ):
        model(torch.ones(2, 4, 10)).sum().backward()
        optimizer.step()
    pairs = list(zip(slices(ours, tmp_path / "a"), slices(theirs, tmp_path / "b"), strict=True))
    assert len(pairs) > 500
    for a, b in pairs:
        assert (a["name"], a["cat"]) == (b["name"], b["cat"])
        if not a["name"].startswith("autograd::engine::"):
            assert a["args"].get("Sequence number") == b["args"].get("Sequence number")
        for key in ("Input Dims", "Input Strides", "Input type"):
            for mine, kinetos in zip(a["args"].get(key, []), b["args"].get(key, []), strict=True):
                assert kinetos in (mine, "", []), (a, b)  # Kineto leaves some kinds blank.


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_kind_of_input_is_read():
    x = torch.ones(2, 3)
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
    sparse, large = x.to_sparse(), torch.ones(1, 2, 1, 2, 1, 3, dtype=torch.bfloat16)
    with keyway.profile(record_shapes=True) as p:
        nested.relu(), sparse.neg(), large.neg()
        x.sum([0], True), x.div(x, rounding_mode="floor"), x.clamp(None, 2.5)
    events = [event for event in p.events() if event.cpu_parent is None]
    assert [
        (e.input_dtypes[0], e.input_shapes[0], e.structured_input_strides[0]) for e in events[:3]
    ] == [
        ("float", [], []),
        ("float", [2, 3], []),
        ("c10::BFloat16", [1, 2, 1, 2, 1, 3], [12, 6, 6, 3, 3, 1]),
    ]
    assert events[3].concrete_inputs == [None, [0], True, None]
    assert (events[4].overload, events[4]._view.scalar_inputs[2]) == ("Tensor_mode", "floor")
    assert events[5].concrete_inputs == [None, None, 2.5]


def test_an_operator_of_unusual_types_keeps_its_name_and_inputs():
    library = torch.library.Library("unusual", "FRAGMENT")
    library.define("op.x(Tensor(a!) x, Dict(str, int) d, (int, int) t, str s='(, )') -> ()")
    library.impl("op.x", lambda *_: None, "CPU")
    x = torch.ones(4)
    with keyway.profile(record_shapes=True) as p:
        torch.ops.unusual.op.x(x, {"a": 1}, (1, 2))
    assert [(e.name, e.overload, e.input_shapes[0]) for e in p.events()] == [
        ("unusual::op", "x", [4])
    ]


def test_inputs_that_differ_in_anything_are_kept_apart():
    def inputs_of(calls):
        with keyway.profile(record_shapes=True) as p:
            for function, *inputs in calls:
                function(*inputs)
        outermost = (event for event in p.events() if event.cpu_parent is None)
        return [
            (e.shapes, e.input_dtypes, e.structured_input_strides, e._view.scalar_inputs)
            for e in outermost
        ]

    x, aten = torch.ones(2, 2), torch.ops.aten
    tensors = [
        x,
        x.t(),
        x.double(),
        x[0],
        x[:1],
        x[0, 0],
        x.to_sparse(),
        x.view(1, 1, 1, 1, 2, 2),
        x.view(1, 1, 1, 2, 1, 2),
    ]
    calls = [(aten.neg.default, each) for each in tensors]
    calls += [
        (aten.clamp.default, x, *ends)
        for ends in [(0, None), (None, 0), (0.0, None), (1, None), (True, None), (False, None)]
    ]
    calls += [(aten.view.default, x, sizes) for sizes in ([4], [1, 4], [4, 1])]
    calls += [(aten.cat.default, each) for each in ([x], [x, x], [x, x[:1]])]
    calls += [(aten.gelu.default, x), (lambda: aten.gelu.default(x, approximate="tanh"),)]
    assert inputs_of(calls * 2) == [inputs_of([call])[0] for call in calls] * 2


def test_operators_nest_to_any_depth():
    library = torch.library.Library("deep", "FRAGMENT")
    library.define("op(Tensor x, int n) -> ()")
    library.impl("op", lambda x, n: torch.ops.deep.op(x, n - 1) if n else None, "CPU")
    x = torch.ones(1)
    with keyway.profile() as p:
        torch.ops.deep.op(x, 49)
    events = p.events()
    assert [event.cpu_parent for event in events] == [None, *events[:49]]


def test_a_stack_is_pythons_own_through_every_kind_of_call():
    x, stacks = torch.ones(1), []

    def leaf(_=None):
        stacks.append([f"{f.filename}({f.lineno})" for f in traceback.extract_stack()]), x.neg()

    class Made:
        def __init__(self):
            leaf()

    def generate():
        yield leaf()

    far = {"leaf": leaf}
    exec(
        compile("def f():\n  for _ in (1,):" + "\n" * 5000 + "    leaf()", "dir/é.py", "exec"), far
    )
    with keyway.profile(with_stack=True) as p:
        for _ in range(100):  # Python runs a call differently once it has been made often.
            Made(), list(map(leaf, [1])), next(generate()), far["f"]()
    ours = [[frame.rpartition(": ")[0] for frame in event.stack[::-1]] for event in p.events()]
    assert ours == stacks


def test_attaching_disturbs_no_mode_and_starts_no_autograd_thread(python):
    source = """
        import os, torch
        from torch.utils._python_dispatch import TorchDispatchMode
        class Refuses(TorchDispatchMode):
            def __torch_dispatch__(self, op, *_): raise AssertionError(op)
        with torch.inference_mode(), torch.device("meta"), Refuses():
            import keyway
        with keyway.profile(record_shapes=True, with_stack=True) as p:
            torch.ones(3).neg()
        print(p.events()[-1].input_shapes, p.events()[-1].stack[0].split()[-1])
    """
    done = python("-Werror::RuntimeWarning", "script.py", source=source)
    assert done.stdout == "[[3]] <module>\n"


@pytest.mark.parametrize(
    ("change", "lost", "kept"),
    [
        ("_torch_layout._AFTER_SUBJECT['sequence'] += 8", "operators on PyTorch", None),
        ("_torch_layout._BEFORE_SUBJECT['subject'] = 88", "operators on PyTorch", None),
        ("_torch_layout._BEFORE_SUBJECT['scope_count'] = 9", "operators on PyTorch", None),
        ("_torch_layout._FUNCTIONS['dispatcher'] += 'x'", "operators on PyTorch", None),
        ("_torch_layout._VALUE['list_elements'] = 8", "shapes on PyTorch", "[] True"),
        ("_torch_layout._EXTENTS_TO_DTYPE += 8", "shapes on PyTorch", "[] True"),
        ("_python_layout._INTERPRETER_FRAME += 8", "stacks on Python", "[[3]] False"),
    ],
)
def test_what_fails_the_self_test_is_switched_off(python, change, lost, kept):
    source = f"""
        from keyway import _python_layout, _torch_layout, profile
        {change}
        import torch
        x = torch.ones(3)
        with profile(record_shapes=True, with_stack=True) as p:
            x.neg()
        print([shape for shape in p.events()[0].input_shapes if shape], bool(p.events()[0].stack))
    """
    done = python("script.py", source=source, status=0 if kept else 1)
    version = torch.__version__ if "PyTorch" in lost else sys.version.split()[0]
    assert f"keyway cannot record {lost} {version}: " in done.stderr
    assert done.stdout.strip() == (kept or "")


def test_importing_keyway_loads_little():
    code = "import sys; old = set(sys.modules); import keyway; "
    code += "print(keyway.__version__, *set(sys.modules) - old)"
    version, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert version == importlib.metadata.version("keyway")
    assert {"torch", "json", "ctypes", "pathlib", "threading", "inspect"}.isdisjoint(modules)


def test_an_explanation_gives_the_device_up_to_pytorchs_profiler(python):
    source = """
        import keyway, torch
        give_up = keyway._native.give_up_device
        keyway._native.give_up_device = lambda: (give_up(), print("given up"))
        with torch.profiler.profile() as p:
            print("profiling", torch.ones(1).item())
        print(p.events()[0].name)
    """
    done = python("-m", "keyway", "script.py", source=source)
    assert done.stdout == "given up\nprofiling 1.0\naten::ones\n"
