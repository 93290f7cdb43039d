"""The library is a good guest in its process, and on its machine."""

import os
import re
import signal
import time
import unittest
from pathlib import Path

from harness import main
from stage import DIED, LARGE, PATIENCE, SMALL, Group, Puppet, settle, staged, store_of


class Idle(unittest.TestCase):
    @staged()
    def test_a_waiting_rank_uses_under_2_percent_of_a_core(self, scene):
        group = scene.start_busy((3, 2, 3))
        calls = [
            *group.only(0, 1, 2, 3).begin("allreduce", count=scene.count, thread=1),
            *group.only(4, 5, 6).begin("allreduce", count=scene.count, thread=1, async_=1),
        ]
        receives = [group[rank].begin("recv", peer=7, thread=1) for rank in (2, 6)]
        time.sleep(1.5)  # to fill the buffers, and send what can be sent
        before = [call.wait() for call in group.begin("cpu_time")]
        time.sleep(3)
        after = [call.wait() for call in group.begin("cpu_time")]
        for first, last in zip(before, after, strict=True):
            seconds = (last.values[0] - first.values[0]) / 1e9
            self.assertLess(seconds, 0.02 * (last.ended - first.ended))

        self.assertFalse(any(call.poll() for call in calls + receives))
        for rank in (2, 6):
            group[7].do("send", peer=rank)
        group[7].do("allreduce", count=scene.count)
        for call in calls + receives:
            call.succeed()
        group.finish()


