"""One rank of `./dev measure torch_backend`."""

import functools
import time
from collections.abc import Callable
from datetime import timedelta
from statistics import median
from typing import Any

import torch
import torch._dynamo  # slow, and an optimizer would import it in every rank
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

KIB, MIB = 1 << 10, 1 << 20
GOALS = {8: 5, KIB: 5, 64 * KIB: 5, MIB: 5, 16 * MIB: 2.5, 128 * MIB: 2.5}
TRAINING_GOAL = 1.3
SECONDS_A_TURN = 0.1
LAYERS, WIDTH = 24, 256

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
    """The steps take turns, after two that warm them up."""
    once = [min(seconds_of(step, 1) for _ in range(2)) for step in steps]
    repeats = [max(1, min(int(SECONDS_A_TURN / seconds), 2000)) for seconds in once]
    turns = [list(map(seconds_of, steps, repeats)) for _ in range(rounds)]
    return [median(times) for times in zip(*turns, strict=True)]


def training_step(parallelize: Callable[[Any], Any]) -> Step:
    """A batch of one row, so that little time goes into arithmetic."""
    torch.manual_seed(0)
    layers = (torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS))
    model = parallelize(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    row = torch.ones(1, WIDTH)

    def step() -> None:
        optimizer.zero_grad()
        model(row).sum().backward()
        optimizer.step()

    return step


def ddp(model: Any, group: Any) -> Any:
    return DistributedDataParallel(model, process_group=group)


def fsdp2(model: Any, group: Any) -> Any:
    mesh = DeviceMesh.from_group(group, "cpu")
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def report(case: str, goal: float, gloo: float, convoke: float) -> None:
    verdict = f"goal: {goal}, {'met' if gloo >= goal * convoke else 'MISSED'}"
    say(f"{case:32}{gloo * 1e6:12.1f}{convoke * 1e6:14.1f}{gloo / convoke:10.2f}  ({verdict})")


def race(rank: int, size: int, folder: str, rounds: int) -> None:
    dist.init_process_group("convoke", f"file://{folder}/store", timedelta(minutes=5), size, rank)
    groups = [dist.new_group(backend=backend) for backend in ("gloo", "convoke")]
    say(f"PyTorch {torch.__version__}, {size} ranks, medians of {rounds} rounds")
    say(f"{'':32}{'Gloo, us':>12}{'Convoke, us':>14}{'speed-up':>10}")
    for name in ("float32", "bfloat16"):
        for length, goal in GOALS.items():
            tensor = torch.zeros(length, dtype=torch.uint8).view(getattr(torch, name))
            steps: list[Step] = [
                functools.partial(dist.all_reduce, tensor, group=group) for group in groups
            ]
            report(f"all_reduce {name} {length} B", goal, *medians(steps, rounds))
    for name, wrap in (("DDP", ddp), ("FSDP2", fsdp2)):
        steps = [training_step(functools.partial(wrap, group=group)) for group in groups]
        gloo, convoke, alone = medians([*steps, training_step(lambda model: model)], rounds)
        report(f"{name} step", TRAINING_GOAL, gloo, convoke)
    say(f"A step of that model without communication takes {alone * 1e6:.1f} us")
    dist.destroy_process_group()
