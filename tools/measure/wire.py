"""Times a 16 MiB allreduce over shaped links: behind a switch, and on a torus."""

# programs: convoke_tool driven_loop

from compare.cases import MIB
from harness import Cluster, Host
from network_race import CONVOKE, command
from network_race.model import Goal, Network, Row, link_flags, of_limit, traffic_of, wire_seconds

SIZE = 16 * MIB
MTU = 9000  # headers count against a shaped rate: 0.7% here, and 4.4% at 1500
# the torus's hosts, in an order where each is cabled to the next
TOUR = (0, 1, 2, 5, 3, 4, 7, 8, 6)


def behind_a_switch(name: str, title: str, spread: tuple[int, ...], mbits: float = 400) -> Network:
    """`spread` gives each rank's host."""
    count = max(spread) + 1

    def build(cluster: Cluster) -> list[Host]:
        cluster.add_network(mbits=mbits, mtu=MTU)
        hosts = cluster.add_hosts(count)
        return [hosts[host] for host in spread]

    traffic = traffic_of("allreduce", count)
    sent = SIZE * traffic[0].share
    goal, limit = of_limit(0.9, sent, mbits), wire_seconds(sent, mbits, mtu=MTU)
    ranks = ",".join(str(spread.count(host)) for host in range(count))
    return Network(
        name,
        title,
        build,
        [Row("allreduce", "allreduce", SIZE, goal, traffic, limit)],
        plan=["--ranks-per-host", ranks, *link_flags(mbits)],
    )


def torus(name: str, title: str, algorithm: str, goal: Goal | None, mbits: float = 100) -> Network:
    """The cables are slow, since filling all 18 takes CPU time."""

    def build(cluster: Cluster) -> list[Host]:
        hosts = cluster.add_hosts(9)
        for place, host in enumerate(hosts):
            for other in (place // 3 * 3 + (place + 1) % 3, (place + 3) % 9):
                cluster.add_link(host, hosts[other], mbits=mbits, mtu=MTU)
        return [hosts[place] for place in TOUR]

    cables = 1 if algorithm == "ring" else 4  # that a host sends on
    limit = wire_seconds(SIZE * traffic_of("allreduce", 9)[0].share, cables * mbits, mtu=MTU)
    return Network(
        name,
        title,
        build,
        [Row("allreduce", "allreduce", SIZE, goal, limit=limit)],
        plan=[] if algorithm == "auto" else ["--algorithm", algorithm],
        cluster_file={
            "version": 1,
            "torus": {"shape": [3, 3], "hosts": "node-[0-8]"},
            "links": {"default": {"gbit_per_second": mbits / 1000}},
            "management_interfaces": ["eth0"],
        },
        settings={"CONVOKE_ALGORITHM": algorithm},
        contestants=[CONVOKE],
    )


OVER_THE_RING = Goal("{:.2f}× the ring", "ring/allreduce", least_speed=1.9)
NETWORKS = (
    behind_a_switch("blocks", "2 hosts × 2, in blocks", (0, 0, 1, 1)),
    behind_a_switch("interleaved", "2 hosts × 2, interleaved", (0, 1, 0, 1)),
    behind_a_switch("uneven", "Hosts of 1 and 3", (0, 1, 1, 1)),
    behind_a_switch("4x2", "4 hosts × 2", (0, 0, 1, 1, 2, 2, 3, 3)),
    torus("ring", "A one-way ring on a 3×3 torus", "ring", None),
    torus("torus", "A 3×3 torus", "auto", OVER_THE_RING),
)

if __name__ == "__main__":
    command.main(NETWORKS, __doc__)
