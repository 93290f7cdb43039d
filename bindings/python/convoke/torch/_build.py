"""Builds the C++ backend for the PyTorch that is installed."""

import sys
from pathlib import Path

import torch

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
