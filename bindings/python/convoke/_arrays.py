"""Finds the memory behind a NumPy array, a buffer or a DLPack tensor."""

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import InvalidArgumentError, UnsupportedError

# In the order of convoke_dtype, each with DLPack's type code and bits.
_DLPACK_TYPES = {
    "int8": (0, 8),
    "int16": (0, 16),
    "int32": (0, 32),
    "int64": (0, 64),
    "uint8": (1, 8),
    "uint16": (1, 16),
    "uint32": (1, 32),
    "uint64": (1, 64),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "float16": (2, 16),
    "bfloat16": (4, 16),
    "float32": (2, 32),
    "float64": (2, 64),
    "complex64": (5, 64),
    "complex128": (5, 128),
}
NAMES = dict(enumerate(_DLPACK_TYPES, start=1))
ITEM_SIZES = {number: _DLPACK_TYPES[name][1] // 8 for number, name in NAMES.items()}
_BY_NAME = {name: number for number, name in NAMES.items()}
_BY_DLPACK_TYPE = {_DLPACK_TYPES[name]: number for number, name in NAMES.items()}

_DLPACK_HOST_DEVICES = (1, 3)  # ordinary and pinned
_DLPACK_GPU_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
LEGACY_STREAM = 1  # DLPack's number for the default stream, since it forbids 0


class View(NamedTuple):
    """Contiguous elements, which stay in place while `owner` lives."""

    owner: object
    address: int
    length: int
    dtype: int
    on_device: bool = False


ABSENT = View(None, 0, 0, 0)


def view_of(array: Any, name: str, writable: bool, stream: int | None = None) -> View:
    """The producer of a GPU's array makes it ready on `stream`."""
    if isinstance(array, np.ndarray):
        return _view_of_numpy(array, name, writable)
    if isinstance(array, np.generic):
        return _view_of_numpy(np.frombuffer(array.tobytes(), array.dtype), name, writable)
    try:
        buffer = memoryview(array)
    except (TypeError, ValueError, BufferError):
        if hasattr(array, "__dlpack__"):
            return _view_of_dlpack(array, name, writable, stream)
        raise TypeError(
            f"{name} must be a NumPy array, or have the buffer protocol or DLPack, "
            f"which {type(array).__name__} lacks"
        ) from None
    return _view_of_numpy(np.asarray(buffer), name, writable)


@functools.cache
def number_of(dtype: np.dtype[Any]) -> int:
    if dtype.name not in _BY_NAME or not dtype.isnative:
        raise UnsupportedError(
            f"the type {dtype} is not supported; these are, in this machine's byte order: "
            + ", ".join(_BY_NAME)
        )
    return _BY_NAME[dtype.name]


def _view_of_numpy(array: np.ndarray[Any, Any], name: str, writable: bool) -> View:
    dtype = number_of(array.dtype)
    flags = array.flags
    if writable and not flags.writeable:
        raise InvalidArgumentError(f"{name} is read-only, but the call writes to it")
    if not (flags.c_contiguous and flags.aligned):
        if writable:
            raise InvalidArgumentError(
                f"{name} must be C-contiguous and aligned, since the call writes to it"
            )
        array = array.copy(order="C")
    return View(array, _native.address_of(array), array.size, dtype)


def _view_of_dlpack(array: Any, name: str, writable: bool, stream: int | None) -> View:
    device = array.__dlpack_device__()[0]
    on_device = device in _DLPACK_GPU_DEVICES
    if not on_device and device not in _DLPACK_HOST_DEVICES:
        raise UnsupportedError(f"{name} is on {device!r}, which Convoke cannot reach")
    capsule = _export(array, (stream or LEGACY_STREAM) if on_device else None)
    imported = _native.write_dlpack(capsule) if writable else _native.read_dlpack(capsule)
    if imported is None:
        raise InvalidArgumentError(f"{name} must be C-contiguous{' and writable' * writable}")
    owner, address, length, code, bits = imported
    if (code, bits) not in _BY_DLPACK_TYPE:
        raise UnsupportedError(f"{name} has DLPack's type {code} of {bits} bits: not supported")
    return View(owner, address, length, _BY_DLPACK_TYPE[code, bits], on_device)


def _export(array: Any, stream: int | None) -> object:
    # Only DLPack 1 tells of read-only arrays. Older producers do not know the keyword.
    with contextlib.suppress(TypeError):
        return array.__dlpack__(stream=stream, max_version=(1, 1))
    return array.__dlpack__(stream=stream)
