"""`convoke probe` on shaped links. The slow one has a twentieth of the others' speed, and the line
is drawn at a fifth, so that a busy machine can blur neither side of it."""

import json
import os
import re
import xml.etree.ElementTree as xml

from harness import ClusterTest, main, program

FAST, SLOW = 100, 5  # Mbit/s


class SlowLinks(ClusterTest):
    def setUp(self):
        super().setUp()
        self.network = self.cluster.add_network(mbits=FAST)

    def probe(self, placement, *arguments, status=0):
        command = [program("convoke_tool"), "probe", "--threshold", "0.2", *map(str, arguments)]
        # Ranks that share cores are not judged on latency, which a busy machine makes up.
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        job = self.cluster.launch(["taskset", "-c", cpus, *command], placement)
        self.assertEqual(job.wait(), [status] * len(placement), job.report())
        return job[0].output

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
        self.assertEqual(
            survey["slow_hosts"], [{"host": 2, "host_name": "node-2", "direction": "both"}], survey
        )
        self.assertEqual(survey["slow_links"], [], survey)

    def test_it_names_the_direction_and_explains_its_mark(self):
        hosts = self.cluster.add_hosts(3)
        hosts[1].shape("eth0", SLOW)
        picture = self.cluster.folder / "links.svg"
        output = self.probe(hosts, "--check", "--svg", picture, status=1)
        self.assertIn("Slow host: node-1 sends slowly, but receives well: ", output)
        self.assertRegex(output, r"1 \(node-1\) +\*[\d.]+ +- +\*[\d.]+\n")
        self.assertEqual(len(re.findall(r"\*\d", output)), 2, output)
        self.assertIn("\n*  slow, from the row's rank to the column's\n", output)
        words = list(xml.parse(picture).getroot().itertext())
        self.assertIn("slow, from the row's rank to the column's", words[words.index("Legend") :])

    def test_it_names_the_slow_one_of_two_interfaces(self):
        hosts = self.cluster.add_hosts(3)
        second = self.cluster.add_network(mbits=FAST)
        for host in hosts:
            second.attach(host)
        self.assertIn("No link is slow", self.probe(hosts, "--check"))
        second.shape(hosts[2], SLOW)
        output = self.probe(hosts, "--check", status=1)
        self.assertEqual(
            re.findall(r"^Slow (\w+: \w+ of [\w-]+|.*)", output, re.MULTILINE),
            ["interface: eth1 of node-2"],
            output,
        )

    def check_cut_between_node_1_and_node_2(self, placement, one, other):
        one.nft(f"""table inet cut {{
            chain input {{ type filter hook input priority 0; ip saddr {other.ipv4} drop; }}
        }}""")
        output = self.probe(placement, "--check", "--one-per-host", status=1)
        found = re.findall(r"^Unreachable: (.*) cannot connect", output, re.MULTILINE)
        self.assertEqual(found, ["node-1 and node-2"], output)
        self.assertRegex(output, r"\(node-1\) +[\d.]+ +- +x.*\n.*\(node-2\) +[\d.]+ +x +-")
        self.assertIn("\nx  the two hosts cannot reach each other\n", output)

    def test_it_marks_the_pair_that_cannot_connect_and_measures_the_rest(self):
        hosts = self.cluster.add_hosts(4)
        self.check_cut_between_node_1_and_node_2(hosts, hosts[1], hosts[2])

    def test_so_it_does_if_the_usual_start_up_tree_would_need_that_pair(self):
        a, b, c = self.cluster.add_hosts(3)
        self.check_cut_between_node_1_and_node_2([a, a, b, b, c, c], b, c)


if __name__ == "__main__":
    main()
