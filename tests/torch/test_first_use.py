"""The entry point, the build on first use, and torchrun."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import unittest
from datetime import timedelta
from pathlib import Path
from unittest import mock

import forking
import torch
import torch.distributed as dist

EXAMPLE = Path(__file__).parents[2] / "examples" / "ddp.py"
REGISTERED_BY_TORCH = "convoke" in dist.Backend.backend_list
MODULES_BEFORE_USE = {name for name in sys.modules if name.startswith("convoke")}

# At the first try, rank 1 dies in its first backward pass.
CRASHING = f"""
import os, runpy, torch
if os.environ["TORCHELASTIC_RESTART_COUNT"] + os.environ["RANK"] == "01":
    torch.Tensor.backward = lambda self: (print("dying", flush=True), os._exit(1))
runpy.run_path({str(EXAMPLE)!r})
"""


def join_alone_as(version):
    from convoke.torch import _shim

    with (
        mock.patch.object(torch, "__version__", version),
        mock.patch.object(_shim, "_shim", _shim._shim.__wrapped__),
    ):
        dist.init_process_group("convoke", store=dist.HashStore(), rank=0, world_size=1)


class FirstUse(unittest.TestCase):
    def test_importing_torch_registers_the_backend_and_loads_no_more(self):
        self.assertTrue(REGISTERED_BY_TORCH)
        light = "", "._errors", "._files", "._replacing", "._torch_entry"
        self.assertEqual(MODULES_BEFORE_USE, {f"convoke{name}" for name in light})

    def test_an_old_version_is_refused(self):
        with self.assertRaisesRegex(Exception, r"PyTorch 2\.9 and later, but this is 2\.8\.0"):
            join_alone_as("2.8.0")

    def test_a_newer_version_is_compiled_for(self):
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=empty, PATH=empty, CXX=""),
            self.assertRaisesRegex(
                Exception, r"PyTorch 3\.1\.0 .* C\+\+20 compiler.*convoke.build"
            ),
        ):
            join_alone_as("3.1.0+cpu")

    def test_peers_wait_for_a_rank_that_compiles(self):
        def body(rank, folder):
            if rank == slow_rank:
                slow_compiler = (
                    f"""sh -c 'sleep 5; until [ $1 = -o ]; do shift; done; cp {built} $2' sh"""
                )
                os.environ.update(XDG_CACHE_HOME=str(folder), CXX=slow_compiler)
            forking.meet(folder, "start", rank, 3)
            with contextlib.redirect_stderr(io.StringIO()) as said:
                store = f"file://{folder}/store"
                dist.init_process_group("convoke", store, timedelta(seconds=3), 3, rank)
            expected = "Compiling" if rank == slow_rank else f"Waiting for rank {slow_rank} on"
            self.assertEqual(said.getvalue().count(expected), 1)

        from convoke.torch import build

        built = build()
        for slow_rank in 0, 2:  # noqa: B007 (the body reads it)
            forking.run_ranks(3, body)

    def test_the_example_survives_a_restart_by_torchrun(self):
        meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
        options = "--nproc-per-node=2", "--max-restarts=1", "--no-python"
        command = sys.executable, "-m", "torch.distributed.run", *meeting, *options
        result = subprocess.run(
            [*command, sys.executable, "-c", CRASHING],
            capture_output=True,
            text=True,
            timeout=2 * forking.LIMIT,
        )
        expected = 0, "dying\nloss on 2 ranks: 0.000000\n"
        self.assertEqual((result.returncode, result.stdout), expected, result.stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
