"""Every operation, blocking and asynchronous, and the ways to make a group."""

import threading
import unittest

import forking
import numpy as np
import recipes
from communicators import CommunicatorTest, on_ranks

import convoke

COUNTS, OFFSETS = [2, 0, 3], [4, 9, 0]
BLOCKS = [slice(4, 6), slice(0, 0), slice(0, 3)]


def values(rank):
    return np.arange(6) + 10 * rank


EVERY = np.stack([values(rank) for rank in range(3)])


class Awaited:
    """A communicator's asynchronous operations, each waited for at once."""

    def __init__(self, world):
        self.world = world

    def __getattr__(self, name):
        return lambda *a, **k: getattr(self.world.start, name)(*a, **k).wait()


def filled(length, call, send, **keywords):
    call(send, recv := np.full(length, -1), **keywords)
    return recv


class Operations(CommunicatorTest):
    @on_ranks(3)
    def test_even_collectives(self, world):
        rank, own, total = world.rank, values(world.rank), EVERY.sum(0)
        pair = slice(2 * rank, 2 * rank + 2)
        for calls in (world, Awaited(world)):
            calls.barrier()
            self.same(filled(6, calls.allreduce, own), total)
            self.same(filled(6, calls.reduce, own, root=1), total if rank == 1 else [-1] * 6)
            self.same(filled(6, calls.scan, own), EVERY.cumsum(0)[rank])
            self.same(filled(2, calls.reduce_scatter, own), total[pair])
            self.same(filled((3, 6), calls.allgather, own), EVERY)
            gathered = filled(18, calls.gather, own, root=2)
            self.same(gathered, EVERY.ravel() if rank == 2 else [-1] * 18)
            self.same(filled(2, calls.scatter, own if rank == 1 else None, root=1), EVERY[1, pair])
            self.same(filled((3, 2), calls.alltoall, own), EVERY[:, pair])
            self.same(own, values(rank))
            calls.broadcast(array := own.copy(), root=2)
            self.same(array, EVERY[2])
            calls.alltoall(array := own.copy())
            self.same(array, EVERY[:, pair].ravel())

    @on_ranks(3)
    def test_uneven_collectives(self, world):
        rank, own, count = world.rank, values(world.rank), COUNTS[world.rank]
        blocks, block = {"counts": COUNTS, "offsets": OFFSETS}, BLOCKS[world.rank]
        spread = [20, 21, 22, -1, 0, 1]
        for calls in (world, Awaited(world)):
            self.same(filled(count, calls.reduce_scatter, own, **blocks), EVERY.sum(0)[block])
            self.same(filled(6, calls.allgather, own[:count], **blocks), spread)
            self.same(filled(5, calls.allgather, own[:count], counts=COUNTS), [0, 1, 20, 21, 22])
            gathered = filled(6, calls.gather, own[:count], root=1, **blocks)
            self.same(gathered, spread if rank == 1 else [-1] * 6)
            self.same(filled(count, calls.scatter, own, root=1, **blocks), EVERY[1, block])
            sides = {"send_counts": COUNTS, "send_offsets": OFFSETS, "recv_counts": [count] * 3}
            self.same(filled((3, count), calls.alltoall, own, **sides), EVERY[:, block])

    @on_ranks(3)
    def test_operators(self, world):
        own = values(world.rank)
        folds = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
        folds |= {"band": np.bitwise_and, "bor": np.bitwise_or, "bxor": np.bitwise_xor}
        for op, fold in folds.items():
            self.same(filled(6, world.allreduce, own, op=op), fold.reduce(EVERY))
        self.same(filled(6, world.allreduce, own, op="avg", exact=True), EVERY[1])
        scaled = world.prescaled_sum(np.int64(world.rank))
        self.same(filled(6, world.allreduce, own, op=scaled), EVERY[1] + 2 * EVERY[2])
        self.same(filled(6, world.allreduce, own, op=world.operator(lambda a, b: b)), EVERY[2])
        scaled.close()
        self.assertRaises(convoke.InvalidArgumentError, world.allreduce, own, op=scaled)

    @on_ranks(2)
    def test_an_operator_s_exception_is_the_cause(self, world):
        with self.assertRaises(convoke.Error) as caught:
            world.allreduce(values(0), op=world.operator(lambda a, b: 1 / 0))
        if isinstance(caught.exception.__cause__, ZeroDivisionError):
            (self.folder / "cause").touch()
        forking.wait_until((self.folder / "cause").exists)

    @on_ranks(2)
    def test_messages_and_counters(self, world):
        other, got = 1 - world.rank, np.zeros(9, int)
        sending = world.start.send(values(world.rank), other, tag=7)
        self.assertEqual(world.recv(got, tag=None), convoke.Envelope(other, tag=7, length=6))
        self.same(got[:6], values(other))
        sending.wait()
        receiving = world.start.recv(got, world.rank)
        self.assertFalse(receiving.test())
        world.send(got[:1].copy(), world.rank)
        self.assertEqual(receiving.wait().length, 1)
        counters, peer = world.counters(other, "shm"), world.peer_info(other)
        self.assertEqual((counters.sends, counters.bytes_received), (2, 48))
        self.assertEqual(world.counters(transport="tcp").bytes_sent, 0)
        self.assertEqual((peer.transport, peer.host, peer.encrypted), ("shm", 0, False))


