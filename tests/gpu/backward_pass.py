"""backward_pass.py DEVICE: checks the FLOPs of a training step, and whose device time it is."""

import sys

import torch
from torch.nn.functional import scaled_dot_product_attention

import keyway

device = sys.argv[1]
batch, heads, length, width = 4, 8, 256, 64
inputs = [
    torch.randn(batch, heads, length, width, device=device, requires_grad=True) for _ in range(3)
]

with keyway.profile(device=device, with_flops=True) as session:
    with torch.autocast(device):
        loss = scaled_dot_product_attention(*inputs).sum()
    with torch.profiler.record_function("backward"):
        loss.backward()
rows = {row.name: row for row in session.key_averages()}

# The forward pass is two products, and the backward pass five.
flops = sum(row.flops for row in rows.values())
assert flops == 7 * 2 * batch * heads * length * length * width, flops

nodes = [row for name, row in rows.items() if name.startswith("autograd::engine::")]
nodes_us = sum(row.device_total_us for row in nodes)
assert (nodes_us > 0) == (device == "cuda")
assert rows["backward"].device_total_us >= 0.999 * nodes_us
print(f"a backward pass has {nodes_us:.0f} us of device time on {device}")
