"""Seeing inside a communicator."""

from dataclasses import dataclass, fields
from typing import Literal, TypeAlias, get_args

from . import _native
from ._errors import InvalidArgumentError

# In the order of the C ABI's numbers, in which 0 is none.
Transport: TypeAlias = Literal["shm", "tcp", "verbs", "fabric"]
GpuPath: TypeAlias = Literal["ipc", "direct", "staged"]
_TRANSPORTS: tuple[Transport | None, ...] = (None, *get_args(Transport))
_GPU_PATHS: tuple[GpuPath | None, ...] = (None, *get_args(GpuPath))
_ALL_PEERS = -1


@dataclass(frozen=True)
class PeerInfo:
    """Where a rank runs, and what carries the data to it: None until a call has needed it."""

    host: int
    host_name: str
    pid: int
    numa_node: int | None
    rack: int
    transport: Transport | None
    gpu_path: GpuPath | None
    encrypted: bool = False


@dataclass(frozen=True)
class Counters:
    """What this rank has done. The first three ignore the choice of a peer or a transport."""

    collectives: int
    sends: int
    receives: int
    bytes_sent: int
    bytes_received: int
    wait_nanoseconds: int


def peer_info(comm: _native.Comm, rank: int) -> PeerInfo:
    transport, host, host_name, pid, numa_node, rack, gpu_path, encrypted = comm.peer_info(rank)
    node = numa_node if numa_node >= 0 else None
    return PeerInfo(
        host, host_name, pid, node, rack, _TRANSPORTS[transport], _GPU_PATHS[gpu_path], encrypted
    )


def counters(comm: _native.Comm, peer: int | None, transport: Transport | None) -> Counters:
    if transport not in _TRANSPORTS:
        known = ", ".join(get_args(Transport))
        raise InvalidArgumentError(f"transport is {transport!r}, not one of {known}")
    filters = _ALL_PEERS if peer is None else peer, _TRANSPORTS.index(transport)
    return Counters(*(comm.counter(which + 1, *filters) for which in range(len(fields(Counters)))))
