"""PyTorch's CUDA build loads with the drop-in in NCCL's place. That much needs no GPU."""

import os
import re
import subprocess
from pathlib import Path

from harness import ClusterTest, main, program

PYTHON = os.environ["TORCH_PYTHON"]
SHOW_LIBRARIES = """
import torch
for file in {line.split()[-1] for line in open("/proc/self/maps")}:
    print("loaded", file)
"""
SHOW_ID = 'print("the id starts with", torch.cuda.nccl.unique_id()[:4])'


def loaded(name, output):
    return [Path(file) for file in re.findall(rf"loaded (\S*/{re.escape(name)}\S*)", output)]


class PyTorch(ClusterTest):
    def setUp(self):
        super().setUp()
        self.host = self.cluster.add_host()
        self.drop_in = Path(program("convoke_nccl")).resolve()

    def test_the_drop_in_serves_every_nccl_function_that_it_needs(self):
        # The dynamic linker binds every symbol at once, and logs where it found each.
        log = self.cluster.folder / "bindings"
        python = ["env", "LD_BIND_NOW=1", "LD_DEBUG=bindings", f"LD_DEBUG_OUTPUT={log}", PYTHON]
        run = [program("convoke_tool"), "run", "-n1", "--replace-nccl", "--"]
        output = self.host.start([*run, *python, "-c", SHOW_LIBRARIES + SHOW_ID]).check()
        # PyTorch also opens its own NCCL by path, so the bindings must show which one it calls.
        self.assertIn(self.drop_in, loaded("libnccl.so", output))
        self.assertIn("the id starts with b'CNVK'", output)

        (library,) = loaded("libtorch_cuda.so", output)
        undefined = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
        needed = re.findall(r" (nccl\w+)", undefined)
        self.assertIn("ncclAllReduce", needed)
        logs = log.parent.glob("bindings.*")
        lines = subprocess.check_output(["grep", "-h", "symbol `nccl", *logs], text=True)
        bindings = re.findall(r"libtorch_cuda\.so \S+ to (\S+) .* `(\w+)'", lines)
        servers = {name: Path(file).resolve() for file, name in bindings if name in needed}
        self.assertEqual(servers, dict.fromkeys(needed, self.drop_in))

    def test_the_library_path_is_not_enough_as_the_manual_warns(self):
        variables = {"LD_LIBRARY_PATH": self.drop_in.parent}
        output = self.host.start([PYTHON, "-c", SHOW_LIBRARIES], variables).check()
        (nccl,) = loaded("libnccl.so", output)
        self.assertNotEqual(nccl, self.drop_in)


if __name__ == "__main__":
    main()
