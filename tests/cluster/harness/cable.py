"""What joins two interfaces: a veth pair, or two of them around delay lines."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .host import Host
from .process import program

MIDDLE = "cable"  # the name of a host that holds delay lines


class End(NamedTuple):
    host: Host
    interface: str
    delay_ms: float = 0  # of the frames that travel toward this end


def lay_cable(a: End, b: End, mtu: int, add_host: Callable[[str], Host]) -> None:
    """Makes both interfaces, and leaves them down. A delay needs the program `delay_line`."""
    if not a.delay_ms and not b.delay_ms:
        _add_pair(a, b, mtu)
        return
    middle = add_host(MIDDLE)
    for side, end in (("side0", a), ("side1", b)):
        _add_pair(End(middle, side), end, mtu)
        middle.shell(f"ip link set {side} addrgenmode none || true; ip link set {side} up")
    _forward(middle, "side0", "side1", b.delay_ms)
    _forward(middle, "side1", "side0", a.delay_ms)


def frames_lost_in(middle: Host) -> int:
    return sum(map(int, re.findall(r",d(\d+)\)", middle.shell("ss --packet --all --memory"))))


def _add_pair(a: End, b: End, mtu: int) -> None:
    a.host.shell(
        f"ip link add name {a.interface} mtu {mtu}"
        f" type veth peer name {b.interface} mtu {mtu} netns {b.host.pid}"
    )


def _forward(middle: Host, source: str, target: str, delay_ms: float) -> None:
    if delay_ms:
        microseconds = str(round(delay_ms * 1000))
        middle.start([program("delay_line"), source, target, microseconds]).expect("ready")
    else:
        middle.nft(f"""table netdev cable {{
            chain {source} {{
              type filter hook ingress device {source} priority 0;
              fwd to {target};
            }}
        }}""")
