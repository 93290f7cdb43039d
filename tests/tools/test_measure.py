"""The benchmarks of networks, on small calls and with no peer installed."""

import contextlib
import io
import os
from dataclasses import replace
from unittest import TestCase, mock

import encryption
import rails
import wire
from compare import CompareError
from harness import ClusterTest, main, program
from network_race import CONVOKE, GLOO, OPEN_MPI, YARDSTICK, timing
from network_race.command import choose, race
from network_race.report import report
from network_race.results import Result, Results
from networks import NETWORKS


def shrunk(chosen, size):
    """With calls of that size, no warming up, and limits that no load on the machine reaches."""
    return [
        (
            replace(network, warm_up=0),
            [replace(row, size=size, limit=40, likely_flows=1) for row in rows],
        )
        for network, rows in chosen
    ]


class Running(ClusterTest):
    def setUp(self):
        super().setUp()
        os.environ["PROGRAM_driven_loop"] = program("faulty_driven_loop")  # noqa: SIM112
        self.results = Results(self.cluster.folder / "times.json")

    def race(self, chosen, names, **settings):
        with contextlib.redirect_stderr(io.StringIO()) as log:
            sound = race(chosen, names, timing.Options(settings, timings=1), self.results)
        return sound, log.getvalue()

    def test_every_kind_of_row_gives_right_results(self):
        patterns = ["4x20ms", "sites", "thin_rail", "tags1/10000 *"]
        chosen = shrunk(choose(NETWORKS, patterns), 4096)
        sound, log = self.race(chosen, [CONVOKE, YARDSTICK])
        self.assertTrue(sound, log)
        saved = Results(self.cluster.folder / "times.json")
        for network, rows in chosen:
            for row in rows:
                self.assertTrue(saved.get(network.key(row), CONVOKE).finished)
                self.assertEqual(bool(saved.get(network.key(row), YARDSTICK)), bool(row.traffic))
        self.assertRegex(report(chosen, saved), r"The prediction is within 25% in \d of 8 rows")

    def test_a_wrong_element_fails_the_run_and_drops_the_earlier_time(self):
        self.results.set("2x0ms/allreduce", CONVOKE, Result(1))
        self.results.set("2x0ms/allreduce", GLOO, Result(2))
        chosen = shrunk(choose(NETWORKS, ["2x0ms/allreduce"]), 4096)
        sound, log = self.race(chosen, [CONVOKE], SPOIL="1")
        self.assertFalse(sound)
        self.assertIn("gave 1 wrong elements", log)
        self.assertIsNone(self.results.get("2x0ms/allreduce", CONVOKE))
        self.assertEqual(self.results.get("2x0ms/allreduce", GLOO), Result(2))

    def test_a_call_that_outlasts_its_patience_is_stopped(self):
        chosen = shrunk(choose(NETWORKS, ["thin_rail"]), 1 << 20)
        network, (row,) = chosen[0]
        with mock.patch.object(timing, "patience_for", return_value=0.05):
            sound, log = self.race([(network, [replace(row, calls=200)])], [CONVOKE])
        self.assertTrue(sound, log)
        self.assertFalse(self.results.get(network.key(row), CONVOKE).finished)

    def test_a_file_of_something_else_is_refused_and_kept(self):
        file = self.cluster.folder / "notes.json"
        file.write_text('{"a": 1}')
        self.assertRaisesRegex(CompareError, "notes.json holds no results", Results, file)
        self.assertEqual(file.read_text(), '{"a": 1}')


class Judging(TestCase):
    def table(self, pattern, times):
        results = Results(None)
        for (row, name), result in times.items():
            results.set(row, name, result)
        return report(choose(NETWORKS, [pattern]), results)

    def test_each_verdict_has_its_bound(self):
        row = "2x0ms/allreduce"
        for own, met in ((1.17, 1), (1.18, 0)):
            seconds = {CONVOKE: own, YARDSTICK: 1, GLOO: 1.12, OPEN_MPI: 3}
            table = self.table(row, {(row, name): Result(time) for name, time in seconds.items()})
            self.assertIn(f"The goal holds in {met} of 1 rows", table)
            self.assertIn(f"No peer is over 5% ahead in {met} of 1 rows", table)
            self.assertIn("within 25% in 1 of 1 rows", table)
        self.assertIn("within 25% in 0 of 1 rows", self.table(row, {(row, CONVOKE): Result(2)}))

    def test_a_goal_may_refer_to_another_row(self):
        times = {
            ("1rail/allreduce", CONVOKE): Result(1.6),
            ("2rails/allreduce", CONVOKE): Result(1),
            ("tags2/10000 shuffled", CONVOKE): Result(1),
            ("tags2/100000 shuffled", CONVOKE): Result(14),
        }
        self.assertIn("1.60× one rail, MISSED", self.table("2rails", times))
        self.assertIn("14.0× the time |", self.table("tags2", times))

    def test_encryption_is_judged_by_its_mean_and_by_its_worst_size(self):
        chosen = choose(encryption.NETWORKS, ["encrypted"])
        ((network, rows),) = chosen
        results = Results(None)
        for row in rows:
            self.assertNotIn("Mean ", encryption.report(chosen, results))
            results.set(network.key(row), CONVOKE, Result(1))
            results.set(network.key(row), GLOO, Result(2.1))
        self.assertRegex(encryption.report(chosen, results), r"Mean .* 2.10× \|")
        results.set("encrypted/8 B", GLOO, Result(0.69))
        self.assertRegex(encryption.report(chosen, results), r"(?s)0.69×, MISSED.*1.86×, MISSED")

    def test_rows_have_names_of_their_own(self):
        for networks in (NETWORKS, wire.NETWORKS, rails.NETWORKS, encryption.NETWORKS):
            keys = [network.key(row) for network in networks for row in network.rows]
            self.assertCountEqual(keys, set(keys))
        self.assertRaisesRegex(CompareError, "no row matches '3x0ms'", choose, NETWORKS, ["3x0ms"])


if __name__ == "__main__":
    main()
