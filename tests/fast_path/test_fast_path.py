"""Guards a warm small allreduce by counts, which callgrind takes for each call apart."""

import re
import subprocess
import tempfile
import unittest
from itertools import pairwise
from pathlib import Path

from harness import program

REPEAT_BUDGET = 1200  # instructions
FRESH_BUDGET = 1600
MOVING_BUDGET = 1950
OWN_COST = re.compile(r"[\d+*-]\S* [1-9]\d*")


def profile_calls(*arguments):
    """Each call's instructions, and the functions that it ran outside Convoke. Cheapest first."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--toggle-collect=measured", "--dump-after=measured", "--compress-strings=no"]
        command = ["valgrind", "-q", "--tool=callgrind", *options, program("warm_calls")]
        subprocess.run([*command, *arguments], cwd=folder, check=True, timeout=600)
        return sorted(read_profile(path.read_text()) for path in Path(folder).glob("*.out.*.*"))


def read_profile(text):
    foreign = set()
    # A line of figures is a function's own cost, unless it follows one that gives a call.
    for previous, line in pairwise(text.splitlines()):
        key, _, value = line.partition("=")
        if key == "ob":
            is_ours = Path(value).name.startswith(("libconvoke", "warm_calls"))
        elif key == "fn":
            function = value
        elif OWN_COST.fullmatch(line) and not is_ours and not previous.startswith("calls="):
            foreign.add(function)
    return int(re.search(r"^totals: (\d+)", text, re.MULTILINE)[1]), sorted(foreign)


class FastPath(unittest.TestCase):
    def test_a_repeated_call_is_short_and_only_copies_through_libc(self):
        self.check(profile_calls(), REPEAT_BUDGET)

    def test_so_is_one_that_is_prepared_afresh(self):
        self.check(profile_calls("timed"), FRESH_BUDGET)

    def test_so_is_one_with_a_deadline_and_a_new_buffer_as_frameworks_make(self):
        self.check(profile_calls("moving"), MOVING_BUDGET)

    def check(self, calls, budget):
        # Now and then a call reads the clock, or wakes a peer that has dozed off.
        instructions, foreign = calls[len(calls) // 2]
        print(f"{instructions} instructions; outside Convoke: {foreign}")
        self.assertTrue(100 < instructions <= budget, instructions)
        # Any allocation, system call, lock or clock would show here.
        self.assertEqual([name for name in foreign if not re.search("memcpy|memmove", name)], [])


if __name__ == "__main__":
    unittest.main()
