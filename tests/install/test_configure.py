"""Configures the source tree: as another project's subdirectory, and with parts switched off."""

import json
import os
import re
import unittest
from pathlib import Path

from support import BUILD, CMAKE, HERE, SOURCE, run, scratch

# For each switch: the part's name in CMake's report, and a pattern that only its commands match.
PARTS = {
    "CONVOKE_WITH_VERBS": ("verbs", r"lib/transports/verbs/(?!absent)"),
    "CONVOKE_WITH_FABRIC": ("fabric", r"lib/transports/fabric/(?!absent)"),
    "CONVOKE_WITH_CUDA": ("CUDA", r"kernels\.fatbin"),
    "CONVOKE_WITH_NCCL": ("the NCCL drop-in", r"bindings/nccl/"),
    "CONVOKE_WITH_TOOL": ("the tool", r"tools/convoke/"),
}


def compile_commands(build):
    return json.loads((build / "compile_commands.json").read_text())


class Subdirectory(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.build = scratch(cls)
        run(CMAKE, "-S", HERE / "parent", "-B", cls.build)
        cls.first_files = {path.name for path in cls.build.iterdir()}
        # This second run also finds BUILD_TESTING=ON in the cache.
        run(CMAKE, cls.build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")

    def test_the_parents_code_gets_the_headers_and_no_flag(self):
        flags = {
            Path(entry["file"]).name: entry["command"].split(" -o ")[0].split()[1:]
            for entry in compile_commands(self.build)
            if Path(entry["directory"]) == self.build and "examples" in Path(entry["file"]).parts
        }
        headers = f"-I{SOURCE}/bindings/c"
        self.assertEqual(flags["allreduce.c"], [headers])
        self.assertEqual([f for f in flags["allreduce.cpp"] if "-std=" not in f], [headers])

    def test_only_the_library_is_built(self):
        outputs = "\n".join(entry["command"] for entry in compile_commands(self.build))
        targets = set(re.findall(r"CMakeFiles/(\w+)\.dir/", outputs))
        self.assertEqual(targets, {"convoke_objects", "allreduce", "elastic"})

    def test_the_parent_has_its_own_tests_and_no_others(self):
        listing = run(Path(CMAKE).with_name("ctest"), "--test-dir", self.build, "--show-only")
        self.assertEqual(re.findall(r"Test +#\d+: (\S+)", listing), ["parents_own"])

    def test_the_parents_settings_stay_its_own(self):
        cache = (self.build / "CMakeCache.txt").read_text()
        self.assertIn("\nCMAKE_BUILD_TYPE:STRING=\n", cache)
        switches = re.findall(r"^(?!CMAKE_|CONVOKE_)(\w+):(?:BOOL|STRING)=", cache, re.MULTILINE)
        ctests_own = r"BUILD_TESTING|COVERAGE_.*|CTEST_.*|DART_.*|MAKECOMMAND|SITE|BUILDNAME"
        self.assertEqual([name for name in switches if not re.fullmatch(ctests_own, name)], [])
        self.assertFalse(self.first_files & {"compile_commands.json", "CPackConfig.cmake"})

    def test_nothing_is_installed(self):
        run(CMAKE, "--install", self.build, "--prefix", self.build / "prefix")
        self.assertFalse((self.build / "prefix").exists())


class Switches(unittest.TestCase):
    def test_each_part_is_reported_and_can_be_switched_off(self):
        build = scratch(type(self))
        options = "-DBUILD_TESTING=OFF", "-DCONVOKE_UNITY_BUILD=OFF"
        report = run(CMAKE, "-S", SOURCE, "-B", build, *options)
        for switch, (name, pattern) in PARTS.items():
            with self.subTest(name):
                self.assertRegex(report, f"Convoke: {name} is (built|left out, since)")
                self.assertEqual(self.builds(build, pattern), f"{name} is built" in report)
                report = run(CMAKE, build, f"-D{switch}=OFF")
                self.assertIn(f"Convoke: {name} is switched off", report)
                self.assertFalse(self.builds(build, pattern))

    def builds(self, build, pattern):
        return any(re.search(pattern, entry["command"]) for entry in compile_commands(build))

    if os.environ.get("SOAK") == "1":

        def test_a_subdirectory_with_every_part_off_builds_and_runs(self):
            build = scratch(type(self))
            run(CMAKE, "-S", HERE / "parent", "-B", build, *(f"-D{s}=OFF" for s in PARTS))
            run(CMAKE, "--build", build)
            for program in ("allreduce", "elastic"):
                output = run(BUILD / "bin/convoke", "run", "-n", "3", "--", build / program)
                self.assertEqual(output.count("has 6"), 3)


if __name__ == "__main__":
    unittest.main()
