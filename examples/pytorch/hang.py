"""Training under torchrun that hangs, because rank 1 never gets one of its batches."""

import time

import torch

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))


def read_batch(step: int) -> torch.Tensor:
    """Stands for a read from a file server that has gone away."""
    if step == 40 and torch.distributed.get_rank() == 1:
        print("reading batch 40", flush=True)
        time.sleep(3600)
    return torch.randn(8, 64)


for step in range(100):
    model(read_batch(step)).sum().backward()
