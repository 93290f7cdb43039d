"""Loads the C++ backend, and calls its exports.

A ProcessGroup carries stores to C++ and backends back, found by name in PyTorch's registry. The
shim thus needs neither Python's headers nor PyTorch's exact pybind11.
"""

import atexit
import ctypes
import functools
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from .._frameworks import torch_shim
from .._shims import Shim
from . import _signals

_handlers = _signals.Handlers()


def build() -> Path:
    """Compiles the backend unless it is there, as its first use does. Gives the file."""
    return _shim().provide()


def needs_compiling() -> bool:
    return library.cache_info().currsize == 0 and _shim().find() is None


def call(export: str, carrier: Any, *arguments: object) -> None:
    _call(library()[f"convoke_torch_{export}"], carrier, *arguments)


def is_ours(backend: Any) -> bool:
    """Python sees the shim's backends as plain ones, whereas the real Gloo has its own class."""
    is_plain = type(backend) is torch._C._distributed_c10d.Backend
    return is_plain and backend.name() in ("convoke", "gloo")


def carrier_of(backend: Any, bound_device: Any = None) -> Any:
    """Registering a backend gives it the carrier's bound device, so pass that of its own group."""
    carrier = dist.ProcessGroup(backend.rank(), backend.size())
    carrier.bound_device_id = bound_device
    carrier._register_backend(torch.device("cpu"), carrier.BackendType.CUSTOM, backend)
    return carrier


def rank_array(ranks: Sequence[int]) -> tuple[object, object]:
    """A pointer and a count, as the exports take them."""
    return (ctypes.c_uint64 * len(ranks))(*ranks), ctypes.c_size_t(len(ranks))


@functools.cache
def library() -> ctypes.CDLL:
    shim = _shim().load()
    _call(shim.convoke_torch_handle_signals, dist.ProcessGroup(_handlers, 0, 1))
    _signals.interrupt_futures_by(shim.convoke_torch_release_futures)
    atexit.register(_prepare_exit)
    return shim


@functools.cache
def _shim() -> Shim:
    return torch_shim(Path(torch.__file__).parent, str(torch.__version__))


def _prepare_exit() -> None:
    has_failed = hasattr(sys, "last_value")  # the exception that has ended the program
    call("prepare_exit", dist.ProcessGroup(0, 1), has_failed)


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
