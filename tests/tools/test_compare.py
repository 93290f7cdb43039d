"""The peer benchmark's timing loop and arithmetic, with no peer installed."""

import os
import tempfile
import unittest
from pathlib import Path

from compare import report
from compare.cases import CASES, MIB, sizes_for
from compare.contestants import Launch
from compare.distance import FAR, NEAR, Distances
from compare.race import Race, run_race
from tool import TOOL

CASE = {case.name: case for case in CASES}
SHM, TCP, OVERSUBSCRIBED = CASE["shm"], CASE["tcp"], CASE["shm8"]


def race_the_loop(ranks=2, case=SHM, **variables):
    launch = Launch(
        [TOOL, "run", "-n", str(ranks), "--"], Path(os.environ["FAULTY_LOOP"]), variables
    )
    return run_race(case, {"convoke": launch}, [8, 40028], rounds=2, seconds=0.01)


def scripted(script):
    return Launch(["sh", "-c", script], Path("sh"), {})


class Loop(unittest.TestCase):
    def test_right_results_pass_at_any_rank_count(self):
        for ranks in (2, 3, 8):
            race = race_the_loop(ranks)
            self.assertEqual((race.failed, len(race.rounds["convoke"])), ({}, 2))

    def test_every_operation_is_checked(self):
        for name in ("reduce_scatter", "allgather", "alltoall", "broadcast", "allocated"):
            race = race_the_loop(3, CASE[name])
            self.assertEqual((race.failed, len(race.rounds["convoke"])), ({}, 2))

    def test_a_framework_gives_each_call_a_deadline_and_another_buffer(self):
        self.assertEqual(race_the_loop(3, CASE["framework"], AS_FRAMEWORK="1").failed, {})
        self.assertIn("no deadline", race_the_loop(AS_FRAMEWORK="1").failed["convoke"])

    def test_every_buffer_of_a_framework_is_checked(self):
        race = race_the_loop(case=CASE["framework"], SPOIL="1")
        self.assertIn("wrong elements", race.failed["convoke"])

    def test_one_wrong_element_fails_the_contestant(self):
        self.assertIn("wrong elements", race_the_loop(SPOIL="1").failed["convoke"])

    def test_the_cores_are_measured_between_batches(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two CPUs")
        self.assertEqual(race_the_loop(LOOP_DISTANCE="0 inf").failed, {})
        self.assertIn("two numbers", race_the_loop(LOOP_DISTANCE="near").failed["convoke"])

    def test_the_tcp_case_needs_traffic_on_loopback(self):
        self.assertEqual(race_the_loop(case=TCP, CONVOKE_TRANSPORTS="tcp").failed, {})
        silent = {"mpich": scripted(f"echo result 8 1.0 {10**15} 0")}
        self.assertIn("did not use TCP", run_race(TCP, silent, [8], 1, 0.01).failed["mpich"])


class Scoring(unittest.TestCase):
    def test_the_speed_up_is_over_the_fastest_peer_at_each_size(self):
        rounds = {
            "convoke": [{8: 1, 16: 10}, {8: 100, 16: 10}, {8: 1, 16: 10}],
            "ucc": [{8: 8, 16: 50}],
            "mpich": [{8: 9, 16: 5}],
            "bare": [{8: 1, 16: 2.5}],
            "baseline": [{8: 1, 16: 1}],
        }
        table = report.as_table(Race(SHM, [8, 16], rounds))
        self.assertIn(
            "mean 2.00x (goal 1.6x: met); worst, at 16 B, 0.50x (goal 1.05x: MISSED)", table
        )
        self.assertIn("Time over that of bare: geometric mean 2.00x (goal 1.3x: MISSED)", table)
        self.assertRegex(table, r"over baseline +1.00x +0.10x")

    def test_a_hopeless_peer_runs_one_round(self):
        times = {"ucc": 1, "mpich": 3, "gloo": 50, "convoke": 50}
        launches = {name: scripted(f"echo result 8 {time} 1 0") for name, time in times.items()}
        race = run_race(SHM, launches, [8], rounds=3, seconds=0.01)
        self.assertEqual([len(race.rounds[name]) for name in times], [3, 3, 1, 3])
        self.assertIn("Dropped gloo", report.as_table(race))

    def test_a_round_is_run_again_if_the_cores_would_not_settle(self):
        give_up = "echo the cores would not stay at that distance >&2; exit 1"
        with tempfile.TemporaryDirectory() as folder:
            once = f"if mkdir {folder}/tried; then {give_up}; fi; echo result 8 1 1 0"
            launches = {"ucc": scripted(once), "mpich": scripted(give_up)}
            race = run_race(SHM, launches, [8], rounds=1, seconds=0.01)
        self.assertEqual((race.rounds, list(race.failed)), ({"ucc": [{8: 1}]}, ["mpich"]))

    def test_two_distances_are_told_from_noise(self):
        self.assertIsNone(Distances.of([30, 40] * 50 + [900]))
        distances = Distances.of([25] * 20 + [100] * 80)
        launch = scripted("")
        windows = [distances.hold(side, OVERSUBSCRIBED, launch).environment for side in (NEAR, FAR)]
        self.assertEqual(windows, [{"LOOP_DISTANCE": "0 50.0"}, {"LOOP_DISTANCE": "50.0 inf"}])

    def test_stolen_time_is_reported(self):
        race = Race(SHM, [8], {"convoke": [{8: 1}]}, stolen=0.2)
        self.assertIn("NOISY: the hypervisor took 20%", report.as_table(race))

    def test_sizes_are_presets_or_whole_elements(self):
        self.assertEqual(sizes_for(OVERSUBSCRIBED, ["standard"])[-1], 16 * MIB)
        self.assertEqual(sizes_for(OVERSUBSCRIBED, ["32MiB", "12"]), [12, 32 * MIB])
        with self.assertRaisesRegex(ValueError, "multiple of 4"):
            sizes_for(SHM, ["7"])


if __name__ == "__main__":
    unittest.main()
