"""Which pairs are encrypted, as the tool tells it, and how such a pair ends."""

import json
import sys
from pathlib import Path

from harness import ClusterTest, main, program

BENCH = "bench -c alltoall -b 1M -e 1M --iterations 1"
PROBE = "probe --seconds 0.05"


class EncryptedPairs(ClusterTest):
    def setUp(self):
        super().setUp()
        self.cluster.add_network(mbits=200)
        self.hosts = self.cluster.add_hosts(2)

    def tool(self, arguments, encryption):
        """Ranks 0 and 2 share a host, and use TCP all the same."""
        command = [program("convoke_tool"), *arguments.split()]
        env = {"CONVOKE_ENCRYPTION": encryption, "CONVOKE_TRANSPORTS": "tcp"}
        return self.cluster.launch(command, [*self.hosts, self.hosts[0]], env).check()[0]

    def test_bench(self):
        for encryption, pairs in (("auto", 2), ("always", 2), ("off", 0)):
            report = json.loads(self.tool(f"{BENCH} --json", encryption))
            self.assertEqual((report["encrypted_pairs"], report["pairs_between_hosts"]), (pairs, 2))
        self.assertRegex(self.tool(BENCH, "auto"), r"Encrypted +: 2 of 2 pairs between hosts")

    def test_probe(self):
        for encryption, pairs in (("auto", [[0, 1], [1, 2]]), ("off", [])):
            links = json.loads(self.tool(f"{PROBE} --json", encryption))["links"]
            self.assertEqual([link["ranks"] for link in links if link["encrypted"]], pairs)
        output = self.tool(PROBE, "auto")
        self.assertRegex(output, r"0 \(node-0\) +- +tcp\+tls +tcp\n")
        self.assertIn("Encrypted: 2 of 2 pairs between hosts.", output)

    def test_python_may_start_libssl_and_exit_during_a_call(self):
        script = Path(__file__).parent / "programs" / "exit_from_python.py"
        for _ in range(3):
            self.cluster.launch(
                [sys.executable, str(script), program("convoke")], self.hosts
            ).check()


if __name__ == "__main__":
    main()
