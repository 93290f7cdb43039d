"""Finds or compiles a framework's C++ shim, which fits only one version of that framework."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import platform
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ._errors import BuildError
from ._files import include_dir, library_path

COMPILERS = ("c++", "g++", "clang++")
FLAGS = ("-std=c++20", "-O1", "-fPIC", "-shared", "-fvisibility=hidden", "-s")
LINES_OF_OUTPUT = 30

# What the wheel brought, and what `python -m convoke.build` has added.
READY = Path(__file__).parent / "backends"


@dataclass(frozen=True)
class Shim:
    """A shared library made of the folder `sources`. It needs libconvoke.so.1."""

    framework: str
    version: str
    sources: Path
    headers: Path  # the framework's
    flags: Sequence[str] = ()
    libraries: Sequence[Path] = ()
    # Headers in which a vendor's build may differ from the release that it is named after.
    hashed_headers: Sequence[str] = ()

    def __str__(self) -> str:
        return f"Convoke's backend for {self.framework} {self.version}"

    @functools.cached_property
    def file_name(self) -> str:
        """It depends on no path, so the framework and this package may both be moved."""
        digest = hashlib.sha256(repr([platform.machine(), *FLAGS, *self.flags]).encode())
        own = *sorted(self.sources.glob("*.[ch]pp")), include_dir() / "convoke.h"
        theirs = (self.headers / name for name in self.hashed_headers)
        for file in *own, *filter(Path.exists, theirs):
            digest.update(file.read_bytes())
        return f"{self.framework}-{self.version}-{digest.hexdigest()[:16]}.so"

    def find(self) -> Path | None:
        """The library, if it needs no compiling."""
        if os.path.exists(ready := READY / self.file_name):
            return ready
        if os.path.exists(cached := _cache_in_home() / self.file_name) and cached.is_absolute():
            return cached  # looked for here too, since _cache() skips a read-only home
        return cached if (cached := _cache() / self.file_name).exists() else None

    def provide(self) -> Path:
        """The library, which is first compiled into the user's cache if need be."""
        if found := self.find():
            return found
        command, library = self._command(), _cache() / self.file_name
        with library.with_suffix(".lock").open("w") as lock:
            # Where the file system has no locks, each rank builds its own copy.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                print(f"Compiling {self}, once, into {library.parent}", file=sys.stderr, flush=True)
                self._compile(command, library)
        return library

    def load(self) -> ctypes.CDLL:
        ctypes.CDLL(str(library_path()))
        return ctypes.CDLL(str(self.provide()))

    def install(self) -> Path:
        """Compiles the library beside the package, for every user, unless it is there."""
        library = READY / self.file_name
        try:
            if not READY.exists():
                READY.mkdir()
                READY.chmod(0o755)  # whatever the umask
            if not library.exists():
                self._compile(self._command(), library)
        except OSError as error:
            raise BuildError(
                f"{self} cannot be put in {READY}: {error}. Run this as the package's owner."
            ) from error
        return library

    def _command(self) -> list[str]:
        chosen = shlex.split(os.environ.get("CXX", ""))
        for compiler in [chosen] if chosen else [[name] for name in COMPILERS]:
            if shutil.which(compiler[0]):
                includes = f"-isystem{self.headers}", f"-I{include_dir()}"
                return [*compiler, *FLAGS, *self.flags, *includes]
        missing = f"CXX names {chosen[0]}, which was not found" if chosen else "none is on PATH"
        raise BuildError(
            f"{self} is not built yet, and that takes a C++20 compiler, but {missing}. "
            "Install one (apt install g++), or name one in CXX. To build it once for every user, "
            "run: python -m convoke.build"
        )

    def _compile(self, command: list[str], library: Path) -> None:
        """The sources are compiled as one, since a framework's headers take most of the time."""
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            whole, output = Path(folder, "whole.cpp"), Path(folder, "shim.so")
            parts = sorted(self.sources.absolute().glob("*.cpp"))
            whole.write_text("".join(f'#include "{part}"\n' for part in parts))
            files = whole, "-o", output, library_path(), *self.libraries
            command = [*command, *map(str, files), *shlex.split(os.environ.get("LDLIBS", ""))]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if result.returncode != 0:
                lines = result.stderr.splitlines()[:LINES_OF_OUTPUT]
                raise BuildError(
                    "\n".join([f"{self} did not compile:", shlex.join(command), *lines])
                )
            output.chmod(0o755)
            output.replace(library)  # no rank ever sees half a file


def _cache_in_home() -> Path:
    """The cache under the user's home, or a relative path if there is no home.

    It is named after the C library, since hosts that share a home may have different ones.
    """
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(own, "convoke", "shims", "".join(platform.libc_ver()))


def _cache() -> Path:
    """A folder that this user can write to."""
    folder = _cache_in_home()
    with contextlib.suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return _private_temporary_folder()


def _private_temporary_folder() -> Path:
    """Code is loaded from it, so nobody else may have been able to write there."""
    try:
        folder = Path(tempfile.gettempdir(), f"convoke-shims-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not is_open:
            return folder
        problem = f"{folder} is not this user's alone"
    except OSError as error:
        problem = str(error)
    raise BuildError(
        f"Convoke has nowhere to compile a backend: this user cannot write to a home, and "
        f"{problem}. Set XDG_CACHE_HOME to a folder that you can write to."
    )
