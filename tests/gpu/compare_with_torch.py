"""compare_with_torch.py DEVICE: compares keyway's profile of a model with torch.profiler's.

Each profiler runs in a process of its own, since only one can have CUPTI.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import torch


def measure(profiler, device):
    """The count of each kernel, or on the CPU of each operator, and each operator's device time."""
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Only keyway sees the operators that OpenMP's workers call.
    model = torch.nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0).to(device)
    batch = torch.randn(256 if device == "cuda" else 4, 32, 512, device=device)

    def train():
        for _ in range(5):
            model(batch).square().mean().backward()
        if device == "cuda":
            torch.cuda.synchronize()

    train()
    if profiler == "keyway":
        import keyway

        with keyway.profile(device=device) as session:
            train()
        rows = session.key_averages(torch_compatible=True)
        assert rows.dropped_events == 0
    else:
        activities = ["CPU", "CUDA"] if device == "cuda" else ["CPU"]
        kinds = [getattr(torch.profiler.ProfilerActivity, name) for name in activities]
        with torch.profiler.profile(activities=kinds) as session:
            train()
        rows = session.key_averages()

    path = f"{profiler}.{device}.json"
    session.export_chrome_trace(path)
    events = json.loads(Path(path).read_text())["traceEvents"]
    counted = ("kernel", "gpu_memcpy", "gpu_memset") if device == "cuda" else ("cpu_op",)
    counts = Counter(event["name"] for event in events if event.get("cat") in counted)
    times = {row.key: row.self_device_time_total for row in rows if row.key.startswith("aten::")}
    return counts, times


def compare(device):
    (our_counts, ours), (their_counts, theirs) = (
        json.loads(
            subprocess.check_output([sys.executable, __file__, device, name]).splitlines()[-1]
        )
        for name in ("keyway", "torch")
    )
    assert their_counts
    assert our_counts == their_counts, sorted(our_counts.items() ^ their_counts.items())
    total = sum(theirs.values())
    assert (total > 0) == (device == "cuda")
    for name in sorted(ours.keys() | theirs.keys()):
        our_us, their_us = ours.get(name, 0), theirs.get(name, 0)
        if our_us or their_us:
            print(f"{name}: {our_us:.0f} us, and {their_us:.0f} us by torch.profiler")
        assert abs(our_us - their_us) <= 0.15 * their_us + 0.005 * total, name
    print(f"{sum(our_counts.values())} events agree on {device}")


if len(sys.argv) == 2:
    compare(sys.argv[1])
else:
    print(json.dumps(measure(sys.argv[2], sys.argv[1])))
