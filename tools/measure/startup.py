"""How long start-up takes: in awkward situations, at scale, against Gloo, and again and again."""
# programs: collectives confined convoke_tool cycles hello

import argparse
import os
import re
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from compare import builds
from harness import Cluster, Host, program, sandbox
from reports import convoke_run, read_hellos, read_store_requests, run_cycles
from situations import SITUATIONS, run_every_collective

RANKS_A_HOST = 16
SIZES = (16, 64, 256)
GLOO_SIZE = 64
ROUNDS = 9
CYCLES = 1000


def verdict(goal: str, met: bool) -> str:
    return f"goal: {goal}, {'met' if met else 'MISSED'}"


def situations() -> None:
    print("Seconds from the last rank's start to the end of every collective")
    slowest = 0.0
    for situation in SITUATIONS:
        with closing(Cluster()) as cluster:
            seconds = run_every_collective(cluster, situation(cluster)).seconds
        print(f"  {situation.__name__.replace('_', ' '):40}{seconds:6.2f}")
        slowest = max(slowest, seconds)
    print(f"  The slowest took {slowest:.2f} s ({verdict('under 3 s', slowest < 3)})")


def scale_row(hosts: list[Host], store: str) -> str:
    size = len(hosts) * RANKS_A_HOST
    launch = time.monotonic()
    job = convoke_run(hosts, RANKS_A_HOST, store, [program("hello")], {"CONVOKE_LOG": "debug"})
    outputs = job.check()
    hellos = read_hellos(outputs, size)
    created = max(hello.created for hello in hellos) - launch
    reduced = max(hello.reduced for hello in hellos) - launch
    requests = read_store_requests(outputs)
    descriptors = [hello.descriptors for hello in hellos]
    return (
        f"  {size:5}  {store.partition(':')[0]:5}{created:12.3f}{reduced:14.3f}"
        f"{sum(requests):10}{sum(requests) / size:8.1f}"
        f"{sum(descriptors) / size:13.1f}{max(descriptors):6}"
    )


def scale() -> None:
    print(f"From launch, with {RANKS_A_HOST} ranks a host; requests and descriptors of each rank")
    print("  ranks  store  created, s  allreduce, s  requests    each  descriptors  most")
    with closing(Cluster()) as cluster:
        hosts = cluster.add_hosts(max(SIZES) // RANKS_A_HOST)
        for store in "tcp://node-0:29500", f"file://{cluster.folder}/store":
            for size in SIZES:
                print(scale_row(hosts[: size // RANKS_A_HOST], store))


def time_to_first_allreduce(contestant: Path, host_count: int) -> float:
    """Gloo's ranks meet in their working folder, and must be told their host's address."""
    with closing(Cluster()) as cluster:
        hosts = cluster.add_hosts(host_count)
        for host in hosts:
            host.set_names(f"{host.ipv4} this-host")
        store = f"file://{cluster.folder}"
        env = {"GLOO_ADDRESS": "this-host"}
        os.chdir(cluster.folder)
        launch = time.monotonic()
        job = convoke_run(hosts, GLOO_SIZE // host_count, store, [str(contestant)], env)
        os.chdir(builds.ROOT)
        output = "".join(job.check())
    return max(map(float, re.findall(r"reduced at (\S+)", output))) - launch


def race(contestants: dict[str, Path], host_count: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, contestant in contestants.items():
            times[name].append(time_to_first_allreduce(contestant, host_count))
    print(f"  {host_count} x {GLOO_SIZE // host_count} ranks")
    for name, seconds in times.items():
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(f"    {name:8}{median(seconds):6.3f} s, the median of {ROUNDS} from {spread}")
    ratio = median(times["Gloo"]) / median(times["Convoke"])
    print(f"    Gloo takes {ratio:.1f} times as long ({verdict('3 times', ratio >= 3)})")


def gloo() -> None:
    contestants = {
        "Convoke": builds.convoke_loop("convoke", builds.RELEASE, main="first_allreduce"),
        "Gloo": builds.gloo_loop(main="first_allreduce"),
    }
    print("From launch to the end of the first allreduce, on a file store")
    for host_count in GLOO_SIZE // RANKS_A_HOST, 1:
        race(contestants, host_count)


def cycles() -> None:
    with closing(Cluster()) as cluster:
        mean = max(rank.mean_ms for rank in run_cycles(cluster, CYCLES))
    print(f"{CYCLES} cycles of create, alltoall and destroy: 4 ranks, 2 hosts, one TCP store")
    print(f"  The mean is {mean:.1f} ms ({verdict('under 30 ms', mean < 30)})")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        part.__name__: part for part in (situations, scale, gloo, cycles)
    }
    parser = argparse.ArgumentParser(prog="./dev measure startup", description=__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    only = parser.parse_args().only
    sandbox.enter()
    for name in [only] if only else parts:
        parts[name]()
        print(flush=True)


if __name__ == "__main__":
    main()
