"""Fails if a test was skipped, in whole or in part, without a stated reason.

usage: check_skips.py ALLOW_LIST CTEST_JUNIT_FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# How Catch2 and Python's unittest say that they left something out.
PARTIAL_SKIP = re.compile(r"^.*(\bSKIP(PED)?\b|\(skipped=\d+\)).*$", re.MULTILINE)

# CMake leaves out a whole folder of tests if it lacks their tools. One of each must have run.
OPTIONAL_GROUPS = {
    "cluster_arm",
    "cluster_fabric_2",
    "gpu",
    "jax_jobs",
    "nccl_device",
    "nccl_torch",
    "python_pip",
    "rdma_guest",
    "torch_operations",
}


def allowed_tests(path: Path) -> set[str]:
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    entries = (line.partition(": ") for line in lines)
    return {name for name, _, reason in entries if reason.strip()}


def skips(results: Path) -> Iterator[tuple[str, str]]:
    for test in ElementTree.parse(results).iter("testcase"):
        name = test.attrib["name"]
        if test.get("status") in ("notrun", "disabled"):
            yield name, "did not run"
        elif match := PARTIAL_SKIP.search(test.findtext("system-out", "")):
            yield name, match[0].strip()


def names(results: Path) -> set[str]:
    return {test.attrib["name"] for test in ElementTree.parse(results).iter("testcase")}


def main(allow_list: Path, *results: Path) -> int:
    allowed = allowed_tests(allow_list)
    status = 0
    for name in sorted(OPTIONAL_GROUPS.difference(*map(names, results))):
        print(f"{name} and the tests beside it were not built")
        status = 1
    for path in results:
        for name, evidence in skips(path):
            verdict = "allowed" if name in allowed else f"NOT in {allow_list}"
            print(f"{path}: {name} skipped ({evidence}): {verdict}")
            status |= name not in allowed
    return status


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
