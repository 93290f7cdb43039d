"""Times the pause that a failing link causes, between two hosts with default settings."""

# programs: puppet

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from faults import forget_idle_flows, reset
from harness import Cluster, sandbox
from rail_job import RailJob
from stage import LARGE, SMALL

MBITS = 400  # of each rail
FULL_SPEED = 0.9  # of the speed before the fault


def call_time(job: RailJob, count: int, meanwhile: Callable[[], object] = lambda: None) -> float:
    start = time.monotonic()
    calls = job.group.begin("allreduce", count=count)
    meanwhile()
    for call in calls:
        call.succeed()
    return max(call.wait().ended for call in calls) - start


def pause(job: RailJob, count: int, fault: Callable[[], object]) -> float:
    """What six calls take, beyond six like the last. Only a large one can be struck on its way."""
    if count == SMALL:
        fault()
    times = [call_time(job, count) if count == SMALL else call_time(job, count, fault)]
    times += [call_time(job, count) for _ in range(5)]
    return sum(times) - len(times) * times[-1]


def lose_rail(cluster: Cluster, count: int, how: str) -> float:
    job = RailJob(cluster, mbits=MBITS)
    if count != SMALL:
        job.use_every_rail()
    return pause(job, count, lambda: job.fail_rail("eth0", how))


def regain_rail(cluster: Cluster, count: int) -> float:
    job = RailJob(cluster, mbits=MBITS)
    job.use_every_rail()
    usual = statistics.median(call_time(job, count) for _ in range(7))
    restore = job.fail_rail("eth0", "silent")
    end = time.monotonic() + 8
    while time.monotonic() < end:
        call_time(job, count)
    start = time.monotonic()
    restore()
    while usual / call_time(job, count) < FULL_SPEED and time.monotonic() < start + 60:
        pass
    return time.monotonic() - start


def be_reset(cluster: Cluster, count: int) -> float:
    job = RailJob(cluster, rails=1, mbits=MBITS)
    call_time(job, count)
    return pause(job, count, lambda: reset(job.hosts[0]))


def be_forgotten(cluster: Cluster, count: int) -> float:
    job = RailJob(cluster, rails=1, mbits=MBITS)
    forget_idle_flows(job.hosts[1], 2)
    call_time(job, count)
    time.sleep(7)
    return pause(job, count, lambda: None)


class Row(NamedTuple):
    name: str
    measure: Callable[[Cluster, int], float]
    target_ms: int
    counts: tuple[int, ...] = (SMALL, 4 * LARGE)


ROWS = [
    Row("the first of two rails goes down", partial(lose_rail, how="down"), 2000),
    Row("it goes silent", partial(lose_rail, how="silent"), 2000),
    Row("it comes back, until full speed", regain_rail, 10_000, (4 * LARGE,)),
    Row("every connection is reset", be_reset, 1000),
    Row("a firewall has forgotten them", be_forgotten, 2000, (SMALL,)),
]


def milliseconds(row: Row, count: int) -> float:
    with closing(Cluster()) as cluster:
        return 1000 * row.measure(cluster, count)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev measure failover", description=__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each case (default: 3)")
    repeat = parser.parse_args().repeat
    if repeat < 1:
        parser.error("--repeat must be 1 or more")
    sandbox.enter()

    print("The pause, in ms: the median and the worst of", repeat, "runs.\n")
    print(f"{'event':<36}{'message':>9}{'median':>8}{'worst':>7}{'target':>8}")
    missed = False
    for row in ROWS:
        for count in row.counts:
            times = [milliseconds(row, count) for _ in range(repeat)]
            over = max(times) > row.target_ms
            missed = missed or over
            print(
                f"{row.name:<36}{'16 B' if count == SMALL else '16 MiB':>9}"
                f"{statistics.median(times):>8.0f}{max(times):>7.0f}{row.target_ms:>8}"
                + ("  missed" if over else ""),
                flush=True,
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
