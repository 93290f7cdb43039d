"""Networks, containers and stores in which a job must start with no tuning.

Each situation builds its cluster and returns the plan of a job. The tests check that job, and
`./dev measure startup` times it.
"""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness import Cluster, Host, Job, program
from harness.cluster import STORE_PORT
from harness.process import TIME_LIMIT, Environment, wait_until

LATENESS = 3.0  # seconds
REDIS_PORT = 6379
EIGHT_PORTS = "50000-50007"


@dataclass
class Plan:
    """Rank 0 starts last, once `before_rank_0` has returned."""

    placement: Sequence[Host]
    env: Environment = field(default_factory=dict)
    host_env: dict[Host, Environment] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    before_rank_0: Callable[[], object] = lambda: None


@dataclass
class Outcome:
    seconds: float  # from the last rank's start to the job's end
    shm_bytes: list[int]  # that each rank sent
    tcp_bytes: list[int]


Situation = Callable[[Cluster], Plan]
SITUATIONS: list[Situation] = []


def situation(build: Situation) -> Situation:
    SITUATIONS.append(build)
    return build


def run_every_collective(cluster: Cluster, plan: Plan) -> Outcome:
    command = [*plan.wrapper, program("collectives"), "quick"]
    job = Job()
    for rank, host in reversed(list(enumerate(plan.placement))):
        if rank == 0:
            plan.before_rank_0()
        last_start = time.monotonic()
        env = {**plan.env, **plan.host_env.get(host, {})}
        job.insert(0, cluster.start_rank(command, plan.placement, rank, env))
    job.check()
    seconds = time.monotonic() - last_start
    reports = job.expect(r"\Apassed: shm (\d+), tcp (\d+)\n\Z")
    return Outcome(seconds, [int(sent[1]) for sent in reports], [int(sent[2]) for sent in reports])


# Stores


def store_by_name(host: Host) -> Environment:
    return {"CONVOKE_STORE": f"tcp://{host.name}:{STORE_PORT}"}


def file_store(cluster: Cluster) -> Environment:
    return {"CONVOKE_STORE": f"file://{cluster.folder}/store"}


def redis_store(host: Host) -> Environment:
    return {"CONVOKE_STORE": f"redis://{host.endpoint(REDIS_PORT)}"}


def start_redis(host: Host) -> None:
    options = ["--port", str(REDIS_PORT), "--protected-mode", "no", "--save", ""]
    host.start(["redis-server", *options]).expect("Ready to accept connections")


# Names and addresses


@situation
def own_name_is_127_0_1_1(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)
    a.set_names(f"127.0.1.1 {a.name}\n{b.ipv4} {b.name}")
    b.set_names(f"127.0.1.1 {b.name}\n{a.ipv4} {a.name}")
    return Plan([a, a, b, b], store_by_name(a))


@situation
def same_docker0_address(cluster: Cluster) -> Plan:
    a, b = cluster.add_host("a"), cluster.add_host("b")
    for host in a, b:
        # It comes before the real interface, and a container's port gives it a carrier.
        host.shell("""
            ip link add name docker0 up type bridge
            ip link add name port up master docker0 type veth peer name container
            ip link set container up
            ip address add 172.17.0.1/16 dev docker0
            until ip link show docker0 | grep -q 'state UP'; do sleep 0.01; done""")
        cluster.network.attach(host)
    return Plan([a, a, b, b], file_store(cluster))


@situation
def first_network_drops_everything(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2, ipv6=True)
    cluster.network.partition([a])
    working = cluster.add_network()
    working.attach(a)
    working.attach(b)
    return Plan([a, a, b, b], file_store(cluster))


@situation
def hosts_share_a_name(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)
    b.shell(f"hostname {a.name}")
    return Plan([a, a, b, b])


@situation
def ipv6_only(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2, ipv4=False, ipv6=True)
    for host in a, b:
        host.shell("ip address delete 127.0.0.1/8 dev lo")
    return Plan([a, a, b, b])


