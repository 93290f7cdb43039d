"""Builds the C++ backend for the PyTorch that is installed, and makes instances of it."""

import atexit
import ctypes
import functools
import sys
import uuid
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from .. import _shims
from .._errors import UnsupportedError

SUPPORTED_VERSIONS = ("2.13", "2.14", "2.15", "2.16")


def build() -> Path:
    """Compiles the backend unless it is cached, as its first use does. Gives the file."""
    version = str(torch.__version__)
    if ".".join(version.split(".")[:2]) not in SUPPORTED_VERSIONS:
        raise UnsupportedError(
            f"Convoke supports PyTorch {', '.join(SUPPORTED_VERSIONS)}, but this is {version}"
        )
    root = Path(torch.__file__).parent
    # conda keeps the headers in its environment's own folder.
    headers = (
        root / "include" if (root / "include" / "ATen").is_dir() else Path(sys.prefix, "include")
    )
    flags = [
        f"-isystem{headers}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        "-DNDEBUG",  # as in PyTorch's own build: some of its classes' layouts depend on it
    ]
    libraries = [str(root / "lib" / name) for name in ("libtorch_cpu.so", "libc10.so")]
    return _shims.build("PyTorch", version, Path(__file__).parent / "shim", flags, libraries)


@functools.cache
def _shim() -> ctypes.CDLL:
    shim = ctypes.CDLL(str(build()))
    shim.convoke_torch_attach.restype = ctypes.c_char_p
    atexit.register(shim.convoke_torch_finish_jobs)
    return shim


def create(group: Any) -> Any:
    """The backend for a group that PyTorch describes.

    A ProcessGroup carries the store to C++ and the backend back, found by name in PyTorch's
    registry. The shim thus needs neither Python's headers nor PyTorch's exact pybind11.
    """
    shim = _shim()
    c10d = torch._C._distributed_c10d
    carrier = dist.ProcessGroup(group.store, group.group_rank, group.group_size)
    name = f"convoke-{uuid.uuid4()}"
    ranks = group.global_ranks_in_group
    c10d._register_process_group(name, carrier)
    try:
        problem = shim.convoke_torch_attach(
            name.encode(),
            ctypes.c_int64(group.timeout // timedelta(milliseconds=1)),
            (ctypes.c_uint64 * len(ranks))(*ranks),
            ctypes.c_size_t(len(ranks)),
        )
    finally:
        c10d._unregister_process_group(name)
    if problem is not None:
        raise dist.DistBackendError(problem.decode(errors="replace"))
    return carrier._get_backend(torch.device("cpu"))
