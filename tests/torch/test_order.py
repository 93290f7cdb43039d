"""When outputs are filled, and where the collectives of futures' callbacks fall."""

import functools
import random
import threading
import unittest

import forking
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks


def strided(length, value=0.0):
    return torch.full((length, 2), float(value))[:, 0]


def summed(value, group=None):
    return dist.all_reduce(torch.tensor([float(value)]), group=group, async_op=True)


class StagedOutputs(GroupTest):
    def start_staged_calls(self):
        """Gives their Works, which nobody waits for, their outputs, and what those must hold."""
        own = torch.tensor([self.rank + 1.0])
        parts, exchanged = ([torch.zeros(1), torch.zeros(1)] for _ in range(2))
        total, whole = strided(50_000, self.rank + 1), strided(2)
        works = [
            dist.all_gather(parts, own, async_op=True),
            dist.all_reduce(total, async_op=True),
            dist.all_gather_into_tensor(whole, own, async_op=True),
            dist.all_to_all(exchanged, [own, own], async_op=True),
        ]
        return works, [*parts, total[-1:], whole, *exchanged], [1, 2, 3, 1, 2, 1, 2]

    @on_ranks(2)
    def test_whatever_ends_later_has_filled_them(self):
        later_calls = {
            "barrier": dist.barrier,
            "monitored barrier": lambda: dist.group.WORLD.monitored_barrier(
                dist.default_pg_timeout
            ),
            "blocking call": lambda: dist.all_reduce(torch.ones(1)),
            "wait": lambda: summed(1).wait(),
            "is_completed": lambda: forking.wait_until(summed(1).is_completed),
            "future": lambda: summed(1).get_future().wait(),
        }
        for name, call in [*later_calls.items()] * 20 + [("destroy", dist.destroy_process_group)]:
            _works, outputs, expected = self.start_staged_calls()
            call()
            self.assertEqual(torch.cat(outputs).tolist(), expected, name)

    @on_ranks(2)
    def test_a_callback_finds_earlier_outputs_filled(self):
        for _ in range(20):
            _works, outputs, expected = self.start_staged_calls()
            seen = summed(1).get_future().then(lambda _, outputs=outputs: torch.cat(outputs))
            self.assertEqual(seen.wait().tolist(), expected)

    @on_ranks(2)
    def test_a_barrier_completes_earlier_futures(self):
        for _ in range(100):
            future = summed(1).get_future()
            dist.barrier()
            self.assertEqual(future.value()[0], 2)

    @on_ranks(2)
    def test_they_are_filled_with_no_call_at_all(self):
        _works, outputs, expected = self.start_staged_calls()
        forking.wait_until(lambda: torch.cat(outputs).tolist() == expected)

    @on_ranks(2)
    def test_a_later_message_has_filled_an_earlier_one(self):
        for value in range(1, 50):
            if self.rank == 0:
                dist.send(torch.full((3,), float(value)), 1)
                dist.send(torch.ones(1), 1)
            else:
                _work = dist.irecv(first := strided(3), 0)
                dist.recv(torch.ones(1), 0)
                self.assertEqual(first.tolist(), [value] * 3)


class ManyMessages(GroupTest):
    def send_each(self, tags):
        self.meet("posted")
        for tag in tags:
            dist.send(torch.full((2,), float(tag)), 1, tag=tag)

    @on_ranks(2)
    def test_their_futures_and_outputs_are_right_in_any_order(self):
        tags = random.Random(self.rank).sample(range(3000), 3000)
        if self.rank == 0:
            return self.send_each(tags)
        outputs = [strided(2) for _ in tags]
        futures = [dist.irecv(outputs[tag], 0, tag=tag).get_future() for tag in tags]
        self.meet("posted")
        self.assertEqual([future.wait()[0][1].item() for future in futures], tags)
        self.assertEqual([output[1].item() for output in outputs], sorted(tags))

    @on_ranks(2)
    def test_a_receive_has_filled_earlier_ones_behind_one_that_is_pending(self):
        if self.rank == 0:
            return self.send_each([7] * 200 + [1])
        last = dist.irecv(strided(2), 0, tag=1)
        self.meet("posted")
        for source in [0, None] * 50:
            _work = dist.irecv(first := strided(2), source, tag=7)
            dist.recv(torch.ones(2), 0, tag=7)
            self.assertEqual(first.tolist(), [7, 7])
        last.wait()

    @on_ranks(2)
    def test_all_their_callbacks_may_wait_for_the_last(self):
        tags = range(70)
        if self.rank == 0:
            return self.send_each(tags)
        *firsts, last = (dist.irecv(torch.ones(2), 0, tag=tag).get_future() for tag in tags)
        last = last.then(lambda done: done.value()[0][0].item())
        chains = [first.then(lambda _: last.wait()) for first in firsts]
        self.meet("posted")
        self.assertEqual([chain.wait() for chain in chains], [69] * 69)


