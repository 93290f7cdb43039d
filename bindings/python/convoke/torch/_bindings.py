"""Gives Convoke's backends what some versions of PyTorch bind only for Gloo's and NCCL's."""

import ctypes
import functools
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch

from . import _shim


class _Options:
    """A view of a backend's options."""

    group_name = ""

    def __init__(self, backend: Any) -> None:
        self.backend = backend.name()
        self._owner = backend

    @property
    def _timeout(self) -> timedelta:
        milliseconds = ctypes.c_int64()
        _shim.call("read_timeout", _shim.carrier_of(self._owner), ctypes.byref(milliseconds))
        return timedelta(milliseconds=milliseconds.value)

    def _set_global_ranks(self, ranks: Sequence[int]) -> None:
        _shim.call("set_global_ranks", _shim.carrier_of(self._owner), *_shim.rank_array(ranks))

    global_ranks_in_group = property(fset=_set_global_ranks)


@functools.cache
def add_missing_methods() -> None:
    backend_class = torch._C._distributed_c10d.Backend
    additions = {"options": _Options, "_set_default_timeout": lambda backend: backend.set_timeout}
    for name, get in additions.items():
        if not hasattr(backend_class, name):
            setattr(backend_class, name, property(functools.partial(_only_for_ours, name, get)))


def _only_for_ours(name: str, get: Any, backend: Any) -> Any:
    if not _shim.is_ours(backend):
        raise AttributeError(name)
    return get(backend)
