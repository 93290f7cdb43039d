"""Runs tests one after another in the same ranks, for a device that is slow to start in each.

Every test has a process group of its own. After a failure, new ranks take up the remaining tests.
"""

import functools
import signal
import sys
import tempfile
import time
import unittest
from pathlib import Path

import forking

MOST_FAILURES = 4  # since each may take its whole limit


def main(cases, seconds_each):
    """Runs the tests whose names contain one of the arguments, or all. Gives the exit status."""
    tests = [test for case in cases for test in unittest.TestLoader().loadTestsFromTestCase(case)]
    chosen = [test for test in tests if any(part in test.id() for part in sys.argv[1:] or [""])]
    failed, passed = [], 0
    for size in dict.fromkeys(size for test in chosen for size in method_of(test).sizes):
        left = [test for test in chosen if size in method_of(test).sizes]
        while left and len(failed) < MOST_FAILURES:
            count = run_until_failure(left, size, seconds_each)
            passed += count
            for test in left[count : count + 1]:
                failed.append(name_of(test, size))
                print(f"{failed[-1]}: FAILED")
            left = left[count + 1 :]
    unrun = sum(len(method_of(test).sizes) for test in chosen) - passed - len(failed)
    print(f"{passed} passed, {len(failed)} failed, {unrun} not run", *failed, sep="\n")
    return 0 if passed and not failed else 1


def run_until_failure(tests, size, seconds_each):
    """Gives the number of tests that every rank got through."""
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(number)) for number in range(len(tests))]
        for folder in folders:
            folder.mkdir()
        try:
            forking.run_ranks(size, functools.partial(run_rank, tests, folders, size, seconds_each))
        except AssertionError as error:
            print(error)
            passed = sum(len(list(folder.glob("passed.*"))) == size for folder in folders)
            return min(passed, len(tests) - 1)
    return len(tests)


def run_rank(tests, folders, size, seconds_each, rank, _folder):
    for test, folder in zip(tests, folders, strict=True):
        began = time.monotonic()
        signal.alarm(seconds_each)  # which prints the stacks, and ends the rank
        method_of(test).body(test, size, rank, folder)
        forking.meet(folder, "passed", rank, size)
        if rank == 0:
            print(f"{name_of(test, size)}: ok, {time.monotonic() - began:.1f} s", flush=True)


def method_of(test):
    return getattr(test, test._testMethodName)


def name_of(test, size):
    return f"{test.id().removeprefix('__main__.')} on {size} ranks"
