"""What the tests of installation share."""

import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent.parent
BUILD = Path(os.environ["BUILD"])
VERSION, CMAKE, CC, CXX = (os.environ[name] for name in ("VERSION", "CMAKE", "CC", "CXX"))

os.environ["CONVOKE_INTERFACES"] = "lo"


def run(*command, stdin_text="", **variables):
    result = subprocess.run(
        command, env=os.environ | variables, input=stdin_text, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def scratch(test_class):
    """A folder that lasts as long as the class's tests."""
    folder = tempfile.TemporaryDirectory()
    test_class.addClassCleanup(folder.cleanup)
    return Path(folder.name).resolve()


def install_and_move(work):
    run(CMAKE, "--install", BUILD, "--prefix", work / "first")
    return (work / "first").rename(work / "moved")


def pkg_config(prefix, *options):
    path = str(prefix / "lib/pkgconfig")
    return run("pkg-config", *options, "convoke", PKG_CONFIG_PATH=path).split()


def installed_files():
    """What a prefix should hold, beside the CMake package."""
    return {
        "bin/convoke",
        "include/convoke.h",
        "include/convoke.hpp",
        "include/convoke/buffer.hpp",
        "include/convoke/communicator.hpp",
        "include/convoke/error.hpp",
        "include/convoke/job_status.hpp",
        "include/convoke/log.hpp",
        "include/convoke/operator.hpp",
        "include/convoke/request.hpp",
        "include/convoke/store.hpp",
        "include/convoke/topology.hpp",
        "lib/convoke/nccl/libnccl.so",
        "lib/convoke/nccl/libnccl.so.2",
        "lib/libconvoke.a",
        "lib/libconvoke.so",
        "lib/libconvoke.so.1",
        f"lib/libconvoke.so.1.{VERSION}",
        "lib/pkgconfig/convoke-shared.pc",
        "lib/pkgconfig/convoke.pc",
        "share/doc/convoke/copyright",
    }


def files_in(prefix):
    names = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    return {name for name in names if not name.startswith("lib/cmake/Convoke/")}
