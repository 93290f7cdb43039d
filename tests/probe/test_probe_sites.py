"""`convoke probe` across a far link. The bounds are wide, since a busy machine slows any link."""

import json

from harness import ClusterTest, main, program

MBITS, ROUND_TRIP_MS = 40, 40


class Sites(ClusterTest):
    def setUp(self):
        super().setUp()
        self.file = self.cluster.folder / "cluster.json"

    def probe(self, sizes, *arguments):
        sites = self.cluster.add_sites(sizes, mbits=MBITS, round_trip_ms=ROUND_TRIP_MS)
        command = [program("convoke_tool"), "probe", "--cluster-file", str(self.file), *arguments]
        hosts = [host for site in sites.hosts for host in site]
        return self.cluster.launch(command, hosts).check()[0]

    def test_it_finds_two_sites_and_measures_the_link_between_them(self):
        survey = json.loads(self.probe([2, 2], "--json", "--threshold", "0.01"))
        sites = [
            {"name": "site-1", "hosts": ["node-0", "node-1"]},
            {"name": "site-2", "hosts": ["node-2", "node-3"]},
        ]
        self.assertEqual((survey["sites"], survey["slow_links"]), (sites, []))
        estimated = [link["ranks"] for link in survey["links"] if link["estimated"]]
        self.assertEqual((len(survey["links"]), estimated), (6, [[0, 3], [1, 2]]))
        [link] = survey["between_sites"]
        self.assertAlmostEqual(link["bits_per_second"] / 1e6, MBITS, delta=0.6 * MBITS)
        self.assertGreaterEqual(link["latency_us"], ROUND_TRIP_MS * 1000 / 2)

        written = json.loads(self.file.read_text())
        self.assertEqual(written["sites"], sites)
        self.assertEqual(set(written["links"]), {"default", "between_sites"})

    def test_it_names_sites_that_the_file_cannot_take(self):
        self.file.write_text('{"version": 1, "hosts": "node-[0-2]"}')
        output = self.probe([1, 1])
        self.assertIn("cannot take the sites that were found: its host 'node-2' is not in", output)
        self.assertIn("Site site-1: node-0.\nSite site-2: node-1.\nBetween site-1 and", output)
        self.assertEqual(json.loads(self.file.read_text()), {"version": 1, "hosts": "node-[0-2]"})


if __name__ == "__main__":
    main()
