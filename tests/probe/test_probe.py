"""`convoke probe`: what it reports, and the faults in a set-up that it warns of."""

import json
import os
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

from harness import ClusterTest, main, program

# Such brief timings vary too much to say that a link is slow. test_slow_links.py covers that.
QUICK = ["--seconds", "0.01", "--threshold", "0.0001"]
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

    def test_a_cluster_file_keeps_what_was_not_measured(self):
        hosts = self.cluster.add_hosts(2)
        file = self.cluster.folder / "cluster.json"
        racks = [{"name": "east", "hosts": ["node-0"]}, {"name": "west", "hosts": ["node-[1-3]"]}]
        pairs = [{"hosts": ["node-1", "node-3"], "gbit_per_second": 1}]
        links = {"between_racks": {"gbit_per_second": 40}, "pairs": pairs}
        old = {"version": 1, "racks": racks, "links": links, "management_interfaces": ["eno1"]}
        file.write_text("// By hand\n" + json.dumps(old, indent=2))
        self.survey(hosts, "--cluster-file", file)
        comment, _, rest = file.read_text().partition("\n")
        self.assertEqual(comment, "// By hand")
        new = json.loads(rest)
        self.assertGreater(new["links"].pop("default")["gbit_per_second"], 0)
        self.assertEqual(new, old)
        self.survey(hosts, env={"CONVOKE_TOPOLOGY": file})

    def test_a_cluster_file_that_cannot_be_updated_is_left_alone(self):
        hosts = self.cluster.add_hosts(2)
        file = self.cluster.folder / "cluster.json"
        cases = {
            '{"version": 1, "racks": [': "at line 1",
            '{"version": 1, "pods": []}': 'unknown key "pods"',
            '{"version": 1, "sites": [{"name": "s", "hosts": "x"}]}': "runs on 'node-0'",
            '{"version": 1, "racks": [{"name": "r", "hosts": ["node-0"]}]}': "runs on 'node-1'",
        }
        for content, cause in cases.items():
            with self.subTest(cause):
                file.write_text(content)
                first, other = self.cluster.launch(self.command("--cluster-file", file), hosts)
                self.assertEqual((first.wait(), other.check()), (2, ""))
                self.assertRegex(first.output, f"^convoke: {file} is left as it was: .*{cause}")
                self.assertEqual(file.read_text(), content)

    def test_a_cluster_file_outlives_a_full_disk_and_a_picture_of_its_name(self):
        host = self.cluster.add_host()
        disk = self.cluster.folder / "disk"
        file = disk / "cluster.json"
        disk.mkdir()
        host.shell(f"mount -t tmpfs -o size=1 tmpfs {disk}; echo '{{\"version\": 1}}' > {file}")
        for arguments, cause in (((), "No space left"), (("--svg", file), "name one file")):
            probe = host.start(self.command("--cluster-file", file, *arguments))
            self.assertNotEqual(probe.wait(), 0)
            self.assertIn(cause, probe.output)
            self.assertEqual(
                host.shell(f"ls -A {disk}; cat {file}"), 'cluster.json\n{"version": 1}\n'
            )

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