@situation
def one_name_is_ipv6_and_one_ipv4(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2, ipv6=True)
    for host in a, b:
        host.set_names(f"{a.ipv6} {a.name}\n{b.ipv4} {b.name}")
    return Plan([a, a, b, b], store_by_name(a))


@situation
def hosts_resolve_the_store_differently(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2, ipv6=True)
    a.set_names(f"{a.ipv6} {a.name}")
    b.set_names(f"{a.ipv4} {a.name}")
    return Plan([a, a, b, b], store_by_name(a))


# Firewalls and NAT


def close_inbound(host: Host, open_ports: str = "") -> None:
    exception = f"tcp dport {open_ports} accept;" if open_ports else ""
    host.nft(f"""table inet firewall {{
        chain input {{
            type filter hook input priority 0; policy drop;
            iifname lo accept; ct state established,related accept; {exception}
        }}
    }}""")


def add_host_behind_nat(
    cluster: Cluster, name: str, forwarded_ports: str = ""
) -> tuple[Host, Host]:
    """Returns the host and its router. Every such host has the same private address."""
    host, router = cluster.add_host(name), cluster.add_host(f"router-of-{name}")
    cluster.network.attach(router)
    router.shell(f"""
        ip link add name lan up type veth peer name eth0 netns {host.pid}
        ip address add 192.168.0.1/24 dev lan
        echo 1 > /proc/sys/net/ipv4/ip_forward""")
    host.shell("""
        ip address add 192.168.0.2/24 dev eth0
        ip link set eth0 up
        ip route add default via 192.168.0.1
        until ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done""")
    router.shell("until ip link show lan | grep -q 'state UP'; do sleep 0.01; done")
    forwarding = f"iifname eth0 tcp dport {forwarded_ports} dnat to 192.168.0.2;"
    router.nft(f"""table ip router {{
        chain inbound {{
            type nat hook prerouting priority -100; {forwarding if forwarded_ports else ""}
        }}
        chain outbound {{ type nat hook postrouting priority 100; oifname eth0 masquerade; }}
        chain forward {{
            type filter hook forward priority 0; policy drop;
            iifname lan accept; ct state established,related accept; ct status dnat accept;
        }}
    }}""")
    return host, router


def public_and_private_hosts(cluster: Cluster) -> tuple[Host, Host]:
    """What the public one sends to the private address vanishes, as it would on the internet."""
    [public] = cluster.add_hosts(1)
    private, router = add_host_behind_nat(cluster, "private")
    public.shell(f"ip route add default via {router.ipv4}")
    return public, private


@situation
def eight_open_ports(cluster: Cluster) -> Plan:
    """The store and seven ranks use up the first host's."""
    a, b = cluster.add_hosts(2)
    for host in a, b:
        close_inbound(host, EIGHT_PORTS)
    env = {"CONVOKE_PORTS": EIGHT_PORTS, "CONVOKE_STORE": f"tcp://{a.endpoint(50000)}"}
    return Plan([a] * 7 + [b] * 2, env)


@situation
def closed_host_holds_the_last_ranks(cluster: Cluster) -> Plan:
    a, closed = cluster.add_hosts(2)
    close_inbound(closed)
    return Plan([a, a, closed, closed])


@situation
def closed_host_holds_middle_ranks(cluster: Cluster) -> Plan:
    a, closed, c = cluster.add_hosts(3)
    close_inbound(closed)
    return Plan([a, closed, c, closed, a])


@situation
def closed_host_holds_rank_0_with_files(cluster: Cluster) -> Plan:
    closed, b = cluster.add_hosts(2)
    close_inbound(closed)
    return Plan([closed, closed, b, b], file_store(cluster))


@situation
def closed_host_holds_rank_0_with_redis(cluster: Cluster) -> Plan:
    closed, b = cluster.add_hosts(2)
    close_inbound(closed)
    start_redis(b)
    return Plan([closed, b, closed, b], redis_store(b))


