"""`convoke probe` on shaped links. The slow one has a twentieth of the others' speed, and the line
is drawn at a fifth, so that a busy machine can blur neither side of it."""

import json
import os
import re

from harness import ClusterTest, main, program

FAST, SLOW = 100, 5  # Mbit/s


class SlowLinks(ClusterTest):
    def setUp(self):
        super().setUp()
        self.network = self.cluster.add_network(mbits=FAST)

    def probe(self, placement, *arguments):
        command = [program("convoke_tool"), "probe", "--threshold", "0.2", *map(str, arguments)]
        # Ranks that share cores are not judged on latency, which a busy machine makes up.
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        return self.cluster.launch(["taskset", "-c", cpus, *command], placement).check()[0]

    def test_it_names_the_one_link_that_was_slowed(self):
        hosts = self.cluster.add_hosts(4)
        self.network.slow_pair(hosts[1], hosts[3], SLOW)
        output = self.probe(hosts)
        named = re.findall(r"^Slow (.*): [\d.]+ .bit/s by tcp", output, re.MULTILINE)
        self.assertEqual(named, ["link: node-1 (rank 1) and node-3 (rank 3)"], output)
        self.assertRegex(output, r"3 \(node-3\) +[\d.]+ +\*[\d.]+ +[\d.]+ +-\n")

    def test_it_names_the_one_host_that_was_slowed(self):
        hosts = self.cluster.add_hosts(3)
        self.network.shape(hosts[2], SLOW)
        survey = json.loads(self.probe(hosts, "--json"))
        self.assertEqual(survey["slow_hosts"], [{"host": 2, "host_name": "node-2"}], survey)
        self.assertEqual(survey["slow_links"], [], survey)


if __name__ == "__main__":
    main()
