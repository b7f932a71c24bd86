"""Code that was written for torch.profiler, with only its import changed."""

import contextlib
import copy
import gzip
import inspect
import json
import pickle
from pathlib import Path

import pytest
import torch
from torch.autograd import profiler_util

import keyway
from keyway import ProfilerActivity, profile, record_function, schedule


def public(thing):
    return {name for name in dir(thing) if name[0] != "_"}


def parameters(function):
    return list(inspect.signature(function).parameters)


def record(profiler=profile, **options):
    x = torch.ones(2, 3)
    with profiler(**options) as p, record_function("<outer>"):
        torch.cat([x.t().mm(x)])
    return p


def test_every_public_name_and_argument_is_there():
    assert all(hasattr(keyway, name) for name in torch.profiler.__all__)
    pairs = [(torch.profiler.profile, profile), (profiler_util.EventList, keyway.Events)]
    for theirs, ours in pairs:
        for name in public(theirs) - public(list):
            mine = getattr(ours, name)
            if inspect.isfunction(mine):
                wanted = [
                    each.replace("shapes", "shape") for each in parameters(getattr(theirs, name))
                ]
                assert [
                    each.replace("shapes", "shape") for each in parameters(mine)[: len(wanted)]
                ] == wanted
    assert set(parameters(torch.profiler.profile)) <= set(parameters(profile))


def test_events_and_rows_have_pytorchs_fields():
    ours, theirs = record(record_shapes=True), record(torch.profiler.profile, record_shapes=True)
    # These change an event, or are of Kineto's flows, its Python tracer and its raw metadata.
    lacking = {
        "add",
        "append_cpu_child",
        "append_kernel",
        "set_cpu_parent",
        "scope",
        "kwinputs",
        "activity_type",
    }
    lacking |= {
        name
        for name in public(theirs.events()[0])
        if name.startswith(("flow_", "python_")) or "metadata" in name
    }
    assert public(theirs.events()[0]) - public(ours.events()[0]) <= lacking
    assert public(theirs.key_averages()[0]) - public(ours.key_averages()[0]) <= lacking | {
        "cpu_children",
        "cpu_parent",
    }

    def describe(e):
        return (
            e.name,
            e.cpu_parent and e.cpu_parent.name,
            [c.name for c in e.cpu_children],
            e.kernels,
            e.device_type,
            e.input_shapes,
            e.concrete_inputs,
            e.is_user_annotation,
            e.sequence_nr,
        )

    assert [describe(event) for event in ours.events()] == [
        describe(event) for event in theirs.events()
    ]
    outer, child = ours.events()[:2]
    assert (
        outer.time_range.start
        == 0
        < child.time_range.start
        < child.time_range.end
        < outer.time_range.end
    )
    assert child.time_range.elapsed_us() == pytest.approx(child.cpu_time_total)
    assert child.cpu_parent.cpu_children[0] == child


def test_results_serve_as_pytorchs_lists_do():
    p = record()
    assert p.events()[1].cpu_parent in p.profiler.function_events
    assert (p.activities, p.use_device) == ({ProfilerActivity.CPU}, None)
    for rows in (p.key_averages(), p.events()):
        names = sorted((row.name for row in rows), reverse=True)
        rows.sort(key=lambda row: row.name, reverse=True)
        assert [row.name for row in rows] == names
        assert [line.split()[0] for line in rows.table(row_limit=None).splitlines()[3:5]] == names[
            :2
        ]


@pytest.mark.filterwarnings("ignore:keyway. Nothing was recorded")
def test_the_schedule_goes_by_step_num():
    handled = []
    for make in (torch.profiler.profile, profile):
        handled.append([])
        p = make(
            schedule=schedule(wait=11, warmup=1, active=1, repeat=1),
            on_trace_ready=lambda p: handled[-1].append(p.step_num),
        )
        p.step_num = 10
        for _ in range(2):
            with p:
                for _ in range(14):
                    torch.empty(1)
                    p.step()
    assert handled == [[13], [13]]


def test_only_the_gpu_is_shown_if_only_that_is_asked_for():
    with (
        pytest.warns(RuntimeWarning) if not torch.cuda.is_available() else contextlib.nullcontext()
    ):
        p = record(activities=[ProfilerActivity.CUDA])
    assert [row.name for row in p.key_averages() if row.kind in ("operator", "scope")] == []


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="This machine has a driver.")
def test_a_cupti_that_crashes_without_a_driver_is_never_called(python):
    source = """
        import torch, keyway
        with keyway.profile(device="cuda") as p:
            torch.empty(1)
        print(p.events()[0].name, p.events().warnings, open("/proc/self/maps").read())
    """
    printed = python("script.py", source=source).stdout
    assert printed.startswith("aten::empty")
    assert "no usable NVIDIA driver" in printed
    assert "nvidia/cu13/lib/libcupti.so.13" in printed


def test_the_table_takes_pytorchs_arguments():
    p = record(record_shapes=True, with_stack=True)
    rows = p.events().key_averages(True, 1)
    assert len(rows.table(None, 9, 10, 10, 10)) < len(rows.table(None, 9, None, None, None))
    assert rows.table(header="h").startswith("h\n---")
    assert "us " not in rows.table(time_unit="s")
    for each in (rows, p.events()):
        table = each.table(top_level_events_only=True)
        assert "<outer>" in table
        assert "aten::" not in table
    with pytest.raises(ValueError, match="s, ms or us"):
        rows.table(time_unit="h")


