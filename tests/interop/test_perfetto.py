import json
import subprocess
import time
from collections import Counter

import pytest
from conftest import BUILT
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
        # The allocator's own total also has what came before the profile.
        totals = [e["args"]["value"] for e in events if e["name"] == "allocated bytes on the host"]
        peaks = "select cast(max(value) as int) from counter group by track_id"
        assert {(str(peak),), (str(int(max(totals))),)} <= set(
            map(tuple, page.evaluate(QUERY, peaks))
        )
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


@pytest.mark.parametrize("mode", ["trace.json", "trace.pftrace", "trace.pftrace,stream"])
def test_a_servers_arrows_arguments_and_counters(mode, page, tmp_path):
    """The stream's process is killed, and the others are asked to end."""
    trace = tmp_path / mode.partition(",")[0]
    with subprocess.Popen(
        [BUILT / "tests/profiler_plugin/server_program", "150", "hang"],
        env={"KEYWAY_PROFILE": f"{tmp_path}/{mode}"},
        stdout=subprocess.PIPE,
    ) as server:
        server.stdout.readline()
        while "stream" in mode and b"running: graph_7" not in trace.read_bytes():
            time.sleep(0.05)
        server.kill() if "stream" in mode else server.terminate()

    page.set_input_files("input.trace_file", trace)
    page.get_by_text("server_program ").first.wait_for(timeout=120_000)
    assert page.evaluate(QUERY, ERRORS) == []
    nested = """select count(*) from slice s join slice p on s.parent_id = p.id
                where s.name = 'leaf' and p.name = 'run' and p.dur >= 4e6"""
    assert page.evaluate(QUERY, nested) == [["150"]]
    arrows = """select count(*) from flow
                join slice i on i.id = slice_in join slice o on o.id = slice_out
                left join slice p on p.id = o.parent_id
                where i.name = 'run' and 'request' in (o.name, p.name)"""
    assert page.evaluate(QUERY, arrows) == [["150"]]
    ids = "select sum(int_value) from args join slice using (arg_set_id) where key like '%arg:id'"
    assert page.evaluate(QUERY, ids) == [[str(sum(range(150)))]]
    counters = "select count(distinct track_id), cast(sum(value) as int) from counter"
    assert page.evaluate(QUERY, counters) == [["1", str(sum(range(150)))]]
    if "stream" in mode:
        running = page.evaluate(QUERY, "select name from slice where dur = -1 order by ts")
        assert running == [["running: serving"], ["running: graph_7_stuck"]]
