"""Times a 16 MiB allreduce over shaped links: behind a switch, and on a torus."""

# programs: convoke convoke_tool

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing

from compare import builds
from harness import Cluster, Host, Job, program, sandbox

BYTES = 16 << 20
MTU = 9000  # headers count against a shaped rate: 0.7% here, and 4.4% at 1500
LOOP = ["0.1", str(BYTES), str(BYTES)]  # twice: a call to warm up, and three that are timed

SPREADS = {  # each rank's host
    "2 hosts x 2, in blocks": (0, 0, 1, 1),
    "2 hosts x 2, interleaved": (0, 1, 0, 1),
    "hosts of 1 and 3": (0, 1, 1, 1),
    "4 hosts x 2": (0, 0, 1, 1, 2, 2, 3, 3),
}
TOUR = (0, 1, 2, 5, 3, 4, 7, 8, 6)  # of the torus, from neighbour to neighbour


def milliseconds(job: Job) -> float:
    """The better of the loop's results, since BBR stalls a connection for 200 ms every 10 s."""
    results = re.findall(r"result \d+ ([\d.]+) \d+ (\d+)", job.check()[0])
    if not results or any(int(wrong) for _, wrong in results):
        raise SystemExit(f"a result is missing or wrong\n{job.report()}")
    return min(float(time) for time, _ in results) / 1000


def predicted(*arguments: object) -> float:
    command = [program("convoke_tool"), "plan", "--json", "-b", str(BYTES), *map(str, arguments)]
    return float(json.loads(subprocess.check_output(command))["predicted_us"]) / 1000


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def prediction_cell(time: float, prediction: float) -> str:
    error = prediction / time - 1
    return f"{prediction:6.0f} ({error:+.0%}, {verdict(abs(error) <= 0.25)})"


def convoke(cluster: Cluster, placement: Sequence[Host], **env: object) -> Job:
    loop = builds.convoke_loop("convoke", builds.RELEASE)
    return cluster.launch([str(loop), *LOOP], placement, env)


def gloo(cluster: Cluster, placement: Sequence[Host]) -> Job:
    meeting = tempfile.mkdtemp(dir=cluster.folder)
    command = ["env", f"--chdir={meeting}", str(builds.gloo_loop()), *LOOP]
    return Job(
        cluster.start_rank(command, placement, rank, {"GLOO_ADDRESS": host.ipv4})
        for rank, host in enumerate(placement)
    )


def open_mpi(cluster: Cluster, placement: Sequence[Host]) -> Job:
    """In place of ssh, a script enters the host's namespaces."""
    shell, order = cluster.folder / "enter", cluster.folder / "order"
    pids = "".join(f"{host.name}) pid={host.pid};; " for host in set(placement))
    enter = 'exec nsenter --target="$pid" --net --mount --uts sh -c "$*"'
    shell.write_text(f"#!/bin/sh\ncase $1 in {pids}esac\nshift\n{enter}\n")
    shell.chmod(0o755)
    order.write_text("".join(f"{host.name}\n" for host in placement))
    command = [str(builds.mpi_prefix("openmpi") / "bin" / "mpiexec"), "--allow-run-as-root"]
    command += ["--prtemca", "plm_ssh_agent", str(shell), "--prtemca", "plm_ssh_no_tree_spawn", "1"]
    command += ["--hostfile", str(order), "--map-by", "seq", "--bind-to", "none"]
    command += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp"]
    command += ["--mca", "mpi_yield_when_idle", "1", "-n", str(len(placement))]
    command += [str(builds.mpi_loop("openmpi")), *LOOP]
    return Job([placement[0].start(command, {"TMPDIR": cluster.folder})])


PEERS: dict[str, Callable[[Cluster, Sequence[Host]], Job]] = {"Gloo": gloo, "Open MPI": open_mpi}


