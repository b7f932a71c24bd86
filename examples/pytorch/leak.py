"""Training that keeps a tensor from every step. With --score, it then runs out of memory."""

import sys

import torch
from train import model, train_step, x

features: list[torch.Tensor] = []


def log_features() -> None:
    """The leak."""
    with torch.no_grad():
        features.append(model[0](x))


def score_triples() -> torch.Tensor:
    """Asks for more than any machine has."""
    count = features[0].numel()
    return torch.zeros(count, count, count)


for _ in range(40):
    train_step()
    log_features()
if "--score" in sys.argv:
    score_triples()
