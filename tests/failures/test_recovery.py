"""The survivors shrink, repeat their call, and admit new ranks."""

import unittest

from harness import ClusterTest, main, program
from harness.process import wait_until
from stage import DIED, PATIENCE, SMALL, Puppet, settle, staged, store_of


def lose(scene, group, victim):
    """Kills a rank in the middle of calls, and returns the others once theirs have failed."""
    calls = group.begin("allreduce", count=scene.count, repeat=0)
    settle()
    group[victim].kill()
    del calls[victim]
    group.expect_blame(calls, "PEER_LOST", [victim])
    return group.without(victim)


def work_and_finish(scene, group):
    group.do("allreduce", count=scene.count, repeat=3)
    group.finish()


class Shrink(unittest.TestCase):
    @staged()
    def test_after_a_kill(self, scene):
        survivors = lose(scene, scene.start_busy((3, 2, 3)), 4)
        survivors.shrink()
        work_and_finish(scene, survivors)

    @staged()
    def test_without_rank_0_and_its_store_down_to_one_rank(self, scene):
        group = scene.start_busy((1, 1, 2))
        while len(group) > 1:
            group = lose(scene, group, 0)
            group.shrink(async_=1)
        work_and_finish(scene, group)

    @staged()
    def test_the_failed_call_can_be_repeated(self, scene):
        """The stopped rank wakes up, and sends its share, after the others' call has failed."""
        group = scene.start_busy()
        group[1].stop()
        late = group[1].begin("allreduce", count=scene.count)
        survivors = group.without(1)
        calls = survivors.begin("allreduce", count=scene.count, timeout=1000)
        group.expect_blame(calls, "TIMEOUT", [1])
        group[1].resume()
        late.wait()
        survivors.shrink(exclude=1)
        survivors.do("allreduce", count=scene.count, again=1, weights=1 + 3 + 4 + 5)
        group.finish()

    @staged()
    def test_the_leader_dies_meanwhile(self, scene):
        group = lose(scene, scene.start_busy((2, 2, 2)), 3)
        first = group[0].begin("shrink")
        settle()
        calls = group.without(0, 4).begin("shrink")
        settle()
        self.assertIsNone(first.poll())
        group[0].kill()
        group[0].process.wait()
        calls.append(group[4].begin("shrink"))
        survivors = group.without(0)
        if any(len(call.succeed()) > len(survivors) for call in calls):
            group.expect_members(calls)
            group.expect_blame(survivors.begin("allreduce"), "PEER_LOST", [0])
            calls = survivors.begin("shrink")
        survivors.expect_members(calls)
        work_and_finish(scene, survivors)

    @staged()
    def test_an_awaited_rank_dies_meanwhile(self, scene):
        group = lose(scene, scene.start_busy(), 0)
        survivors = group.without(2)
        calls = survivors.begin("shrink")
        settle()
        group[2].kill()
        survivors.expect_members(calls)
        work_and_finish(scene, survivors)

    @staged()
    def test_excluding_a_live_rank(self, scene):
        group = scene.start_busy()
        survivors = group.without(2)
        survivors.shrink(exclude=2)
        group.expect_blame([group[2].begin("shrink", async_=1)], "EXCLUDED", [2], "gone on without")
        group.only(2).finish()
        work_and_finish(scene, survivors)

    @staged(counts=[SMALL])
    def test_it_is_the_cue_for_ranks_that_still_use_the_communicator(self, scene):
        group = scene.start_busy()
        calls = group.without(3).begin("allreduce")
        first = group[3].begin("shrink")
        group.expect_blame(calls, "ABORTED", [3], "call convoke_comm_shrink")
        group.expect_members([first, *group.without(3).begin("shrink")])
        work_and_finish(scene, group)

    @staged(counts=[SMALL])
    def test_a_rank_that_does_not_join_is_named_and_may_join_later(self, scene):
        group = scene.start_busy()
        calls = group.without(1).begin("shrink", timeout=2000, async_=1)
        group.expect_blame(calls, "TIMEOUT", [1], "did not join the shrink")
        group.shrink()
        work_and_finish(scene, group)

    def partition(self, scene, spread, winners):
        group = scene.start_busy(spread, CONVOKE_PEER_TIMEOUT=2)
        calls = group.begin("allreduce", count=scene.count, repeat=0)
        scene.cluster.network.partition([group[0].host])
        self.assertEqual({call.wait().status for call in calls}, {"PEER_LOST"})
        losers = group.without(*winners)
        refusals = losers.begin("shrink", async_=1)
        group.only(*winners).shrink()
        for puppet, refusal in zip(losers, refusals, strict=True):
            group.expect_blame([refusal], "EXCLUDED", [group.index(puppet)], "not among a majority")

        scene.cluster.network.heal()
        losers.do("destroy")
        winning = group.only(*winners)
        work_and_finish(scene, winning.grow(losers, store_of(winning)))

    @staged(across=[True])
    def test_only_the_majority_of_a_partition_lives(self, scene):
        self.partition(scene, (2, 1, 2), winners=[2, 3, 4])

    @staged(across=[True])
    def test_a_tie_goes_to_the_side_with_the_lowest_rank(self, scene):
        self.partition(scene, (2, 2), winners=[0, 1])

    @staged(across=[True], counts=[SMALL])
    def test_a_minority_that_shrinks_late_does_not_take_the_others_for_dead(self, scene):
        """By the time the network heals, they have grown and closed their old ports."""
        group = scene.start_busy((1, 2), CONVOKE_PEER_TIMEOUT=2)
        scene.cluster.network.partition([group[0].host])
        self.assertEqual({call.wait().status for call in group.begin("barrier")}, {"PEER_LOST"})
        majority = group.without(0)
        majority.shrink()
        grown = majority.grow([Puppet(group[1].host, {})], store_of(majority))
        # Their kernel would in time give up on the closed connections and what these still hold.
        group[1].host.nft(f"""
            table ip forget {{
              chain output {{
                type filter hook output priority 0;
                ip daddr {group[0].host.ipv4} tcp flags & rst == 0 drop;
              }}
            }}""")
        group[1].host.shell("echo 1 > /proc/sys/net/ipv4/tcp_orphan_retries")
        scene.cluster.network.heal()
        self.assertTrue(
            wait_until(lambda: not group[0].host.shell("ss -Htn state established"), PATIENCE)
        )
        self.assertEqual(group[0].begin("shrink").wait().status, "EXCLUDED")
        work_and_finish(scene, grown)


