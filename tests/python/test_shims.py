"""The build on first use, with a shim that needs no framework."""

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
        return self.shim(version, factor).load().answer()

    def shim(self, version="1", factor=1, headers=None):
        flags = [f"-DFACTOR={factor}"]
        return _shims.Shim(
            "Toy", version, self.folder, headers or self.folder, flags, (), ["toy.h"]
        )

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

    def test_a_framework_may_move_but_not_change(self):
        here, there = self.folder / "here", self.folder / "there"
        here.mkdir()
        (here / "toy.h").write_text("struct Toy;")
        first = self.shim(headers=here).provide()
        here.rename(there)
        self.assertEqual(self.shim(headers=there).find(), first)
        (there / "toy.h").write_text("struct Patched;")
        self.assertIsNone(self.shim(headers=there).find())

    def test_a_build_beside_the_package_serves_everyone(self):
        self.addCleanup(os.umask, os.umask(0o077))
        with mock.patch.object(_shims, "READY", self.folder / "backends"):
            library = self.shim().install()
            os.environ["CXX"] = "absent"
            self.assertEqual((self.answer(), self.shim().find()), (4, library))
        self.assertEqual(
            [path.stat().st_mode & 0o777 for path in (library, library.parent)], [0o755] * 2
        )

    def test_without_a_home_it_builds_in_a_private_folder(self):
        private = self.folder / f"convoke-shims-{os.getuid()}"
        os.environ.update(XDG_CACHE_HOME="", HOME=str(self.source))
        with mock.patch.object(tempfile, "tempdir", str(self.folder)):
            self.assertEqual((self.answer(), self.shim().find().parent), (4, private))
            private.chmod(0o777)
            self.assertRaisesRegex(
                convoke.BuildError, "not this user's alone.*XDG_CACHE_HOME", self.answer
            )

    def test_problems_are_explained(self):
        with self.assertRaisesRegex(convoke.BuildError, "(?s)Toy 1 did not compile.*nonsense"):
            self.answer(factor="nonsense")
        os.environ["CXX"] = "absent"
        self.assertRaisesRegex(convoke.BuildError, "CXX names absent", self.answer)


if __name__ == "__main__":
    unittest.main(verbosity=2)
