"""Calls that are under way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from . import _native, _options
from ._group import Group

Result = TypeVar("Result")


@dataclass(frozen=True)
class Envelope:
    """What a receive got. `length` is in elements."""

    source: int
    tag: int
    length: int


class Request(Generic[Result]):
    """An asynchronous call. It goes on, and keeps its arrays, even if this is dropped."""

    def __init__(
        self, native: _native.Request, group: Group, owner: object, result: Callable[[], Result]
    ) -> None:
        self._native = native
        self._group = group
        self._owner = owner
        self._result = result

    def test(self) -> bool:
        """Whether the call has ended. Raises its error if it failed."""
        return self._wait(0)

    def wait(self, timeout: float = float("inf")) -> Result:
        """Waits for the call to end, and raises its error if it failed.

        Python's own TimeoutError after `timeout` seconds, or Ctrl-C, leaves the call pending.
        """
        if not self._wait(_options.milliseconds(timeout)):
            raise TimeoutError(f"the call is still pending after {timeout} s")
        return self._result()

    def _wait(self, milliseconds: int) -> bool:
        try:
            return self._group.callback_errors.wait(self._native, milliseconds)
        finally:
            self._group.pending.drop_if_ended(self._native)
