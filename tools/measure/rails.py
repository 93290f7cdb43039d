"""Times a 16 MiB allreduce between two hosts that several shaped links join."""

# programs: convoke_tool

import argparse
import json
from contextlib import closing
from typing import NamedTuple

from harness import Cluster, program, sandbox

BENCH = ["bench", "-b", "16M", "-e", "16M", "--iterations", "5", "--json"]
FAST = 400  # Mbit/s


class Case(NamedTuple):
    speeds: tuple[int, ...]  # the first link holds the store, and gets the first connection
    goal: float | None = None  # times the fast rail alone


CASES = (
    Case((FAST, FAST), 1.8),
    Case((FAST, 100), 1.1),
    Case((100, FAST), 1.1),
    Case((FAST, 2)),
)


def measure(speeds: tuple[int, ...]) -> tuple[float, str]:
    """Returns a call's mean time in milliseconds, and a line that describes the run."""
    with closing(Cluster()) as cluster:
        a, b = cluster.add_host("node-0"), cluster.add_host("node-1")
        links = [cluster.add_link(a, b, mbits=mbits) for mbits in speeds]
        output = cluster.launch([program("convoke_tool"), *BENCH], [a, b]).check()[0]
        sent = [link.traffic(a).sent for link in links]
    result = json.loads(output)["results"][0]
    time = (result["out_of_place"]["time_us"] + result["in_place"]["time_us"]) / 2000
    rails = " + ".join(map(str, speeds))
    shares = " + ".join(f"{part / sum(sent):.0%}" for part in sent)
    return time, f"  {rails:>9} Mbit/s {time:6.0f} ms   shares {shares:10}"


def main() -> None:
    argparse.ArgumentParser(prog="./dev measure rails", description=__doc__).parse_args()
    sandbox.enter()
    print("A 16 MiB allreduce between 2 hosts of 1 rank")
    alone, line = measure((FAST,))
    print(line, flush=True)
    for speeds, goal in CASES:
        time, line = measure(speeds)
        ratio = alone / time
        verdict = f" (goal: {goal}, {'met' if ratio >= goal else 'MISSED'})" if goal else ""
        print(f"{line} {ratio:5.2f} times one rail{verdict}", flush=True)


if __name__ == "__main__":
    main()
