"""The operations and DDP on CUDA tensors. It needs a PyTorch with a GPU, so CTest does not run it.

PYTHONPATH=build/release/python:tests/python python tests/torch/cuda_tensors.py
"""

import unittest

import test_operations
import test_training
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks
from torch.nn.parallel import DistributedDataParallel


class Operations(test_operations.Operations):
    device = "cuda"


class Streams(GroupTest):
    @on_ranks(2)
    def test_calls_are_ordered_on_the_current_stream(self):
        for asynchronous in (False, True):
            with torch.cuda.stream(torch.cuda.Stream()):
                tensor = torch.zeros(1 << 20, device="cuda")
                torch.cuda._sleep(100_000_000)
                tensor += 1
                work = dist.all_reduce(tensor, async_op=asynchronous)
                if asynchronous:
                    work.wait()
                self.assertEqual((tensor * 2).sum().item(), 4 << 20)

    @on_ranks(2)
    def test_ddp(self):
        data = test_training.batches().cuda()
        model = DistributedDataParallel(test_training.transformer().cuda())
        losses = test_training.train(model, data.chunk(2, dim=1)[self.rank])
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        expected = test_training.train(test_training.transformer().cuda(), data)
        torch.testing.assert_close(losses, expected, rtol=1e-3, atol=0)


if __name__ == "__main__":
    unittest.main(verbosity=2)
