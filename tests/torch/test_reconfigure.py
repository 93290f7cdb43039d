"""Groups that shrink and grow by PyTorch's reconfigure."""

import unittest
from datetime import timedelta

import forking
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks, since

import convoke.torch


@since(2, 14)
class Reconfigure(GroupTest):
    def handles(self, *names):
        """Publishes this rank's handle, and gives those of the names."""
        store = dist.FileStore(str(self.folder / "handles"))
        store.set(str(self.rank), dist._get_reconfigure_handle())
        return [store.get(str(name)).decode() for name in names]

    def first_ranks(self):
        """The members' ranks at the start, in the group's present order."""
        gathered = [None] * dist.get_world_size()
        dist.all_gather_object(gathered, self.rank)
        self.assertEqual(gathered[dist.get_rank()], self.rank)
        return gathered

    @on_ranks(3, enable_reconfigure=True)
    def test_a_group_divides_and_grows_in_any_order(self):
        self.assertRaisesRegex(RuntimeError, "until reconfigure", dist.barrier)
        part = [1] if self.rank == 1 else [2, 0]
        dist._reconfigure(len(part), self.handles(*part)).wait()
        self.assertEqual(self.first_ranks(), part)
        dist._reconfigure(3, self.handles(1, 2, 0)).get_future().wait()
        self.assertEqual(self.first_ranks(), [1, 2, 0])
        dist._reconfigure(4, set(self.handles(0, 1, 2))).wait()
        self.assertCountEqual(self.first_ranks(), [0, 1, 2])

    @on_ranks(4, killed=[0], enable_reconfigure=True)
    def test_a_spare_replaces_a_dead_rank(self):
        handles = self.handles(0, 1, 2, 3)
        if self.rank < 3:
            dist._reconfigure(1, handles[:3]).wait()
        self.meet("formed")
        if self.rank == 0:
            forking.die()
        if self.rank < 3:
            self.assertRaisesRegex(dist.DistBackendError, r"rank 0\b", self.first_ranks)
        dist._reconfigure(2, [handles[3], *handles[1:3]]).wait()
        self.assertEqual(self.first_ranks(), [3, 1, 2])

    @on_ranks(2)
    def test_leaving_releases_the_old_group_s_calls(self):
        handles = self.handles(0, 1)
        if self.rank == 1:
            self.assertRaisesRegex(dist.DistBackendError, r"rank 0\b", dist.barrier)
        else:
            pending = dist.irecv(torch.ones(1), 1)
        dist._reconfigure(1, handles).wait()
        if self.rank == 0:
            self.assertRaises(dist.DistBackendError, pending.wait)
        self.assertEqual(self.first_ranks(), [0, 1])

    @on_ranks(2)
    def test_bad_arguments_leave_the_group_as_it_was(self):
        handles = self.handles(0, 1)
        dist._reconfigure(1, handles).wait()
        for problem, arguments in {
            "already used": (1, handles),
            "must be unique": (2, handles * 2),
            "not among": (2, []),
            "no handle of Convoke's": (2, [*handles, "gloo:0:-1:0:"]),
        }.items():
            self.assertRaisesRegex(RuntimeError, problem, dist._reconfigure, *arguments)
        self.assertEqual(self.first_ranks(), [0, 1])

    @on_ranks(2)
    def test_an_absent_member_is_named_and_can_be_left_out(self):
        handles = self.handles(0, 1)
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b"):
                dist._reconfigure(1, handles, timeout=timedelta(seconds=1))
            dist._reconfigure(2, handles[:1]).wait()
            self.assertEqual(self.first_ranks(), [0])
            self.assertEqual(convoke.torch.ranks_at_fault(), [])


if __name__ == "__main__":
    unittest.main(verbosity=2)
