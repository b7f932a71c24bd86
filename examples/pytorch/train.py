"""Trains a small transformer, for a hundred steps or for as many as the argument says."""

import sys

import torch

torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
model = torch.nn.Sequential(torch.nn.TransformerEncoder(layer, 2), torch.nn.Linear(64, 10))
optimizer = torch.optim.AdamW(model.parameters())
x, y = torch.randn(16, 32, 64), torch.randint(10, (16 * 32,))


def train_step() -> float:
    """Returns the loss."""
    loss = torch.nn.functional.cross_entropy(model(x).flatten(0, 1), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return float(loss.item())


if __name__ == "__main__":
    for step in range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 100)):
        loss = train_step()
        if step % 1000 == 20:
            print(f"step {step}: loss {loss:.2f}", flush=True)
