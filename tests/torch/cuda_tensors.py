"""The operations, the streams' tests, FSDP2 and CUDA graphs on a GPU. CTest does not run it.

PYTHONPATH=build/release/python:tests/python python tests/torch/cuda_tensors.py [PART_OF_A_NAME...]
"""

import os
import sys

import shared_ranks
import streams
import test_operations
import torch
import torch.distributed as dist
from groups import on_ranks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

# Streams that share a hardware queue wait for each other, and some tests need them not to.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


class OnGpu(streams.StreamTest):
    device = "cuda"

    def prepare(self):
        """All ranks share one GPU."""
        torch.cuda.set_device(0)

    def delay(self):
        torch.cuda._sleep(50_000_000)


class Order(OnGpu, streams.Order):
    pass


class Memory(OnGpu, streams.Memory):
    pass


class Failures(OnGpu, streams.Failures):
    pass


class OnlyOnGpus(OnGpu):
    @on_ranks(2)
    def test_fsdp2(self):
        model, mesh = streams.network().cuda(), init_device_mesh("cuda", (2,))
        for module in model[0], model:
            fully_shard(module, mesh=mesh)
        together = [part.full_tensor().cpu() for part in streams.train(model, "cuda", [self.rank])]
        torch.testing.assert_close(together, streams.train(streams.network(), "cpu", [0, 1]))

    @on_ranks(2)
    def test_a_graph_replays_an_all_reduce(self):
        tensor, graph = self.filled(1, 1000), torch.cuda.CUDAGraph()
        dist.all_reduce(tensor.add_(1))
        self.check(tensor, 4)
        with torch.cuda.graph(graph):
            dist.all_reduce(tensor.add_(1))
        self.check(tensor, 4)
        for expected in 10, 22, 46:
            graph.replay()
            self.check(tensor, expected)
        dist.all_reduce(tensor)
        self.check(tensor, 92)


class Operations(OnGpu, test_operations.Operations):
    pass


if __name__ == "__main__":
    sys.exit(shared_ranks.main([Order, Memory, Failures, OnlyOnGpus, Operations], seconds_each=25))
