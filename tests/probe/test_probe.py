"""`convoke probe`: what it reports, and the faults in a set-up that it warns of."""

import json
import os
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

from harness import ClusterTest, main, program

QUICK = ["--seconds", "0.01"]
ON_A_TERMINAL = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"


class ProbeTest(ClusterTest):
    def command(self, *arguments):
        return [program("convoke_tool"), "probe", *map(str, arguments)]

    def survey(self, placement, *arguments, prefix=(), env=None):
        command = [*prefix, *self.command("--json", *QUICK, *arguments)]
        first, *others = self.cluster.launch(command, placement, env).check()
        self.assertEqual("".join(others), "")
        return json.loads(first)


class Reports(ProbeTest):
    def test_each_pair_has_a_transport_a_latency_and_a_bandwidth(self):
        a, b = self.cluster.add_hosts(2)
        survey = self.survey([a, b, a])
        self.assertEqual(survey["format_version"], 1)
        self.assertEqual([r["host_name"] for r in survey["ranks"]], ["node-0", "node-1", "node-0"])
        transports = {tuple(link["ranks"]): link["transport"] for link in survey["links"]}
        self.assertEqual(transports, {(0, 1): "tcp", (0, 2): "shm", (1, 2): "tcp"})
        for link in survey["links"]:
            self.assertGreater(min(link["latency_us"], *link["bits_per_second"]), 0)

    def test_one_per_host_writes_a_picture_and_a_cluster_file_that_a_job_accepts(self):
        a, b = self.cluster.add_hosts(2)
        picture, file = self.cluster.folder / "links.svg", self.cluster.folder / "cluster.json"
        survey = self.survey([a, a, b], "--one-per-host", "--svg", picture, "--cluster-file", file)
        self.assertEqual([link["ranks"] for link in survey["links"]], [[0, 2]])
        self.assertIn("2 (node-1)", xml.parse(picture).getroot().itertext())
        self.assertEqual(json.loads(file.read_text())["hosts"], ["node-0", "node-1"])
        self.survey([a, b], env={"CONVOKE_TOPOLOGY": file})

    def test_only_a_terminal_gets_a_progress_bar(self):
        host = self.cluster.add_host()
        plain = host.start(self.command("-n", 3, *QUICK)).check()
        self.assertRegex(plain, r"Transport\n +0 +1 +2\n0 \(alone\) +- +shm +shm\n")
        self.assertNotIn("round", plain)
        shown = host.start([sys.executable, "-c", ON_A_TERMINAL, *self.command("-n", 3, *QUICK)])
        self.assertRegex(shown.check(), r"probing \[#+\.+\] round 2 of 3")

    def test_a_rank_alone_has_nothing_to_measure(self):
        picture = self.cluster.folder / "links.svg"
        output = self.cluster.add_host().start(self.command("--svg", picture)).check()
        self.assertIn("no pair to measure", output)

    def test_bad_options_are_refused(self):
        host = self.cluster.add_host()
        for flag, value in [("--seconds", 0), ("--seconds", "nan"), ("--threshold", 50)]:
            process = host.start(self.command("-n", 2, flag, value))
            self.assertEqual(process.wait(), 2)
            self.assertIn(f"{flag} must be", process.output)


class Warnings(ProbeTest):
    def warning(self, kind, survey):
        [warning] = [warning for warning in survey["warnings"] if warning["kind"] == kind]
        return warning

    def test_mtus_that_differ(self):
        a, b = self.cluster.add_hosts(2)
        self.assertNotIn("mtu", [warning["kind"] for warning in self.survey([a, b])["warnings"]])
        b.shell("ip link set eth0 mtu 1400")
        self.assertIn(
            "10.1.0.0/24: 1400 on eth0 of node-1; 1500 on eth0 of node-0",
            self.warning("mtu", self.survey([a, b]))["message"],
        )

    def test_ranks_on_one_core(self):
        host = self.cluster.add_host()
        survey = self.survey(
            [host, host], prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        )
        self.assertEqual(self.warning("shared_core", survey)["ranks"], [0, 1])

    def test_low_memlock_beside_rdma(self):
        host = self.cluster.add_host()
        machines = Path(__file__).parents[1] / "topology" / "machines.py"
        host.start([sys.executable, str(machines), str(self.cluster.folder)]).check()
        env = {"HWLOC_XMLFILE": self.cluster.folder / "rails.xml"}
        survey = self.survey([host], prefix=["prlimit", "--memlock=32768"], env=env)
        self.assertIn("memlock is 32 KiB on alone", self.warning("memlock", survey)["message"])


if __name__ == "__main__":
    main()
