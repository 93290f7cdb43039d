"""How each contestant's ranks are started. All have their default settings, and every interface."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from compare import builds
from harness import Cluster, Host, Job, program
from harness.process import Environment

from . import CONVOKE, GLOO, OPEN_MPI, YARDSTICK

PYTHON_PATH = {"PYTHONPATH": Path(__file__).resolve().parents[1], "PYTHONDONTWRITEBYTECODE": 1}


def hosts_of(placement: Sequence[Host]) -> list[Host]:
    return list(dict.fromkeys(placement))


def install(contestants: Sequence[str]) -> None:
    """Comes before the sandbox, which has no network to install from."""
    if OPEN_MPI in contestants:
        builds.mpi_prefix("openmpi")
    if GLOO in contestants:
        script = 'source "$0/common.sh" && source "$0/python.sh" && torch_python'
        os.environ["TORCH_PYTHON"] = builds.execute("bash", "-c", script, builds.ROOT / "scripts")


def convoke(cluster: Cluster, placement: Sequence[Host], env: Environment) -> Job:
    return cluster.launch([program("driven_loop")], placement, env)


def gloo(cluster: Cluster, placement: Sequence[Host], env: Environment) -> Job:
    """One process on each host forks its ranks, since PyTorch is slow to load."""
    command = [os.environ["TORCH_PYTHON"], "-m", "network_race.gloo_rank"]
    command += [str(cluster.folder / "store"), str(len(placement))]
    return Job(
        host.start(
            [*command, *(str(rank) for rank, place in enumerate(placement) if place is host)],
            {
                **env,
                **PYTHON_PATH,
                "GLOO_SOCKET_IFNAME": ",".join(host.interfaces) or "lo",
                "OMP_NUM_THREADS": 1,  # as torchrun sets it
            },
            "Gloo",
        )
        for host in hosts_of(placement)
    )


def open_mpi(cluster: Cluster, placement: Sequence[Host], env: Environment) -> Job:
    """In place of ssh, a script enters the host's namespaces."""
    shell, order = cluster.folder / "enter", cluster.folder / "order"
    pids = "".join(f"{host.name}) pid={host.pid};; " for host in hosts_of(placement))
    enter = 'exec nsenter --target="$pid" --net --mount --uts sh -c "$*"'
    shell.write_text(f"#!/bin/sh\ncase $1 in {pids}esac\nshift\n{enter}\n")
    shell.chmod(0o755)
    order.write_text("".join(f"{host.name}\n" for host in placement))
    command = [str(builds.mpi_prefix("openmpi") / "bin" / "mpiexec"), "--allow-run-as-root"]
    command += ["--prtemca", "plm_ssh_agent", str(shell), "--prtemca", "plm_ssh_no_tree_spawn", "1"]
    command += ["--hostfile", str(order), "--map-by", "seq", "--bind-to", "none"]
    command += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp"]
    command += ["--mca", "mpi_yield_when_idle", "1", "-n", str(len(placement))]
    command += [str(builds.mpi_loop("openmpi", "driven"))]
    return Job([placement[0].start(command, {**env, "TMPDIR": cluster.folder}, "mpiexec")])


def plain_tcp(cluster: Cluster, hosts: Sequence[Host], env: Environment) -> Job:
    addresses = json.dumps([host.ipv4_addresses() for host in hosts])
    command = [sys.executable, "-m", "network_race.tcp_rank", addresses]
    return cluster.launch(command, hosts, {**env, **PYTHON_PATH})


STARTERS: dict[str, Callable[[Cluster, Sequence[Host], Environment], Job]] = {
    CONVOKE: convoke,
    GLOO: gloo,
    OPEN_MPI: open_mpi,
    YARDSTICK: plain_tcp,
}
