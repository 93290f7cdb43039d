"""How a benchmark describes its networks, and what is timed on each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import Cluster, Host

from . import TITLES, YARDSTICK


class Transfer(NamedTuple):
    """What one host must send to another in a call, at the least."""

    source: int
    target: int
    share: float  # of the call's bytes
    interface: str = "eth0"  # at both ends


@dataclass(frozen=True)
class Goal:
    """A bound on Convoke's speed, or on its time, as a multiple of a reference."""

    wording: str  # a format for that multiple
    reference: str | float  # the yardstick, a row of Convoke's, or seconds
    least_speed: float | None = None
    most_time: float | None = None

    def judge(self, seconds: float, reference: float) -> tuple[str, bool | None]:
        """With no bound, it only states the speed."""
        if self.most_time is not None:
            return self.wording.format(seconds / reference), seconds / reference <= self.most_time
        speed = reference / seconds
        return self.wording.format(speed), speed >= self.least_speed if self.least_speed else None


@dataclass(frozen=True)
class Row:
    name: str
    operation: str  # as tools/compare/loop/driven.cpp names it
    size: int  # bytes of the larger buffer
    goal: Goal | None = None
    traffic: tuple[Transfer, ...] = ()  # what plain TCP moves for comparison
    limit: float | None = None  # the seconds that the links need for it
    calls: int = 1  # that are timed together, back to back
    likely_flows: int = 1  # where the search for plain TCP's best number of flows starts


@dataclass(frozen=True)
class Network:
    name: str
    title: str
    build: Callable[[Cluster], Sequence[Host]]  # returns each rank's host
    rows: Sequence[Row]
    plan: Sequence[object] | None = None  # what describes it to `convoke plan`, if anything does
    cluster_file: Mapping[str, object] | None = None
    planned_links: Mapping[str, object] | None = None  # added to that file for `convoke plan` alone
    settings: Mapping[str, str] = field(default_factory=dict)  # Convoke's
    contestants: Sequence[str] = tuple(TITLES)
    warm_up: float = 0.3  # seconds, before each row

    def key(self, row: Row) -> str:
        return f"{self.name}/{row.name}"


def of_yardstick(share: float) -> Goal:
    return Goal("{:.0%} of plain TCP", YARDSTICK, least_speed=share)


def of_limit(share: float, size: float, mbits: float) -> Goal:
    """The limit is the link's stated rate, with nothing taken off for headers."""
    return Goal("{:.0%} of the link", size * 8e-6 / mbits, least_speed=share)


def wire_seconds(size: float, mbits: float, round_trip_ms: float = 0, mtu: int = 1500) -> float:
    """Until the last of so many bytes has arrived over TCP."""
    frame, payload = mtu + 14, mtu - 52
    return size * frame / payload * 8e-6 / mbits + round_trip_ms / 2000


def traffic_of(operation: str, hosts: int) -> tuple[Transfer, ...]:
    """The transfers of a ring, except for alltoall. A broadcast is a pipelined chain."""
    everyone = range(hosts)
    if operation == "alltoall":
        return tuple(Transfer(a, b, 1 / hosts) for a in everyone for b in everyone if a != b)
    if operation == "broadcast":
        return tuple(Transfer(host, host + 1, 1) for host in range(hosts - 1))
    share = (2 if operation == "allreduce" else 1) * (hosts - 1) / hosts
    return tuple(Transfer(host, (host + 1) % hosts, share) for host in everyone)


def first_hosts_share(traffic: Sequence[Transfer]) -> float:
    return sum(transfer.share for transfer in traffic if transfer.source == 0)


def link_flags(mbits: float, round_trip_ms: float = 0) -> list[object]:
    """For `convoke plan`."""
    return ["--gbit", mbits / 1000, *(["--latency", round_trip_ms * 500] if round_trip_ms else [])]
