"""The aarch64 build under qemu-user: alone, and in one job with x86-64 ranks."""

import os
import subprocess
from pathlib import Path

from harness import SOAK, ClusterTest, main, program

BUILD = Path(__file__).resolve().parents[2] / "build" / "arm" / "tests"


def emulated(path):
    libraries = Path(os.environ["ARM_ROOT"]) / "usr/lib/aarch64-linux-gnu"
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={libraries}"]
    return [*qemu, str(BUILD / path)]


def mixed(native, foreign, *arguments):
    """A command that runs the foreign program on odd ranks."""
    choice = 'if [ $((CONVOKE_RANK % 2)) = 0 ]; then exec "$0" {0}; else exec "$@" {0}; fi'
    return ["sh", "-c", choice.format(" ".join(arguments)), program(native), *emulated(foreign)]


class Arm(ClusterTest):
    def digests(self, command, placement, env=None):
        job = self.cluster.launch(command, placement, env)
        job.check()
        return {report["bits"] for report in job.expect(r"digest (?P<bits>\w{16})")}

    def test_the_kernels_match_the_reference(self):
        result = subprocess.run(emulated("reduce/test_reduce"), capture_output=True, text=True)
        self.assertIn("All tests passed", result.stdout, result.stderr)

    def test_the_collectives_pass_over_both_transports(self):
        a, b = self.cluster.add_hosts(2)
        command = [*emulated("abi/collectives"), *([] if SOAK else ["quick"])]
        job = self.cluster.launch(command, [a, a, b])
        job.check()
        first = job.expect(r"passed: shm (?P<shm>\d+), tcp (?P<tcp>\d+)")[0]
        self.assertGreater(min(int(first["shm"]), int(first["tcp"])), 0)

    def test_the_collectives_pass_in_a_mixed_job(self):
        a, b = self.cluster.add_hosts(2)
        self.cluster.launch(mixed("collectives", "abi/collectives", "quick"), [a, a, b]).check()

    def test_mixed_ranks_get_the_same_bits(self):
        a, b = self.cluster.add_hosts(2)
        self.assertEqual(len(self.digests(mixed("digest", "arm/digest"), [a, a, b, b])), 1)

    def test_exact_mode_matches_a_job_of_x86_ranks(self):
        a, b = self.cluster.add_hosts(2)
        exact = {"CONVOKE_EXACT": "1"}
        expected = self.digests([program("digest")], [a, a, a, a], exact)
        self.assertEqual(len(expected), 1)
        self.assertEqual(self.digests(mixed("digest", "arm/digest"), [a, a, b, b], exact), expected)


if __name__ == "__main__":
    main()
