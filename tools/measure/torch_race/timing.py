"""Times steps that all ranks make together."""

import time
from collections.abc import Callable
from statistics import median

import torch
import torch.distributed as dist

SECONDS_A_TURN = 0.1

Step = Callable[[], object]


def seconds_of(step: Step, repeats: int) -> float:
    """The slowest rank's time for one step."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    seconds = torch.tensor((time.perf_counter() - start) / repeats)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds)


def medians(steps: list[Step], rounds: int) -> list[float]:
    """Each step's median time. The steps take turns, after two runs each to warm up."""
    once = [min(seconds_of(step, 1) for _ in range(2)) for step in steps]
    repeats = [max(1, min(int(SECONDS_A_TURN / seconds), 2000)) for seconds in once]
    turns = [list(map(seconds_of, steps, repeats)) for _ in range(rounds)]
    return [median(times) for times in zip(*turns, strict=True)]


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)
