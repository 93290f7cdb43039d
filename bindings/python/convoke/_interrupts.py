"""Hears of Ctrl-C while the main thread is in a framework's own wait, which no signal ends."""

import fcntl
import os
import signal
import threading
from collections.abc import Callable

_listeners: list[Callable[[], object]] = []


def listen(listener: Callable[[], object]) -> None:
    """Calls `listener` on another thread at each signal that will raise KeyboardInterrupt.

    Python tells only one descriptor of its signals, and only the main thread can choose it.
    """
    if _listeners or (threading.current_thread() is threading.main_thread() and _start_watching()):
        _listeners.append(listener)


def _start_watching() -> bool:
    reader, writer = map(_above_stderr, os.pipe())
    os.set_blocking(writer, False)
    if (earlier := signal.set_wakeup_fd(writer)) != -1:  # an event loop needs it
        signal.set_wakeup_fd(earlier)
        os.close(reader)
        os.close(writer)
        return False
    threading.Thread(target=_watch, args=[reader], name="convoke-signals", daemon=True).start()
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    return True


def _watch(reader: int) -> None:
    while numbers := os.read(reader, 64):
        raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if signal.SIGINT in numbers and raises:
            for listener in _listeners:
                listener()


def _above_stderr(descriptor: int) -> int:
    """Moves a descriptor out of the place that a closed stdin, stdout or stderr leaves."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    os.close(descriptor)
    return moved
