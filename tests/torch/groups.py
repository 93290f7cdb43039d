"""Makes a test method the body of each rank of a process group."""

import functools
import unittest
from datetime import timedelta

import forking
import torch
import torch.distributed as dist
import torch.distributed.tensor  # slow, and assert_close would import it in every rank

import convoke.torch

convoke.torch.build()


def on_ranks(*sizes, killed=(), backend="convoke", **options):
    """The method runs at each size, and finds `rank`, `size` and a shared `folder` in `self`."""

    def decorate(method):
        @functools.wraps(method)
        def test(self):
            for size in sizes:
                forking.run_ranks(size, functools.partial(body, self, size), killed)

        def body(self, size, rank, folder):
            self.rank, self.size, self.folder = rank, size, folder
            self.prepare()
            dist.init_process_group(
                backend,
                init_method=f"file://{folder}/store",
                rank=rank,
                world_size=size,
                timeout=timedelta(seconds=forking.LIMIT),
                **options,
            )
            self.meet("start")
            method(self)
            self.meet("end", size - len(killed))
            if dist.is_initialized():
                dist.destroy_process_group()

        return test

    return decorate


def since(*version):
    """Skips a test of what an older PyTorch lacks. CI runs the newest, and so skips none."""
    return unittest.skipIf(torch.__version__ < version, f"it needs PyTorch {version}")


class GroupTest(unittest.TestCase):
    def prepare(self):
        """Runs in each rank before the group is made."""

    def meet(self, name, count=None):
        forking.meet(self.folder, name, self.rank, count or self.size)

    def same(self, actual, expected):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