def test_rows_can_be_added_pickled_and_shown():
    first, second = record().key_averages(), record().key_averages()
    both = sum([first, second])
    assert [row.count for row in both] == [2 * row.count for row in first]
    assert (first[0] + second[0]).cpu_max_us == both[0].cpu_max_us
    total = both.total_average()
    assert (total.key, total.count) == ("Total", sum(row.count for row in both))
    assert total.self_cpu_time_total == pytest.approx(both.self_cpu_time_total)

    assert pickle.loads(pickle.dumps(both)).table(with_percentiles=True) == both.table(
        with_percentiles=True
    )
    assert vars(copy.deepcopy(both[1])) == vars(both[1])
    frame = both.to_pandas()
    assert list(frame["name"]) == [row.name for row in both]
    assert frame["self_cpu_percent"].sum() == pytest.approx(100)
    assert "<td>&lt;outer&gt;</td>" in both._repr_html_()


def test_an_earlier_pickle_opens():
    rows = pickle.loads(Path(__file__).with_name("rows.1.pickle").read_bytes())
    assert [(row.name, row.count, row.input_shapes) for row in rows] == [("aten::neg", 3, [[2]])]
    assert 0 < rows[0].cpu_min_us <= rows[0].cpu_max_us < rows.self_cpu_time_total


def test_stopping_early_or_twice_is_harmless():
    cycles = []
    with profile(on_trace_ready=cycles.append) as p:
        for step in range(4):
            torch.empty(1)
            p.step()
            if step == 1:
                p.stop()
    p.stop()
    assert cycles == [p]
    assert {row.key: row.count for row in p.key_averages()} == {
        "ProfilerStep*": 2,
        "aten::empty": 2,
    }


@pytest.mark.parametrize("acc_events", [False, True])
def test_acc_events_keeps_cycles_beside_a_handler(acc_events):
    counts = []
    with profile(schedule=schedule(wait=1, warmup=1, active=1), acc_events=acc_events) as p:
        p.on_trace_ready = lambda p: counts.append(len(p.events()))  # As Lightning sets it.
        for _ in range(9):
            torch.empty(1)
            p.step()
    assert counts == ([2, 4, 6] if acc_events else [2, 2, 2])
    assert len(p.events()) == counts[-1]


@pytest.mark.parametrize("acc_events", [False, True])
def test_acc_events_keeps_earlier_rounds_as_pytorch_does(acc_events):
    counts = []
    for make in (torch.profiler.profile, profile):
        # A portable recipe names an accelerator that is absent.
        p = make(activities=[ProfilerActivity.CPU, ProfilerActivity.XPU], acc_events=acc_events)
        for _ in range(3):
            with p:
                torch.empty(1)
        counts.append({row.key: row.count for row in p.key_averages()}["aten::empty"])
    assert counts == [3 if acc_events else 1] * 2


def test_toggling_leaves_out_what_begins_meanwhile():
    x = torch.ones(1)
    with profile() as p, record_function("outer"):
        x.neg()
        p.toggle_collection_dynamic(False, [ProfilerActivity.CPU])
        x.sin()
        with record_function("begun while off"):
            p.toggle_collection_dynamic(True, [ProfilerActivity.CPU])
            p.toggle_collection_dynamic(False, [ProfilerActivity.CUDA])
            x.cos()
    assert [event.name for event in p.events()[0].cpu_children] == ["aten::neg", "aten::cos"]

    with profile(schedule=schedule(wait=1, warmup=1, active=1)) as p:
        p.toggle_collection_dynamic(False, [ProfilerActivity.CPU])
        for _ in range(3):
            x.neg()
            p.step()
    assert [event.name for event in p.events()] == ["ProfilerStep#2"]


def test_exports_have_pytorchs_metadata_and_unit(tmp_path):
    verbose = torch._C._profiler._ExperimentalConfig(verbose=True)
    with profile(
        with_stack=True, experimental_config=verbose, custom_trace_id_callback=lambda: "id"
    ) as p:
        p.add_metadata_json("run", '{"lr": [0.1]}')
        p.add_metadata("note", 'a "b"')
        torch.ones(300, 300).mm(torch.ones(300, 300))
    with pytest.raises(ValueError, match="Expecting"):
        p.add_metadata_json("bad", "{lr: 1}")
    p.export_chrome_trace(tmp_path / "t.json")
    trace = json.loads((tmp_path / "t.json").read_text())
    assert (trace["run"], trace["note"], trace["trace_id"]) == ({"lr": [0.1]}, 'a "b"', "id")
    p.export_stacks(tmp_path / "stacks")
    total = sum(
        int(line.rpartition(" ")[2]) for line in (tmp_path / "stacks").read_text().splitlines()
    )
    assert total == pytest.approx(p.key_averages().self_cpu_time_total, abs=20)
    with pytest.raises(ValueError, match="experimental_config"):
        profile(
            experimental_config=torch._C._profiler._ExperimentalConfig(enable_cuda_sync_events=True)
        )


def test_an_export_that_asks_too_much_is_still_written(tmp_path):
    with pytest.warns(RuntimeWarning) as said:
        record().export_chrome_trace(tmp_path / "t.json.zst", cuda_graph_annotations={1: "a"})
    assert "t.json.gz" in str(said[0].message) and "annotations" in str(said[1].message)
    assert [path.name for path in tmp_path.iterdir()] == ["t.json.gz"]
    assert b"aten::mm" in gzip.decompress((tmp_path / "t.json.gz").read_bytes())


def test_the_gpu_is_recorded_if_pytorch_has_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert profile()._options.device == "cuda"
    for options in (
        {"activities": [ProfilerActivity.CPU]},
        {"device": "cpu"},
        {"ring_bytes": 4096},
    ):
        assert profile(**options)._options.device == ""
