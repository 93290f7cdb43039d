"""Times a 16 MiB allreduce between two hosts that several shaped links join."""

# programs: convoke_tool

import argparse
import json
from contextlib import closing
from typing import NamedTuple

from harness import Cluster, Host, program, sandbox

BENCH = ["bench", "-b", "16M", "-e", "16M", "--iterations", "4", "--json"]
FAST = 400  # Mbit/s


class Case(NamedTuple):
    speeds: tuple[int, ...]  # the first link holds the store, and gets the first connection
    goal: float | None = None  # times the fast rail alone
    one_port: bool = False  # all of them lead to a single fast port of the second host


CASES = (
    Case((FAST, FAST), 1.8),
    Case((FAST, 100), 1.1),
    Case((100, FAST), 1.1),
    Case((FAST, 2)),
    Case((FAST, FAST), one_port=True),
)


def join(cluster: Cluster, a: Host, b: Host, case: Case) -> None:
    if not case.one_port:
        for mbits in case.speeds:
            cluster.add_link(a, b, mbits=mbits)
        return
    network = cluster.add_network(mbits=FAST)
    a.make_arp_strict()
    for host in [a] * len(case.speeds) + [b]:
        network.attach(host)


def measure(case: Case) -> tuple[float, str]:
    """Returns a call's time in milliseconds, and a line that describes the run."""
    with closing(Cluster()) as cluster:
        a, b = cluster.add_host("node-0"), cluster.add_host("node-1")
        join(cluster, a, b, case)
        output = cluster.launch([program("convoke_tool"), *BENCH], [a, b]).check()[0]
        sent = [a.traffic(interface).sent for interface in a.interfaces]
    result = json.loads(output)["results"][0]
    # The better of two means, since BBR stalls a connection for 200 ms every 10 s.
    time = min(result["out_of_place"]["time_us"], result["in_place"]["time_us"]) / 1000
    rails = (
        " + ".join(map(str, case.speeds)) + " Mbit/s" + (", into one port" if case.one_port else "")
    )
    shares = " + ".join(f"{part / sum(sent):.0%}" for part in sent)
    return time, f"  {rails:32}{time:6.0f} ms   shares {shares:10}"


def main() -> None:
    argparse.ArgumentParser(prog="./dev measure rails", description=__doc__).parse_args()
    sandbox.enter()
    print("A 16 MiB allreduce between 2 hosts of 1 rank")
    alone, line = measure(Case((FAST,)))
    print(line, flush=True)
    for case in CASES:
        time, line = measure(case)
        ratio, goal = alone / time, case.goal
        verdict = f" (goal: {goal}, {'met' if ratio >= goal else 'MISSED'})" if goal else ""
        print(f"{line} {ratio:5.2f} times one rail{verdict}", flush=True)


if __name__ == "__main__":
    main()
