"""Times a 16 MiB allreduce between two hosts that several shaped links join."""

# programs: convoke_tool driven_loop

from dataclasses import replace
from functools import partial

from compare.cases import MIB
from harness import Cluster, Host
from network_race import CONVOKE, YARDSTICK, command, rails
from network_race.model import Goal, Network
from network_race.rails import Rail

FAST = 400  # Mbit/s


def side_by_side(*speeds: int, speed_up: float | None = None) -> Network:
    links = [Rail(mbits) for mbits in speeds]
    goal = Goal("{:.2f}× one rail", f"{FAST}/allreduce", least_speed=speed_up)
    return Network(
        "+".join(map(str, speeds)),
        f"{' + '.join(map(str, speeds))} Mbit/s",
        partial(rails.join, rails=links),
        [rails.allreduce_on_all(links, 16 * MIB, goal)],
        contestants=[CONVOKE, YARDSTICK],
    )


def into_one_port(cluster: Cluster) -> list[Host]:
    a, b = cluster.add_host("node-0"), cluster.add_host("node-1")
    network = cluster.add_network(mbits=FAST)
    a.make_arp_strict()
    for host in (a, a, b):
        network.attach(host)
    return [a, b]


NETWORKS = (
    side_by_side(FAST),
    side_by_side(FAST, FAST, speed_up=1.8),
    side_by_side(FAST, 100, speed_up=1.1),
    side_by_side(100, FAST, speed_up=1.1),
    side_by_side(FAST, 2),
    replace(
        side_by_side(FAST),
        name="one_port",
        title=f"{FAST} + {FAST} Mbit/s, into one port",
        build=into_one_port,
    ),
)

if __name__ == "__main__":
    command.main(NETWORKS, __doc__)
