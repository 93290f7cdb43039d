"""Times the pause that a failing link causes, between two hosts with default settings."""

# programs: puppet

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from faults import forget_idle_flows, reset
from harness import Cluster
from rail_job import RailJob
from stage import LARGE, SMALL
from target_table import Case, run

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
    """The time that the fault adds to six calls, taking the last as the usual time.

    The fault comes during the first call if that is large. A small one is too short for that, so
    the fault comes just before it.
    """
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


def case(row: Row, count: int) -> Case:
    label = f"{row.name:<36}{'16 B' if count == SMALL else '16 MiB':>9}"
    return Case(label, lambda cluster: row.measure(cluster, count), row.target_ms)


if __name__ == "__main__":
    cases = [case(row, count) for row in ROWS for count in row.counts]
    sys.exit(run("failover", __doc__, "The pause", f"{'event':<36}{'message':>9}", cases))
