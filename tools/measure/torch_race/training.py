"""One rank of `./dev measure torch_backend`."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch._dynamo  # slow, and an optimizer would import it in every rank
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from .timing import Step, medians, say

KIB, MIB = 1 << 10, 1 << 20
GOALS = {8: 5, KIB: 5, 64 * KIB: 5, MIB: 5, 16 * MIB: 2.5, 128 * MIB: 2.5}
TRAINING_GOAL = 1.3
LAYERS, WIDTH = 24, 256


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
