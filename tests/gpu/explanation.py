"""explanation.py DEVICE: checks what keyway says of a job that keeps its device busy."""

import json
import re
import subprocess
import sys
from pathlib import Path

JOB = """
import sys, time, torch
width = 4096 if sys.argv[1] == "cuda" else 256
model = torch.nn.Linear(width, width, device=sys.argv[1])
optimizer = torch.optim.SGD(model.parameters(), lr=0)
batch = torch.randn(width, width, device=sys.argv[1])
end = time.monotonic() + (20 if sys.argv[1] == "cuda" else 1)
while time.monotonic() < end:
    model(batch).sum().backward()
    optimizer.step()
"""

device = sys.argv[1]
path = Path(f"explanation_{device}.json")
subprocess.run([sys.executable, "-m", "keyway", f"--json={path}", "-c", JOB, device], check=True)
answer = json.loads(path.read_text())
assert answer["steps"] > 3
if device == "cuda":
    assert int(re.search(r"busy for (\d+)%", answer["device"])[1]) >= 90
    assert answer["findings"] == []
    assert answer["notes"] == []
