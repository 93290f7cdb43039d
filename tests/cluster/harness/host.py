"""A machine, as far as a rank can tell: its own network, mounts and host name."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .process import Environment, Process

NSSWITCH = "passwd: files\ngroup: files\nhosts: files\n"
LOCALHOST = "127.0.0.1 localhost\n::1 localhost\n"

# `cat` holds the namespaces open. Duplicate detection would delay each IPv6 address by a second.
BOOT = """
hostname "$1"
mount -t sysfs sysfs /sys
mount --bind "$2/hosts" /etc/hosts
[ ! -e /etc/nsswitch.conf ] || mount --bind "$2/nsswitch.conf" /etc/nsswitch.conf
[ ! -d /proc/sys/net/ipv6 ] || echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
ip link set lo up
echo booted
exec cat
"""

CAPPED_FLOWS = 256  # an interface's later connections share the caps of its first ones


def burst_bytes(mbits: float) -> int:
    """2 ms, to outlast a late timer, and at least a whole offloaded packet, to save CPU time."""
    return max(int(mbits * 250), 72 << 10)


def queue_bytes(mbits: float, round_trip_ms: float) -> int:
    """A long link queues rate x round trip, as routers do, and at least 1 MiB. Then it drops.

    A short link's queue is too long to overflow.
    """
    return max(int(mbits * 125 * round_trip_ms), 1 << 20) if round_trip_ms else 8 << 20


class Traffic(NamedTuple):
    received: int
    sent: int


class Host:
    """It starts with loopback alone, and resolves names through its own /etc/hosts alone."""

    def __init__(self, name: str, folder: Path, config: Path) -> None:
        self.name = name
        self.interfaces: list[str] = []  # eth0, eth1 and so on, in the order of their making
        self.ipv4: str | None = None  # the first address of each family
        self.ipv6: str | None = None
        self.config = config  # its processes' XDG_CONFIG_HOME, which holds the secret file
        self._folder = folder
        self._processes: list[Process] = []
        (folder / "nsswitch.conf").write_text(NSSWITCH)
        self.set_names("")
        boot = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", BOOT, "sh", name, str(folder)]
        self._holder = Process(boot, {}, name)
        self._holder.expect("booted")
        self.pid = self._holder.pid

    def endpoint(self, port: int) -> str:
        """The host's address with a port, as a URL has them."""
        if self.ipv4 is None and self.ipv6 is not None:
            return f"[{self.ipv6}]:{port}"
        return f"{self.ipv4 or '127.0.0.1'}:{port}"

    def ipv4_addresses(self) -> dict[str, str]:
        """The first of each interface."""
        interfaces = json.loads(self.shell("ip -json -4 address"))
        return {each["ifname"]: each["addr_info"][0]["local"] for each in interfaces}

    def start(
        self, command: Sequence[str], env: Environment | None = None, name: str = ""
    ) -> Process:
        """Starts a command here. The process's id is that of the command itself."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        # nsenter's own --wd would leave relative paths outside the host's mounts.
        in_folder = ["env", f"--chdir={os.getcwd()}"]
        label = f"{name or shlex.join(command)} on {self.name}"
        env = {"XDG_CONFIG_HOME": self.config, **(env or {})}
        self._processes.append(Process([*enter, *in_folder, *command], env, label))
        return self._processes[-1]

    def shell(self, script: str) -> str:
        """Runs a script here, to success, and returns its output."""
        process = self.start(["sh", "-ec", script])
        output = process.check()
        process.close()
        return output

    def set_names(self, lines: str) -> None:
        """Makes /etc/hosts these lines, after those for localhost."""
        (self._folder / "hosts").write_text(LOCALHOST + lines + "\n")

    def nft(self, rules: str) -> None:
        """Adds nftables rules, in the syntax of `nft -f`."""
        self.shell(f"nft {shlex.quote(rules)}")

    def next_interface(self) -> str:
        """Reserves the name of an interface that is about to be made."""
        self.interfaces.append(f"eth{len(self.interfaces)}")
        return self.interfaces[-1]

    def raise_interface(self, interface: str) -> None:
        """The kernel may take a second to notice the carrier, and drops packets until then."""
        self.shell(
            f"ip link set {interface} up\n"
            f"until ip link show {interface} | grep -q 'state UP'; do sleep 0.01; done"
        )

    def make_arp_strict(self) -> None:
        """Lets several interfaces on one network each get their own address's packets."""
        self.shell("cd /proc/sys/net/ipv4/conf/all; echo 1 > arp_ignore; echo 2 > arp_announce")

    def shape(self, interface: str, mbits: float, round_trip_ms: float = 0) -> None:
        """Limits what an interface sends, in Mbit/s. It replaces an earlier limit."""
        sizes = f"burst {burst_bytes(mbits)} limit {queue_bytes(mbits, round_trip_ms)}"
        self.shell(f"tc qdisc replace dev {interface} root tbf rate {mbits}mbit {sizes}")

    def cap_flows(self, interface: str, flow_mbits: float, mbits: float) -> None:
        """Limits what each connection sends, and all together. It replaces the limit of `shape`."""
        total = f"rate {mbits}mbit burst {burst_bytes(mbits)} cburst {burst_bytes(mbits)}"
        each = f"rate 8kbit ceil {flow_mbits}mbit cburst {burst_bytes(flow_mbits)}"
        classes = {mark: f"1:{mark + 1:x}" for mark in range(1, CAPPED_FLOWS + 1)}
        add = f"class add dev {interface} parent"
        commands = [
            f"qdisc replace dev {interface} root handle 1: htb",
            f"{add} 1: classid 1:1 htb {total} quantum 65536",
            *(f"{add} 1:1 classid {name} htb {each} quantum 65536" for name in classes.values()),
        ]
        self.shell("tc -batch - <<END\n" + "\n".join(commands) + "\nEND")
        # htb takes a packet's priority as the name of its class.
        priorities = ", ".join(f"{mark} : {name}" for mark, name in classes.items())
        self.nft(f"""table inet caps {{
            chain {interface} {{
              type filter hook postrouting priority 0;
              oifname != {interface} accept;
              ct mark 0 ct mark set numgen inc mod {CAPPED_FLOWS} offset 1;
              meta priority set ct mark map {{ {priorities} }};
            }}
        }}""")

    def shape_toward(self, address: str, mbits: float, interface: str = "eth0") -> None:
        """Limits what an interface sends to one IPv4 address. It replaces the limit of `shape`."""
        self.shell(f"""
            tc qdisc replace dev {interface} root handle 1: htb
            tc class add dev {interface} parent 1: classid 1:1 htb rate {mbits}mbit quantum 65536
            tc filter add dev {interface} parent 1: protocol ip u32 \\
                match ip dst {address}/32 flowid 1:1""")

    def traffic(self, interface: str = "eth0") -> Traffic:
        """The bytes that an interface has carried."""
        for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines():
            name, _, fields = line.partition(":")
            if name.strip() == interface:
                return Traffic(received=int(fields.split()[0]), sent=int(fields.split()[8]))
        raise LookupError(f"{self.name} has no interface {interface}")

    def close(self) -> None:
        for process in [*self._processes, self._holder]:
            process.close()
