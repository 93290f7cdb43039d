"""Hosts that are far apart: the window that ranks agree on, and what crosses between sites."""

import re

from harness import main, program
from jobs import LayoutTest

BYTES = 3 << 20


class FarLinks(LayoutTest):
    def test_all_ranks_take_the_longest_round_trip_though_some_have_only_near_peers(self):
        near, (far,) = self.cluster.add_sites([2, 1], round_trip_ms=40).hosts
        job = self.cluster.launch(
            [program("traffic"), str(BYTES)], [*near, *near, far], {"CONVOKE_LOG": "debug"}
        )
        agreed = {
            int(re.search(r"windows for a round trip of (\d+) us", output)[1])
            for output in job.check()
        }
        self.assertEqual(len(agreed), 1)
        self.assertGreaterEqual(agreed.pop(), 40000)

    def two_sites(self, round_trip_ms):
        sites = self.cluster.add_sites([2, 2], round_trip_ms=round_trip_ms).hosts
        listed = [
            {"name": f"site-{number}", "hosts": [host.name for host in hosts]}
            for number, hosts in enumerate(sites)
        ]
        return sites, [host for hosts in sites for host in hosts] * 2, self.describe(sites=listed)

    def test_the_buffer_crosses_between_sites_once_each_way(self):
        sites, placement, env = self.two_sites(20)
        sent, _ = self.allreduce(placement, env, BYTES)
        for hosts in sites:
            names = {host.name for host in hosts}
            leaving = [size for (a, b), size in sent.items() if a in names and b not in names]
            self.assertEqual(sum(leaving), BYTES)

    def test_every_operation_across_sites(self):
        _, placement, env = self.two_sites(2)
        self.cluster.launch([program("collectives"), "quick"], placement, env).check()


if __name__ == "__main__":
    main()
