"""Checks one call's arguments, starts it, and keeps what it needs until it ends."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

from . import _arrays, _native, _operators, _options
from ._arrays import View
from ._errors import Error, InvalidArgumentError
from ._group import Group
from ._requests import Request

Result = TypeVar("Result")


class Call:
    """One call of an operation.

    Collectives use it as a context manager. If the arguments are refused, it still counts as a
    call, so that the peers' call is not matched with this rank's next one.
    """

    def __init__(self, group: Group, options: _options.Options) -> None:
        self._group = group
        self._options = options
        self._views: list[View] = []
        self._reached_library = False
        self.dtype = 0

    def __enter__(self) -> "Call":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._reached_library:
            self._group.skip_turn()

    def reads(self, name: str, array: object, length: int | None = None) -> View:
        return self._add(name, array, length, writable=False)

    def writes(self, name: str, array: object, length: int | None = None) -> View:
        return self._add(name, array, length, writable=True)

    def op(self, op: _operators.Op) -> int:
        return _operators.number_of(op, self._group.comm)

    def block_length(self, name: str, length: int) -> int:
        if length % self._group.size != 0:
            raise InvalidArgumentError(
                f"{name} has {length} elements, which do not divide among {self._group.size} ranks"
            )
        return length // self._group.size

    def blocks(
        self, name: str, view: View, counts: Sequence[int] | None, offsets: Sequence[int] | None
    ) -> tuple[list[int], list[int]]:
        """The counts and offsets of uneven blocks, all of which lie inside the array."""
        lengths = self._one_a_rank(f"the counts of {name}", counts)
        starts = list(itertools.accumulate(lengths[:-1], initial=0))
        if offsets is not None:
            starts = self._one_a_rank(f"the offsets of {name}", offsets)
        needed = max(s + n if n > 0 else 0 for s, n in zip(starts, lengths, strict=True))
        if needed > view.length:
            raise InvalidArgumentError(
                f"{name} has {view.length} elements, but its blocks need {needed}"
            )
        return lengths, starts

    def start(self, function: Callable[..., _native.Request], *arguments: object) -> "Call":
        options = _options.lower(self._options, any(view.on_device for view in self._views))
        try:
            self.request = function(self._group.comm, options, *arguments)
        except Error:
            self._reached_library = True
            raise
        except TypeError:
            raise TypeError(
                "ranks, tags and streams must be integers in range, and an algorithm a string"
            ) from None
        self._reached_library = True
        return self

    def finish(self) -> None:
        """Makes it a blocking call, unless a stream orders it."""
        if self._options.get("stream") is None:
            self.wait()
        else:
            self._group.pending.add(self.request, self._views)

    def wait(self) -> None:
        try:
            self._group.callback_errors.wait(self.request)
        finally:
            if self.request.is_pending():  # interrupted: the library must let go of the arrays
                with contextlib.suppress(InvalidArgumentError):
                    self._group.comm.abort()
                self.request.settle()

    def detach(self, owner: object, result: Callable[[], Result]) -> Request[Result]:
        """Makes it an asynchronous call, whose request keeps `owner` alive."""
        self._group.pending.add(self.request, self._views)
        return Request(self.request, self._group, owner, result)

    def _add(self, name: str, array: object, length: int | None, writable: bool) -> View:
        view = _arrays.view_of(array, name, writable, self._options.get("stream"))
        if length is not None and view.length != length:
            raise InvalidArgumentError(f"{name} has {view.length} elements, not {length}")
        if self._views and view.dtype != self.dtype:
            raise InvalidArgumentError(
                f"{name} holds {_arrays.NAMES[view.dtype]}, "
                f"but the other array holds {_arrays.NAMES[self.dtype]}"
            )
        self.dtype = view.dtype
        self._views.append(view)
        return view

    def _one_a_rank(self, name: str, given: Sequence[int] | None) -> list[int]:
        numbers = [] if given is None else [operator.index(number) for number in given]
        if len(numbers) != self._group.size or min(numbers) < 0:
            raise InvalidArgumentError(
                f"{name} must be {self._group.size} numbers of 0 or more, not {given}"
            )
        return numbers
