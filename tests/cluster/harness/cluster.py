"""Hosts, the networks between them, and jobs across them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import sandbox
from .host import Host, Traffic
from .process import Environment, Job, Process

STORE_PORT = 29500


class Network:
    """A bridge, in a host of its own. Its Nth host is 10.NUMBER.0.N and fd00:NUMBER::N."""

    def __init__(self, switch: Host, number: int, mbits: float | None, mtu: int) -> None:
        self._mbits = mbits
        self._mtu = mtu
        self._switch = switch
        self._number = number
        self._hosts: list[Host] = []  # one for each port
        self._interfaces: list[str] = []
        switch.shell("ip link add name switch type bridge; ip link set switch up")

    def attach(self, host: Host, *, ipv4: bool = True, ipv6: bool = False) -> str:
        """Gives the host its next interface, on this network, and returns that interface's name."""
        self._hosts.append(host)
        interface = host.next_interface()
        self._interfaces.append(interface)
        port = f"port{len(self._hosts)}"
        self._switch.shell(
            f"ip link add name {port} mtu {self._mtu} up master switch"
            f" type veth peer name {interface} mtu {self._mtu} netns {host.pid}"
        )
        script = []
        if ipv4:
            address = f"10.{self._number}.0.{len(self._hosts)}"
            host.ipv4 = host.ipv4 or address
            script.append(f"ip address add {address}/24 dev {interface}")
        if ipv6:
            address = f"fd00:{self._number}::{len(self._hosts)}"
            host.ipv6 = host.ipv6 or address
            script.append(f"ip address add {address}/64 dev {interface} nodad")
        else:
            script.append(f"ip link set {interface} addrgenmode none || true")
        host.shell("\n".join(script))
        host.raise_interface(interface)
        self._switch.shell(
            f"until bridge link show dev {port} | grep -q forwarding; do sleep 0.01; done"
        )
        if self._mbits is not None:
            self._shape_port(len(self._hosts) - 1, self._mbits)
        return interface

    def shape(self, host: Host, mbits: float) -> None:
        """Limits each direction of the host's port, in Mbit/s."""
        self._shape_port(self._hosts.index(host), mbits)

    def slow_pair(self, a: Host, b: Host, mbits: float) -> None:
        """Limits each direction between two hosts alone. A host may be in one such pair."""
        for source, target in ((a, b), (b, a)):
            source.shape_toward(self.address(target), mbits, self.interface(source))

    def address(self, host: Host) -> str:
        return f"10.{self._number}.0.{self._hosts.index(host) + 1}"

    def interface(self, host: Host) -> str:
        return self._interfaces[self._hosts.index(host)]

    def partition(self, side: Sequence[Host]) -> None:
        """Makes packets between these hosts and the others vanish, with no error at either end."""
        ports = "{ " + ", ".join(self._port(host) for host in side) + " }"
        self._switch.nft(f"""
            table bridge partition {{
              chain forward {{
                type filter hook forward priority 0;
                ether type != arp iifname {ports} oifname != {ports} drop;
                ether type != arp iifname != {ports} oifname {ports} drop;
              }}
            }}""")

    def heal(self) -> None:
        """Ends every partition."""
        self._switch.nft("flush ruleset")

    def _shape_port(self, index: int, mbits: float) -> None:
        self._hosts[index].shape(self._interfaces[index], mbits)
        self._switch.shape(f"port{index + 1}", mbits)

    def _port(self, host: Host) -> str:
        return f"port{self._hosts.index(host) + 1}"


class Link:
    """A cable between two hosts, which are 10.200.NUMBER.1 and .2, on their next interfaces."""

    def __init__(self, a: Host, b: Host, number: int, mtu: int) -> None:
        self._interfaces = {a: a.next_interface(), b: b.next_interface()}
        self._addresses = {a: f"10.200.{number}.1", b: f"10.200.{number}.2"}
        a.shell(
            f"ip link add name {self.interface(a)} mtu {mtu}"
            f" type veth peer name {self.interface(b)} mtu {mtu} netns {b.pid}"
        )
        for host, interface in self._interfaces.items():
            host.ipv4 = host.ipv4 or self.address(host)
            host.shell(f"""
                ip address add {self.address(host)}/24 dev {interface}
                ip link set {interface} addrgenmode none || true
                ip link set {interface} up""")
        for host, interface in self._interfaces.items():
            host.raise_interface(interface)

    def address(self, host: Host) -> str:
        return self._addresses[host]

    def interface(self, host: Host) -> str:
        return self._interfaces[host]

    def shape(self, mbits: float) -> None:
        """Limits each direction, in Mbit/s."""
        for host, interface in self._interfaces.items():
            host.shape(interface, mbits)

    def traffic(self, host: Host) -> Traffic:
        return host.traffic(self.interface(host))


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

    def add_network(self, *, mbits: float | None = None, mtu: int = 1500) -> Network:
        """`mbits` limits each direction of every port."""
        number = len(self._networks) + 1
        self._networks.append(Network(self.add_host(f"switch-{number}"), number, mbits, mtu))
        return self._networks[-1]

    def add_link(self, a: Host, b: Host, *, mbits: float | None = None, mtu: int = 1500) -> Link:
        """Joins two hosts directly. No host forwards packets, so no third one can use the link."""
        self._links.append(Link(a, b, len(self._links) + 1, mtu))
        if mbits is not None:
            self._links[-1].shape(mbits)
        return self._links[-1]

    def add_host(self, name: str = "alone") -> Host:
        """Adds a host that is on no network."""
        self._hosts.append(Host(name, Path(tempfile.mkdtemp(dir=self.folder))))
        return self._hosts[-1]

    def add_hosts(self, count: int, *, ipv4: bool = True, ipv6: bool = False) -> list[Host]:
        """Adds node-0, node-1 and so on to the first network. They resolve each other's names."""
        hosts = [self.add_host(f"node-{index}") for index in range(count)]
        for host in hosts:
            self.network.attach(host, ipv4=ipv4, ipv6=ipv6)
        names = [f"{ip} {host.name}" for host in hosts for ip in (host.ipv4, host.ipv6) if ip]
        for host in hosts:
            host.set_names("\n".join(names))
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

    def close(self) -> None:
        for host in self._hosts:
            host.close()
        self._temporary.cleanup()
