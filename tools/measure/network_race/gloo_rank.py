"""One host's ranks of PyTorch's Gloo, doing what tools/compare/loop/driven.cpp does.

Its arguments are the store's file, the number of ranks in the job, and this host's ranks.
"""

import multiprocessing
import random
import sys
import warnings
from typing import Any

import torch
import torch.distributed as dist

from .control import Batch, obey

PERIOD = 1021  # a prime, so a misplaced block does not line up


def ramp(count: int, first: float = 0, step: float = 1) -> Any:
    period = first + step * torch.arange(PERIOD, dtype=torch.float32)
    return period.repeat(count // PERIOD + 1)[:count]


def count_wrong(values: Any, expected: Any) -> int:
    return int(torch.count_nonzero(values != expected))


def allreduce(rank: int, size: int, count: int, calls: int) -> Batch:
    """Each later call multiplies by the number of ranks, which is exact for a power of two."""
    values = ramp(count, rank)
    first, later = size * (size - 1) / 2, float(size) ** (calls - 1)
    return Batch(
        lambda: dist.all_reduce(values),
        lambda: count_wrong(values, ramp(count, first, size) * later),
    )


def broadcast(rank: int, count: int) -> Batch:
    values = ramp(count, rank)
    return Batch(lambda: dist.broadcast(values, 0), lambda: count_wrong(values, ramp(count)))


def blockwise(operation: str, rank: int, size: int, block: int) -> Batch:
    def blocks(pairs: list[tuple[int, int]]) -> Any:
        return torch.cat([ramp(block, (source * size + to) * PERIOD) for source, to in pairs])

    send = blocks([(rank, to) for to in range(size)])
    recv = torch.full_like(send, -1)

    def from_each(to: int) -> Any:
        return blocks([(source, to) for source in range(size)])

    return {
        "reduce_scatter": Batch(
            lambda: dist.reduce_scatter_tensor(recv[:block], send),
            lambda: count_wrong(recv[:block], from_each(rank).view(size, block).sum(0)),
        ),
        "allgather": Batch(
            lambda: dist.all_gather_into_tensor(recv, send[:block]),
            lambda: count_wrong(recv, from_each(0)),
        ),
        "alltoall": Batch(
            lambda: dist.all_to_all_single(recv, send), lambda: count_wrong(recv, from_each(rank))
        ),
    }[operation]


def tagged(operation: str, rank: int, count: int) -> Batch:
    expected = torch.arange(count, dtype=torch.float32)
    values = expected.clone() if rank == 0 else torch.full_like(expected, -1)
    tags = list(range(count))
    if rank == 1 and "reversed" in operation:
        tags.reverse()
    if rank == 1 and "shuffled" in operation:
        random.Random(0).shuffle(tags)
    messages = [([values[tag : tag + 1]], 1 - rank, tag) for tag in tags]
    # the group's own methods skip the overhead of torch.distributed's wrappers
    start = dist.group.WORLD.send if rank == 0 else dist.group.WORLD.recv
    goes_first = (rank == 1) == ("posted" in operation)

    def call() -> None:
        if not goes_first:
            dist.barrier()
        pending = [start(*message) for message in messages]
        if goes_first:
            dist.barrier()
        for work in pending:
            work.wait()

    return Batch(call, lambda: count_wrong(values, expected))


def prepare(operation: str, size_in_bytes: int, calls: int) -> Batch:
    rank, size, count = dist.get_rank(), dist.get_world_size(), size_in_bytes // 4
    if operation == "allreduce":
        batch = allreduce(rank, size, count, calls)
    elif operation == "broadcast":
        batch = broadcast(rank, count)
    elif operation.startswith("tags"):
        batch = tagged(operation, rank, count)
    else:
        batch = blockwise(operation, rank, size, count // size)

    def check_once_all_have_ended() -> int:
        dist.barrier()
        return batch.count_wrong()

    return Batch(batch.call, check_once_all_have_ended)


def run_rank(store: str, size: int, rank: int) -> None:
    dist.init_process_group("gloo", f"file://{store}", world_size=size, rank=rank)
    obey(prepare)


def main() -> None:
    warnings.simplefilter("ignore", FutureWarning)
    store, size, *ranks = sys.argv[1:]
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=run_rank, args=(store, int(size), int(r))) for r in ranks]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


if __name__ == "__main__":
    main()
