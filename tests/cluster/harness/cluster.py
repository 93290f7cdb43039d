"""Hosts, the networks between them, and jobs across them."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import cable, sandbox
from .host import Host
from .network import Link, Network
from .process import Environment, Job, Process

STORE_PORT = 29500


class Sites(NamedTuple):
    hosts: list[list[Host]]  # of each site
    networks: list[Network]
    links: list[Link]  # between sites 0 and 1, 0 and 2, and so on


def _share_names(hosts: Sequence[Host]) -> None:
    names = [f"{ip} {host.name}" for host in hosts for ip in (host.ipv4, host.ipv6) if ip]
    for host in hosts:
        host.set_names("\n".join(names))


class Cluster:
    """It owns its hosts and their processes. `folder` is a directory that all hosts see."""

    def __init__(self) -> None:
        if not sandbox.is_inside():
            raise RuntimeError("a cluster needs the sandbox: run this file through harness.main()")
        self._temporary = tempfile.TemporaryDirectory(prefix="cluster-")
        self.folder = Path(self._temporary.name)
        self._hosts: list[Host] = []
        self._networks: list[Network] = []
        self._links: list[Link] = []

    @property
    def network(self) -> Network:
        """The first network, which add_hosts uses."""
        return self._networks[0] if self._networks else self.add_network()

    def add_network(
        self, *, mbits: float | None = None, mtu: int = 1500, round_trip_ms: float = 0
    ) -> Network:
        """`mbits` limits each direction of every port. The round trip is between any two hosts."""
        number = len(self._networks) + 1
        self._networks.append(Network(self.add_host, number, mbits, mtu, round_trip_ms))
        return self._networks[-1]

    def add_link(
        self,
        a: Host,
        b: Host,
        *,
        mbits: float | None = None,
        mtu: int = 1500,
        round_trip_ms: float = 0,
    ) -> Link:
        """Joins two hosts directly. No host forwards packets, so no third one can use the link."""
        self._links.append(Link(self.add_host, a, b, len(self._links) + 1, mtu, round_trip_ms))
        if mbits is not None:
            self._links[-1].shape(mbits)
        return self._links[-1]

    def join(
        self,
        a: Network,
        b: Network,
        *,
        mbits: float | None = None,
        mtu: int = 1500,
        round_trip_ms: float = 0,
    ) -> Link:
        """Routes IPv4 between the hosts that two networks have so far, over a link of its own.

        `link.traffic(a.switch)` counts the bytes that cross it.
        """
        link = self.add_link(a.switch, b.switch, mbits=mbits, mtu=mtu, round_trip_ms=round_trip_ms)
        a.route_to(b, link)
        b.route_to(a, link)
        return link

    def add_sites(
        self,
        sizes: Sequence[int],
        *,
        mbits: float | None = None,
        mtu: int = 1500,
        round_trip_ms: float = 0,
    ) -> Sites:
        """Adds a network of so many hosts for each size, and joins every two by such a link.

        The hosts are node-0, node-1 and so on through all sites, and resolve each other's names.
        """
        names = (f"node-{index}" for index in itertools.count())
        hosts = [[self.add_host(next(names)) for _ in range(size)] for size in sizes]
        networks = [self.add_network(mtu=mtu) for _ in sizes]
        for network, site in zip(networks, hosts, strict=True):
            for host in site:
                network.attach(host)
        _share_names([host for site in hosts for host in site])
        links = [
            self.join(a, b, mbits=mbits, mtu=mtu, round_trip_ms=round_trip_ms)
            for a, b in itertools.combinations(networks, 2)
        ]
        return Sites(hosts, networks, links)

    def add_host(self, name: str = "alone") -> Host:
        """Adds a host that is on no network. All hosts share one secret file."""
        own_folder = Path(tempfile.mkdtemp(dir=self.folder))
        self._hosts.append(Host(name, own_folder, self.folder / "config"))
        return self._hosts[-1]

    def add_hosts(self, count: int, *, ipv4: bool = True, ipv6: bool = False) -> list[Host]:
        """Adds node-0, node-1 and so on to the first network. They resolve each other's names."""
        hosts = [self.add_host(f"node-{index}") for index in range(count)]
        for host in hosts:
            self.network.attach(host, ipv4=ipv4, ipv6=ipv6)
        _share_names(hosts)
        return hosts

    def start_rank(
        self,
        command: Sequence[str],
        placement: Sequence[Host],
        rank: int,
        env: Environment | None = None,
    ) -> Process:
        """Starts a rank on placement[rank]. Unless `env` names a store, rank 0 serves one."""
        identity = {
            "CONVOKE_RANK": rank,
            "CONVOKE_SIZE": len(placement),
            "CONVOKE_STORE": f"tcp://{placement[0].endpoint(STORE_PORT)}",
        }
        return placement[rank].start(command, {**identity, **(env or {})}, f"rank {rank}")

    def launch(
        self, command: Sequence[str], placement: Sequence[Host], env: Environment | None = None
    ) -> Job:
        """Starts every rank, as start_rank does."""
        return Job(self.start_rank(command, placement, rank, env) for rank in range(len(placement)))

    def frames_lost_to_load(self) -> int:
        """Those that delay lines had no time to read, which a real cable would have carried."""
        return sum(cable.frames_lost_in(host) for host in self._hosts if host.name == cable.MIDDLE)

    def close(self) -> None:
        for host in self._hosts:
            host.close()
        self._temporary.cleanup()
