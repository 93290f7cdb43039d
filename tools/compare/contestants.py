"""How each contestant is started, with its best settings for the case, on loopback alone."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import builds
from .cases import Case

CONVOKE = "convoke"
BASELINE = "baseline"
BARE = "bare"
FLOOR = "floor"


@dataclass(frozen=True)
class Launch:
    launcher: list[str]
    program: Path
    environment: dict[str, str]
    bound: bool = True  # ranks keep to the case's cores

    def command(self, case: Case) -> list[str]:
        # Each rank is confined by itself, because a launcher may widen the mask that it inherits.
        cpus = case.shared_cores and ",".join(map(str, one_cpu_per_core()[: case.shared_cores]))
        return [*self.launcher, *(["taskset", "-c", cpus] if cpus else []), str(self.program)]


def one_cpu_per_core() -> list[int]:
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(cores.values())


def convoke_run(case: Case, bind: bool) -> list[str]:
    tool = builds.RELEASE / "bin" / "convoke"
    return [str(tool), "run", "-n", str(case.ranks), *([] if bind else ["--no-bind"]), "--"]


def convoke(case: Case, name: str = CONVOKE, lib: Path = builds.RELEASE) -> Launch:
    launcher = convoke_run(case, bind=not case.shared_cores)
    return Launch(launcher, builds.convoke_loop(name, lib), {"CONVOKE_TRANSPORTS": case.transport})


def baseline(path_or_revision: str, case: Case) -> Launch:
    return convoke(case, BASELINE, builds.baseline_library(path_or_revision))


def ucx_environment(case: Case) -> dict[str, str]:
    return {
        "UCX_TLS": "self,tcp" if case.transport == "tcp" else "self,sm",
        "UCX_NET_DEVICES": "lo",
    }


def open_mpi(case: Case, pml: str, ucc: bool = False) -> Launch:
    parameters = {
        "pml": pml,
        "btl": "self,tcp" if case.transport == "tcp" else "self,sm",
        "btl_tcp_if_include": "lo",
        "coll_ucc_enable": str(int(ucc)),
        "coll_ucc_priority": "100",
        "pml_ucx_tls": "any",
        "pml_ucx_devices": "any",
        "mpi_yield_when_idle": "1" if case.shared_cores else "0",
    }
    launcher = [str(builds.mpi_prefix("openmpi") / "bin" / "mpiexec"), "-n", str(case.ranks)]
    launcher += ["--allow-run-as-root", "--oversubscribe"]
    launcher += ["--bind-to", "none" if case.shared_cores else "core"]
    for name, value in parameters.items():
        launcher += ["--mca", name, value]
    return Launch(launcher, builds.mpi_loop("openmpi"), ucx_environment(case))


def mpich(case: Case) -> Launch:
    launcher = [str(builds.mpi_prefix("mpich") / "bin" / "mpiexec"), "-n", str(case.ranks)]
    launcher += ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    launcher += ["-bind-to", "none" if case.shared_cores else "core"]
    environment = ucx_environment(case) | {
        "MPIR_CVAR_CH4_NETMOD": "ucx",
        "MPIR_CVAR_NOLOCAL": "1" if case.transport == "tcp" else "0",
    }
    return Launch(launcher, builds.mpi_loop("mpich"), environment)


def gloo(case: Case) -> Launch:
    """Gloo has only TCP between processes. It is not bound, since each rank has two threads."""
    return Launch(convoke_run(case, bind=False), builds.gloo_loop(), {}, bound=False)


def bare(case: Case) -> Launch | None:
    if case.transport != "shm":
        return None
    environment = {"BARE_OVERSUBSCRIBED": "1"} if case.shared_cores else {}
    return Launch(convoke_run(case, bind=not case.shared_cores), builds.bare_loop(), environment)


def floor(case: Case) -> Launch | None:
    """The bare loop with no copy at all: ranks read and write each other's buffers."""
    if case.operation != "allreduce" or case.framework or (launch := bare(case)) is None:
        return None
    return replace(
        launch, environment=launch.environment | {"BARE_FLOOR": "1", "LOOP_ALLOCATED": "1"}
    )


Contestant = Callable[[Case], Launch]

PEERS: dict[str, Contestant] = {
    "ompi-ob1": partial(open_mpi, pml="ob1"),
    "ompi-ucx": partial(open_mpi, pml="ucx"),
    "ucc": partial(open_mpi, pml="ucx", ucc=True),
    "mpich": mpich,
    "gloo": gloo,
}

# These show what the machine can do with no library. Each gives None for a case that it lacks.
YARDSTICKS: dict[str, Callable[[Case], Launch | None]] = {BARE: bare, FLOOR: floor}