class Grow(unittest.TestCase):
    @staged()
    def test_through_each_store(self, scene):
        group = scene.start_busy((1, 1))
        for store in (store_of(group), f"file://{scene.cluster.folder}/store"):
            group = group.grow([Puppet(puppet.host, {}) for puppet in group[:2]], store)
            group.do("allreduce", count=scene.count)
        group.finish()

    @staged(counts=[SMALL])
    def test_a_newcomer_that_never_comes_leaves_the_group_usable(self, scene):
        group = scene.start_busy((1, 2))
        for call in group.begin("grow", size=4, store=store_of(group), timeout=2000, async_=1):
            reply = call.wait()
            self.assertEqual((reply.status, reply.faults), ("TIMEOUT", [3]), reply.message)
        work_and_finish(scene, group)

    @staged(counts=[SMALL])
    def test_a_member_that_dies_meanwhile_is_named(self, scene):
        group = scene.start_busy()
        survivors = group.without(3)
        calls = survivors.begin("grow", size=6, store=store_of(group), async_=1)
        settle()
        group[3].kill()
        group.expect_blame(calls, "PEER_LOST", [3], DIED)
        survivors.shrink()
        work_and_finish(scene, survivors.grow([Puppet(group[3].host, {})], store_of(group)))


class Launched(ClusterTest):
    def test_the_allreduce_example(self):
        command = [program("convoke_tool"), "run", "-n", "4", "--", program("allreduce")]
        lines = self.cluster.add_host().start(command).check().splitlines()
        self.assertEqual(sorted(lines), [f"rank {rank} has 10" for rank in range(4)])

    def test_the_elastic_example(self):
        command = [program("convoke_tool"), "run", "--keep-going", "-n", "4", "--"]
        launcher = self.cluster.add_host().start([*command, program("elastic")])
        self.assertEqual(launcher.wait(), 128 + 9, launcher.output)
        self.assertEqual(launcher.output.count("died"), 3, launcher.output)
        self.assertNotIn("after the first failure", launcher.output)
        for rank in range(4):
            self.assertIn(f"rank {rank} of 4: the sum is 820, which is right", launcher.output)

    def test_a_replacement_started_from_outside_the_launcher(self):
        rank = """{
            echo "0 create rank=$CONVOKE_RANK size=3"; echo "1 barrier"
            [ "$CONVOKE_RANK" != 0 ] || echo "2 exit abruptly=1"
            printf '%s\\n' "2 barrier" "3 shrink" "4 grow size=3" "5 allreduce" "6 exit"
        } | "$0" """
        host = self.cluster.add_host()
        env = {"CONVOKE_SECRET": "shared with the replacement"}
        command = [program("convoke_tool"), "run", "--keep-going", "--store", "local://job"]
        launcher = host.start([*command, "-n", "3", "--", "sh", "-c", rank, program("puppet")], env)
        launcher.expect("reply\t3\tCONVOKE_OK", PATIENCE)
        replacement = Puppet(host, env | {"CONVOKE_STORE": "local://job"})
        replacement.do("create", rank=2, size=3)
        replacement.do("allreduce")
        self.assertEqual(launcher.check(PATIENCE).count("reply\t5\tCONVOKE_OK"), 2)


if __name__ == "__main__":
    main()
