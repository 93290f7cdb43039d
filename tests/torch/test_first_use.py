"""The entry point, the build on first use, and torchrun."""

import os
import subprocess
import sys
import tempfile
import unittest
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


def join_alone():
    dist.init_process_group("convoke", store=dist.HashStore(), rank=0, world_size=1)


class FirstUse(unittest.TestCase):
    def test_importing_torch_registers_the_backend_and_loads_no_more(self):
        self.assertTrue(REGISTERED_BY_TORCH)
        expected = {"convoke", "convoke._errors", "convoke._files", "convoke._torch_entry"}
        self.assertEqual(MODULES_BEFORE_USE, expected)

    def test_an_unsupported_version_is_told_those_supported(self):
        with (
            mock.patch.object(torch, "__version__", "2.1.0"),
            self.assertRaisesRegex(
                Exception, r"supports PyTorch 2\.13.*2\.16, but this is 2\.1\.0"
            ),
        ):
            join_alone()

    def test_a_missing_compiler_is_explained(self):
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=empty, PATH=empty, CXX=""),
            self.assertRaisesRegex(Exception, r"takes a C\+\+20 compiler.*apt install g\+\+"),
        ):
            join_alone()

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
