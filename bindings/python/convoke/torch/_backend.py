"""Loads the C++ backend, and makes instances of it.

A ProcessGroup carries stores to C++ and backends back, found by name in PyTorch's registry. The
shim thus needs neither Python's headers nor PyTorch's exact pybind11.
"""

import atexit
import ctypes
import functools
import sys
import uuid
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from . import _signals
from ._build import build

_handlers = _signals.Handlers()


def create(group: Any) -> Any:
    """The backend for a group that PyTorch describes."""
    # PyTorch puts tensors of its own on any accelerator that a backend claims.
    if torch.cuda.device_count() == 0:
        dist.Backend.backend_capability["convoke"] = ["cpu"]
    carrier = dist.ProcessGroup(group.store, group.group_rank, group.group_size)
    ranks = group.global_ranks_in_group
    _call(
        _shim().convoke_torch_attach,
        carrier,
        ctypes.c_int64(group.timeout // timedelta(milliseconds=1)),
        (ctypes.c_uint64 * len(ranks))(*ranks),
        ctypes.c_size_t(len(ranks)),
    )
    return carrier._get_backend(torch.device("cpu"))


def agree(ok: bool, group: Any = None) -> bool:
    """Ends a step. Every rank that returns gets the same answer: whether all passed True.

    It works on a failed group, so the survivors all repeat a step or all move on.
    """
    carrier, answer = _carrier_for(group), ctypes.c_bool(ok)
    _call(_shim().convoke_torch_agree, carrier, ctypes.byref(answer))
    return answer.value


def ranks_at_fault(group: Any = None) -> list[int]:
    """Those that made the group fail, in its own numbers, as shrink_group takes them."""
    carrier = _carrier_for(group)
    is_at_fault = (ctypes.c_bool * carrier.size())()
    _call(_shim().convoke_torch_find_faults, carrier, is_at_fault)
    return [rank for rank, at_fault in enumerate(is_at_fault) if at_fault]


def _carrier_for(group: Any) -> Any:
    """A carrier whose CPU backend is the group's Convoke."""
    group = group or dist.distributed_c10d._get_default_group()
    for device in group._device_types:
        backend = group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL
        if backend.name() == "convoke":
            carrier = dist.ProcessGroup(group.rank(), group.size())
            carrier._register_backend(torch.device("cpu"), carrier.BackendType.CUSTOM, backend)
            return carrier
    raise ValueError(f"this process group uses {dist.get_backend(group)}, not Convoke")


@functools.cache
def _shim() -> ctypes.CDLL:
    shim = ctypes.CDLL(str(build()))
    _call(shim.convoke_torch_handle_signals, dist.ProcessGroup(_handlers, 0, 1))
    _signals.interrupt_futures_by(shim.convoke_torch_release_futures)
    atexit.register(_prepare_exit)
    return shim


def _prepare_exit() -> None:
    has_failed = hasattr(sys, "last_value")  # the exception that has ended the program
    _call(_shim().convoke_torch_prepare_exit, dist.ProcessGroup(0, 1), has_failed)


def _call(function: Any, carrier: Any, *arguments: object) -> None:
    c10d = torch._C._distributed_c10d
    name = f"convoke-{uuid.uuid4()}"
    function.restype = ctypes.c_bool
    c10d._register_process_group(name, carrier)
    try:
        if not function(name.encode(), *arguments):
            carrier._get_backend(torch.device("meta")).shutdown()  # raises what went wrong
    finally:
        c10d._unregister_process_group(name)
