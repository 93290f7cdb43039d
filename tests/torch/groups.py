"""Makes a test method the body of each rank of a process group."""

import functools
import subprocess
import sys
import tempfile
import textwrap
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

        test.sizes, test.body = sizes, body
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


class ProgramTest(unittest.TestCase):
    """Runs a program as two ranks. They are not forked, so they exit as Python does."""

    before_init = ""

    def run_program(self, program, statuses=(0, 0)):
        """Gives the ranks' outputs and their error streams."""
        parts = (
            "import pathlib, sys, threading, forking, torch, torch.distributed as dist",
            "rank, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])",
            self.before_init,
            "dist.init_process_group('convoke', f'file://{folder}/store', rank=rank, world_size=2)",
            textwrap.dedent(program),
        )
        command = [sys.executable, "-c", "\n".join(parts)]
        with tempfile.TemporaryDirectory() as folder:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            ranks = [subprocess.Popen([*command, rank, folder], **pipes) for rank in "01"]
            for rank in ranks:
                self.addCleanup(rank.kill)
            outputs, errors = zip(
                *(r.communicate(timeout=forking.LIMIT) for r in ranks), strict=True
            )
        self.assertEqual(tuple(rank.returncode for rank in ranks), statuses, errors)
        return outputs, errors
