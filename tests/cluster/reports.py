"""Starts programs/hello.c and programs/cycles.c, and reads what they print."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness import Cluster, Host, Job, program
from harness.process import Environment

HELLO = re.compile(
    r"rank (\d+) of (\d+): created at (\S+), reduced at (\S+), "
    r"(\d+) descriptors, (\d+) outside listeners"
)
HOLDINGS = r": (\d+) descriptors, (\d+) threads, (\d+) heap bytes, (\d+) KiB mapped"


class Hello(NamedTuple):
    created: float  # as time.monotonic
    reduced: float
    descriptors: int
    outside_listeners: int


class Holdings(NamedTuple):
    descriptors: int
    threads: int
    heap_bytes: int
    mapped_kib: int


class Cycles(NamedTuple):
    before: Holdings
    early: Holdings
    after: Holdings
    mean_ms: float


def read_hellos(outputs: Iterable[str], size: int) -> list[Hello]:
    """Fails unless each rank of one job of that size has reported once."""
    output = "\n".join(outputs)
    lines = HELLO.findall(output)
    places = sorted((int(line[0]), int(line[1])) for line in lines)
    if places != [(rank, size) for rank in range(size)]:
        raise AssertionError(f"expected one line from each of {size} ranks:\n{output}")
    return [Hello(float(line[2]), float(line[3]), int(line[4]), int(line[5])) for line in lines]


def read_store_requests(outputs: Iterable[str]) -> list[int]:
    """Each rank's, which it logs under CONVOKE_LOG=debug."""
    return [int(count) for count in re.findall(r"after (\d+) store requests", "\n".join(outputs))]


def convoke_run(
    hosts: Sequence[Host],
    ranks_each: int,
    store: str,
    command: Sequence[str],
    env: Environment | None = None,
) -> Job:
    """Starts one launcher on each host."""
    options = ["-n", str(ranks_each), "--hosts", str(len(hosts)), "--store", store]
    launcher = [program("convoke_tool"), "run", *options]
    return Job(
        host.start([*launcher, "--host-index", str(index), "--", *command], env)
        for index, host in enumerate(hosts)
    )


def run_cycles(cluster: Cluster, count: int, env: Environment | None = None) -> list[Cycles]:
    """Four ranks on two hosts meet at one TCP store."""
    a, b = cluster.add_hosts(2)
    job = cluster.launch([program("cycles"), str(count)], [a, a, b, b], env)
    job.check()
    return [
        Cycles(
            before=Holdings(*map(int, rank.expect("before" + HOLDINGS).groups())),
            early=Holdings(*map(int, rank.expect("early" + HOLDINGS).groups())),
            after=Holdings(*map(int, rank.expect("after" + HOLDINGS).groups())),
            mean_ms=float(rank.expect(r"mean: (\S+) ms")[1]),
        )
        for rank in job
    ]
