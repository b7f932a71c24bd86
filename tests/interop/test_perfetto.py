import gzip
import json
from collections import Counter

from perfetto_ui import ERRORS, QUERY


def test_perfetto_loads_every_slice_and_arrow(page, train, tmp_path, request):
    trace = train(tmp_path / "trace.json.gz", "--steps=2")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]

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

    if path := request.config.getoption("--screenshot"):
        page.wait_for_timeout(3000)
        page.screenshot(path=path)
