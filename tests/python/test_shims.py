"""The build on first use, with a shim that needs no framework."""

import ctypes
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import forking

import convoke
from convoke import _shims

SOURCE = """
#include "convoke.h"
extern "C" CONVOKE_API int answer() { return convoke_dtype_size(CONVOKE_INT32) * FACTOR; }
"""


class Shims(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.source, self.log = self.folder / "shim.cpp", self.folder / "log"
        self.source.write_text(SOURCE)
        compiler = f"""sh -c 'echo >>{self.log}; exec c++ "$@"' sh"""
        environment = mock.patch.dict(os.environ, XDG_CACHE_HOME=folder.name, CXX=compiler)
        environment.start()
        self.addCleanup(environment.stop)

    def answer(self, version="1", factor=1):
        shim = _shims.build("Toy", version, self.folder, [f"-DFACTOR={factor}"])
        return ctypes.CDLL(str(shim)).answer()

    def builds(self):
        return len(self.log.read_text())

    def test_ranks_that_start_together_build_once(self):
        forking.run_ranks(4, lambda *_: self.assertEqual(self.answer(), 4))
        os.environ["CXX"] = "absent"
        self.assertEqual((self.answer(), self.builds()), (4, 1))

    def test_any_change_builds_again(self):
        answers = [self.answer(), self.answer(version="2"), self.answer(factor=2)]
        self.source.write_text(SOURCE.replace("INT32", "INT8"))
        self.assertEqual(([*answers, self.answer()], self.builds()), ([4, 4, 8, 1], 4))

    def test_problems_are_explained(self):
        with self.assertRaisesRegex(convoke.BuildError, "(?s)Toy 1 did not compile.*nonsense"):
            self.answer(factor="nonsense")
        os.environ["XDG_CACHE_HOME"] = str(self.source)
        self.assertRaisesRegex(convoke.BuildError, "Set XDG_CACHE_HOME", self.answer)
        os.environ["CXX"] = "absent"
        self.assertRaisesRegex(convoke.BuildError, "CXX names absent", self.answer)


if __name__ == "__main__":
    unittest.main(verbosity=2)
