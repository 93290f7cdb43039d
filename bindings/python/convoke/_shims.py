"""Compiles a framework's C++ shim on first use, against the version that is installed then."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ._errors import BuildError
from ._files import include_dir, library_path

COMPILERS = ("c++", "g++", "clang++")
FLAGS = ("-std=c++20", "-O1", "-fPIC", "-shared", "-fvisibility=hidden")
LINES_OF_OUTPUT = 30


def build(
    framework: str, version: str, sources: Path, flags: Sequence[str], libraries: Sequence[str] = ()
) -> Path:
    """The shared library made of the folder `sources`, from the cache if it is there.

    Its *.cpp files are compiled as one, since a framework's headers take most of the time.
    The library needs libconvoke.so.1, which this loads.
    """
    ctypes.CDLL(str(library_path()))
    key = _fingerprint(sources, [*FLAGS, *flags, *libraries])
    shim = _cache() / f"{framework}-{version}-{key}.so"
    if shim.exists():
        return shim

    purpose = f"Convoke's backend for {framework} {version}"
    command = [*_compiler(purpose), *FLAGS, *flags, f"-I{include_dir()}"]
    try:
        shim.parent.mkdir(parents=True, exist_ok=True)
        with shim.with_suffix(".lock").open("w") as lock:
            # Where the file system has no locks, each rank builds its own copy.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not shim.exists():
                print(f"Compiling {purpose}, once, into {shim.parent}", file=sys.stderr, flush=True)
                _compile(purpose, command, sources, [str(library_path()), *libraries], shim)
    except OSError as error:
        raise BuildError(
            f"{purpose} cannot be built in {shim.parent}: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return shim


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convoke" / "shims"


def _fingerprint(sources: Path, arguments: Sequence[str]) -> str:
    digest = hashlib.sha256(repr([platform.machine(), platform.libc_ver(), *arguments]).encode())
    for file in [*sorted(sources.glob("*.[ch]pp")), include_dir() / "convoke.h"]:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _compiler(purpose: str) -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    candidates = [chosen] if chosen else [[name] for name in COMPILERS]
    for command in candidates:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {chosen[0]}, which was not found" if chosen else "none is on PATH"
    raise BuildError(
        f"{purpose} is compiled on first use, which takes a C++20 compiler, but {missing}. "
        "Install one (apt install g++), or name one in CXX."
    )


def _compile(
    purpose: str, command: list[str], sources: Path, libraries: list[str], shim: Path
) -> None:
    with tempfile.TemporaryDirectory(dir=shim.parent) as folder:
        whole, output = Path(folder, "whole.cpp"), Path(folder, "shim.so")
        parts = sorted(sources.absolute().glob("*.cpp"))
        whole.write_text("".join(f'#include "{part}"\n' for part in parts))
        command = [*command, str(whole), "-o", str(output), *libraries]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            lines = result.stderr.splitlines()[:LINES_OF_OUTPUT]
            raise BuildError(
                "\n".join([f"{purpose} did not compile:", shlex.join(command), *lines])
            )
        output.replace(shim)  # no rank ever sees half a file
