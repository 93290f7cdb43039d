"""Lets Ctrl-C through while the main thread waits in C++, where Python cannot act on a signal."""

import ctypes
import fcntl
import functools
import os
import signal
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

_run_handlers = ctypes.pythonapi.PyErr_CheckSignals


class Handlers(dist.Store):  # type: ignore[misc]
    """Runs the signal handlers for the shim, which can call a Store without Python's headers."""

    def check(self, _keys: object) -> bool:
        _run_handlers()
        return True


def interrupt_futures_by(release: Callable[[], object]) -> None:
    """Calls `release` on another thread at each Ctrl-C.

    A wait on a future, as in DDP's backward pass, is PyTorch's own, and ends only with the future.
    """
    if threading.current_thread() is not threading.main_thread():
        return  # only that thread may ask to hear of signals
    reader, writer = map(_above_stderr, os.pipe())
    os.set_blocking(writer, False)
    if (earlier := signal.set_wakeup_fd(writer)) != -1:  # an event loop needs it
        signal.set_wakeup_fd(earlier)
        os.close(reader)
        os.close(writer)
        return

    def watch() -> None:
        while numbers := os.read(reader, 64):
            raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if signal.SIGINT in numbers and raises:
                release()

    threading.Thread(target=watch, name="convoke-signals", daemon=True).start()
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    _raise_interrupts_first()


def _above_stderr(descriptor: int) -> int:
    """Moves a descriptor out of the place that a closed stdin, stdout or stderr leaves."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    os.close(descriptor)
    return moved


def _raise_interrupts_first() -> None:
    """Makes a released wait raise KeyboardInterrupt, and not the abort that it has caused."""
    wait = torch._C.Future.wait

    @functools.wraps(wait)
    def interruptible_wait(future: Any) -> Any:
        try:
            return wait(future)
        finally:
            _run_handlers()

    torch._C.Future.wait = interruptible_wait
