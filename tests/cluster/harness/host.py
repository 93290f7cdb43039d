"""A machine, as far as a rank can tell: its own network, mounts and host name."""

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


class Traffic(NamedTuple):
    received: int
    sent: int


class Host:
    """It starts with loopback alone, and resolves names through its own /etc/hosts alone."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.interfaces: list[str] = []  # those on a Network: eth0, eth1 and so on
        self.ipv4: str | None = None  # the first address of each family
        self.ipv6: str | None = None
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

    def start(
        self, command: Sequence[str], env: Environment | None = None, name: str = ""
    ) -> Process:
        """Starts a command here. The process's id is that of the command itself."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        # nsenter's own --wd would leave relative paths outside the host's mounts.
        in_folder = ["env", f"--chdir={os.getcwd()}"]
        label = f"{name or shlex.join(command)} on {self.name}"
        self._processes.append(Process([*enter, *in_folder, *command], env or {}, label))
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
