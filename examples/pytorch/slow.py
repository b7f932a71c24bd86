"""Training that spends much of each step in plain Python."""

from train import train_step


def count_pairs() -> int:
    """Stands for a metric that was written without tensors."""
    count = 0
    for pair in range(600_000):
        count += pair % 7 == 0
    return count


for _ in range(100):
    train_step()
    count_pairs()
