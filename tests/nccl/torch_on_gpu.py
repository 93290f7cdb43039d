"""PyTorch's "nccl" backend on the drop-in. It needs a GPU, which the ranks share:

convoke run -n 2 --replace-nccl -- python tests/nccl/torch_on_gpu.py
"""

import copy
import datetime
import faulthandler

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

GPU = torch.device("cuda", 0)


def values_of(rank, count):
    """Small whole numbers, so that every sum is exact."""
    return (torch.arange(count, device=GPU) % 251 + 1000 * rank).float()


def expect(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


def check_operations(rank, size, count):
    everyones = [values_of(each, count) for each in range(size)]

    total = values_of(rank, count)
    dist.all_reduce(total)
    expect(total, sum(everyones))

    gathered = [torch.zeros(count, device=GPU) for _ in range(size)]
    dist.all_gather(gathered, values_of(rank, count))
    expect(gathered, everyones)

    shared = values_of(rank, count)
    dist.broadcast(shared, src=size - 1)
    expect(shared, everyones[-1])

    received = torch.zeros(count, device=GPU)
    if rank == 0:
        dist.send(everyones[0], dst=1)
    elif rank == 1:
        dist.recv(received, src=0)
        expect(received, everyones[0])

    received.zero_()
    after, before = (rank + 1) % size, (rank - 1) % size
    ring = [
        dist.P2POp(dist.isend, everyones[rank], after),
        dist.P2POp(dist.irecv, received, before),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    expect(received, everyones[before])


def check_training(rank, size):
    """DDP on a share of each batch must follow one model that sees the whole batch."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(32, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    alone = torch.nn.Sequential(*layers).to(GPU, torch.float64)
    batches = torch.randn(5, 8 * size, 32, dtype=torch.float64).to(GPU)
    replica = copy.deepcopy(alone)
    with torch.no_grad():
        replica[0].weight += rank  # DDP must undo this, by broadcasting rank 0's weights
    parallel = DistributedDataParallel(replica, device_ids=[GPU])

    for batch in batches:
        for model, inputs in (alone, batch), (parallel, batch.chunk(size)[rank]):
            model.zero_grad()
            (model(inputs) - inputs[:, :1]).square().mean().backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= 0.1 * parameter.grad
    assert_close(list(replica.parameters()), list(alone.parameters()))


def main():
    faulthandler.dump_traceback_later(60, exit=True)  # a hang shows where it is
    assert torch.cuda.nccl.unique_id().startswith(b"CNVK"), (
        "this is NCCL itself: add --replace-nccl"
    )
    torch.cuda.set_device(GPU)
    dist.init_process_group("nccl", device_id=GPU, timeout=datetime.timedelta(seconds=30))
    rank, size = dist.get_rank(), dist.get_world_size()
    for count in 3, 1 << 20:
        check_operations(rank, size, count)
        print(f"rank {rank}: operations on {count} elements are right", flush=True)
    check_training(rank, size)
    dist.barrier()
    dist.destroy_process_group()
    print(f"rank {rank}: passed with PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
