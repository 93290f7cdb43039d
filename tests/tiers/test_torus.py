"""A 3x3 torus whose cables join only neighbours, beside a management network."""

from harness import main, program
from jobs import LayoutTest

BYTES = 18 << 16
SERVED = [
    "barrier",
    "broadcast",
    "allreduce",
    "reduce",
    "reduce_scatter",
    "reduce_scatterv",
    "allgather",
    "allgatherv",
]


class Torus(LayoutTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.cluster.add_hosts(9)
        self.neighbours = set()
        for place, host in enumerate(self.hosts):
            for other in (
                self.hosts[place // 3 * 3 + (place + 1) % 3],
                self.hosts[(place + 3) % 9],
            ):
                self.cluster.add_link(host, other)
                self.neighbours |= {(host.name, other.name), (other.name, host.name)}
        self.env = self.describe(
            torus={"shape": [3, 3], "hosts": [host.name for host in self.hosts]},
            management_interfaces=["eth0"],
        )
        self.placement = [self.hosts[place] for place in (4, 0, 8, 2, 6, 1, 5, 7, 3)]

    def start_collectives(self, *arguments):
        placement = [*self.placement, *self.hosts[:2]]
        return self.cluster.launch([program("collectives"), *arguments], placement, self.env)

    def test_only_neighbours_talk(self):
        with self.subTest("both directions of every link carry the same share"):
            sent, _ = self.allreduce(self.placement, self.env, BYTES)
            self.assertEqual(dict(sent), dict.fromkeys(self.neighbours, BYTES * 4 // 9))

        with self.subTest("a small call"):
            sent, _ = self.allreduce(self.placement, self.env, 8)
            self.assertLessEqual(set(sent), self.neighbours)
            self.assertEqual(len(sent), 16)

        with self.subTest("a shrunk group goes round the hole"):
            sent, _ = self.allreduce(self.placement, self.env, BYTES, 0)
            self.assertLessEqual(set(sent), self.neighbours)
            self.assertEqual(list(sent.values()), [BYTES] * 14)

        for total in (100, 2_000_000):
            with self.subTest("every operation that follows the torus", total=total):
                before = sum(host.traffic().sent for host in self.hosts)
                self.start_collectives(str(total), *SERVED).check()
                self.assertLess(sum(host.traffic().sent for host in self.hosts) - before, 2_000_000)

        with self.subTest("another operation fails rather than take the management network"):
            for process in self.start_collectives("1000", "alltoall"):
                self.assertNotEqual(process.wait(), 0)
                self.assertIn("management_interfaces", process.output)


if __name__ == "__main__":
    main()
