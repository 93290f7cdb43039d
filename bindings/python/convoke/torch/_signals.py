"""Lets Ctrl-C through while the main thread waits in C++, where Python cannot act on a signal."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from .. import _interrupts

_run_handlers = ctypes.pythonapi.PyErr_CheckSignals


class Handlers(dist.Store):  # type: ignore[misc]
    """Runs the signal handlers for the shim, which can call a Store without Python's headers."""

    def check(self, _keys: object) -> bool:
        _run_handlers()
        return True


def interrupt_futures_by(release: Callable[[], object]) -> None:
    """Calls `release` at Ctrl-C, since a wait on a future, as DDP's, ends only with the future."""
    _interrupts.listen(release)

    # Such a wait must raise KeyboardInterrupt, and not the abort that has released it.
    wait = torch._C.Future.wait

    @functools.wraps(wait)
    def interruptible_wait(future: Any) -> Any:
        try:
            return wait(future)
        finally:
            _run_handlers()

    torch._C.Future.wait = interruptible_wait
