"""Times Convoke, PyTorch's Gloo, Open MPI and plain TCP on long, capped and uneven networks.

examples:
  ./dev measure networks --rows '2x80ms,capped,*/alltoall' --contestants convoke,tcp
  ./dev measure networks --results times.json --contestants gloo,ompi,tcp
  ./dev measure networks --results times.json --contestants convoke
"""

# programs: convoke_tool driven_loop delay_line

import math
import os
from dataclasses import replace
from functools import partial

from compare.cases import KIB, MIB, describe_size
from harness import Cluster, Host
from network_race import command, rails
from network_race.model import (
    Goal,
    Network,
    Row,
    first_hosts_share,
    link_flags,
    of_limit,
    of_yardstick,
    traffic_of,
    wire_seconds,
)
from network_race.rails import Rail

LARGE = 128 * MIB
FLOWS_WINDOW = 3 * MIB  # about what Linux's default buffers keep in flight
COLLECTIVES = ("allreduce", "reduce_scatter", "allgather", "alltoall", "broadcast")


def large_call(operation: str, hosts: int, mbits: float, round_trip_ms: float = 0) -> Row:
    traffic = traffic_of(operation, hosts)
    limit = wire_seconds(LARGE * first_hosts_share(traffic), mbits, round_trip_ms)
    peers = sum(transfer.source == 0 for transfer in traffic)
    flows = math.ceil(mbits / peers * 125 * round_trip_ms / FLOWS_WINDOW)
    return Row(operation, operation, LARGE, of_yardstick(0.85), traffic, limit, likely_flows=flows)


def warm_up_for(round_trip_ms: float) -> float:
    """TCP takes about twelve round trips to find a link's rate."""
    return 0.3 + 12 * round_trip_ms / 1000


def switched(hosts: int, mbits: float, round_trip_ms: float) -> Network:
    def build(cluster: Cluster) -> list[Host]:
        cluster.add_network(mbits=mbits, round_trip_ms=round_trip_ms)
        return cluster.add_hosts(hosts)

    return Network(
        f"{hosts}x{round_trip_ms}ms",
        f"{hosts} hosts, {mbits} Mbit/s, {round_trip_ms} ms",
        build,
        [large_call(operation, hosts, mbits, round_trip_ms) for operation in COLLECTIVES],
        plan=["--hosts", hosts, *link_flags(mbits, round_trip_ms)],
        warm_up=warm_up_for(round_trip_ms),
    )


def capped(mbits: float = 800, flow_mbits: float = 100) -> Network:
    def build(cluster: Cluster) -> list[Host]:
        network = cluster.add_network(mbits=mbits)
        hosts = cluster.add_hosts(2)
        network.cap_flows(flow_mbits)
        return hosts

    return Network(
        "capped",
        f"2 hosts, {mbits} Mbit/s, {flow_mbits} a flow",
        build,
        [replace(large_call("allreduce", 2, mbits), likely_flows=round(mbits / flow_mbits))],
        plan=["--hosts", 2, *link_flags(mbits)],
        warm_up=2,
    )


def sites(mbits: float = 200, round_trip_ms: float = 40, size: int = 64 * MIB) -> Network:
    """The cluster file only names the sites. Ranks are in the order of their hosts."""

    def build(cluster: Cluster) -> list[Host]:
        west, east = cluster.add_sites([2, 2], mbits=mbits, round_trip_ms=round_trip_ms).hosts
        return [host for host in west + east for _ in range(2)]

    def allreduce(size: int, goal: Goal, calls: int) -> Row:
        across = tuple(
            t._replace(source=2 * t.source, target=2 * t.target) for t in traffic_of("allreduce", 2)
        )
        limit = wire_seconds(size, mbits, round_trip_ms)
        return Row(
            f"allreduce {describe_size(size)}", "allreduce", size, goal, across, limit, calls
        )

    one_round_trip = Goal("{:.2f} round trips", round_trip_ms / 1000, most_time=1.1)
    named = [{"name": "west", "hosts": "node-[0-1]"}, {"name": "east", "hosts": "node-[2-3]"}]
    link = {"gbit_per_second": mbits / 1000, "latency_microseconds": round_trip_ms * 500}
    return Network(
        "sites",
        f"2 sites of 2 × 2, {mbits} Mbit/s, {round_trip_ms} ms",
        build,
        [allreduce(size, of_limit(0.85, size, mbits), 1), allreduce(8, one_round_trip, 10)],
        plan=["--ranks-per-host", 2],
        cluster_file={"version": 1, "sites": named},
        planned_links={"between_sites": link},
        warm_up=warm_up_for(round_trip_ms),
    )


def oversubscribed_rails(
    count: int, ranks: int = 40, mbits: float = 100, size: int = 16 * MIB
) -> Network:
    """The rails are slow, so that two cores can do the arithmetic of so many ranks in time."""
    links = [Rail(mbits)] * count
    goal = Goal("{:.2f}× one rail", "1rail/allreduce", least_speed=1.7) if count > 1 else None
    ranks_per_cpu = math.ceil(2 * ranks / len(os.sched_getaffinity(0)))
    shape = ["--hosts", 2, "--ranks-per-host", ranks, "--ranks-per-cpu", ranks_per_cpu]
    return Network(
        f"{count}rail{'s' * (count > 1)}",
        f"2 hosts × {ranks}, {' + '.join([str(mbits)] * count)} Mbit/s",
        partial(rails.join, rails=links, ranks_a_host=ranks),
        [rails.allreduce_on_all(links, size, goal)],
        plan=[*shape, *link_flags(count * mbits)],
    )


def slow_rail_first(name: str, slow: Rail, size: int) -> Network:
    """On the slow rail, the call would take at least five times as long as on the quick one."""
    quick = Rail(1000, 2)
    limit = wire_seconds(size, *quick)
    call = f"allreduce {describe_size(size)}"
    return Network(
        name,
        f"Rails: {slow}; {quick}",
        partial(rails.join, rails=[slow, quick]),
        [Row(call, "allreduce", size, of_yardstick(0.5), rails.exchange(1, 1), limit, calls=50)],
        plan=["--hosts", 2, *link_flags(*quick)],
        warm_up=1,
    )


def tags(hosts: int, *orders: str) -> Network:
    """Each message is one float. All are sent first, unless their receives are `posted` first."""
    name = f"tags{hosts}"
    rows = []
    for order in orders:
        few = Row(f"10000 {order}", f"tags_{order}", 4 * 10_000)
        goal = Goal("{:.1f}× the time", f"{name}/{few.name}", most_time=15)
        rows += [few, Row(f"100000 {order}", few.operation, 4 * 100_000, goal)]
    return Network(
        name,
        f"Tagged messages, {hosts} host{'s' * (hosts > 1)}",
        lambda cluster: cluster.add_hosts(hosts) * (2 // hosts),
        rows,
        warm_up=0.05,
    )


NETWORKS = (
    *(switched(*shape, ms) for shape in ((2, 1000), (4, 500)) for ms in (0, 20, 80)),
    capped(),
    sites(),
    oversubscribed_rails(1),
    oversubscribed_rails(2),
    slow_rail_first("far_rail", Rail(1000, 10), 8),
    slow_rail_first("thin_rail", Rail(10, 2), 16 * KIB),
    tags(1, "in_order", "reversed", "shuffled", "shuffled_posted"),
    tags(2, "shuffled"),
)

if __name__ == "__main__":
    command.main(NETWORKS, __doc__)
