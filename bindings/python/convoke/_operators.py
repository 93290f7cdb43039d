"""The ways to combine elements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _native
from ._callbacks import CallbackErrors
from ._errors import InvalidArgumentError

# In the order of the C ABI's numbers.
BuiltIn: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "band", "bor", "bxor"]
Combine: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], Any]
_NUMBERS = {name: number for number, name in enumerate(get_args(BuiltIn), start=1)}


@dataclass(frozen=True, eq=False)
class Operator:
    """A reduction that belongs to one communicator. It lasts until that closes, or `close`."""

    _comm: _native.Comm
    _number: int

    def close(self) -> None:
        """Frees the operator. Calls already made with it carry on."""
        _native.destroy_operator(self._comm, self._number)


Op: TypeAlias = BuiltIn | Operator


def number_of(op: Op, comm: _native.Comm) -> int:
    if isinstance(op, Operator):
        if op._comm is not comm:
            raise InvalidArgumentError("op was made by another communicator")
        return op._number
    if op not in _NUMBERS:
        raise InvalidArgumentError(f"op is {op!r}, not an Operator or one of {', '.join(_NUMBERS)}")
    return _NUMBERS[op]


def over_bytes(
    combine: Combine, errors: CallbackErrors
) -> Callable[[memoryview, memoryview, memoryview, int], None]:
    def callback(left: memoryview, right: memoryview, out: memoryview, dtype: int) -> None:
        with errors.capturing():
            name = _arrays.NAMES[dtype]
            # These are copies, since the function or its traceback may keep them after the library
            # has reused its buffers.
            operands = [np.frombuffer(side, name).copy() for side in (left, right)]
            result = combine(*operands)
            np.frombuffer(out, name)[:] = result

    return callback
