"""Send and receive over libfabric's tcp provider, against fi_pingpong on the same provider."""
# programs: ping_pong

import argparse
import os
from contextlib import closing
from statistics import median
from typing import NamedTuple

from harness import Cluster, Host, Job, program, sandbox
from harness.process import Environment, wait_until

CONTROL_PORT = 47592


class Case(NamedTuple):
    name: str
    size: int
    round_trips: int


LATENCY = Case("8 B", 8, 20_000)
BANDWIDTH = Case("1 MiB", 1 << 20, 600)


def pinned(side: int, command: list[str]) -> list[str]:
    """Both sides spin, so each gets a CPU of its own."""
    cpus = sorted(os.sched_getaffinity(0))
    return ["taskset", "--cpu-list", str(cpus[side % len(cpus)]), *command]


def time_convoke(cluster: Cluster, host: Host, case: Case, env: Environment) -> float:
    """Microseconds for one way."""
    command = [program("ping_pong"), str(case.size), str(case.round_trips)]
    env = {**env, "CONVOKE_TRANSPORTS": "fabric"}
    job = Job(cluster.start_rank(pinned(rank, command), [host, host], rank, env) for rank in (0, 1))
    job.check()
    return float(job[0].expect(r"([\d.]+) us over fabric")[1])


def time_fi_pingpong(host: Host, case: Case, env: Environment) -> float:
    command = ["fi_pingpong", "-p", "tcp", "-e", "rdm", "-m", "tagged"]
    command += ["-S", str(case.size), "-I", str(case.round_trips)]
    server = host.start(pinned(0, [*command, "-B", str(CONTROL_PORT)]), env)
    wait_until(lambda: host.shell(f"ss -Hltn sport = {CONTROL_PORT}"), 30)
    client = host.start(pinned(1, [*command, "-P", str(CONTROL_PORT), "127.0.0.1"]), env)
    Job([server, client]).check()
    names, values = (line.split() for line in client.output.splitlines()[-2:])
    return float(values[names.index("usec/xfer")])


def compare(case: Case, rounds: int, env: Environment) -> float:
    """Prints both times, and returns the median of ours over theirs."""
    ours, theirs = [], []
    for _ in range(rounds):
        with closing(Cluster()) as cluster:
            host = cluster.add_host()
            theirs.append(time_fi_pingpong(host, case, env))
            ours.append(time_convoke(cluster, host, case, env))
    for name, times in (("fi_pingpong", theirs), ("Convoke", ours)):
        print(
            f"{case.name:6}{name:12}{median(times):8.2f} us{case.size / median(times):8.0f} MB/s"
            f"   ({min(times):.2f} to {max(times):.2f} us)"
        )
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def verdict(goal: str, met: bool) -> str:
    return f"goal: {goal}, {'met' if met else 'MISSED'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--libfabric", metavar="FOLDER", help="holds another libfabric.so.1")
    options = parser.parse_args()
    sandbox.enter()
    env = {"FI_PROVIDER": "tcp"}
    if options.libfabric:
        env["LD_LIBRARY_PATH"] = options.libfabric

    latency = compare(LATENCY, options.rounds, env)
    share = 1 / compare(BANDWIDTH, options.rounds, env)
    print(f"Latency: {latency:.2f} times fi_pingpong's ({verdict('1.3', latency <= 1.3)})")
    print(f"Bandwidth: {share:.0%} of fi_pingpong's ({verdict('85%', share >= 0.85)})")


if __name__ == "__main__":
    main()
