import gzip
import json

import pytest
from hta.trace_analysis import TraceAnalysis


@pytest.mark.parametrize("names", [["trace.json"], ["a.json", "b.json"]])
def test_hta_loads_each_rank_unedited(names, train, tmp_path):
    for rank, name in enumerate(reversed(names)):
        train(tmp_path / name, f"--steps={3 + rank}", f"--rank={rank}")

    trace = TraceAnalysis(trace_dir=str(tmp_path), include_last_profiler_step=True).t

    assert sorted(trace.traces) == list(range(len(names)))
    symbols = trace.symbol_table.get_sym_table()
    for rank, name in enumerate(reversed(names)):
        events = json.loads((tmp_path / name).read_text())["traceEvents"]
        frame = trace.get_trace(rank)
        loaded = [symbols[index] for index in frame["name"]]
        assert loaded.count("graph_1_backward") == 3 + rank
        assert loaded.count("tiny::matmul") == sum(e["name"] == "tiny::matmul" for e in events)
        assert trace.get_iterations(rank) == list(range(3 + rank))


@pytest.mark.parametrize(
    "stem", ["alexnet", "graph_launch", "multi_stream", "rocm", "training_rank0", "training_rank1"]
)
def test_device_times_are_htas(stem, gpu_traces, keyway_trace, tmp_path, monkeypatch):
    trace = json.loads(gzip.decompress((gpu_traces / f"{stem}.json.gz").read_bytes()))
    # HTA takes a wait on a stream for work, and drops the work outside its steps.
    trace["traceEvents"] = [
        event
        for event in trace["traceEvents"]
        if event.get("cat") != "cuda_sync" and not event.get("name", "").startswith("ProfilerStep")
    ]
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    monkeypatch.setenv("HTA_DISABLE_NS_ROUNDING", "1")
    analysis = TraceAnalysis(trace_dir=str(tmp_path), include_last_profiler_step=True)
    theirs = analysis.get_temporal_breakdown(visualize=False).iloc[0]

    (ours,) = json.loads(keyway_trace("devices", gpu_traces / f"{stem}.json.gz", "--format=json"))[
        "rows"
    ]
    assert ours["span_us"] == pytest.approx(theirs["kernel_time(us)"], abs=0.1)
    assert ours["idle_us"] == pytest.approx(theirs["idle_time(us)"], abs=0.1)
    assert ours["compute_us"] == pytest.approx(theirs["compute_time(us)"], abs=0.1)
    if ours["communication_us"] > 0:
        overlap = analysis.get_comm_comp_overlap(visualize=False).iloc[0]["comp_comm_overlap_pctg"]
        assert ours["overlap_percent"] == pytest.approx(overlap, abs=0.006)
