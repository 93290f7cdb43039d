"""What the libfabric tests share: a choice of library and provider, and jobs that run on it."""

import re
import sys
from pathlib import Path

from harness import CACHE, ClusterTest, program

sys.path.append(str(Path(__file__).parents[1] / "failures"))

LIBFABRIC_2 = CACHE / "libfabric" / "lib"


class FabricTest(ClusterTest):
    library = None  # a folder, or else the system's
    version = r"\d+"
    tcp = "tcp;ofi_rxm"

    def settings(self, provider=None, **more):
        """Allows no other transport, so nothing falls back unnoticed."""
        env = {"CONVOKE_TRANSPORTS": "fabric", "FI_PROVIDER": provider or self.tcp}
        env["CONVOKE_ENCRYPTION"] = "off"  # which a software provider needs between hosts
        if self.library is not None:
            env["LD_LIBRARY_PATH"] = self.library
        return {**env, "TEST_TRANSPORTS": "fabric", **more}

    def add_host(self):
        """The shm provider leaves files behind if it is killed."""
        host = self.cluster.add_host()
        host.shell("mount -t tmpfs tmpfs /dev/shm")
        return host

    def run_cases(self, name, env, *arguments):
        output = self.add_host().start([program(name), *arguments], env).check()
        self.assertIn("All tests passed", output)

    def run_collectives(self, size, env, provider, *arguments):
        """Returns the bytes that crossed the host's loopback interface."""
        host = self.add_host()
        command = [program("collectives"), *arguments]
        for output in self.cluster.launch(
            command, [host] * size, {**env, "CONVOKE_LOG": "debug"}
        ).check():
            self.assertRegex(output, r"passed: shm 0, tcp 0\b")
            self.assertEqual(set(re.findall(r"reaches rank \d+ over (\w+)", output)), {"fabric"})
            self.assertRegex(output, rf"libfabric {self.version}\.\d+, provider {provider}[,;]")
            self.assertNotIn("warning", output)
        return host.traffic("lo").sent
