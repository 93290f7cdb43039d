"""Keeps peers from timing out on a rank that is compiling the backend.

That rank changes a key in the group's store every second. Its peers say why they wait, and meet
again if they time out while the key is changing.
"""

import contextlib
import socket
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

_KEY = "convoke/compiling"
_SECONDS_BETWEEN_BEATS = 1
_SECONDS_BETWEEN_LOOKS = 3


@contextlib.contextmanager
def announced(store: Any, rank: int) -> Iterator[None]:
    def beat() -> None:
        store.set(_KEY, f"{uuid.uuid4()} rank {rank} on {socket.gethostname()}")

    beat()
    with _repeating(beat, _SECONDS_BETWEEN_BEATS):
        yield


class Watch:
    """What this rank has seen of its peers' compiling."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._seen = self._read()  # it may be left from an earlier job
        self._has_changed = False
        self._has_told = False

    def looking(self) -> contextlib.AbstractContextManager[None]:
        return _repeating(self._look, _SECONDS_BETWEEN_LOOKS)

    def peer_was_compiling(self) -> bool:
        """Whether a peer has been compiling since this was last asked."""
        self._look()
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def _look(self) -> None:
        beat = self._read()
        if beat == self._seen:
            return
        self._seen, self._has_changed = beat, True
        if not self._has_told:
            self._has_told = True
            peer = beat.partition(" ")[2]
            print(f"Waiting for {peer}, which is compiling Convoke's backend", file=sys.stderr)

    def _read(self) -> str:
        return bytes(self._store.get(_KEY)).decode() if self._store.check([_KEY]) else ""


@contextlib.contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    is_over = threading.Event()

    def repeat() -> None:
        with contextlib.suppress(RuntimeError):  # the rendezvous reports a failing store
            while not is_over.wait(seconds):
                action()

    thread = threading.Thread(target=repeat, name="convoke-compiling", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
