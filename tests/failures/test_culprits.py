"""Every survivor names the rank at fault, and says what became of it."""

import time
import unittest

from harness import main
from stage import DIED, SMALL, settle, staged

STOPPED = "is stopped: its host answers"
UNREACHABLE = "unreachable: (its host does|their hosts do) not answer"
ABSENT = "is alive but has not made this call"


class Killed(unittest.TestCase):
    @staged()
    def test_in_the_middle_of_calls(self, scene):
        group = scene.start_busy((3, 2, 3))
        calls = group.begin("allreduce", count=scene.count, repeat=0)
        settle()
        group[5].kill()
        del calls[5]
        group.expect_blame(calls, "PEER_LOST", [5], r"^allreduce #\d+ \(uint32 sum", DIED)
        group.expect_blame(group.without(5).begin("barrier"), "PEER_LOST", [5], DIED)
        group.without(5).finish()

    @staged()
    def test_before_any_connection(self, scene):
        group = scene.start()
        group[0].kill()
        calls = group.without(0).begin("allreduce", count=scene.count, async_=1)
        group.expect_blame(calls, "PEER_LOST", [0], DIED)
        group.without(0).finish()

    @staged()
    def test_while_messages_wait_for_it(self, scene):
        group = scene.start()
        calls = [
            group[0].begin("recv", peer=3, count=scene.count),
            group[1].begin("recv", peer=-1, count=scene.count),
            group[2].begin("recv", peer=0, count=scene.count),
            group[4].begin("send", peer=3, count=scene.count, repeat=0),
        ]
        settle()
        group[3].kill()
        group.expect_blame(calls, "PEER_LOST", [3], DIED)
        group.without(3).finish()


class Silent(unittest.TestCase):
    @staged(across=[True])
    def test_a_host_whose_packets_vanish(self, scene):
        group = scene.start_busy((3, 2, 3), CONVOKE_PEER_TIMEOUT=2)
        calls = group.begin("allreduce", count=scene.count, repeat=0)
        scene.cluster.network.partition([group[3].host])
        group.expect_blame(calls[:3] + calls[5:], "PEER_LOST", [3, 4], UNREACHABLE)
        group.expect_blame(calls[3:5], "PEER_LOST", [0, 1, 2, 5, 6, 7], UNREACHABLE)
        group.finish()

    @staged(across=[True])
    def test_packets_vanish_and_the_deadline_comes_first(self, scene):
        group = scene.start_busy()
        scene.cluster.network.partition([group[2].host])
        calls = group.without(2).begin("allreduce", count=scene.count, timeout=2000)
        group.expect_blame(calls, "TIMEOUT", [2], UNREACHABLE)
        group.finish()

    @staged()
    def test_a_rank_stopped_for_the_peer_timeout(self, scene):
        group = scene.start_busy(CONVOKE_PEER_TIMEOUT=2)
        calls = group.begin("allreduce", count=scene.count, repeat=0)
        settle()
        group[1].stop()
        group.expect_blame(calls[:1] + calls[2:], "PEER_LOST", [1], STOPPED)
        group[1].resume()
        group.expect_blame([calls[1]], "PEER_LOST", [1])
        group.finish()

    @staged()
    def test_a_rank_stopped_past_the_deadline(self, scene):
        group = scene.start_busy()
        group[0].stop()
        calls = group.without(0).begin("allreduce", count=scene.count, timeout=1000)
        group.expect_blame(calls, "TIMEOUT", [0], STOPPED)
        group.without(0).finish()


class Absent(unittest.TestCase):
    @staged()
    def test_a_rank_that_never_calls(self, scene):
        group = scene.start_busy((3, 2, 3))
        began = time.monotonic()
        calls = group.without(6).begin("allreduce", count=scene.count, timeout=2000)
        replies = group.expect_blame(calls, "TIMEOUT", [6], ABSENT, "its last was allreduce #1")
        self.assertGreaterEqual(min(reply.ended for reply in replies) - began, 2)
        group.expect_blame([group[6].begin("recv", peer=0)], "TIMEOUT", [6], ABSENT)
        group.finish()

    @staged(counts=[SMALL])
    def test_a_chain_of_receives_leads_to_its_end(self, scene):
        group = scene.start((1, 1, 2))
        calls = [group[rank].begin("recv", peer=rank + 1) for rank in (2, 1)]
        calls.append(group[0].begin("recv", peer=1, timeout=2000))
        group.expect_blame(calls, "TIMEOUT", [3], "has not made the matching call")
        group.finish()

    @staged(counts=[SMALL])
    def test_a_rank_that_left_early(self, scene):
        group = scene.start_busy()
        group[3].do("destroy")
        calls = group.without(3).begin("allreduce")
        group.expect_blame(calls, "PEER_LOST", [3], "has left the communicator")
        group.finish()


if __name__ == "__main__":
    main()
