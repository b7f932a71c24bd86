import json
from collections import Counter

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from perfetto_ui import ERRORS, QUERY


@pytest.mark.parametrize("ending", ["json.gz", "pftrace"])
def test_perfetto_loads_every_slice_and_arrow(ending, page, train, keyway_trace, tmp_path, request):
    trace = train(tmp_path / f"trace.{ending}", "--steps=2")
    keyway_trace("convert", trace, tmp_path / "events.json")
    events = json.loads((tmp_path / "events.json").read_text())["traceEvents"]

    page.set_input_files("input.trace_file", trace)
    page.get_by_text("train ").first.wait_for(timeout=120_000)

    assert page.evaluate(QUERY, ERRORS) == []
    slices = page.evaluate(QUERY, "select name, count(*) from slice group by name")
    expected = Counter(event["name"] for event in events if event["ph"] in "Xi")
    assert {name: int(count) for name, count in slices} == expected
    assert expected["graph_0_forward"] == 2

    parents = """select distinct p.name from slice s join slice p on s.parent_id = p.id
                 where s.name = 'tiny::matmul' order by 1"""
    assert page.evaluate(QUERY, parents) == [["MatmulBackward"], ["tiny::linear"]]
    arrows = sum(event["ph"] == "f" for event in events)
    assert page.evaluate(QUERY, "select count(*) from flow") == [[str(arrows)]]
    assert arrows > 0

    if ending == "pftrace":
        peak = max(event["args"].get("Total Allocated", 0) for event in events if "args" in event)
        assert page.evaluate(QUERY, "select cast(max(value) as int) from counter") == [[str(peak)]]
        shapes = """select extract_arg(arg_set_id, 'debug.Input Dims') from slice
                    where name = 'tiny::matmul' order by ts limit 1"""
        assert page.evaluate(QUERY, shapes) == [["[[192, 2], [2, 32], [], []]"]]
    elif path := request.config.getoption("--screenshot"):
        page.wait_for_timeout(3000)
        page.screenshot(path=path)


@pytest.mark.parametrize("ending", ["json", "pftrace"])
def test_work_that_overlaps_on_one_stream_or_thread_is_all_there(
    ending, page, keyway_trace, tmp_path
):
    events = [
        {
            "ph": "X",
            "cat": category,
            "name": f"{category}{i}",
            "pid": pid,
            "tid": 7,
            "ts": 10 * i,
            "dur": 25,
        }
        for category, pid in [("kernel", 0), ("cpu_op", 5)]
        for i in range(1, 5)
    ]
    (tmp_path / "given.json").write_text(json.dumps(events))
    keyway_trace("convert", tmp_path / "given.json", tmp_path / f"trace.{ending}")

    page.set_input_files("input.trace_file", tmp_path / f"trace.{ending}")
    page.get_by_text("GPU 0").first.wait_for(timeout=120_000)
    assert page.evaluate(QUERY, ERRORS) == []
    slices = page.evaluate(QUERY, "select name, dur, depth from slice order by name")
    assert slices == sorted([event["name"], "25000", "0"] for event in events)


def test_perfettos_own_protos_know_every_field_and_the_file_is_small(train, keyway_trace, tmp_path):
    path = train(tmp_path / "trace.pftrace", "--steps=50")
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size == path.stat().st_size
    names = [entry.name for packet in trace.packet for entry in packet.interned_data.event_names]
    assert names.count("tiny::matmul") == 1

    keyway_trace("convert", path, tmp_path / "trace.json")
    assert (tmp_path / "trace.json").stat().st_size >= 5 * size
