"""A job on two hosts that are joined by one or more cables."""

import re
from collections.abc import Callable

from faults import drop, heal, reject, silence
from harness import Cluster
from harness.process import wait_until
from stage import LARGE, PATIENCE, SMALL, Group, Puppet, check, store_of


class RailJob:
    def __init__(
        self,
        cluster: Cluster,
        rails: int = 2,
        mbits: float | None = 200,
        ranks_per_host: int = 1,
        round_trip_ms: float = 0,
        **env: object,
    ) -> None:
        self.hosts = [cluster.add_host(f"node-{index}") for index in range(2)]
        self.links = [
            cluster.add_link(*self.hosts, mbits=mbits, round_trip_ms=round_trip_ms)
            for _ in range(rails)
        ]
        # Otherwise, on a loaded machine, any link may win the race for the first connection.
        drop(self.hosts[0], "iifname != { lo, eth0 } meta l4proto tcp")
        self.group = Group(Puppet(host, env) for host in self.hosts for _ in range(ranks_per_host))
        self.group.expect_members(self.group.create(store_of(self.group)))
        self.group.do("allreduce", count=SMALL)
        heal(self.hosts)

    def fail_rail(self, interface: str, how: str) -> Callable[[], None]:
        """Returns what restores it."""
        if how == "down":
            self.hosts[0].shell(f"ip link set {interface} down")
            return lambda: self.hosts[0].raise_interface(interface)
        if how == "silent":
            silence(self.hosts, interface)
        elif how == "rejects":
            reject(self.hosts, f"iifname {interface}")
        else:
            drop(self.hosts[1], f"iifname {interface} meta length > 1000")
        return lambda: heal(self.hosts)

    def shares(self) -> list[float]:
        """Of a large call's bytes, on each rail."""
        before = [link.traffic(self.hosts[0]).sent for link in self.links]
        self.group.do("allreduce", count=LARGE)
        after = [link.traffic(self.hosts[0]).sent for link in self.links]
        sent = [end - start for start, end in zip(before, after, strict=True)]
        return [part / sum(sent) for part in sent]

    def use_every_rail(self) -> None:
        least = 0.7 / len(self.links)
        check.assertTrue(wait_until(lambda: min(self.shares()) > least, PATIENCE), self.log())

    def log(self) -> str:
        return "".join(puppet.process.output for puppet in self.group)

    def warnings(self, rank: int) -> list[str]:
        return re.findall(r"warning: (.*)", self.group[rank].process.output)
