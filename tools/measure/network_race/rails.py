"""Two hosts that several links join."""

from collections.abc import Sequence
from typing import NamedTuple

from harness import Cluster, Host

from .model import Goal, Row, Transfer, wire_seconds


class Rail(NamedTuple):
    mbits: float
    round_trip_ms: float = 0

    def __str__(self) -> str:
        return f"{self.mbits} Mbit/s, {self.round_trip_ms} ms"


def join(cluster: Cluster, rails: Sequence[Rail], ranks_a_host: int = 1) -> list[Host]:
    """The first rail holds the store, and gets the first connection."""
    a, b = cluster.add_host("node-0"), cluster.add_host("node-1")
    for rail in rails:
        cluster.add_link(a, b, mbits=rail.mbits, round_trip_ms=rail.round_trip_ms)
    for host in (a, b):
        host.set_names(f"{a.ipv4} {a.name}\n{b.ipv4} {b.name}")
    return [a] * ranks_a_host + [b] * ranks_a_host


def exchange(share: float, rail: int) -> tuple[Transfer, ...]:
    return tuple(Transfer(host, 1 - host, share, f"eth{rail}") for host in (0, 1))


def allreduce_on_all(rails: Sequence[Rail], size: int, goal: Goal | None) -> Row:
    total = sum(rail.mbits for rail in rails)
    parts = (exchange(rail.mbits / total, index) for index, rail in enumerate(rails))
    return Row("allreduce", "allreduce", size, goal, sum(parts, ()), wire_seconds(size, total))
