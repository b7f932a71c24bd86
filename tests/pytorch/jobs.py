"""jobs.py NAME [STEPS]: a small encoder in training, with the problem of that name in it."""

import os
import queue
import sys
import threading
import time

import torch
from torch import nn

name = sys.argv[1]
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 40
# Any other way would run this file again in each worker.
torch.multiprocessing.set_start_method("fork")
torch.set_num_threads(1)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(64, 10))
optimizer = torch.optim.AdamW(model.parameters())
features, labels = torch.randn(16, 32, 64), torch.randint(10, (16 * 32,))
table = torch.randn(1500, 1000)


def count_in_python():
    total = 0
    for i in range(400_000):
        total += i % 7
    return total


def closure():
    count_in_python()


def poll(seconds):
    time.sleep(seconds)


def accuracy(logits):
    return sum(logits[i % 512].argmax().item() == labels[i % 512].item() for i in range(6000))


def look_up():
    return [table.double() for _ in range(16)]


class Examples(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * steps

    def __getitem__(self, index):
        time.sleep(0.008)
        return features[0]


def prefetch():
    def make():
        for _ in range(steps):
            for _ in range(30):
                table.sin()
            made.put(features)

    made = queue.Queue(2)
    threading.Thread(target=make).start()
    for _ in range(steps):
        yield made.get()


kept = []


def remember():
    kept.append(torch.ones(1 << 19))


def scale(x, tag):
    return x.sin() * len(tag)


def noisy(x):
    for _ in range(1500):
        x = piece(x)
    return x


def piece(x):
    x = x + 1
    torch._dynamo.graph_break()
    return x * 0.5


batches = [features] * steps
if name in ("workers", "no_workers"):
    batches = torch.utils.data.DataLoader(Examples(), 16, num_workers=int(name == "workers"))
if name == "two_loaders":
    batches = torch.utils.data.DataLoader([features[0]] * 16 * steps, 16, num_workers=1)
    held_out = torch.utils.data.DataLoader(Examples(), 4)
if name == "prefetch":
    batches = prefetch()
if name == "two_optimizers":
    other = torch.optim.AdamW([nn.Parameter(torch.ones(1))])
if name in ("recompiles", "graph_breaks", "compiled"):
    scale, noisy = (torch.compile(each, backend="aot_eager") for each in (scale, noisy))
if name in ("straggler", "ranks"):
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)

for step, batch in enumerate(batches):
    start = time.perf_counter()
    logits = model(batch).flatten(0, 1)
    forward_seconds = time.perf_counter() - start
    loss = nn.functional.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    if name == "two_optimizers" and step % 2:
        optimizer.step()
    else:
        optimizer.step(closure if name == "closure" else None)
    if name == "two_optimizers":
        other.step()
    if name == "two_loaders":
        next(iter(held_out))
    if name == "python":
        count_in_python()
    if name == "waiting" or (name == "straggler" and os.environ["RANK"] == "1"):
        poll(4 * forward_seconds)  # So that it stands out on a slow or busy machine too.
    if name == "items":
        accuracy(logits)
    if name == "casts":
        look_up()
    if name in ("recompiles", "compiled"):
        scale(batch, "x" * (min(step, 7) if name == "recompiles" else 0))
    if name == "graph_breaks":
        noisy(torch.ones(2))
    if name == "leak" or (name == "cache" and step < steps // 2):
        remember()
