"""Survivors agree on whether a step succeeded, so that all repeat it or all move on."""

import random
import re
import signal
import unittest

from harness import SANITIZED, SOAK, Job, main, program
from stage import SMALL, check, settle, side_by_side, staged


def agree(group, oks, **arguments):
    return [rank.begin("agree", ok=ok, **arguments) for rank, ok in zip(group, oks, strict=True)]


def expect_answer(calls, answer):
    check.assertEqual([call.succeed() for call in calls], [[answer]] * len(calls))


class Agree(unittest.TestCase):
    @staged(counts=[SMALL])
    def test_on_a_healthy_communicator(self, scene):
        group = scene.start((1, 2))
        for oks, answer in [((1, 1, 1), 1), ((1, 0, 1), 0), ((7, -1, 256), 1), ((0, 0, 0), 0)]:
            expect_answer(agree(group, oks), answer)
            expect_answer(agree(group, oks, async_=1), answer)
        group.do("allreduce", count=scene.count)
        group.finish()

    @staged(counts=[SMALL])
    def test_again_and_again_on_a_failed_one(self, scene):
        group = scene.start_busy((2, 2))
        expect_answer(agree(group, (1, 1, 1, 1)), 1)
        group[0].kill()
        survivors = group.without(0)
        for oks, answer in [((1, 1, 1), 1), ((1, 1, 0), 0), ((1, 1, 1), 1)]:
            expect_answer(agree(survivors, oks), answer)
            expect_answer(agree(survivors, oks, async_=1), answer)
        survivors.shrink()
        expect_answer(agree(survivors, (1, 1, 1)), 1)
        survivors.finish()

    @staged(counts=[SMALL])
    def test_a_rank_that_skips_the_step_fails_it_for_all(self, scene):
        group = scene.start_busy((2, 1))
        early = group[1].begin("agree", ok=0)
        others = group.without(1)
        for call in others.begin("allreduce", count=scene.count):
            reply = call.wait()
            self.assertEqual((reply.status, reply.faults), ("MISMATCH", [1]), reply.message)
            self.assertIn("called agree #2", reply.message)
        expect_answer([early, *agree(others, (0, 0))], 0)
        group.shrink()
        group.finish()

    @staged(counts=[SMALL])
    def test_a_rank_that_shrinks_instead_counts_as_a_failure(self, scene):
        group = scene.start_busy((2, 1))
        first = group[1].begin("shrink")
        others = group.without(1)
        expect_answer(agree(others, (1, 1)), 0)
        group.expect_members([first, *others.begin("shrink")])
        group.finish()

    @staged(counts=[SMALL])
    def test_it_resumes_after_its_deadline_without_the_late_rank(self, scene):
        group = scene.start_busy((2, 1))
        others = group.without(1)
        group.expect_blame(agree(others, (1, 1), timeout=500), "TIMEOUT", [1], "agree #2")
        changed = group[0].begin("agree", ok=0).wait()
        self.assertEqual(changed.status, "INVALID_ARGUMENT")
        self.assertIn("must pass 1 again", changed.message)
        expect_answer(agree(others, (1, 1)), 1)
        self.assertEqual(group[1].begin("agree", ok=0).wait().status, "EXCLUDED")
        others.shrink()
        group.finish()

    @staged(counts=[SMALL])
    def test_an_abort_releases_it(self, scene):
        group = scene.start_busy((1, 1))
        waiting = group[0].begin("agree", ok=1, thread=1)
        while waiting.poll() is None:
            settle()
            group[0].do("abort")
        self.assertEqual(waiting.wait().status, "ABORTED")
        expect_answer(agree(group, (1, 1)), 1)
        group.finish()


RANKS = 5
KILLS_IN_A_JOB = 3
STEPS = 12


def kill_ranks(cluster, across, seeds):
    hosts = cluster.add_hosts(RANKS - KILLS_IN_A_JOB) if across else [cluster.add_host()]
    env = {"CONVOKE_TRANSPORTS": "tcp"} if across else {}
    for seed in seeds:
        chance = random.Random(seed)
        command = [program("steps"), str(STEPS), str(chance.choice([2, 2, 512, 100_000]))]
        # Rank 0 matters most: it leads ballots, and is the root of most schedules.
        doomed = {0, *chance.sample(range(1, RANKS), KILLS_IN_A_JOB - 1)}
        # Most ranks die, so every host has a survivor to vouch for its dead.
        turns = sorted(range(RANKS), key=doomed.__contains__)
        placement = [hosts[turns.index(rank) % len(hosts)] for rank in range(RANKS)]
        job = Job()
        for rank in range(RANKS):
            fate = [chance.randint(2, STEPS), int(chance.expovariate(1 / 150))]
            arguments = map(str, fate if rank in doomed else [])
            job.append(cluster.start_rank([*command, *arguments], placement, rank, env))
        statuses = job.wait()
        report = f"seed {seed}\n{job.report()}"
        expected = [-signal.SIGKILL if rank in doomed else 0 for rank in range(RANKS)]
        check.assertEqual(statuses, expected, report)

        sums = {}
        for rank, process in enumerate(job):
            lines = re.findall(r"^step (\d+): (\S+) (\S+)$", process.output, re.MULTILINE)
            check.assertTrue(rank in doomed or len(lines) == STEPS, report)
            for step, members, total in (map(int, line) for line in lines):
                check.assertEqual(total, step * members, report)
                check.assertEqual(sums.setdefault(step, members), members, report)
                check.assertTrue(members >> rank & 1, report)
            process.close()


class Recipe(unittest.TestCase):
    def test_kills_on_each_transport_give_no_wrong_sum(self):
        seeds = range((3000 if SOAK else 30 if SANITIZED else 300) // KILLS_IN_A_JOB)
        variants = [{"across": across, "seeds": seeds} for across in (False, True)]
        side_by_side(self, kill_ranks, variants)


if __name__ == "__main__":
    main()