@situation
def nat_hides_the_last_ranks(cluster: Cluster) -> Plan:
    public, private = public_and_private_hosts(cluster)
    return Plan([public, public, private, private])


@situation
def nat_hides_rank_0(cluster: Cluster) -> Plan:
    public, private = public_and_private_hosts(cluster)
    start_redis(public)
    return Plan([private, private, public, public], redis_store(public))


@situation
def nat_hides_both_and_one_advertises(cluster: Cluster) -> Plan:
    a, router = add_host_behind_nat(cluster, "a", EIGHT_PORTS)
    b, _ = add_host_behind_nat(cluster, "b")
    forwarded = {"CONVOKE_PORTS": EIGHT_PORTS, "CONVOKE_ADVERTISE": router.ipv4}
    return Plan([a, a, b, b], file_store(cluster), {a: forwarded})


# Containers


@situation
def dev_shm_of_1_mb(cluster: Cluster) -> Plan:
    host = cluster.add_host()
    host.shell("mount -t tmpfs -o size=1m tmpfs /dev/shm")
    return Plan([host] * 4)


@situation
def read_only_dev_shm(cluster: Cluster) -> Plan:
    host = cluster.add_host()
    host.shell("mount -t tmpfs -o ro tmpfs /dev/shm")
    return Plan([host] * 4)


@situation
def seccomp_refuses_process_vm_readv(cluster: Cluster) -> Plan:
    return Plan([cluster.add_host()] * 4, wrapper=[program("confined")])


@situation
def separate_pid_namespaces(cluster: Cluster) -> Plan:
    wrapper = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    return Plan([cluster.add_host()] * 4, wrapper=wrapper)


@situation
def separate_ipc_namespaces(cluster: Cluster) -> Plan:
    """As in a container, each has its own /dev/shm too."""
    script = 'mount -t tmpfs tmpfs /dev/shm && exec "$@"'
    wrapper = ["unshare", "--ipc", "--mount", "sh", "-c", script, "sh"]
    return Plan([cluster.add_host()] * 4, wrapper=wrapper)


# Late stores and stale keys


@situation
def tcp_store_starts_late(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)
    return Plan([a, a, b, b], before_rank_0=lambda: time.sleep(LATENESS))


@situation
def redis_starts_late(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)

    def start_late() -> None:
        time.sleep(LATENESS)
        start_redis(b)

    return Plan([a, a, b, b], redis_store(b), before_rank_0=start_late)


def after_a_killed_job(cluster: Cluster, plan: Plan, list_keys: Callable[[], str]) -> Plan:
    """Kills a job that waits for its last rank. The new rank 0 starts only when the other new
    ranks have answered the dead one."""

    def await_entries(count: int) -> None:
        if not wait_until(lambda: list_keys().count(".rank.") == count, TIME_LIMIT):
            raise AssertionError(
                f"expected {count} ranks' entries, but the store has:\n{list_keys()}"
            )

    size = len(plan.placement)
    command = [program("collectives"), "quick"]
    dead = [cluster.start_rank(command, plan.placement, rank, plan.env) for rank in range(size - 1)]
    await_entries(size - 1)
    for rank in dead:
        rank.close()
    plan.before_rank_0 = lambda: await_entries(size)
    return plan


@situation
def files_hold_a_killed_jobs_keys(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)
    plan = Plan([a, a, b, b], file_store(cluster))
    store = cluster.folder / "store"
    store.mkdir()
    return after_a_killed_job(cluster, plan, lambda: " ".join(os.listdir(store)))


@situation
def redis_holds_a_killed_jobs_keys(cluster: Cluster) -> Plan:
    a, b = cluster.add_hosts(2)
    start_redis(b)
    plan = Plan([a, a, b, b], redis_store(b))
    return after_a_killed_job(cluster, plan, lambda: b.shell("redis-cli keys '*'"))
