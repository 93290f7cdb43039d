"""What must live as long as a communicator's calls."""

import contextlib
import threading

from . import _native, _options
from ._callbacks import CallbackErrors
from ._errors import Error


class Pending:
    """Keeps the arrays of unfinished calls alive."""

    def __init__(self) -> None:
        self._calls: dict[_native.Request, object] = {}
        self._sweep_at = 0
        self._sweeping = threading.Lock()

    def add(self, request: _native.Request, arrays: object) -> None:
        self._calls[request] = arrays
        if len(self._calls) > self._sweep_at and self._sweeping.acquire(blocking=False):
            try:
                for earlier in list(self._calls):
                    self.drop_if_ended(earlier)
                self._sweep_at = 2 * len(self._calls)
            finally:
                self._sweeping.release()

    def drop_if_ended(self, request: _native.Request) -> None:
        if not request.is_pending():
            self._calls.pop(request, None)

    def settle(self) -> None:
        for request in list(self._calls):
            request.settle()
        self._calls.clear()


class Group:
    """A communicator's state, apart from the object whose collection closes it."""

    def __init__(self, comm: _native.Comm) -> None:
        self.comm = comm
        self.rank = comm.rank()
        self.size = comm.size()
        self.callback_errors = CallbackErrors()
        self.pending = Pending()
        self.operands: list[object] = []  # operators' functions and factors

    def skip_turn(self) -> None:
        """Makes a call that the library refuses, so that no peer's call meets our next one."""
        with contextlib.suppress(Error):
            _native.broadcast(self.comm, _options.DEFAULTS, 0, 0, 0, 0)

    def close(self) -> None:
        self.comm.close()
        self.pending.settle()
        self.operands.clear()
