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
