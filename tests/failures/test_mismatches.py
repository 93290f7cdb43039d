"""Ranks that make different calls all get a mismatch that shows both calls."""

import re
import unittest

from harness import main
from stage import staged

INT32 = 3
MAX = 4
ODD = 3  # the rank that differs


def begin(group, usual, odd):
    """Each is a verb with its arguments."""
    calls = [odd if rank == ODD else usual for rank in range(len(group))]
    return [puppet.begin(verb, **args) for puppet, (verb, args) in zip(group, calls, strict=True)]


def first_failures(calls):
    """A rank that only sent may learn of the mismatch in its next call."""
    barriers = [call.puppet.begin("barrier") for call in calls]
    for barrier in barriers:
        barrier.wait()
    pairs = zip(calls, barriers, strict=True)
    return [barrier if call.wait().status == "OK" else call for call, barrier in pairs]


def expect_both(group, calls, odd, usual):
    theirs = re.escape(f"{group.name(ODD)} called {odd}")
    both = rf"{theirs}, but rank \d(, rank \d)+ called {re.escape(usual)}"
    group.expect_blame(calls, "MISMATCH", [ODD], both)
    group.finish()


class Collectives(unittest.TestCase):
    def differ_in_allreduce(self, scene, verb, change, shown):
        """Every rank needs every other, so the call itself fails."""
        group = scene.start_busy()
        usual = {"count": scene.count}
        calls = begin(group, ("allreduce", usual), (verb, usual | change))
        expect_both(group, calls, shown, f"allreduce #2 (uint32 sum, {scene.count} elements)")

    @staged()
    def test_operation(self, scene):
        shown = f"allgather #2 (uint32, {scene.count} elements)"
        self.differ_in_allreduce(scene, "allgather", {}, shown)

    @staged()
    def test_count(self, scene):
        shown = f"allreduce #2 (uint32 sum, {scene.count + 1} elements)"
        self.differ_in_allreduce(scene, "allreduce", {"count": scene.count + 1}, shown)

    @staged()
    def test_count_that_picks_another_algorithm(self, scene):
        shown = "allreduce #2 (uint32 sum, 0 elements)"
        self.differ_in_allreduce(scene, "allreduce", {"count": 0}, shown)

    @staged()
    def test_type(self, scene):
        shown = f"allreduce #2 (int32 sum, {scene.count} elements)"
        self.differ_in_allreduce(scene, "allreduce", {"dtype": INT32}, shown)

    @staged()
    def test_operator(self, scene):
        shown = f"allreduce #2 (uint32 max, {scene.count} elements)"
        self.differ_in_allreduce(scene, "allreduce", {"op": MAX}, shown)

    def differ_in_root(self, scene, verb, usual_root, odd_root):
        group = scene.start()
        usual = {"count": scene.count, "root": usual_root}
        calls = first_failures(begin(group, (verb, usual), (verb, usual | {"root": odd_root})))
        kind = "uint32 sum" if verb == "reduce" else "uint32"
        shown = f"{verb} #1 ({kind}, {scene.count} elements, root {{}})"
        expect_both(group, calls, shown.format(odd_root), shown.format(usual_root))

    @staged()
    def test_two_roots(self, scene):
        self.differ_in_root(scene, "broadcast", 0, ODD)

    @staged()
    def test_no_root_so_that_nothing_is_sent(self, scene):
        self.differ_in_root(scene, "broadcast", ODD, 0)

    @staged()
    def test_root_of_a_reduction(self, scene):
        self.differ_in_root(scene, "reduce", 0, 1)

    @staged()
    def test_shared_counts(self, scene):
        group = scene.start()
        usual = {"count": scene.count}
        calls = begin(group, ("allgatherv", usual), ("allgatherv", usual | {"longer": 1}))
        shown = "allgatherv #1 (uint32, {} elements)"
        total = scene.count * len(group)
        expect_both(group, first_failures(calls), shown.format(total + 1), shown.format(total))

    def differ_in_pairwise_counts(self, scene, verb, longer, receiver):
        group = scene.start()
        usual = {"count": scene.count}
        calls = begin(group, (verb, usual), (verb, usual | {"longer": longer}))
        self.assertEqual(calls[receiver].wait().status, "MISMATCH")
        both = f"sent a message in {verb} #1 .* does not fit {verb} #1 .* on rank {receiver} "
        counts = f"sent {scene.count + 1} elements where rank {receiver} expected {scene.count}"
        group.expect_blame(first_failures(calls), "MISMATCH", [ODD], both, counts)
        group.finish()

    @staged()
    def test_pairwise_counts_of_alltoallv(self, scene):
        self.differ_in_pairwise_counts(scene, "alltoallv", longer=4, receiver=4)

    @staged()
    def test_pairwise_counts_of_gatherv(self, scene):
        self.differ_in_pairwise_counts(scene, "gatherv", longer=ODD, receiver=0)

    @staged()
    def test_a_call_that_one_rank_refused(self, scene):
        group = scene.start_busy()
        usual = {"count": scene.count}
        calls = begin(group, ("allreduce", usual), ("allreduce", usual | {"op": 99}))
        self.assertEqual(calls[ODD].wait().status, "INVALID_ARGUMENT")
        calls[ODD] = group[ODD].begin("allreduce", **usual)  # it must not pass for the refused one
        shown = f"allreduce #2 (uint32 sum, {scene.count} elements)"
        expect_both(group, calls, "allreduce #2 (refused for its arguments)", shown)

    @staged()
    def test_a_call_that_one_rank_refused_before_it_fell_idle(self, scene):
        group = scene.start()
        usual = {"count": scene.count}
        calls = begin(group, ("allreduce", usual), ("allreduce", usual | {"op": 99}))
        self.assertEqual(calls.pop(ODD).wait().status, "INVALID_ARGUMENT")
        shown = f"allreduce #1 (uint32 sum, {scene.count} elements)"
        expect_both(group, calls, "allreduce #1 (refused for its arguments)", shown)


class Messages(unittest.TestCase):
    def differ(self, scene, change, shown):
        group = scene.start()
        send = group[ODD].begin("send", **{"peer": 0, "count": scene.count} | change)
        receive = group[0].begin("recv", peer=ODD, count=scene.count)
        calls = [receive, *first_failures([send]), *group.without(0, ODD).begin("barrier")]
        expected = f"recv (uint32, {scene.count} elements, tag 0)"
        group.expect_blame(calls, "MISMATCH", [ODD], re.escape(shown), re.escape(expected))
        group.finish()

    @staged()
    def test_size(self, scene):
        shown = f"send (uint32, {scene.count + 1} elements, tag 0)"
        self.differ(scene, {"count": scene.count + 1}, shown)

    @staged()
    def test_type(self, scene):
        self.differ(scene, {"dtype": INT32}, f"send (int32, {scene.count} elements, tag 0)")


if __name__ == "__main__":
    main()
