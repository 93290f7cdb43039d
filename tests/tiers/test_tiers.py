"""Hosts and racks: what crosses their links, and what a job makes of its cluster file."""

from harness import Job, main, program
from jobs import LayoutTest

BYTES = 3 << 20


class Tiers(LayoutTest):
    def test_a_host_sends_the_least_that_it_can(self):
        a, b, c = self.cluster.add_hosts(3)
        for placement in ([a, a, b, b], [a, b, a, b], [a, b, b, b], [c, a, b, c, b, c]):
            hosts = set(placement)
            before = {host: host.traffic().sent for host in hosts}
            sent, _ = self.allreduce(placement, {}, BYTES)
            least = 2 * BYTES * (len(hosts) - 1) // len(hosts)
            for host in hosts:
                with self.subTest(placement=[place.name for place in placement], host=host.name):
                    counted = sum(size for (source, _), size in sent.items() if source == host.name)
                    self.assertAlmostEqual(counted, least, delta=1024)
                    self.assertGreater(host.traffic().sent - before[host], counted)

    def racks(self):
        """The job uses only some of the file's hosts, and spells them otherwise."""
        racks = [
            {"name": "spare", "hosts": ["node-9"]},
            {"name": "east", "hosts": ["Node-0", "NODE-2.example", "node-3"]},
            {"name": "west", "hosts": ["node-1", "node-4"]},
        ]
        return self.cluster.add_hosts(5), self.describe(racks=racks)

    def test_the_buffer_leaves_each_rack_once(self):
        hosts, env = self.racks()
        sent, racks = self.allreduce([*hosts, *hosts[:2]], env, BYTES)
        self.assertEqual([racks[host.name] for host in hosts], [0, 1, 0, 0, 1])
        for rack in (0, 1):
            leaving = [size for (a, b), size in sent.items() if racks[a] == rack != racks[b]]
            self.assertEqual(sum(leaving), BYTES)

    def test_every_operation_across_racks(self):
        hosts, env = self.racks()
        for algorithm in ("auto", "per_axis"):
            with self.subTest(algorithm=algorithm):
                self.cluster.launch(
                    [program("collectives"), "quick"],
                    [*hosts, *hosts[:2]],
                    {**env, "CONVOKE_ALGORITHM": algorithm},
                ).check()

    def assert_all_fail(self, job, pattern):
        self.assertNotIn(0, job.wait(), job.report())
        job.expect(pattern)

    def test_a_host_that_the_file_lacks(self):
        env = self.describe(hosts=["node-0", "nod-1"])
        self.assert_all_fail(
            self.cluster.launch([program("traffic"), "8"], self.cluster.add_hosts(2), env),
            r"INVALID_ARGUMENT.*cluster\.json, at its hosts: rank 1 runs on 'node-1'.*'nod-1'",
        )

    def test_a_bad_file(self):
        env = self.describe(torus={"shape": [3], "hosts": ["node-0", "node-1"]})
        self.assert_all_fail(
            self.cluster.launch([program("traffic"), "8"], self.cluster.add_hosts(2), env),
            r"cluster\.json, at torus\.hosts: .* has 3 hosts, but 2 are listed",
        )

    def test_files_must_agree_in_content_alone(self):
        placement = self.cluster.add_hosts(1) * 3
        usual = self.describe(hosts=["node-0"])

        def launch(odd):
            return Job(
                self.cluster.start_rank([program("traffic"), "8"], placement, rank, env)
                for rank, env in enumerate([usual, odd, usual])
            )

        launch(self.describe("alike.json", hosts=["NODE-0"])).check()
        for odd in (self.describe("other.json", hosts=["node-0", "node-1"]), {}):
            self.assert_all_fail(launch(odd), r"MISMATCH.*differ on rank 1: .*CONVOKE_TOPOLOGY")


if __name__ == "__main__":
    main()
