"""Tensors on an accelerator that the library cannot reach, in a group that also has a CPU rank."""

import unittest

import forking
import torch
import torch.distributed as dist
import toy_device
from groups import GroupTest, on_ranks
from torch.nn.parallel import DistributedDataParallel

LARGE = (5 << 20) // 4 + 1  # floats, enough for a call to be made in pieces


class Mixed(GroupTest):
    """The last rank has only a CPU."""

    def prepare(self):
        self.has_toy = self.rank < self.size - 1
        self.toy = toy_device.install() if self.has_toy else None
        self.device = "toy" if self.has_toy else "cpu"

    def placed(self, tensor):
        """A copy that is still on its way, on the current stream."""
        return torch.empty_like(tensor, device=self.device).copy_(tensor.to(self.device))

    def values(self, rank, length=6):
        return (torch.arange(length) % 1000 + 1000.0 * rank).float()

    def own(self, length=6):
        return self.placed(self.values(self.rank, length))

    def total(self, length=6):
        return sum(self.values(rank, length) for rank in range(self.size))

    def check(self, tensor, expected):
        self.assertEqual(tensor.device.type, self.device)
        self.same(tensor.cpu(), expected)

    @on_ranks(3)
    def test_calls_that_are_made_in_pieces_when_large(self):
        for length in 0, 1, 1000, LARGE:
            dist.all_reduce(tensor := self.own(length))
            self.check(tensor, self.total(length))
            for root in 0, 2:
                dist.broadcast(tensor := self.own(length), root)
                self.check(tensor, self.values(root, length))
                dist.reduce(tensor := self.own(length), root)
                own = self.values(self.rank, length)
                self.check(tensor, self.total(length) if self.rank == root else own)

    @on_ranks(3)
    def test_the_other_collectives(self):
        everyone = torch.cat([self.values(rank) for rank in range(3)])
        share = slice(2 * self.rank, 2 * self.rank + 2)
        whole = self.placed(torch.zeros(18))
        whole[6 * self.rank :][:6].copy_(self.own())
        dist.all_gather_into_tensor(whole, whole[6 * self.rank :][:6])
        self.check(whole, everyone)
        dist.all_gather(parts := [self.placed(torch.zeros(6)) for _ in range(3)], self.own())
        self.check(torch.cat(parts), everyone)
        dist.reduce_scatter_tensor(part := self.placed(torch.zeros(2)), self.own())
        self.check(part, self.total()[share])
        dist.all_to_all_single(mixed := self.placed(torch.zeros(6)), self.own())
        self.check(mixed, everyone.view(3, 6)[:, share].flatten())
        dist.scatter(part, list(self.own().chunk(3)) if self.rank == 0 else None, 0)
        self.check(part, self.values(0)[share])
        dist.group.WORLD.allreduce_coalesced(both := [self.own(), self.own(LARGE)]).wait()
        self.check(torch.cat(both), torch.cat([self.total(), self.total(LARGE)]))
        dist.all_reduce(scaled := self.own(), dist._make_nccl_premul_sum(2.0))
        self.check(scaled, 2 * self.total())
        dist.barrier()

    @on_ranks(3)
    def test_strided_tensors_and_messages(self):
        for length in 6, LARGE:
            pairs = self.own(2 * length).view(length, 2)
            dist.all_reduce(pairs[:, 0])
            self.check(pairs[:, 0], self.total(2 * length)[0::2])
            self.check(pairs[:, 1], self.values(self.rank, 2 * length)[1::2])
            after, before = (self.rank + 1) % 3, (self.rank - 1) % 3
            works = dist.irecv(pairs[:, 1], before), dist.isend(self.own(length), after)
            for work in works:
                work.wait()
            self.check(pairs[:, 1], self.values(before, length))

    @on_ranks(2)
    def test_a_call_returns_at_once_and_keeps_its_place(self):
        source, tensor = self.own(), self.placed(torch.zeros(6))
        if self.has_toy:
            self.toy.toy_pause()
        tensor.copy_(source)
        first = dist.all_reduce(tensor, async_op=True)
        second = dist.all_reduce(on_cpu := torch.ones(3), async_op=True)
        self.assertFalse(first.is_completed())
        self.meet("called")
        if self.has_toy:
            self.toy.toy_resume()
        second.wait()
        self.check(tensor, self.total())
        self.same(on_cpu, torch.full((3,), 2.0))

    @on_ranks(2)
    def test_calls_follow_the_current_stream(self):
        if not self.has_toy:
            return [dist.all_reduce(self.own(length)) for length in range(1, 30)]
        with torch.Stream("toy"):
            works = [dist.all_reduce(self.own(length), async_op=True) for length in range(1, 30)]
        futures = [work.get_future().then(lambda done: done.value()[0] * 2) for work in works]
        for length, future in enumerate(futures, 1):
            self.check(future.wait(), 2 * self.total(length))

    @on_ranks(2)
    def test_copies_overlap_the_transfer(self):
        tensor = self.own(LARGE)
        if self.has_toy:
            self.toy.toy_pause_after_downloads(3)
        work = dist.all_reduce(tensor, async_op=True)
        if not self.has_toy:
            forking.wait_until(lambda: tensor[0] == self.total()[0])
            self.assertFalse(work.is_completed())
        self.meet("the first piece is summed, while the last is still on the device")
        if self.has_toy:
            self.toy.toy_resume()
        work.wait()
        self.check(tensor, self.total(LARGE))

    @on_ranks(3)
    def test_ddp_gives_the_weights_of_one_process(self):
        def train(device, wrap, ranks):
            torch.manual_seed(0)
            layers = torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
            model = wrap(torch.nn.Sequential(*layers).to(device))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
            for _ in range(4):
                optimizer.zero_grad()
                model(torch.randn(3, 8)[ranks].to(device)).square().mean().backward()
                optimizer.step()
            return [weights.detach().cpu() for weights in model.parameters()]

        together = train(self.device, DistributedDataParallel, [self.rank])
        torch.testing.assert_close(together, train("cpu", lambda model: model, [0, 1, 2]))

    @on_ranks(2, killed=[1])
    def test_a_failed_call_raises_and_writes_nothing(self):
        if self.rank == 1:
            forking.die()
        tensor, output = self.own(), self.own(5)
        self.assertRaisesRegex(
            RuntimeError, "must have", dist.all_gather_into_tensor, output, tensor
        )
        self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b", dist.broadcast, tensor, 1)
        self.check(tensor, self.values(0))
        self.check(output, self.values(0, 5))


if __name__ == "__main__":
    toy_device.build()
    unittest.main(verbosity=2)