class Callbacks(GroupTest):
    """Each call sums a value of its own, so two that meet in the wrong order give a wrong sum."""

    def while_the_peer_waits(self, attach):
        """Rank 0 attaches callbacks to pending futures, and rank 1 mostly to complete ones."""
        if self.rank == 1:
            self.meet("attached")
        futures = attach()
        self.meet("attached")
        return [future.wait()[0].item() for future in futures]

    def then_sum(self, future, value):
        return future.then(lambda _: summed(value).get_future().wait())

    @on_ranks(2)
    def test_they_come_before_later_calls(self):
        def attach():
            chains = [
                self.then_sum(self.then_sum(summed(i).get_future(), 100 + i), 200 + i)
                for i in range(10)
            ]
            return [*chains, summed(7).get_future()]

        self.assertEqual(self.while_the_peer_waits(attach), [*range(400, 420, 2), 14])

    @on_ranks(2)
    def test_they_may_be_attached_after_all_calls(self):
        def attach():
            futures = [summed(i).get_future() for i in range(10)]
            return [self.then_sum(future, 100 + i) for i, future in enumerate(futures)]

        self.assertEqual(self.while_the_peer_waits(attach), [*range(200, 220, 2)])

    @on_ranks(2)
    def test_they_may_attach_more(self):
        def nest(value, result, _):
            inner = self.then_sum(summed(100 + value).get_future(), 200 + value)
            summed(300 + value)
            inner.then(lambda done: result.set_result(done.value()))

        def attach():
            results = [torch.futures.Future() for _ in range(5)]
            for value, result in enumerate(results):
                summed(value).get_future().then(functools.partial(nest, value, result))
            return results

        self.assertEqual(self.while_the_peer_waits(attach), [*range(400, 410, 2)])

    @on_ranks(2)
    def test_a_blocking_call_follows_them(self):
        for value in range(50):
            chain = self.then_sum(summed(1).get_future(), value)
            dist.all_reduce(tensor := torch.tensor([1000.0]))
            self.assertEqual((chain.wait()[0], tensor), (2 * value, 2000))

    @on_ranks(2)
    def test_one_may_wait_for_a_later_future(self):
        def attach():
            first, second = summed(1).get_future(), summed(2).get_future()
            return [first.then(lambda _: second.wait())]

        self.assertEqual(self.while_the_peer_waits(attach), [4])

    @on_ranks(2)
    def test_one_may_hand_a_call_to_another_thread(self):
        def through_a_thread(_):
            tensor = torch.ones(1)
            helper = threading.Thread(target=dist.all_reduce, args=[tensor])
            helper.start()
            helper.join()
            return [tensor]

        sums = self.while_the_peer_waits(lambda: [summed(5).get_future().then(through_a_thread)])
        self.assertEqual(sums, [2])

    @on_ranks(2)
    def test_another_group_does_not_wait_for_them(self):
        other = dist.new_group()
        if self.rank == 1:
            dist.barrier(other)
        chain = self.then_sum(summed(1).get_future(), 2)
        if self.rank == 0:
            dist.barrier(other)
        self.assertEqual(chain.wait()[0], 4)

    @on_ranks(2)
    def test_a_call_behind_them_may_be_refused(self):
        if self.rank == 1:
            self.meet("attached")
        chain = self.then_sum(summed(1).get_future(), 2)
        with self.assertRaisesRegex(RuntimeError, "must have 2"):
            dist.all_gather_into_tensor(torch.ones(5), torch.ones(1), async_op=True)
        with self.assertRaisesRegex(RuntimeError, "float32"):
            work = dist.all_reduce(torch.ones(1), dist.ReduceOp.BAND, async_op=True)
            self.meet("attached")
            work.wait()
        self.assertEqual((chain.wait()[0], summed(3).get_future().wait()[0]), (4, 6))


if __name__ == "__main__":
    unittest.main(verbosity=2)
