"""One exception for each status of the C ABI."""

from collections.abc import Iterable


class Error(Exception):
    """Any of Convoke's failures. `ranks_at_fault` is ascending, and may be empty."""

    ranks_at_fault: tuple[int, ...] = ()


class InvalidArgumentError(Error, ValueError):
    """A bad argument or setting. No array was written."""


class UnsupportedError(Error):
    """Well formed, but this type, build, machine or version of a framework lacks it."""


class TimeoutError(Error):
    """A rank missed the deadline. Python's own TimeoutError only means "still pending"."""


class PeerLostError(Error):
    """A rank died, left or fell silent."""


class MismatchError(Error):
    """Ranks made different calls, or hold different settings."""


class AbortedError(Error):
    """A rank aborted the communicator."""


class ExcludedError(Error):
    """A shrink or an agreement went on without this rank."""


class SystemFailureError(Error):
    """The operating system, a store or a callback failed."""


class BuildError(Error):
    """The C++ part of a framework's backend could not be compiled."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: UnsupportedError,
    3: TimeoutError,
    4: PeerLostError,
    5: MismatchError,
    6: AbortedError,
    7: ExcludedError,
    8: SystemFailureError,
}


def from_status(status: int, message: bytes, ranks_at_fault: Iterable[int]) -> Error:
    error = _BY_STATUS.get(status, Error)(message.decode(errors="replace"))
    error.ranks_at_fault = tuple(ranks_at_fault)
    return error
