"""Failures end over libfabric as they do over TCP, and nothing touches a failed call's buffers."""

import re
import time
from pathlib import Path

from harness import main
from stacks import FabricTest

# isort: split
from stage import DIED, LARGE, SMALL, Group, Puppet, Scene, settle, store_of


def wake_ups(puppet):
    statuses = (path.read_text() for path in Path(f"/proc/{puppet.pid}/task").glob("*/status"))
    return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", text)[1]) for text in statuses)


class Failures(FabricTest):
    def start(self, count, ranks=3, provider=None):
        scene = Scene(self.cluster, across=True, count=count)
        return scene.start_busy([1] * ranks, **self.settings(provider))

    def test_kills_and_shrinks(self):
        group = self.start(LARGE, ranks=4)
        for count in (LARGE, SMALL):
            calls = group.begin("allreduce", count=count, repeat=0)
            settle()
            group[1].kill()
            del calls[1]
            group.expect_blame(calls, "PEER_LOST", [1], DIED)
            group = group.without(1)
            group.shrink()
            group.do("allreduce", count=count, repeat=3)
        group.finish()

    def test_an_abort_in_the_middle_of_calls(self):
        self.abort(self.start(LARGE))

    def test_an_abort_on_the_shm_provider(self):
        host = self.add_host()
        group = Group(Puppet(host, self.settings("shm")) for _ in range(3))
        group.expect_members(group.create(store_of(group)))
        group.do("allreduce", count=LARGE)
        self.abort(group)

    def abort(self, group):
        calls = [
            *group.begin("allreduce", count=LARGE, repeat=0, thread=1, async_=1),
            group[0].begin("send", peer=1, count=LARGE, repeat=0, thread=1),
            group[1].begin("recv", peer=0, count=LARGE, repeat=0, thread=1),
        ]
        settle()
        group[2].do("abort")
        group.expect_blame(calls, "ABORTED", [2], "aborted the communicator")
        group.finish()

    def test_a_stopped_rank_sends_its_share_after_the_deadline(self):
        group = self.start(LARGE)
        group[1].stop()
        late = group[1].begin("allreduce", count=LARGE)
        survivors = group.without(1)
        calls = survivors.begin("allreduce", count=LARGE, timeout=1000)
        group.expect_blame(calls, "TIMEOUT", [1])
        group[1].resume()
        late.wait()
        survivors.shrink(exclude=1)
        survivors.do("allreduce", count=LARGE, again=1, weights=1 + 3)
        group.finish()

    def test_forks_in_the_middle_of_calls(self):
        group = self.start(LARGE)
        calls = group.begin("allreduce", count=LARGE, repeat=30, thread=1)
        for destroys in (0, 1):
            group.do("fork", destroys=destroys)
        for call in calls:
            call.succeed()
        group.do("allreduce", count=LARGE)
        group.finish()

    def test_finished_sends_outlive_their_sender(self):
        group = self.start(SMALL, ranks=2)
        for count in (SMALL, 10_000):
            group[0].do("send", peer=1, count=count, repeat=10)
        group[0].begin("exit")
        group[0].process.wait()
        for count in (SMALL, 10_000):
            group[1].do("recv", peer=0, count=count, repeat=10)

    def test_a_waiting_rank_seldom_wakes(self):
        """This provider has no wait object to rely on. A slow machine only lowers the count."""
        group = self.start(SMALL, ranks=2, provider="sockets")
        call = group[0].begin("allreduce", count=SMALL)
        time.sleep(0.3)
        start, before = time.monotonic(), wake_ups(group[0])
        time.sleep(1)
        self.assertLess(wake_ups(group[0]) - before, 500 * (time.monotonic() - start))
        group[1].do("allreduce", count=SMALL)
        call.succeed()
        group.finish()


if __name__ == "__main__":
    main()
