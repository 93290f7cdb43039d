"""Memory that is quicker to send from."""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _native
from ._errors import InvalidArgumentError

_HOST, _PINNED = 1, 2


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike = np.float64, *, pinned: bool = False
) -> NDArray[Any]:
    """An array that other ranks on this host use in place, which saves copies.

    A forked child shares it too. `pinned` memory is locked by the GPU's driver.
    """
    element = np.dtype(dtype)
    _arrays.number_of(element)
    extents = [int(extent) for extent in np.atleast_1d(shape)]
    size = math.prod(extents) * element.itemsize
    if min(extents, default=0) < 0 or size > sys.maxsize:
        raise InvalidArgumentError(f"no array can have the shape {shape}")
    if size == 0:
        return np.zeros(shape, element)
    return _native.allocate(_PINNED if pinned else _HOST, size).view(element).reshape(shape)


@contextlib.contextmanager
def registered(array: object) -> Iterator[None]:
    """Lets RDMA transports pin a contiguous, writable array once, instead of in every call."""
    view = _arrays.view_of(array, "array", writable=True)
    registration = _native.register(view.address, view.length * _arrays.ITEM_SIZES[view.dtype])
    try:
        yield
    finally:
        del registration
