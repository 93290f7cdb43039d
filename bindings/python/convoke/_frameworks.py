"""The shim that each framework needs. Nothing here imports a framework."""

import re
import sys
from pathlib import Path

from ._errors import UnsupportedError
from ._shims import Shim

TESTED_TORCH = ("2.9", "2.10", "2.11", "2.12", "2.13", "2.14", "2.15", "2.16")

# The JAX backend reads XLA's programs, so an unknown version might be misread.
OLDEST_JAX, TOO_NEW_JAX = (0, 10, 2), (0, 13)

_PACKAGE = Path(__file__).parent
_C10D_HEADERS = "Backend", "ProcessGroup", "Store", "Types", "Work"


def torch_shim(root: Path, version: str) -> Shim:
    """For the PyTorch in the folder `root`, which may be newer than any tested."""
    check_torch_version(version)
    # conda keeps the headers in its environment's own folder.
    is_whole = (root / "include" / "ATen").is_dir()
    return Shim(
        "PyTorch",
        _without_variant(version),
        _PACKAGE / "torch" / "shim",
        headers=root / "include" if is_whole else Path(sys.prefix, "include"),
        flags=["-DNDEBUG"],  # as in PyTorch's own build: some of its classes' layouts depend on it
        libraries=[root / "lib" / name for name in ("libtorch_cpu.so", "libc10.so")],
        hashed_headers=[f"torch/csrc/distributed/c10d/{name}.hpp" for name in _C10D_HEADERS],
    )


def jaxlib_shim(root: Path, version: str) -> Shim:
    check_jax_version("jaxlib", version)
    return Shim("jaxlib", version, _PACKAGE / "jax", headers=root / "include", flags=["-pthread"])


def check_torch_version(version: str) -> None:
    if _numbers(version) < _numbers(TESTED_TORCH[0]):
        raise UnsupportedError(
            f"Convoke supports PyTorch {TESTED_TORCH[0]} and later, but this is {version}"
        )


def check_jax_version(package: str, version: str) -> None:
    if not OLDEST_JAX <= _numbers(version) < TOO_NEW_JAX:
        raise UnsupportedError(f"Convoke supports {package} 0.10.2 to 0.12, but this is {version}")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def _without_variant(version: str) -> str:
    """One shim fits 2.16.0+cpu and 2.16.0+cu130, but 2.17.0a0+git1f2e3d names its own source."""
    release, _, _ = version.partition("+")
    return release if re.fullmatch(r"[\d.]+", release) else version
