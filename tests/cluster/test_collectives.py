"""Every operation gives right results: at each size, on each transport, with each algorithm."""

from harness import SANITIZED, SOAK, ClusterTest, main, program

SIZES = (1, 2, 3, 5, 7, 8)
TRANSPORTS = ("shm", "tcp")

# For each size above 1, how many ranks each host holds.
SPREADS = ((1, 1), (2, 1), (1, 3, 1), (4, 1, 2), (3, 5))

# Each algorithm's sizes, with the program's arguments.
RUNS = [(size, []) for size in SIZES] if SOAK else [(5, []), (8, ["quick"])]

if SANITIZED and not SOAK:
    SIZES, SPREADS, RUNS = (1, 3), ((2, 1),), [(5, ["quick"])]


class Collectives(ClusterTest):
    def run_job(self, placement, env=None, arguments=()):
        """Returns the bytes that each rank sent, by transport."""
        job = self.cluster.launch([program("collectives"), *arguments], placement, env)
        job.check()
        reports = job.expect(r"\Apassed: shm (?P<shm>\d+), tcp (?P<tcp>\d+)\n\Z")
        # A soak starts more ranks than it may have descriptors.
        for rank in job:
            rank.close()
        return [{name: int(report[name]) for name in TRANSPORTS} for report in reports]

    def run_on(self, transport, size, env=None, arguments=()):
        host = self.cluster.add_host()
        env = {"CONVOKE_TRANSPORTS": transport, **(env or {})}
        sent = self.run_job([host] * size, env, arguments)
        used = {name for name in TRANSPORTS if any(rank[name] for rank in sent)}
        self.assertEqual(used, {transport} if size > 1 else set())
        self.assert_carried(host.traffic("lo").sent, sum(rank["tcp"] for rank in sent))

    def assert_carried(self, interface_bytes, payload_bytes):
        """The margin is for headers, start-up and retransmission."""
        self.assertGreaterEqual(interface_bytes, payload_bytes)
        self.assertLess(interface_bytes, 2 * payload_bytes + 1_000_000)

    def run_across(self, placement):
        before = {host: host.traffic().sent for host in placement}
        sent = self.run_job(placement)
        for host, start in before.items():
            local = [rank for rank, place in zip(sent, placement, strict=True) if place is host]
            over_tcp = sum(rank["tcp"] for rank in local)
            self.assertGreater(over_tcp, 1_000_000)
            self.assert_carried(host.traffic().sent - start, over_tcp)
            self.assertEqual(any(rank["shm"] for rank in local), len(local) > 1)

    def algorithms(self):
        """The names that the library offers in place of a bad one."""
        process = self.cluster.add_host().start(
            [program("collectives")], {"CONVOKE_ALGORITHM": "unheard_of"}
        )
        self.assertNotEqual(process.wait(), 0)
        listed = process.expect(r"CONVOKE_ALGORITHM .* accepts auto, (.*)\n")[1]
        names = listed.split(", ")
        self.assertLessEqual({"one_shot", "ring", "scatter_allgather"}, set(names))
        return names

    def test_each_size_on_each_transport(self):
        for transport in TRANSPORTS:
            for size in SIZES:
                with self.subTest(transport=transport, size=size):
                    self.run_on(transport, size)

    def test_hosts_with_unequal_numbers_of_ranks(self):
        hosts = self.cluster.add_hosts(3)
        for spread in SPREADS:
            with self.subTest(spread=spread):
                self.run_across(
                    [host for host, ranks in zip(hosts, spread, strict=False) for _ in range(ranks)]
                )

    def test_hosts_with_interleaved_ranks(self):
        a, b = self.cluster.add_hosts(2)
        self.run_across([a, b, a, b, a])

    def test_each_algorithm_on_each_transport(self):
        for algorithm in self.algorithms():
            for transport in TRANSPORTS:
                for size, arguments in RUNS:
                    with self.subTest(algorithm=algorithm, transport=transport, size=size):
                        self.run_on(transport, size, {"CONVOKE_ALGORITHM": algorithm}, arguments)


if __name__ == "__main__":
    main()