def behind_a_switch(mbits: float, peers: Sequence[str]) -> None:
    print(f"Behind a switch, {mbits:g} Mbit/s a host. The goal is 90% of the wire limit.")
    names = "".join(f"{name:>10}" for name in peers)
    print(f"  {'ms':26}{'limit':>6}{names}{'Convoke':>10}{'':16}{'plan':>6}")
    for name, spread in SPREADS.items():
        count = max(spread) + 1
        with closing(Cluster()) as cluster:
            cluster.add_network(mbits=mbits, mtu=MTU)
            hosts = cluster.add_hosts(count)
            placement = [hosts[host] for host in spread]
            time = milliseconds(convoke(cluster, placement))
            others = [milliseconds(PEERS[peer](cluster, placement)) for peer in peers]
        limit = 2 * (count - 1) / count * BYTES * 8 / mbits / 1000
        ranks = ",".join(str(spread.count(host)) for host in range(count))
        prediction = predicted("--ranks-per-host", ranks, "--gbit", mbits / 1000)
        cells = "".join(f"{value:10.0f}" for value in (*others, time))
        share = f" ({limit / time:.0%}, {verdict(limit / time >= 0.9)})"
        print(
            f"  {name:26}{limit:6.0f}{cells}{share:16}{prediction_cell(time, prediction)}",
            flush=True,
        )


def on_a_torus(mbits: float) -> None:
    print(f"A 3x3 torus of {mbits:g} Mbit/s cables. The goal is 1.9 times a one-way ring.")
    print(f"  {'ms':26}{'Convoke':>8}  {'plan':>6}")
    times = []
    with closing(Cluster()) as cluster:
        hosts = cluster.add_hosts(9)
        for place, host in enumerate(hosts):
            for other in (place // 3 * 3 + (place + 1) % 3, (place + 3) % 9):
                cluster.add_link(host, hosts[other], mbits=mbits, mtu=MTU)
        description = {
            "version": 1,
            "torus": {"shape": [3, 3], "hosts": [host.name for host in hosts]},
            "links": {"default": {"gbit_per_second": mbits / 1000}},
            "management_interfaces": ["eth0"],
        }
        file = cluster.folder / "cluster.json"
        file.write_text(json.dumps(description))
        tour = [hosts[place] for place in TOUR]
        for name, algorithm in (("one-way ring", "ring"), ("default", "auto")):
            job = convoke(cluster, tour, CONVOKE_TOPOLOGY=file, CONVOKE_ALGORITHM=algorithm)
            times.append(milliseconds(job))
            forced = () if algorithm == "auto" else ("--algorithm", algorithm)
            cell = prediction_cell(times[-1], predicted("--cluster-file", file, *forced))
            print(f"  {name:26}{times[-1]:8.0f}  {cell}", flush=True)
        managed = sum(host.traffic("eth0").sent for host in hosts)
    ratio = times[0] / times[1]
    print(f"  {ratio:.2f} times the ring ({verdict(ratio >= 1.9)})")
    print(f"  The management network carried {managed >> 10} KiB in all")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev measure wire", description=__doc__)
    parser.add_argument("--only", choices=("switch", "torus"))
    parser.add_argument("--mbits", type=float, default=400, help="of a host behind the switch")
    parser.add_argument(
        "--torus-mbits", type=float, default=100, help="of a cable; filling all 18 takes CPU time"
    )
    parser.add_argument("--no-peers", action="store_true", help="leave out Gloo and Open MPI")
    options = parser.parse_args()
    peers = [] if options.no_peers or options.only == "torus" else list(PEERS)
    if peers:
        builds.mpi_prefix("openmpi")  # the sandbox has no network to install it from
    sandbox.enter()
    print(f"A float32 allreduce of {BYTES >> 20} MiB, over links with an MTU of {MTU}")
    if options.only != "torus":
        behind_a_switch(options.mbits, peers)
    if options.only != "switch":
        on_a_torus(options.torus_mbits)


if __name__ == "__main__":
    main()