class Busy(unittest.TestCase):
    @staged(across=[False], counts=[LARGE // 16])
    def test_16_ranks_on_2_loaded_cores_lose_nobody(self, scene):
        cores = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, cores)  # this thread's, which its children inherit
        group = scene.start_busy((16,), CONVOKE_PEER_TIMEOUT=2)
        for _ in range(2):
            Puppet(group[0].host, {}).begin("compute", ms=4000)
        group[9].begin("compute", ms=3000)
        group.do("allreduce", count=scene.count, repeat=20)
        group.do("allreduce", count=SMALL, repeat=100)
        group.finish()


class Exit(unittest.TestCase):
    def finish_early(self, scene, **how):
        """The root is gone, or at least done, before the last rank has so much as called."""
        group = scene.start()
        group.do("broadcast")
        group[0].begin("broadcast", count=scene.count)
        group[0].begin("exit", **how)
        calls = group.only(1, 2, 3).begin("broadcast", count=scene.count)
        if scene.count == SMALL:
            group[0].process.check()
        time.sleep(0.5)  # for the news to spread
        for call in [group[4].begin("broadcast", count=scene.count), *calls]:
            call.succeed()
        self.assertNotIn("convoke", group[0].process.check())
        return group

    @staged()
    def test_slower_ranks_complete_after_exit_without_destroy(self, scene):
        group = self.finish_early(scene)
        group.expect_blame(group.without(0).begin("barrier"), "PEER_LOST", [0], "has left")

    @staged()
    def test_slower_ranks_complete_after_an_abrupt_exit(self, scene):
        group = self.finish_early(scene, abruptly=1)
        group.expect_blame(group.without(0).begin("barrier"), "PEER_LOST", [0], DIED)

    @staged()
    def test_every_rank_exits_straight_after_its_last_call(self, scene):
        group = scene.start((3, 2, 3))
        calls = group.begin("allreduce", count=scene.count)
        for rank, puppet in enumerate(group):
            puppet.begin("exit", abruptly=rank % 2)
        for call in calls:
            call.succeed()
            call.puppet.process.check()

    @staged()
    def test_exit_while_other_threads_are_in_calls(self, scene):
        group = scene.start_busy()
        calls = group.begin("allreduce", count=scene.count, repeat=0, thread=1)
        group[2].begin("recv", peer=0, thread=1, async_=1)
        settle()
        group[2].begin("exit")
        group[2].process.check(PATIENCE)
        group.expect_blame(calls[:2] + calls[3:], "PEER_LOST", [2], "has left")

    @staged()
    def test_kill_9_leaves_no_file_or_segment(self, scene):
        hosts = scene.place((2, 2))
        for host in set(hosts):
            host.shell("mount -t tmpfs none /dev/shm")
        places = {name: scene.cluster.folder / name for name in ("HOME", "TMPDIR", "store")}
        for place in places.values():
            place.mkdir()
        group = Group(Puppet(host, places) for host in hosts)
        group.expect_members(group.create(f"file://{places['store']}"))
        group.do("allreduce", count=scene.count)
        group.begin("allreduce", count=scene.count, repeat=0)

        # Whatever it shares or holds open has no name that could outlive it.
        shared = re.findall(r"^\S+ ...s \S+ \S+ \S+ +(.*)", group[0].proc("maps"), re.MULTILINE)
        self.assertTrue(shared)
        for name in shared:
            self.assertRegex(name, r"^/memfd:.*\(deleted\)$")
        for puppet in group:
            puppet.kill()
        for puppet in group:
            puppet.process.wait()
        for host in set(hosts):
            self.assertEqual(host.shell("ls -A /dev/shm; tail -n +2 /proc/net/unix"), "")
        self.assertEqual([file for place in places.values() for file in place.iterdir()], [])


class Fork(unittest.TestCase):
    @staged()
    def test_children_do_not_disturb_the_job(self, scene):
        group = scene.start_busy()
        calls = group.begin("allreduce", count=scene.count, repeat=0, thread=1)
        for destroys in (0, 1, 0, 1):
            group.do("fork", destroys=destroys)
        time.sleep(0.5)  # a goodbye from a child would have arrived
        group[0].do("abort")
        group.expect_blame(calls, "ABORTED", [0])
        group.shrink()
        group.do("allreduce", count=scene.count)
        group.finish()

    @staged()
    def test_a_child_does_not_keep_its_killed_parent_looking_alive(self, scene):
        group = scene.start_busy()
        (child,) = group[0].do("fork", stays=1)
        calls = group.without(0).begin("allreduce", count=scene.count)
        group[0].kill()
        group.expect_blame(calls, "PEER_LOST", [0], DIED)
        survivors = group.without(0)
        survivors.shrink()
        survivors.grow([Puppet(group[0].host, {})], store_of(group)).finish()
        self.assertIn("State:\tS", Path(f"/proc/{child}/status").read_text())


class Signals(unittest.TestCase):
    @staged()
    def test_a_storm_of_interruptions_changes_nothing(self, scene):
        group = Group(Puppet(host, {}) for host in scene.place((2, 1)))
        newcomer = Puppet(group[0].host, {})
        Group([*group, newcomer]).do("storm", us=1000)
        group.expect_members(group.create(store_of(group)))
        group.do("allreduce", count=scene.count, repeat=10)
        receive = group[0].begin("recv", peer=2, count=scene.count, async_=1)
        settle()
        group[2].do("send", peer=0, count=scene.count)
        receive.succeed()

        began = time.monotonic()
        calls = group.without(1).begin("allreduce", count=scene.count, timeout=1000)
        replies = group.expect_blame(calls, "TIMEOUT", [1], "has not made this call")
        self.assertGreaterEqual(min(reply.ended for reply in replies) - began, 1)
        group.without(1).shrink(exclude=1)
        group[1].kill()
        grown = group.without(1).grow([newcomer], f"file://{scene.cluster.folder}/store")
        grown.do("allreduce", count=scene.count)
        for (interruptions,) in grown.do("storm", us=0):
            self.assertGreater(interruptions, 50)
        grown.finish()

    @staged()
    def test_writing_to_a_dead_rank_raises_no_sigpipe(self, scene):
        group = scene.start((1, 1))
        sends = group[0].begin("send", peer=1, count=scene.count, repeat=0)
        group[1].do("recv", peer=0, count=scene.count)
        group[1].begin("recv", peer=0, count=scene.count, repeat=0)
        group[1].kill()
        group.expect_blame([sends], "PEER_LOST", [1])
        for mask in re.findall(r"Sig(?:Blk|Ign|Cgt):\t(\w+)", group[0].proc("status")):
            self.assertFalse(int(mask, 16) & 1 << signal.SIGPIPE - 1)
        group.only(0).finish()

    @staged(across=[False], counts=[SMALL])
    def test_logging_to_a_closed_pipe_raises_no_sigpipe(self, scene):
        group = scene.start((2,), CONVOKE_LOG="debug")
        group.do("break_stderr")
        group.do("allreduce")
        group[0].do("abort")
        group.finish()


if __name__ == "__main__":
    main()
