"""The wheel in PACKAGES_FOLDER runs DDP and JAX with no compiler, for a user with no home."""

import ctypes
import os
import re
import subprocess
import tempfile
import venv
from pathlib import Path

from harness import ClusterTest, main

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
FAT_BINARY_MAGIC = (0xBA55ED50).to_bytes(4, "little")
MANYLINUX_2_28 = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}


class Wheel(ClusterTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        (wheel,) = Path(os.environ["PACKAGES_FOLDER"]).glob("*.whl")
        venv.create(folder.name, with_pip=True)
        pip = f"{folder.name}/bin/pip", "--no-cache-dir"
        subprocess.run(
            [*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], env={}, check=True
        )
        (cls.site,) = Path(folder.name).glob("lib/*/site-packages")
        cls.tool = f"{folder.name}/bin/convoke"

    def run_ranks(self, python, example):
        (host,) = self.cluster.add_hosts(1)
        variables = f"PYTHONPATH={self.site}", "PATH=/nonexistent", "CONVOKE_LOG=info"
        ranks = [self.tool, "run", "-n2", "--replace-gloo", "--", python, str(example)]
        output = host.start(["env", "-i", *variables, *ranks]).check()
        self.assertNotIn("Compiling", output)
        return output

    def test_ddp(self):
        output = self.run_ranks(os.environ["TORCH_PYTHON"], EXAMPLES / "ddp.py")
        self.assertIn("loss on 2 ranks: 0.000000", output)

    def test_jax(self):
        output = self.run_ranks(os.environ["JAX_PYTHON"], EXAMPLES / "frameworks/jax_shard_map.py")
        self.assertEqual((output.count("Convoke is serving"), output.count("result: ")), (2, 2))

    def test_it_holds_the_kernels_and_the_nccl_drop_in(self):
        libraries = self.site / "convoke" / "lib"
        self.assertIn(FAT_BINARY_MAGIC, (libraries / "libconvoke.so.1").read_bytes())
        self.assertEqual(
            ctypes.CDLL(libraries / "nccl" / "libnccl.so.2").ncclGetVersion(
                ctypes.byref(ctypes.c_int())
            ),
            0,
        )
        self.assertIn(str(libraries / "libconvoke.so.1"), Path("/proc/self/maps").read_text())

    def test_the_command_preloads_its_nccl_drop_in(self):
        show = [self.tool, "run", "-n1", "--replace-nccl", "--", "cat", "/proc/self/maps"]
        drop_in = self.site.resolve() / "convoke/lib/nccl/libnccl.so.2"
        self.assertIn(str(drop_in), self.cluster.add_host().start(show).check())

    def test_the_backends_need_only_what_manylinux_has(self):
        backends = list((self.site / "convoke" / "backends").glob("*.so"))
        symbols = subprocess.check_output(["objdump", "--dynamic-syms", *backends], text=True)
        self.assertIn("set_terminate", symbols, "a backend must use the process's own")
        for library, newest in MANYLINUX_2_28.items():
            versions = re.findall(rf"\b{library}_([\d.]+)", symbols)
            self.assertLessEqual(max(tuple(map(int, v.split("."))) for v in versions), newest)


if __name__ == "__main__":
    main()
