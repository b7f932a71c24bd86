"""Statistics mode and streams, which must count what a profile does."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import keyway

GENERATE = Path(__file__).with_name("generate.py")


def counts(rows):
    return {row.name: row.count for row in rows}


def counts_in(trace):
    tool = Path(sys.executable).with_name("keyway-trace")
    text = subprocess.check_output([tool, "summary", trace, "--format=json"])
    return {row["name"]: row["count"] for row in json.loads(text)["rows"]}


def test_both_count_a_training_loop_as_a_profile_does(tmp_path):
    model = torch.nn.TransformerEncoderLayer(16, 2, 32)
    optimizer = torch.optim.Adam(model.parameters())
    stream = keyway.profile(stream_to=tmp_path / "run.pftrace", record_shapes=True)
    with keyway.profile() as profile, keyway.statistics() as statistics, stream:
        for _ in range(50):
            loss = model(torch.ones(4, 2, 16)).sum()
            loss.backward()
            optimizer.step()
            keyway.report_counter("loss", loss.item())
    torch.ones(1)
    assert counts(statistics.key_averages()) == counts(profile.key_averages())
    assert counts_in(tmp_path / "run.pftrace") == counts(profile.key_averages())
    assert "CPU p99" in statistics.key_averages().table(with_percentiles=True)
    with pytest.raises(RuntimeError, match="keyway-trace"):
        stream.key_averages()


def test_statistics_give_the_change_and_metrics(tmp_path):
    with keyway.statistics() as statistics:
        for calls in (3, 2):
            for _ in range(calls):
                torch.ones(1)
            rows = statistics.key_averages(reset=True)
            assert counts(rows)["aten::ones"] == calls
    rows.export_prometheus(tmp_path / "ops.prom", {"model": "m"})
    text = (tmp_path / "ops.prom").read_text()
    assert text == rows.prometheus({"model": "m"})
    assert 'keyway_duration_seconds_count{model="m",name="aten::ones",kind="operator"} 5' in text
    rows.export_prometheus(tmp_path / "ops.%r.prom")
    assert (tmp_path / "ops.0.prom").read_text() == rows.prometheus({"rank": "0"})


def test_distilgpt2_with_no_code_change(python, tmp_path):
    modes = "stats,metrics=ops.prom,run.pftrace,stream"
    assert "aten::addmm" in python("-m", "keyway", GENERATE, KEYWAY_PROFILE=modes).stderr
    text = (tmp_path / "ops.prom").read_bytes()
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    assert b'keyway_duration_seconds_count{name="aten::addmm",kind="operator"} 192\n' in text
    assert counts_in(tmp_path / "run.pftrace")["aten::addmm"] == 192
