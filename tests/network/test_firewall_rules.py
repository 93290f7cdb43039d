"""Runs the cases of firewall.cpp where they may make namespaces and set nftables rules."""

from harness import ClusterTest, main, program


class FirewallRules(ClusterTest):
    def test_hidden_cases(self):
        process = self.cluster.add_host().start([program("test_network"), "[firewall]"])
        self.assertIn("All tests passed", process.check())


if __name__ == "__main__":
    main()
