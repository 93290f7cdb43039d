"""Runs jobs of real processes on clusters made of network namespaces.

    from harness import ClusterTest, main, program

    class Example(ClusterTest):
        def test_two_hosts(self):
            a, b = self.cluster.add_hosts(2)
            self.cluster.launch([program("collectives")], [a, a, b]).check()

    if __name__ == "__main__":
        main()

One convoke_add_cluster_test line in CMakeLists.txt hands such a file to CTest. A test that gives
any link a round trip lists `delay_line` under PROGRAMS there.
"""

import os
import re
import subprocess
import unittest
from pathlib import Path

from .cluster import Cluster
from .host import Host, Traffic
from .network import Link, Network
from .process import Job, Process, program
from .sandbox import main

__all__ = [
    "CACHE",
    "SANITIZED",
    "SOAK",
    "Cluster",
    "ClusterTest",
    "Host",
    "Job",
    "Link",
    "Network",
    "Process",
    "Traffic",
    "main",
    "program",
    "system_libfabric",
]

# Where scripts/needs puts what it fetches.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convoke"
SANITIZED = bool(os.environ.get("SANITIZERS"))
SOAK = os.environ.get("SOAK") == "1"


def system_libfabric() -> Path:
    libraries = subprocess.check_output(["ldconfig", "-p"], text=True)
    return Path(re.findall(r"libfabric\.so\.1 .*=> (.*)", libraries)[0])


class ClusterTest(unittest.TestCase):
    """Gives each test an empty cluster, and afterwards ends all that ran on it."""

    def setUp(self) -> None:
        self.cluster = Cluster()
        self.addCleanup(self.cluster.close)
