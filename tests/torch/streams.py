"""Tests for any device on whose streams the library works.

test_streams.py runs them on the toy device, and cuda_tensors.py on a GPU.
"""

import contextlib
import threading

import forking
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks
from torch._C._distributed_c10d import WorkResult
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DistributedDataParallel

import convoke.torch

LENGTH = 1 << 18


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))


def train(model, device, ranks):
    """Takes a few steps on these ranks' shares of two ranks' batches."""
    for batch in torch.randn(3, 2, 8, generator=torch.Generator().manual_seed(1)):
        model.zero_grad()
        model(batch[ranks].to(device)).square().mean().backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.1 * weights.grad
    return list(model.parameters())


class StreamTest(GroupTest):
    """A subclass gives `device`, and `delay`, which keeps the current stream busy for a while."""

    def filled(self, value, length=LENGTH):
        return torch.full([length], float(value)).to(self.device)

    def check(self, tensor, value):
        self.same(tensor.cpu(), torch.full(tensor.shape, float(value)))

    def rounds(self):
        """Gives a context for each of two rounds. In the second, rank 1 enters it only once rank 0
        has left it, so rank 0 must not wait there for its peer.

        The first round loads the kernels, since a real driver may wait for held streams to do that.
        """
        yield contextlib.nullcontext()
        yield self.rank_0_first()

    @contextlib.contextmanager
    def rank_0_first(self):
        self.turns = getattr(self, "turns", 0) + 1
        if self.rank == 1:
            self.meet(f"turn {self.turns}")
        yield
        if self.rank == 0:
            self.meet(f"turn {self.turns}")


class Order(StreamTest):
    @on_ranks(2)
    def test_only_the_stream_waits_for_a_call(self):
        for asynchronous in False, True:
            for rank_0_first in self.rounds():
                tensor, copy = self.filled(1), self.filled(0)
                with rank_0_first:
                    if work := dist.all_reduce(tensor, async_op=asynchronous):
                        work.wait()
                    copy.copy_(tensor)
                self.check(copy, 2)

    @on_ranks(2)
    def test_a_call_follows_the_current_stream(self):
        for asynchronous in False, True:
            ones, tensor = self.filled(1), self.filled(0)
            with torch.Stream(self.device):
                self.delay()
                tensor.copy_(ones)
                if work := dist.all_reduce(tensor, async_op=asynchronous):
                    work.wait()
                self.check(tensor, 2)

    @on_ranks(2)
    def test_an_asynchronous_call_leaves_its_stream_free(self):
        for rank_0_first in self.rounds():
            tensor, other = self.filled(1), self.filled(3)
            with rank_0_first:
                work = dist.all_reduce(tensor, async_op=True)
                self.check(other, 3)
            work.wait()
            self.check(tensor, 2)

    @on_ranks(2)
    def test_every_stream_that_waits_gets_the_results(self):
        streams = [torch.Stream(self.device) for _ in range(2)]
        for rank_0_first in self.rounds():
            tensor, copies = self.filled(1), [self.filled(0) for _ in streams]
            with rank_0_first:
                work = dist.all_reduce(tensor, async_op=True)
                for stream, copy in zip(streams, copies, strict=True):
                    with stream:
                        work.wait()
                        copy.copy_(tensor)
            for stream, copy in zip(streams, copies, strict=True):
                with stream:
                    self.check(copy, 2)

    @on_ranks(2)
    def test_a_new_thread_may_make_a_call(self):
        tensor = self.filled(1)
        dist.all_reduce(tensor)
        thread = threading.Thread(target=dist.all_reduce, args=[tensor])
        thread.start()
        thread.join()
        self.check(tensor, 4)

    @on_ranks(2)
    def test_a_strided_receive_may_come_before_a_send(self):
        def by_polling(work):
            forking.wait_until(work.is_completed)

        for finish in dist.Work.wait, by_polling, lambda work: work.get_future().wait():
            pairs = self.filled(0, 2 * LENGTH).view(LENGTH, 2)
            sent, peer = self.filled(self.rank + 1), 1 - self.rank
            for work in dist.irecv(pairs[:, 0], peer), dist.isend(sent, peer):
                finish(work)
            self.check(pairs[:, 0], peer + 1)
            self.check(pairs[:, 1], 0)

    @on_ranks(2)
    def test_a_future_completes_at_once(self):
        for rank_0_first in self.rounds():
            tensor, copy, other = self.filled(1), self.filled(0), self.filled(3)
            with rank_0_first:
                future = dist.all_reduce(tensor, async_op=True).get_future()
                self.assertTrue(future.done())
                copied = future.then(lambda done, copy=copy: copy.copy_(done.value()[0]))
                self.check(other, 3)  # so the current stream is not held
                copied.wait()
            self.check(copy, 2)

    @on_ranks(2)
    def test_destroying_finishes_a_send(self):
        tensor = self.filled(self.rank + 1)
        self.delay()
        dist.send(tensor, 1) if self.rank == 0 else dist.recv(tensor, 0)
        dist.destroy_process_group()
        self.check(tensor, 1)

    @on_ranks(2)
    def test_ddp(self):
        model = DistributedDataParallel(network().to(self.device))
        together = [weights.cpu() for weights in train(model, self.device, [self.rank])]
        torch.testing.assert_close(together, train(network(), "cpu", [0, 1]))


