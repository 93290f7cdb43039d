"""Hosts, the networks between them, and jobs across them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import sandbox
from .host import Host
from .process import Environment, Job, Process

STORE_PORT = 29500


class Network:
    """A bridge, in a host of its own. Its Nth host is 10.NUMBER.0.N and fd00:NUMBER::N."""

    def __init__(self, switch: Host, number: int) -> None:
        self._switch = switch
        self._number = number
        self._hosts: list[Host] = []
        switch.shell("ip link add name switch type bridge; ip link set switch up")

    def attach(self, host: Host, *, ipv4: bool = True, ipv6: bool = False) -> None:
        """Gives the host its next interface, on this network."""
        self._hosts.append(host)
        interface = f"eth{len(host.interfaces)}"
        host.interfaces.append(interface)
        self._switch.shell(
            f"ip link add name {self._port(host)} up master switch"
            f" type veth peer name {interface} netns {host.pid}"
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
        script.append(f"ip link set {interface} up")
        # The kernel may take a second to notice the carrier, and drops packets until then.
        script.append(f"until ip link show {interface} | grep -q 'state UP'; do sleep 0.01; done")
        host.shell("\n".join(script))
        self._switch.shell(
            f"until bridge link show dev {self._port(host)} | grep -q forwarding;"
            " do sleep 0.01; done"
        )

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

    def _port(self, host: Host) -> str:
        return f"port{self._hosts.index(host) + 1}"


class Cluster:
    """It owns its hosts and their processes. `folder` is a directory that all hosts see."""

    def __init__(self) -> None:
        if not sandbox.is_inside():
            raise RuntimeError("a cluster needs the sandbox: run this file through harness.main()")
        self._temporary = tempfile.TemporaryDirectory(prefix="cluster-")
        self.folder = Path(self._temporary.name)
        self._hosts: list[Host] = []
        self._networks: list[Network] = []

    @property
    def network(self) -> Network:
        """The first network, which add_hosts uses."""
        return self._networks[0] if self._networks else self.add_network()

    def add_network(self) -> Network:
        number = len(self._networks) + 1
        self._networks.append(Network(self.add_host(f"switch-{number}"), number))
        return self._networks[-1]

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
