"""convoke plan."""

import unittest
from pathlib import Path

from tool import convoke, report

SAMPLE = Path(__file__).parent / "samples" / "version_1.json"
SHAPED = ("--gbit", 0.4, "-b", "16M")
WIRE_MICROSECONDS = (16 << 20) * 8 / 400


def plan(*arguments):
    return report(convoke("plan", "--json", *arguments))


def tiers(answer):
    return [(tier["members"], tier["widest"]) for tier in answer["tiers"]]


class Plan(unittest.TestCase):
    def test_the_chosen_algorithm_is_the_quickest_of_its_rivals(self):
        for collective in ("allreduce", "broadcast", "allgather", "reduce_scatterv", "alltoall"):
            for size in ("0", "4k", "1 MiB", "1G"):
                with self.subTest(collective=collective, size=size):
                    answer = plan(
                        "--hosts", 5, "--ranks-per-host", "4,2", "-c", collective, "-b", size
                    )
                    rivals = [row for row in answer["candidates"] if row["objection"] is None]
                    self.assertEqual(
                        answer["predicted_us"], min(row["predicted_us"] for row in rivals)
                    )
                    covering = next(
                        row["algorithm"]
                        for row in answer["ranges"]
                        if row["most_bytes"] is None or answer["bytes"] <= row["most_bytes"]
                    )
                    self.assertEqual(answer["algorithm"], covering)
                    self.assertEqual((answer["format_version"], answer["ranks"]), (1, 16))

    def test_slow_links_set_the_time(self):
        for shape, buffers in (
            (("--ranks-per-host", "1,3"), 1),
            (("--hosts", 4, "--ranks-per-host", 2), 3 / 2),
            (("--hosts", 4, "--ranks-per-host", 2, "-c", "allgather"), 3 / 4),
            (("--hosts", 8, "-c", "broadcast"), 1),
            (("--torus", "3x3"), 4 / 9),
            (("--torus", "3X3", "--algorithm", "ring"), 16 / 9),
        ):
            with self.subTest(shape=shape):
                answer = plan(*shape, *SHAPED)
                self.assertAlmostEqual(answer["predicted_us"] / WIRE_MICROSECONDS, buffers, 2)
                self.assertEqual(answer["candidates"][0]["limited_by"], "host_link")

    def test_the_headline_multiplies_out_or_says_that_it_does_not(self):
        for ranks, headline in (
            ("2,2", "4 ranks on 2 hosts: 2 ranks x 2 hosts"),
            ("1,3", "4 ranks on 2 hosts, spread unevenly: at most 3 ranks x 2 hosts"),
        ):
            output = convoke("plan", "--ranks-per-host", ranks).stdout
            self.assertEqual(output.splitlines()[0], headline)

    def test_16384_ranks(self):
        shape = "--hosts", 128, "--ranks-per-host", 128, "--numa-nodes", 4, "--racks", 8
        answer = plan(*shape, "-b", "1G")
        self.assertEqual(
            tiers(answer), [("ranks", 32), ("numa_nodes", 4), ("hosts", 16), ("racks", 8)]
        )
        self.assertEqual((answer["ranks"], answer["algorithm"]), (16384, "per_axis"))
        self.assertEqual(plan("--torus", "16x32x32", "-b", 8)["algorithm"], "leaders")

    def test_it_counts_what_the_busiest_rank_sends(self):
        def sent(*arguments):
            answer = plan(*arguments)
            return answer["messages"], answer["bytes_sent"]

        self.assertEqual(sent("--hosts", 4, "-b", "16M", "--algorithm", "ring"), (96, 24 << 20))
        self.assertEqual(sent("--hosts", 16, "-b", 8, "--algorithm", "star"), (15, 120))
        large = "--hosts", 8192, "--ranks-per-host", 8
        self.assertEqual(sent(*large, "-c", "allgather", "-b", "512K"), (20, 8 * 65535))
        messages, size = sent(*large, "-c", "reduce_scatter", "-b", "1G")
        self.assertEqual(size, 16384 * 65535)
        self.assertGreaterEqual(size / messages, 65536)

    def test_sites(self):
        shape = "--hosts", 4, "--ranks-per-host", 2, "--sites", 2, "--site-latency", 20000
        small = plan(*shape, "-b", 8)
        self.assertEqual(tiers(small), [("ranks", 2), ("hosts", 2), ("sites", 2)])
        self.assertAlmostEqual(small["predicted_us"], 20000, delta=100)
        large = plan(*shape, "--site-gbit", 0.4, "-b", "1G")
        self.assertAlmostEqual(large["predicted_us"] / WIRE_MICROSECONDS / 64, 1, 2)
        self.assertEqual(large["candidates"][0]["limited_by"], "site_link")

    def test_a_cluster_file(self):
        answer = plan("--cluster-file", SAMPLE, "--ranks-per-host", 2)
        self.assertEqual(tiers(answer), [("ranks", 2), ("torus_ring", 3), ("torus_ring", 2)])
        self.assertEqual(tiers(plan("--cluster-file", SAMPLE, "--hosts", 5)), [("torus_patch", 5)])
        self.assertEqual(plan("--cluster-file", SAMPLE, "--exact")["algorithm"], "two_shot")

    def test_text(self):
        output = convoke("plan", "--torus", "3x3", *SHAPED).stdout
        self.assertIn(
            "allreduce of 16 MiB uses per_axis, in tiles of 256 KiB, and takes about 149 ms", output
        )
        self.assertRegex(output, r"circulant .*does not keep to the torus's links")
        self.assertIn("a single rank sends nothing", convoke("plan").stdout)
        self.assertIn("convoke plan --torus", convoke("plan", "--help").stdout)

    def test_bad_input(self):
        for arguments, message in (
            (("--torus", "3x"), "--torus takes one to three lengths"),
            (("--torus", "2x2", "--hosts", 5), "--hosts is 5, but the torus has only 4"),
            (("--torus", "2x2", "--racks", 2), "excludes"),
            (("--torus", "1000x1000x1000"), "more than 1048576 hosts"),
            (("--hosts", 0), "--hosts"),
            (("--hosts", 2, "--racks", 3), "only 2 hosts"),
            (("--hosts", 4, "--racks", 2, "--sites", 3), "only 2 racks"),
            (("--gbit", "nan"), "--gbit takes"),
            (("-b", "lots"), "--bytes"),
            (("-c", "allreduces"), "allreduce,"),
            (("--algorithm", "bruck"), "'bruck' cannot run allreduce"),
            (("--cluster-file", __file__), "test_plan.py, at line 1"),
        ):
            with self.subTest(arguments=arguments):
                result = convoke("plan", *arguments)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(message, result.stderr)


if __name__ == "__main__":
    unittest.main()
