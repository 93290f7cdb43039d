"""Makes instances of the C++ backend, and offers the calls that PyTorch's interface lacks."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist

from .._torch_entry import accelerator
from . import _bindings, _compiling, _shim

DEFAULT_TIMEOUT = timedelta(minutes=30)  # Gloo's
LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class _Description(ctypes.Structure):
    """As exports.cpp's Description. The settings are names and values in turn."""

    _fields_ = (
        ("backend_name", ctypes.c_char_p),
        ("timeout_ms", ctypes.c_int64),
        ("settings", ctypes.POINTER(ctypes.c_char_p)),
        ("setting_count", ctypes.c_size_t),
        ("has_staged_device", ctypes.c_bool),
        ("meets_now", ctypes.c_bool),
        ("timed_out", ctypes.c_bool),
    )


class BackendClass(type):
    """A class whose instances are the C++ backends that have its `backend_name`."""

    backend_name: str

    def __instancecheck__(cls, instance: Any) -> bool:
        return _shim.is_ours(instance) and bool(instance.name() == cls.backend_name)

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if "backend_name" not in vars(cls):
            raise TypeError(f"{cls.__name__} derives from a backend that Convoke serves: wrap it")
        return super().__call__(*arguments, **options)


class ProcessGroupConvoke(metaclass=BackendClass):
    """A backend made directly, as ProcessGroupGloo is. All `size` ranks call it together."""

    backend_name = "convoke"

    def __new__(
        cls,
        store: Any,
        rank: int,
        size: int,
        timeout: timedelta = DEFAULT_TIMEOUT,
        enable_reconfigure: bool = False,
    ) -> Any:
        return create(store, rank, size, timeout, meets_now=not enable_reconfigure)


def create(
    store: Any,
    rank: int,
    size: int,
    timeout: timedelta,
    *,
    name: str = "convoke",
    settings: Mapping[str, str] | None = None,
    global_ranks: Sequence[int] = (),
    is_from_init: bool = False,
    meets_now: bool = True,
) -> Any:
    """A backend. `is_from_init` says that init_process_group or new_group asks for it."""
    if _shim.needs_compiling():
        with _compiling.announced(store, rank):
            _shim.build()
    _bindings.add_missing_methods()
    # DDP then takes its buckets from the backend. With an accelerator, that would change NCCL too.
    if accelerator() is None:
        os.environ.setdefault("DDP_DISABLE_COMM_MEM", "0")

    settings = {**_listening_settings(store, is_from_init), **(settings or {})}
    words = [os.fsencode(word) for setting in settings.items() for word in setting]
    description = _Description(
        name.encode(),
        timeout // timedelta(milliseconds=1),
        (ctypes.c_char_p * len(words))(*words),
        len(settings),
        _has_staged_device(),
        meets_now,
    )
    watch = _compiling.Watch(store)
    while True:
        carrier = dist.ProcessGroup(store, rank, size)
        try:
            with watch.looking():
                ranks = _shim.rank_array(global_ranks)
                _shim.call("attach", carrier, ctypes.byref(description), *ranks)
            return carrier._get_backend(torch.device("cpu"))
        except dist.DistBackendError:
            if not (description.timed_out and watch.peer_was_compiling()):
                raise


def agree(ok: bool, group: Any = None) -> bool:
    """Ends a step. Every rank that returns gets the same answer: whether all passed True.

    It works on a failed group, so the survivors all repeat a step or all move on. A rank counts as
    having passed False if one of its calls has failed without raising, as one on a stream does.
    """
    answer = ctypes.c_bool(ok)
    _shim.call("agree", _carrier_for(group), ctypes.byref(answer))
    return answer.value


def ranks_at_fault(group: Any = None) -> list[int]:
    """Those that made the group fail, in its own numbers, as shrink_group takes them."""
    carrier = _carrier_for(group)
    is_at_fault = (ctypes.c_bool * carrier.size())()
    _shim.call("find_faults", carrier, is_at_fault)
    return [rank for rank, at_fault in enumerate(is_at_fault) if at_fault]


def unseen_failure(group: Any) -> Exception | None:
    """Waits for the group's calls on streams, and gives a failure that nothing has raised yet."""
    try:
        _shim.call("check", _carrier_for(group))
    except dist.DistBackendError as failure:
        return cast(Exception, failure)
    return None


def _carrier_for(group: Any) -> Any:
    group = group or dist.distributed_c10d._get_default_group()
    if _shim.is_ours(group):
        return _shim.carrier_of(group)
    for device in group._device_types:
        backend = group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL
        if _shim.is_ours(backend):
            return _shim.carrier_of(backend, group.bound_device_id)
    raise ValueError(f"this process group uses {dist.get_backend(group)}, not Convoke")


def _listening_settings(store: Any, is_from_init: bool) -> dict[str, str]:
    """The settings that let ranks on other hosts reach this one, where the group may have any.

    A group as large as a one-host launch would listen only on loopback. That is wrong for one that
    joins several launches, as torchft's do. Its store, or the way it is made, identifies it.
    """
    store = getattr(store, "_underlying_non_prefix_store", store)
    if isinstance(store, dist.TCPStore):
        if store.host in LOOPBACK:
            return {}
        is_from_init &= str(store.port) == os.environ.get("MASTER_PORT", "").strip()
    return {} if is_from_init else {"local_size": "1"}


def _has_staged_device() -> bool:
    """Whether this host has an accelerator whose tensors must be copied through host memory.

    It is a guess from PyTorch's names, since asking the library would start the device. If it is
    wrong, large calls are only slower.
    """
    device = accelerator()
    return device is not None and (device != "cuda" or torch.version.hip is not None)
