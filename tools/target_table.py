"""Times cases on clusters of namespaces, and prints them beside their targets."""

import argparse
import statistics
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

from harness import Cluster, sandbox


class Case(NamedTuple):
    label: str  # its first columns
    seconds: Callable[[Cluster], float]
    target_ms: float


def milliseconds(case: Case) -> float:
    with closing(Cluster()) as cluster:
        return 1000 * case.seconds(cluster)


def run(name: str, description: str, quantity: str, heading: str, cases: Iterable[Case]) -> int:
    """The whole of `./dev measure NAME`. Returns 1 if any run misses its target."""
    parser = argparse.ArgumentParser(prog=f"./dev measure {name}", description=description)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each case (default: 3)")
    repeat = parser.parse_args().repeat
    if repeat < 1:
        parser.error("--repeat must be 1 or more")
    sandbox.enter()

    print(f"{quantity}, in ms: the median and the worst of {repeat} runs.\n")
    print(f"{heading}{'median':>8}{'worst':>7}{'target':>8}")
    missed = False
    for case in cases:
        times = [milliseconds(case) for _ in range(repeat)]
        over = max(times) > case.target_ms
        missed = missed or over
        print(
            f"{case.label}{statistics.median(times):>8.0f}{max(times):>7.0f}{case.target_ms:>8}"
            + ("  missed" if over else ""),
            flush=True,
        )
    return 1 if missed else 0