class Groups(CommunicatorTest):
    def members(self, group):
        return filled(group.size, group.allgather, np.array([self.rank])).tolist()

    @on_ranks(3)
    def test_split_and_subgroup(self, world):
        self.assertRaisesRegex(convoke.InvalidArgumentError, "not -1", world.split, -1)
        part = world.split(None if world.rank == 1 else 0, -world.rank)
        self.assertEqual(part and self.members(part), None if world.rank == 1 else [2, 0])
        if world.rank > 0:
            self.assertEqual(self.members(world.subgroup([2, 1])), [2, 1])

    @on_ranks(3, killed=[1])
    def test_a_death_then_shrink_and_grow(self, world):
        if world.rank == 1:
            forking.die()
        with self.assertRaisesRegex(convoke.PeerLostError, r"rank 1\b") as caught:
            world.barrier()
        self.assertEqual(caught.exception.ranks_at_fault, (1,))
        self.assertIsInstance(world.failure, convoke.PeerLostError)
        survivors, store = world.shrink(), f"file://{self.folder}/again"
        self.assertEqual(self.members(survivors), [0, 2])
        if world.rank == 0:
            join = convoke.Communicator
            threading.Thread(target=lambda: self.members(join(rank=2, size=3, store=store))).start()
        grown = survivors.grow(3, store)
        self.assertEqual(self.members(grown), [0, 2, 0])
        self.meet("grown", 2)

    @on_ranks(3, killed=[1])
    def test_agreeing_before_and_after_a_death(self, world):
        self.assertIs(world.agree(True), True)
        self.assertIs(world.agree(world.rank != 1), False)
        self.meet("agreed", 3)
        if world.rank == 1:
            forking.die()
        self.assertIs(world.agree(world.rank == 0), False)
        self.assertEqual(world.shrink().size, 2)

    def test_the_manual_s_recipe_mixes_no_steps(self):
        def join(rank, folder):
            world = convoke.Communicator(rank=rank, size=recipes.RANKS, store=f"file://{folder}/s")
            names = {"convoke": convoke, "world": world, "total": np.zeros(recipes.LENGTH)}

            def step(value):
                names["gradients"] = np.full(recipes.LENGTH, value)
                exec(recipe, names)
                return names["total"]

            return step

        recipe = recipes.of("python.md")
        recipes.check_under_kills(join)

    def test_a_store_in_python(self):
        class Store(dict):
            set = dict.__setitem__

            def get(self, key, patience):
                return super().get(key)

        def join(rank):
            with convoke.Communicator(rank=rank, size=2, store=store) as world:
                world.allreduce(totals[rank])

        store, totals = Store(), np.ones((2, 1))
        threads = [threading.Thread(target=join, args=[rank]) for rank in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        self.same(totals, [[2], [2]])

        Store.get = Store.set = lambda *_: 1 / 0
        with self.assertRaises(convoke.SystemFailureError) as caught:
            join(0)
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)


if __name__ == "__main__":
    unittest.main(verbosity=2)
