"""Holds the C ABI to its baseline. Additions pass; anything else fails.

After adding a field at the end of a struct, or before a release, run this test with
UPDATE_BASELINE=1, and check that the difference holds only additions.
"""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import program

HERE = Path(__file__).resolve().parent
HEADER = HERE.parents[1] / "bindings" / "c" / "convoke.h"
TYPES = HERE / "baseline.abi"
CONSTANTS = HERE / "baseline.constants"


def describe(library):
    """The exported functions and the header's types. Handles stay opaque."""
    options = ["--exported-interfaces-only", "--drop-private-types"]
    options += ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"]
    options += ["--no-elf-needed", "--no-parameter-names", "--drop-undefined-syms"]
    with tempfile.TemporaryDirectory() as public:
        shutil.copy(HEADER, public)
        command = ["abidw", *options, "--headers-dir", public, program(library)]
        return subprocess.check_output(command, text=True)


def difference_from_baseline(library):
    with tempfile.NamedTemporaryFile("w", suffix=".abi") as file:
        print(describe(library), file=file, flush=True)
        command = ["abidiff", "--no-added-syms", TYPES, file.name]
        result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode != 0 else ""


def constants():
    """Lines of NAME VALUE. abidiff sees neither macros nor the enums that no function names."""
    pattern = r"\b(CONVOKE_\w+) = |^#define (CONVOKE_(?!VERSION)\w+) \(?-?\d"
    names = sorted(a or b for a, b in re.findall(pattern, HEADER.read_text(), re.MULTILINE))
    body = "".join(f'printf("{name} %ld\\n", (long){name});' for name in names)
    source = f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{ {body} }}'
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-xc", "-"], input=source, text=True, cwd=folder, check=True)
        return subprocess.check_output([f"{folder}/a.out"], text=True)


class Baseline(unittest.TestCase):
    def test_functions_and_types_are_unchanged(self):
        self.assertEqual(difference_from_baseline("described"), "")

    def test_a_changed_struct_is_noticed(self):
        self.assertIn("fault_count' offset changed", difference_from_baseline("described_swapped"))

    def test_constants_keep_their_values(self):
        kept = CONSTANTS.read_text().splitlines()
        self.assertIn("CONVOKE_FLOAT32 14", kept)
        self.assertEqual(set(kept) - set(constants().splitlines()), set())


if __name__ == "__main__":
    if os.environ.get("UPDATE_BASELINE") == "1":
        TYPES.write_text(describe("described"))
        CONSTANTS.write_text(constants())
    unittest.main()
