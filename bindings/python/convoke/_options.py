"""The keywords that every operation takes."""

import math
from typing import TypedDict

from . import _native
from ._errors import InvalidArgumentError

_STREAM, _EXACT, _AFTER_STREAM = 1, 2, 4
_LONGEST_MILLISECONDS = 2**62
DEFAULTS: "_native.Options" = (0, 0, None, 0)


class Options(TypedDict, total=False):
    """The keywords that every operation takes."""

    timeout: float | None
    """The deadline in seconds, or math.inf. Missing it fails the communicator."""
    algorithm: str | None
    """An algorithm's name, the same on every rank."""
    exact: bool
    """Reduces in rank order, whatever CONVOKE_EXACT says."""
    stream: int | None
    """The handle of a GPU's stream to order the call on. All but recv then return at once."""


def milliseconds(seconds: float) -> int:
    if not seconds >= 0:
        raise InvalidArgumentError(f"timeout must be 0 or more seconds, not {seconds}")
    return math.ceil(min(seconds * 1000, _LONGEST_MILLISECONDS))


def lower(options: Options, on_device: bool = False) -> "_native.Options":
    if not options and not on_device:
        return DEFAULTS
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    timeout, stream = options.get("timeout"), options.get("stream")
    flags = _EXACT if options.get("exact") else 0
    if stream is not None:
        flags |= _STREAM
    elif on_device:
        flags |= _AFTER_STREAM  # the default one, on which the arrays become ready
    timeout_ms = 0 if timeout is None else max(milliseconds(timeout), 1)
    return flags, timeout_ms, options.get("algorithm"), stream or 0
