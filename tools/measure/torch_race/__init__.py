"""Starts the ranks of a benchmark that sets Convoke beside Gloo under PyTorch."""

import argparse
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SET_UP = """
source scripts/common.sh && source scripts/python.sh
configure_python_package release
cmake --build build/release --target convoke_python >&2
echo "${1:-$(torch_python)}"
"""


def main(description: str, module: str, size: int) -> None:
    """Each rank runs `race` of this package's `module`, in a Python that has PyTorch."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--python", help="one that has PyTorch; default: the tests' own")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median is shown")
    parser.add_argument("--set-up", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if not arguments.set_up:
        root = Path(__file__).resolve().parents[3]
        command = ["bash", "-c", SET_UP, "set-up", arguments.python or ""]
        python = subprocess.check_output(command, cwd=root, text=True).strip()
        os.environ["PYTHONPATH"] = f"{root}/build/release/python"
        os.execvp(python, [python, sys.argv[0], "--set-up", f"--rounds={arguments.rounds}"])

    os.environ.update(CONVOKE_INTERFACES="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    os.environ["CONVOKE_REPLACE_GLOO"] = "0"
    race = importlib.import_module(f".{module}", __name__).race
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=race, args=(rank, size, folder, arguments.rounds))
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))
