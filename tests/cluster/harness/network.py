"""Switched networks, and cables between two hosts."""

from collections.abc import Callable, Sequence

from .cable import End, lay_cable
from .host import Host, Traffic


class Network:
    """A bridge, in a host of its own. Its Nth host is 10.NUMBER.0.N and fd00:NUMBER::N."""

    def __init__(
        self,
        add_host: Callable[[str], Host],
        number: int,
        mbits: float | None,
        mtu: int,
        round_trip_ms: float,
    ) -> None:
        self.switch = add_host(f"switch-{number}")
        self._add_host = add_host
        self._mbits = mbits
        self._mtu = mtu
        self._round_trip_ms = round_trip_ms
        self._number = number
        self._hosts: list[Host] = []  # one for each port
        self._interfaces: list[str] = []
        self.switch.shell("ip link add name switch type bridge; ip link set switch up")

    def attach(
        self, host: Host, *, ipv4: bool = True, ipv6: bool = False, extra_ms: float = 0
    ) -> str:
        """Gives the host its next interface, on this network, and returns that interface's name.

        `extra_ms` lengthens this host's round trip to every other.
        """
        self._hosts.append(host)
        interface = host.next_interface()
        self._interfaces.append(interface)
        port = f"port{len(self._hosts)}"
        # All of the delay lies on the way to the host, so a packet passes one delay line, not two.
        far_end = End(host, interface, self._round_trip_ms / 2 + extra_ms)
        lay_cable(End(self.switch, port), far_end, self._mtu, self._add_host)
        self.switch.shell(f"ip link set {port} up master switch")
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
        self.switch.shell(
            f"until bridge link show dev {port} | grep -q forwarding; do sleep 0.01; done"
        )
        if self._mbits is not None:
            self._shape_port(len(self._hosts) - 1, self._mbits)
        return interface

    def shape(self, host: Host, mbits: float) -> None:
        """Limits each direction of the host's port, in Mbit/s."""
        self._shape_port(self._hosts.index(host), mbits)

    def cap_flows(self, flow_mbits: float) -> None:
        """Limits each direction of every connection of the hosts so far, as clouds do."""
        assert self._mbits is not None, "only a network with a rate can cap its flows"
        for host, interface in zip(self._hosts, self._interfaces, strict=True):
            host.cap_flows(interface, flow_mbits, self._mbits)

    def route_to(self, other: "Network", link: "Link") -> None:
        """Makes the switch a router, 10.NUMBER.0.254, that sends the other's packets by `link`."""
        router, subnet = f"10.{self._number}.0.254", f"10.{other._number}.0.0/24"
        self.switch.shell(f"""
            echo 1 > /proc/sys/net/ipv4/ip_forward
            ip address replace {router}/24 dev switch
            ip route add {subnet} via {link.address(other.switch)}""")
        for host, interface in zip(self._hosts, self._interfaces, strict=True):
            host.shell(f"ip route replace {subnet} via {router} dev {interface}")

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
        self.switch.nft(f"""
            table bridge partition {{
              chain forward {{
                type filter hook forward priority 0;
                ether type != arp iifname {ports} oifname != {ports} drop;
                ether type != arp iifname != {ports} oifname {ports} drop;
              }}
            }}""")

    def heal(self) -> None:
        """Ends every partition."""
        self.switch.nft("flush ruleset")

    def _shape_port(self, index: int, mbits: float) -> None:
        self._hosts[index].shape(self._interfaces[index], mbits, self._round_trip_ms)
        self.switch.shape(f"port{index + 1}", mbits, self._round_trip_ms)

    def _port(self, host: Host) -> str:
        return f"port{self._hosts.index(host) + 1}"


class Link:
    """A cable between two hosts, which are 10.200.NUMBER.1 and .2, on their next interfaces."""

    def __init__(
        self,
        add_host: Callable[[str], Host],
        a: Host,
        b: Host,
        number: int,
        mtu: int,
        round_trip_ms: float,
    ) -> None:
        self._round_trip_ms = round_trip_ms
        self._interfaces = {a: a.next_interface(), b: b.next_interface()}
        self._addresses = {a: f"10.200.{number}.1", b: f"10.200.{number}.2"}
        near, far = (End(host, self.interface(host), round_trip_ms / 2) for host in (a, b))
        lay_cable(near, far, mtu, add_host)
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
            host.shape(interface, mbits, self._round_trip_ms)

    def cap_flows(self, flow_mbits: float, mbits: float) -> None:
        """Limits each direction of every connection, and of all together."""
        for host, interface in self._interfaces.items():
            host.cap_flows(interface, flow_mbits, mbits)

    def traffic(self, host: Host) -> Traffic:
        return host.traffic(self.interface(host))
