"""Kills, stops and cuts off ranks at random moments, and then shrinks and grows.

SEED=N replays one seed's choices. SOAK=1 plays 1,000 rounds.
"""

import os
import random
import time
import unittest

from harness import SANITIZED, SOAK, main
from harness.process import wait_until
from stage import DIED, PATIENCE, Group, Puppet, check, side_by_side, store_of

SEEDS, ROUNDS = (10, 100) if SOAK else (2, 6) if SANITIZED else (5, 8)
SIZE = 6
HOSTS = 4
VERBS = ["allreduce"] * 3 + ["barrier", "broadcast", "reduce_scatter", "allgather", "alltoall"]
COUNTS = [1, 100, 10_000, 200_000]

ENV = {
    "CONVOKE_PEER_TIMEOUT": "3s" if SANITIZED else "2s",
    # Cached blocks and new arenas would count as in use.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1",
}

# Bytes. The C library keeps a little for each thread stack that it caches. In a soak, leaking the
# smallest block in each round would exceed it.
HEAP_ALLOWANCE = 2048


def bury(victim):
    """It never reaches the exit at which a sanitizer would fail it."""
    victim.process.close()
    check.assertNotIn("Sanitizer", victim.process.output)


class Chaos:
    """Every rank but the elder may be a victim. The elder would collect any leak."""

    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.hosts = cluster.add_hosts(HOSTS)
        self.elder = Puppet(self.hosts[0], ENV)
        self.group = Group([self.elder])
        self.group += self.newcomers()

    def newcomers(self):
        """No host gets half of the ranks, so the elder's side is always the majority."""
        taken = [puppet.host for puppet in self.group]
        free = [host for host in self.hosts for _ in range(2 - taken.count(host))]
        return [Puppet(host, ENV) for host in self.random.sample(free, SIZE - len(self.group))]

    def some_call(self):
        return self.random.choice(VERBS), {
            "count": self.random.choice(COUNTS),
            "root": self.random.randrange(len(self.group)),
            "async_": self.random.randrange(2),
            "shared": self.random.randrange(2),
        }

    def some_victim(self, group):
        return self.random.choice([puppet for puppet in group if puppet is not self.elder])

    def dawdle(self):
        time.sleep(self.random.choice([0, 0.001, 0.02]) * self.random.random())

    def strike(self):
        """Returns the victims, and what the survivors should say of them."""
        victim = self.some_victim(self.group)
        kind = self.random.choice(["kill", "kill", "stop", "cut"])
        if kind == "kill":
            victim.kill()
            return [victim], DIED
        if kind == "stop":
            victim.stop()
            return [victim], "is stopped"
        host = self.some_victim(p for p in self.group if p.host is not self.elder.host).host
        self.cluster.network.partition([host])
        return [puppet for puppet in self.group if puppet.host is host], "unreachable"

    def shrink(self, survivors):
        """Sometimes another rank dies meanwhile. Returns the group that remains."""
        calls = survivors.begin("shrink")
        if len(survivors) < SIZE - 1 or self.random.random() > 0.25:
            survivors.expect_members(calls)
            return survivors
        victim = self.some_victim(survivors)
        self.dawdle()
        victim.kill()
        rank = survivors.index(victim)
        del calls[rank]
        remaining = survivors.without(rank)
        if victim.pid in calls[0].succeed():
            survivors.expect_members(calls)
            survivors.expect_blame(remaining.begin("barrier"), "PEER_LOST", [rank], DIED)
            calls = remaining.begin("shrink")
        remaining.expect_members(calls)
        bury(victim)
        return remaining

    def dismiss(self, victims, calls, cause):
        """Ranks that come back find that they have been dropped, and cannot go on apart."""
        if cause == "unreachable":
            # The network heals either before or after they have given up on a majority.
            if self.random.randrange(2):
                self.expect_exclusion(victims, calls)
            self.cluster.network.heal()
        elif cause == "is stopped":
            victims[0].resume()
            self.expect_exclusion(victims, calls)
        for victim in victims:
            bury(victim)

    def expect_exclusion(self, victims, calls):
        for call in calls:
            check.assertEqual(call.wait().status, "PEER_LOST", call.wait().message)
        for call in Group(victims).begin("shrink"):
            check.assertEqual(call.wait().status, "EXCLUDED", call.wait())

    def play_round(self):
        group = self.group
        verb, arguments = self.some_call()
        calls = dict(zip(group, group.begin(verb, repeat=0, **arguments), strict=True))
        self.dawdle()
        victims, cause = self.strike()
        culprits = [group.index(victim) for victim in victims]
        survivors = group.without(*culprits)
        group.expect_blame([calls[puppet] for puppet in survivors], "PEER_LOST", culprits, cause)

        self.group = self.shrink(survivors)
        verb, arguments = self.some_call()
        self.group.do(verb, **arguments)
        self.dismiss(victims, [calls[victim] for victim in victims], cause)
        self.group.do("audit")

        store = self.random.choice([store_of(self.group), f"file://{self.cluster.folder}/store"])
        grown = self.group.grow(self.newcomers(), store)
        self.group = Group(self.random.sample(grown, SIZE))
        self.group.expect_members(
            [puppet.begin("reorder", key=rank) for rank, puppet in enumerate(self.group)]
        )

    def play(self, rounds):
        self.group.expect_members(self.group.create(store_of(self.group)))
        for number in range(rounds):
            try:
                self.play_round()
            except AssertionError as error:
                raise AssertionError(f"round {number}: {error}") from error
        self.group.do("destroy")

    def expect_no_leftovers(self, descriptors):
        threads = 2 if SANITIZED else 1  # ThreadSanitizer has one
        for puppet in self.group:
            wait_until(lambda puppet=puppet: puppet.entries("task") <= threads, PATIENCE)
            check.assertLessEqual(puppet.entries("task"), threads)
            # A sanitizer's report opens pipes, so it must show first.
            check.assertNotIn("Sanitizer", puppet.process.output)
            check.assertEqual(puppet.entries("fd"), descriptors, puppet.open_files())
            check.assertNotIn("memfd:", puppet.proc("maps"))


def play_seed(cluster, seed):
    chaos = Chaos(cluster, seed)
    chaos.elder.do("heap")
    descriptors = chaos.elder.entries("fd")
    chaos.play(2)
    (heap,) = chaos.elder.do("heap")
    chaos.play(ROUNDS - 2)
    chaos.expect_no_leftovers(descriptors)
    growth = chaos.elder.do("heap")[0] - heap
    print(f"seed {seed}: {ROUNDS} rounds; the elder's heap grew by {growth} bytes")
    check.assertLess(growth, HEAP_ALLOWANCE)
    chaos.group.finish()


class Seeds(unittest.TestCase):
    def test_no_hang_wrong_result_wrong_culprit_or_leak(self):
        seeds = [int(os.environ["SEED"])] if "SEED" in os.environ else range(SEEDS)
        side_by_side(self, play_seed, [{"seed": seed} for seed in seeds])


if __name__ == "__main__":
    main()
