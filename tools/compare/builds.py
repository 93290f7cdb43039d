"""Installs the peers, and builds the timing loop against each library."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from . import CompareError

ROOT = Path(__file__).resolve().parents[2]
SOURCES = Path(__file__).resolve().parent / "loop"
RELEASE = ROOT / "build" / "release"
OUTPUT = ROOT / "build" / "compare"
PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convoke" / "peers"
CONDA_PACKAGES = {"openmpi": ("openmpi=5", "ucx", "ucc"), "mpich": ("mpich=5",)}


def execute(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise CompareError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def mpi_prefix(name: str) -> Path:
    prefix = PEERS / name
    if not (prefix / "bin" / "mpiexec").exists():
        if shutil.which("micromamba") is None:
            raise CompareError(
                f"{name} comes from conda-forge: put micromamba on PATH, "
                "or choose other --contestants"
            )
        print(f"Installing {name} into {prefix}", file=sys.stderr)
        packages = CONDA_PACKAGES[name]
        execute("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


@cache
def compile_object(source: str, name: str, *flags: str) -> Path:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    target = OUTPUT / f"{name}.o"
    compiler = ("ccache", "c++") if shutil.which("ccache") else ("c++",)
    # -O3 vectorises Gloo's sum, which is a template in its headers.
    execute(*compiler, "-std=c++20", "-O3", *flags, "-c", SOURCES / source, "-o", target)
    return target


@cache
def build_loop(
    name: str,
    source: str,
    library: str,
    include: Path,
    lib: Path | None,
    main: str = "loop",
    flags: tuple[str, ...] = (),
) -> Path:
    target = OUTPUT / (name if main == "loop" else f"{name}-{main}")
    objects = (
        compile_object(f"{main}.cpp", main),
        compile_object(source, name, f"-I{include}", *flags),
    )
    search = (f"-L{lib}", f"-Wl,-rpath,{lib}") if lib else ()
    execute("c++", *objects, *search, f"-l{library}", "-pthread", "-o", target)
    return target


def convoke_loop(name: str, lib: Path, main: str = "loop") -> Path:
    return build_loop(name, "convoke.cpp", "convoke", ROOT / "bindings" / "c", lib, main)


def mpi_loop(name: str, main: str = "loop") -> Path:
    prefix = mpi_prefix(name)
    return build_loop(name, "mpi.cpp", "mpi", prefix / "include", prefix / "lib", main)


def bare_loop(main: str = "loop") -> Path:
    return build_loop("bare", "bare.cpp", "rt", SOURCES, None, main, flags=("-march=native",))


def gloo_loop(main: str = "loop") -> Path:
    return build_loop("gloo", "gloo.cpp", "gloo", SOURCES, None, main)


@cache
def baseline_library(path_or_revision: str) -> Path:
    """The folder that holds another build's libconvoke.so."""
    path = Path(path_or_revision).resolve()
    for folder in (path, path / "lib", path / "build" / "release"):
        if (folder / "libconvoke.so").exists():
            return folder
    try:
        commit = execute(
            "git", "-C", ROOT, "rev-parse", "--verify", f"{path_or_revision}^{{commit}}"
        )
    except CompareError:
        raise CompareError(
            f"--baseline {path_or_revision} is neither a git revision nor a folder with "
            "libconvoke.so in it, in lib/ or in build/release/"
        ) from None
    return build_commit(commit)


def build_commit(commit: str) -> Path:
    source = OUTPUT / f"source-{commit[:12]}"
    build = source / "build" / "release"
    if not (build / "libconvoke.so").exists():
        print(f"Building the baseline, {commit[:12]}", file=sys.stderr)
        source.mkdir(parents=True, exist_ok=True)
        execute("git", "-C", ROOT, "archive", "-o", source / "source.tar", commit)
        execute("tar", "-C", source, "-xf", source / "source.tar")
        cached = ("env", f"CCACHE_BASEDIR={source}")
        execute(*cached, "cmake", "-S", source, "--preset", "release", "-DBUILD_TESTING=OFF")
        execute(*cached, "cmake", "--build", build, "--target", "convoke")
    return build
