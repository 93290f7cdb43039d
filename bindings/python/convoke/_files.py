"""Where the C library lies, for programs that build against it."""

from pathlib import Path


def library_path() -> Path:
    """The package's libconvoke.so.1."""
    return Path(__file__).parent / "lib" / "libconvoke.so.1"


def include_dir() -> Path:
    """The folder that holds convoke.h."""
    return Path(__file__).parent / "include"
