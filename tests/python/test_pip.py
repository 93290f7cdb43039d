"""pip installs the last commit into a clean environment, which then needs nothing of the source."""

import os
import subprocess
import tempfile
import unittest
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
import convoke, importlib.metadata as metadata, numpy
package = convoke.library_path().parents[1]
for file in ("include/convoke.h", "py.typed", "_native.pyi", "torch/shim/backend.cpp",
             "lib/nccl/libnccl.so.2"):
    assert (package / file).is_file(), file
(entry,) = metadata.entry_points(group="torch.backends")
entry.load()()  # which must not mind that there is no torch
with convoke.Communicator() as world:
    world.allreduce(total := numpy.ones(1))
assert str(convoke.library_path()) in open("/proc/self/maps").read()
print(total, convoke.__version__, metadata.version("convoke"))
"""


class Pip(unittest.TestCase):
    def test_install_from_git(self):
        with tempfile.TemporaryDirectory() as folder:
            venv.create(folder, with_pip=True)
            programs = Path(folder, "bin")
            environment = {name: os.environ[name] for name in os.environ if name != "PYTHONPATH"}
            # With the release build's flags and depth of folder, the compiler's cache has it all.
            environment |= {
                "TMPDIR": folder,
                "CCACHE_BASEDIR": folder,
                "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
                "SKBUILD_BUILD_DIR": "build/release",
                "SKBUILD_CMAKE_DEFINE": f"CONVOKE_WERROR={os.environ['WERROR']}",
            }
            install = programs / "pip", "install", "--quiet", f"git+file://{ROOT}"
            subprocess.run(install, env=environment, check=True)
            run = programs / "convoke", "run", "-n", "3", "--", programs / "python", "-c", PROGRAM
            output = subprocess.check_output(run, env=environment, cwd=folder, text=True)
        version = os.environ["VERSION"]
        self.assertEqual(output, f"[3.] {version} {version}\n" * 3)


if __name__ == "__main__":
    unittest.main(verbosity=2)
