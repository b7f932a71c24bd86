"""The benchmarks' models, and processes that run their steps by turns."""

import os
import random
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def make_step() -> Callable[[], None]:
    """One token through a GPT-2 of six layers that is 32 wide, on one thread."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = GPT2LMHeadModel(
        GPT2Config(n_layer=6, n_embd=32, n_head=2, vocab_size=256, bos_token_id=0, eos_token_id=0)
    ).eval()
    token = torch.zeros(1, 1, dtype=torch.long)

    def step() -> None:
        model(token)

    for _ in range(10):
        step()
    return step


def make_distilgpt2_step() -> Callable[[], None]:
    """Eight tokens through distilgpt2, on PyTorch's own number of threads."""
    torch.set_grad_enabled(False)
    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").eval()
    tokens = torch.zeros(1, 8, dtype=torch.long)

    def step() -> None:
        model(tokens)

    return step


def kibibytes(field: str) -> int:
    """Reads one memory figure, such as VmRSS, from /proc/self/status."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def run_steps(model: str) -> None:
    """For each line of input, which is a number of seconds, prints the mean time of a step.

    At the end it prints its peak memory in MiB.
    """
    step = make_step() if model == "tiny" else make_distilgpt2_step()
    for line in sys.stdin:
        step()  # Refills the caches that another process has emptied.
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < float(line):
            step()
            steps += 1
        print(elapsed / steps, flush=True)
    print(kibibytes("VmHWM") / 1024)


class Stepper:
    """A process that runs a model's steps when it is asked to."""

    def __init__(self, model: str, *launcher: str, profile: str = "") -> None:
        self.process = subprocess.Popen(
            [sys.executable, *launcher, __file__, model],
            env=os.environ | {"PYTHONHASHSEED": "0", "KEYWAY_PROFILE": profile},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def run(self, seconds: float) -> float:
        """The mean time of a step."""
        assert self.process.stdin and self.process.stdout
        print(seconds, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def finish(self) -> float:
        """The process's peak memory in MiB."""
        return float(self.process.communicate()[0])


def slowdown(model: str, profile: str, turn: float) -> float:
    """What keyway adds to a step, as the median of five pairs of processes that take turns.

    They take turns because the machine's speed drifts, within seconds, by more than keyway adds.
    With no `profile`, the waiting process is stopped, so that its sampler cannot slow the other.
    """
    added = []
    for _ in range(5):
        pair = [Stepper(model, "-m", "keyway", profile=profile), Stepper(model)]
        for each in pair:
            each.run(1)
        ratios = []
        for _ in range(round(5 / turn)):
            times = {}
            for each, other in random.sample([pair, pair[::-1]], 2):
                if not profile:
                    other.process.send_signal(signal.SIGSTOP)
                times[each] = each.run(turn)
                other.process.send_signal(signal.SIGCONT)
            ratios.append(times[pair[0]] / times[pair[1]])
        # Only some turns have a sample's window, and the median would leave those out.
        added.append((statistics.geometric_mean if profile else statistics.median)(ratios) - 1)
        for each in pair:
            each.finish()
    return statistics.median(added)


if __name__ == "__main__":
    run_steps(sys.argv[1])
