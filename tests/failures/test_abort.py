"""An abort from another thread releases every blocked call and request, on every rank."""

import unittest

from harness import main
from stage import LARGE, SMALL, settle, staged, store_of


class Aborted(unittest.TestCase):
    @staged()
    def test_with_blocked_calls_and_requests(self, scene):
        group = scene.start_busy()
        waiting = group.without(4)
        calls = [
            *waiting.begin("allreduce", count=scene.count, thread=1),
            *waiting.begin("recv", peer=4, count=scene.count, thread=1),
            *waiting.begin("recv", peer=4, count=scene.count, thread=1, async_=1),
            *waiting.begin("send", peer=4, count=LARGE, thread=1, async_=1),
        ]
        settle()
        self.assertFalse(any(call.poll() for call in calls))
        group[1].do("abort")
        group.expect_blame(calls, "ABORTED", [1], "aborted the communicator")
        group.expect_blame([group[4].begin("recv", peer=0)], "ABORTED", [1])
        group.finish()

    @staged()
    def test_in_the_middle_of_calls(self, scene):
        group = scene.start_busy()
        calls = group.begin("allreduce", count=scene.count, repeat=0, thread=1, async_=1)
        settle()
        group[2].do("abort")
        group.expect_blame(calls, "ABORTED", [2], "aborted the communicator")
        group.finish()

    @staged(counts=[SMALL])
    def test_in_a_grow(self, scene):
        group = scene.start_busy()
        calls = group.without(0).begin("grow", size=6, store=store_of(group), thread=1, async_=1)
        settle()
        group[1].do("abort")
        group.expect_blame(calls, "ABORTED", [1])
        group.finish()

    @staged(counts=[SMALL])
    def test_in_a_shrink(self, scene):
        group = scene.start_busy()
        cue = group[0].begin("barrier")
        shrink = group[1].begin("shrink", thread=1)
        group.expect_blame([cue], "ABORTED", [1], "is shrinking")
        group[1].do("abort")
        self.assertEqual(shrink.wait().status, "ABORTED")
        group.finish()


if __name__ == "__main__":
    main()
