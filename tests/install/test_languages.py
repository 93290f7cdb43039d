"""One job with a rank in each of C, C++, Rust and Python, all on the installed library."""

import os
import re
import unittest

import support
from support import BUILD, CC, CXX, SOURCE, run

EXAMPLE = SOURCE / "examples/allreduce"
BY_RANK = """
case $CONVOKE_RANK in
  0) exec "$WORK/c" ;;
  1) exec "$WORK/cpp" ;;
  2) exec "$WORK/rust" ;;
  3) exec "$PYTHON" "$SCRIPT" ;;
esac
"""


class Languages(unittest.TestCase):
    def test_four_languages_make_one_job(self):
        work = support.scratch(type(self))
        prefix = support.install_and_move(work)
        flags = ["-pedantic", "-Wall", "-Werror", *support.pkg_config(prefix, "--cflags", "--libs")]
        run(CC, "-std=c99", f"{EXAMPLE}.c", "-o", work / "c", *flags)
        run(CXX, "-std=c++20", f"{EXAMPLE}.cpp", "-o", work / "cpp", *flags)
        run("rustc", "-Dwarnings", f"{EXAMPLE}.rs", "-o", work / "rust", "-L", prefix / "lib")

        os.environ["LD_LIBRARY_PATH"] = str(prefix / "lib")
        (extension,) = BUILD.glob("python/convoke/_native*.so")
        for binary in (work / "c", work / "cpp", work / "rust", extension):
            self.assertIn(f"=> {prefix}/lib/libconvoke.so.1", run("ldd", binary))

        job = [prefix / "bin/convoke", "run", "-n", "4", "--", "sh", "-c", BY_RANK]
        output = run(*job, WORK=work, SCRIPT=f"{EXAMPLE}.py", PYTHONPATH=BUILD / "python")
        self.assertCountEqual(
            re.findall(r"rank \d+ has \S+", output), [f"rank {rank} has 10" for rank in range(4)]
        )


if __name__ == "__main__":
    unittest.main()
