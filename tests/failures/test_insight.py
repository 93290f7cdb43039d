"""Logs, traces and counters show what the ranks were doing."""

import json
import re
import time
import unittest
from collections import defaultdict
from itertools import pairwise

from harness import main
from stage import PATIENCE, SMALL, Puppet, staged, store_of

BYTES_SENT, WAIT_NANOSECONDS = 4, 6
SHM, TCP = 1, 2


class Logs(unittest.TestCase):
    def fail_after_some_calls(self, scene, **env):
        group = scene.start((1, 2), **env)
        group.do("allreduce", repeat=40)
        group.do("broadcast", root=2)
        group[2].kill()
        group.expect_blame(group.without(2).begin("barrier"), "PEER_LOST", [2])
        return group.without(2)

    @staged(counts=[SMALL])
    def test_a_failure_shows_the_last_calls_at_the_info_level(self, scene):
        for rank, puppet in enumerate(self.fail_after_some_calls(scene, CONVOKE_LOG="info")):
            pattern = rf"rank 2 .* died.* last collectives of rank {rank}:\n((?:  .*\n)+)"
            ring = puppet.process.expect(pattern, PATIENCE)[1]
            self.assertIn("  broadcast #41 (uint32, 1 element, root 2)\n", ring)
            numbers = [int(number) for number in re.findall(r"#(\d+)", ring)]
            self.assertEqual(numbers, list(range(numbers[-1] - 31, numbers[-1] + 1)))

    @staged(counts=[SMALL])
    def test_a_rank_that_exits_at_once_has_shown_its_last_calls(self, scene):
        group = scene.start_busy((3, 3), CONVOKE_LOG="info")
        for puppet in group.without(0):
            puppet.begin("barrier")
            puppet.begin("exit")
        group[0].kill()
        for puppet in group.without(0):
            self.assertIn("\n  allreduce #1 (", puppet.process.check())

    @staged(counts=[SMALL])
    def test_the_default_level_shows_nothing(self, scene):
        survivors = self.fail_after_some_calls(scene)
        survivors.finish()
        for puppet in survivors:
            self.assertNotIn("convoke", puppet.process.output)

    @staged()
    def test_a_slow_call_logs_whom_it_waits_for(self, scene):
        group = scene.start_busy((3, 2, 3), CONVOKE_LOG="info")
        calls = group.without(5).begin("allreduce", count=scene.count)
        line = rf"allreduce #2 .* has waited for .* s: {re.escape(group.name(5))} is alive but has"
        for puppet in group.without(5):
            puppet.process.expect(line, PATIENCE)
        for call in [group[5].begin("allreduce", count=scene.count), *calls]:
            call.succeed()
        group.finish()


class Counters(unittest.TestCase):
    @staged()
    def test_waits_single_out_a_straggler(self, scene):
        """Each rank's own waits may point at a go-between, but the straggler waits least."""
        group = scene.start_busy((2, 1, 2))
        before = group.do("count", counter=WAIT_NANOSECONDS)
        calls = group.without(3).begin("allreduce", count=scene.count)
        time.sleep(3)
        for call in [group[3].begin("allreduce", count=scene.count), *calls]:
            call.succeed()
        after = group.do("count", counter=WAIT_NANOSECONDS)
        waits = [
            [(last - first) / 1e9 for first, last in zip(*pair, strict=True)]
            for pair in zip(before, after, strict=True)
        ]
        self.assertEqual([rank for rank in range(5) if max(waits[rank]) < 1.5], [3], waits)
        self.assertGreater(max(waits[rank][3] for rank in range(5)), 1.5, waits)

    @staged(across=[True])
    def test_bytes_are_counted_for_each_transport(self, scene):
        group = scene.start((2, 1))
        calls = group.without(0).begin("recv", peer=0, count=scene.count)
        for peer, call in enumerate(calls, start=1):
            group[0].do("send", peer=peer, count=scene.count)
            call.succeed()
        size = 4 * scene.count
        self.assertEqual(group[0].do("count", counter=BYTES_SENT, transport=SHM), [0, size, 0])
        self.assertEqual(group[0].do("count", counter=BYTES_SENT, transport=TCP), [0, 0, size])


class Trace(unittest.TestCase):
    def tracks(self, path):
        """Each track's name with its events. Slices on one thread must not overlap."""
        names, events, threads = {}, defaultdict(list), defaultdict(list)
        for event in json.loads(path.read_text()):
            if event["name"] == "process_name":
                self.assertNotIn(event["pid"], names)
                names[event["pid"]] = event["args"]["name"]
            elif event["ph"] not in ("M", "i"):  # on a busy machine, any call may stall
                events[event["pid"]].append(event)
            if event["ph"] == "X":
                threads[event["pid"], event["tid"]].append(event)
        for slices in threads.values():
            for first, second in pairwise(sorted(slices, key=lambda event: event["ts"])):
                self.assertLessEqual(first["ts"] + first["dur"], second["ts"] + 1)
        return sorted(((names[pid], events[pid]) for pid in events), key=lambda track: track[0])

    @staged(counts=[SMALL])
    def test_each_rank_has_a_track(self, scene):
        path = scene.cluster.folder / "trace.json"
        path.write_text("left by an earlier job")
        group = scene.start(CONVOKE_TRACE=path)
        group.do("allreduce", repeat=100)
        group[1].do("send", peer=4)
        group[4].do("recv", peer=1)
        group[0].begin("exit")
        group[0].process.check()
        group.without(0).finish()

        tracks = self.tracks(path)
        self.assertEqual([name for name, _ in tracks], [f"rank {rank}" for rank in range(5)])
        for rank, (_, events) in enumerate(tracks):
            messages = {1: ["send"] * 2, 4: ["recv"] * 2}.get(rank, [])
            self.assertEqual([event["name"] for event in events], ["allreduce"] * 100 + messages)

    @staged(counts=[SMALL])
    def test_it_shows_a_failure_and_keeps_a_replacement_apart(self, scene):
        env = {"CONVOKE_TRACE": scene.cluster.folder / "trace.json"}
        group = scene.start_busy((1, 2), **env)
        group[1].kill()
        survivors = group.without(1)
        group.expect_blame(survivors.begin("barrier"), "PEER_LOST", [1])
        survivors.shrink()
        grown = survivors.grow([Puppet(group[1].host, env)], store_of(group))
        grown.do("allreduce", repeat=100)
        grown.finish()

        tracks = self.tracks(env["CONVOKE_TRACE"])
        self.assertEqual([name for name, _ in tracks], ["rank 0", "rank 2", "rank 2"])
        failed = [any("died" in e["args"]["result"] for e in events) for _, events in tracks]
        self.assertEqual(sorted(failed), [False, True, True])


if __name__ == "__main__":
    main()