class Memory(StreamTest):
    @on_ranks(2)
    def test_tensors_are_dropped_once_a_stream_waits(self):
        for asynchronous in False, True:
            for rank_0_first in self.rounds():
                tensor, copy = self.filled(1), self.filled(0)
                storage = StorageWeakRef(tensor.untyped_storage())
                with rank_0_first:
                    if work := dist.all_reduce(tensor, async_op=asynchronous):
                        work.wait()
                    copy.copy_(tensor)
                    del tensor, work
                    self.assertTrue(storage.expired())
                self.check(copy, 2)

    @on_ranks(2)
    def test_an_input_outlasts_a_wait_on_another_stream(self):
        side = torch.Stream(self.device)
        for rank_0_first in self.rounds():
            whole, part = self.filled(0, 2 * LENGTH), self.filled(1)
            with rank_0_first:
                work = dist.all_gather_into_tensor(whole, part, async_op=True)
                with side:
                    work.wait()
                del part
                self.check(self.filled(7), 7)  # which would get the input's memory, if it were free
            work.wait()
            self.check(whole, 1)


class Failures(StreamTest):
    def fail_unseen(self):
        """Gives a group and a tensor. On rank 0, a call on them has failed without raising."""
        group, tensor = dist.new_group(), self.filled(1)
        dist.all_reduce(tensor, group=group)
        self.check(tensor, 2)
        with self.rank_0_first():
            dist.all_reduce(tensor, group=group) if self.rank == 0 else group.abort()
        tensor.cpu()
        return group, tensor

    @on_ranks(2)
    def test_its_outputs_are_nan(self):
        group, tensor = self.fail_unseen()
        if self.rank == 0:
            self.check(tensor, torch.nan)
            self.assertEqual(convoke.torch.ranks_at_fault(group), [1])

    @on_ranks(2)
    def test_every_later_call_raises(self):
        group, tensor = self.fail_unseen()
        for asynchronous in True, False, True:
            with self.assertRaisesRegex(dist.DistBackendError, "abort"):
                dist.all_reduce(tensor, group=group, async_op=asynchronous)
        dist.destroy_process_group(group)

    @on_ranks(2)
    def test_destroying_raises_once(self):
        group, _ = self.fail_unseen()
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b.*abort"):
                dist.destroy_process_group(group)
        dist.destroy_process_group(group)

    @on_ranks(2)
    def test_a_short_message_raises_at_the_next_call(self):
        tensor = self.filled(1, 4 - self.rank)
        for peer_is_short, rank_0_first in enumerate(self.rounds()):
            with rank_0_first:
                sent = tensor if peer_is_short else self.filled(1, 4)
                work = dist.irecv(tensor, 1) if self.rank == 0 else dist.isend(sent, 0)
                work.wait()
            forking.wait_until(work.is_completed)
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, "sent 3 elements to a recv of 4"):
                dist.isend(tensor, 1)

    @on_ranks(2)
    def test_agreeing_tells_of_it(self):
        tensor = self.filled(1)
        dist.all_reduce(tensor)
        self.assertTrue(convoke.torch.agree(True))
        tensor = self.filled(1, 4 + self.rank)
        with self.rank_0_first():
            dist.all_reduce(tensor) if self.rank == 0 else dist.barrier(async_op=True)
        self.assertFalse(convoke.torch.agree(True))

    @on_ranks(2)
    def test_the_future_of_a_result_waits_for_it(self):
        tensor = self.filled(1, 4 + self.rank)
        result = dist.all_reduce(tensor, async_op=True).get_future_result().wait()
        self.assertEqual(WorkResult(result), WorkResult.COMM_ERROR)

    @on_ranks(2)
    def test_a_rank_s_own_abort_raises_nothing(self):
        tensor = self.filled(1)
        if self.rank == 0:
            dist.all_reduce(tensor)
            dist.group.WORLD.abort()
            dist.destroy_process_group()
