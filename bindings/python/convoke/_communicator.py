"""A group of ranks."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from . import _arrays, _inspection, _native, _operators, _options
from ._callbacks import CallbackErrors
from ._calls import Call
from ._errors import Error, InvalidArgumentError
from ._group import Group
from ._inspection import Counters, PeerInfo, Transport
from ._operations import Operations
from ._operators import Combine, Operator
from ._options import Options
from ._requests import Envelope, Request
from ._status import JobStatus, job_status
from ._stores import KeyValueStore, open_store

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_NO_COLOR = -1


class Communicator(Operations[None]):
    """A group of ranks. Its operations block, and those of `start` do not.

    Ctrl-C in a blocking operation aborts the communicator, since the call cannot be taken back.
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        size: int | None = None,
        store: str | KeyValueStore | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """Meets the other ranks. What is left out comes from the environment.

        `store` is a URL, as in CONVOKE_STORE, or an object. `settings` override the CONVOKE_*
        variables, as in {"timeout": "30s"}; one that is None is left out.
        """
        if size is not None and size < 1:
            raise InvalidArgumentError(f"size must be 1 or more, not {size}")
        errors = CallbackErrors()
        table = [
            (name, str(value)) for name, value in (settings or {}).items() if value is not None
        ]
        self._adopt(*_native.create(rank, size or 0, open_store(store, errors), table), errors)

    @property
    def rank(self) -> int:
        return self._group.rank

    @property
    def size(self) -> int:
        return self._group.size

    @property
    def start(self) -> Asynchronous:
        """The same operations, each of which returns a Request at once."""
        return Asynchronous(self)

    @property
    def handle(self) -> int:
        """The address of the convoke_comm, for C code. It is valid until this closes."""
        return self._group.comm.address()

    @property
    def failure(self) -> Error | None:
        """What made the communicator unusable, if anything has."""
        return self._group.comm.failure()

    def recv(
        self,
        array: object,
        source: int | None = None,
        *,
        tag: int | None = 0,
        **options: Unpack[Options],
    ) -> Envelope:
        """Receives a message that fits in the array. None takes any source, or any tag."""
        call = self._start_recv(array, source, tag, options)
        call.wait()
        return Envelope(*call.request.envelope())

    def split(
        self, color: int | None, key: int = 0, *, timeout: float | None = None
    ) -> Communicator | None:
        """A collective: ranks of one color form a group, in the order of key and then rank."""
        if color is not None:
            if color < 0:
                raise InvalidArgumentError(f"color must be 0 or more, or None, not {color}")
            return self._derive(_native.split, timeout, color, key)
        options = _options.lower({"timeout": timeout})
        _native.split(self._group.comm, options, _NO_COLOR, key)[1].wait()
        return None

    def subgroup(
        self, members: Iterable[int], tag: int = 0, *, timeout: float | None = None
    ) -> Communicator:
        """The group of these ranks, in this order. Only they call."""
        return self._derive(_native.subgroup, timeout, list(members), tag)

    def agree(self, ok: bool, *, timeout: float | None = None) -> bool:
        """Ends a step. Every rank that returns gets the same answer: whether all passed True.

        It works on a failed communicator, so the survivors all repeat a step or all move on.
        """
        with Call(self._group, {"timeout": timeout}) as call:
            answer = ctypes.c_int(bool(ok))
            call.start(_native.agree, ctypes.addressof(answer)).wait()
        return bool(answer.value)

    def shrink(self, exclude: Iterable[int] = (), *, timeout: float | None = None) -> Communicator:
        """The ranks that have not failed and are not excluded. This one is unusable afterwards."""
        return self._derive(_native.shrink, timeout, list(exclude))

    def grow(
        self, size: int, store: str | KeyValueStore | None = None, *, timeout: float | None = None
    ) -> Communicator:
        """A larger group. Each newcomer makes a Communicator with that size and store."""
        return self._derive(
            _native.grow, timeout, size, open_store(store, self._group.callback_errors)
        )

    def abort(self) -> None:
        """Fails the communicator on every rank, which releases its blocked calls."""
        self._group.comm.abort()

    def close(self) -> None:
        """Leaves the group, as collection and exit also do. Pending calls end as aborted."""
        self._close()

    def operator(self, combine: Combine, *, commutes: bool = False) -> Operator:
        """An operator from an associative function of two flat NumPy arrays, run on any thread."""
        callback = _operators.over_bytes(combine, self._group.callback_errors)
        self._group.operands.append(callback)
        comm = self._group.comm
        return Operator(comm, _native.create_operator(comm, callback, commutes))

    def prescaled_sum(self, factor: object) -> Operator:
        """A sum that first multiplies this rank's input by one element, such as np.float32(2)."""
        view = _arrays.view_of(factor, "factor", writable=False)
        if view.length != 1:
            raise InvalidArgumentError(f"factor has {view.length} elements, not 1")
        if view.on_device:
            self._group.operands.append(view)
        comm = self._group.comm
        return Operator(comm, _native.create_prescaled_sum(comm, view.address, view.dtype))

    def peer_info(self, rank: int) -> PeerInfo:
        return _inspection.peer_info(self._group.comm, rank)

    def counters(self, peer: int | None = None, transport: Transport | None = None) -> Counters:
        """This rank's counters, for one peer or all, and for one transport or all."""
        return _inspection.counters(self._group.comm, peer, transport)

    def job_status(self) -> JobStatus:
        """What `convoke status` shows. The other ranks need make no call."""
        return job_status(self._group.comm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<convoke.Communicator: rank {self.rank} of {self.size}>"

    def _conclude(self, call: Call) -> None:
        call.finish()

    def _adopt(self, comm: _native.Comm, creation: _native.Request, errors: CallbackErrors) -> None:
        try:
            errors.wait(creation)
        except BaseException:
            comm.close()
            raise
        self._group = Group(comm)
        self._close = weakref.finalize(self, self._group.close)

    def _derive(
        self,
        function: Callable[..., tuple[_native.Comm, _native.Request]],
        timeout: float | None,
        *arguments: object,
    ) -> Communicator:
        options = _options.lower({"timeout": timeout})
        child = Communicator.__new__(Communicator)
        child._adopt(*function(self._group.comm, options, *arguments), self._group.callback_errors)
        return child


class Asynchronous(Operations[Request[None]]):
    """A communicator's operations, each of which returns a Request at once."""

    def __init__(self, communicator: Communicator) -> None:
        self._communicator = communicator  # kept alive, since garbage collection closes it
        self._group = communicator._group

    def recv(
        self,
        array: object,
        source: int | None = None,
        *,
        tag: int | None = 0,
        **options: Unpack[Options],
    ) -> Request[Envelope]:
        """Receives a message that fits in the array. None takes any source, or any tag."""
        call = self._start_recv(array, source, tag, options)
        request = call.request
        return call.detach(self._communicator, lambda: Envelope(*request.envelope()))

    def _conclude(self, call: Call) -> Request[None]:
        return call.detach(self._communicator, lambda: None)
