"""Threads, signals, forks, deadlines and garbage collection."""

import gc
import pickle
import subprocess
import sys
import threading
import unittest
import weakref

import forking
import numpy as np
from communicators import CommunicatorTest, on_ranks

import convoke


class Lifetimes(CommunicatorTest):
    def interrupt(self, call):
        forking.press_ctrl_c_once_blocked()
        self.assertRaises(KeyboardInterrupt, call)

    @on_ranks(2)
    def test_ctrl_c_aborts_a_blocking_call(self, world):
        if world.rank == 0:
            self.interrupt(world.barrier)
        forking.wait_until(lambda: world.failure)
        self.assertIsInstance(world.failure, convoke.AbortedError)
        self.assertEqual(world.failure.ranks_at_fault, (0,))

    @on_ranks(2)
    def test_ctrl_c_or_impatience_leaves_a_request_pending(self, world):
        if world.rank == 1:
            self.meet("interrupted", 2)
        request = world.start.allreduce(values := np.ones(1))
        if world.rank == 0:
            self.interrupt(request.wait)
            self.assertRaisesRegex(TimeoutError, "still pending", request.wait, 0.01)
            self.meet("interrupted", 2)
        request.wait()
        self.same(values, [2])

    @on_ranks(2)
    def test_ctrl_c_ends_an_agreement(self, world):
        if world.rank == 0:
            self.interrupt(lambda: world.agree(True))

    @on_ranks(1)
    def test_ctrl_c_ends_a_meeting(self, _):
        self.interrupt(
            lambda: convoke.Communicator(rank=0, size=2, store=f"file://{self.folder}/2")
        )

    @on_ranks(1)
    def test_a_setting_of_none_is_left_out(self, _):
        with convoke.Communicator(rank=0, size=1, settings={"exact": None}) as alone:
            self.assertEqual(alone.size, 1)

    @on_ranks(2)
    def test_a_deadline_names_the_late_rank(self, world):
        if world.rank == 0:
            with self.assertRaises(convoke.TimeoutError) as caught:
                world.barrier(timeout=0.2)
            self.assertNotIsInstance(caught.exception, TimeoutError)  # which a poll would catch
            copy = pickle.loads(pickle.dumps(caught.exception))
            self.assertEqual((str(copy), copy.ranks_at_fault), (str(caught.exception), (1,)))

    @on_ranks(2)
    def test_a_dropped_request_keeps_its_array_until_it_ends(self, world):
        if world.rank == 1:
            self.meet("dropped", 2)
        world.start.allreduce(values := np.ones(1 << 20))
        watched = weakref.ref(values)
        if world.rank == 0:
            del values
            gc.collect()
            self.assertIsNotNone(watched())
            self.meet("dropped", 2)
        for _ in range(5):
            world.start.barrier()
            world.barrier()
        self.assertTrue(watched() is None if world.rank == 0 else (values == 2).all())

    @on_ranks(1)
    def test_closing_releases_another_thread(self, world):
        request = world.start.recv(np.ones(1))
        threading.Timer(0.1, world.close).start()
        self.assertRaises(convoke.AbortedError, request.wait)
        self.assertRaisesRegex(convoke.InvalidArgumentError, "closed", world.barrier)

    @on_ranks(2)
    def test_a_forked_child_cannot_disturb_its_parent(self, world):
        request = world.start.recv(got := np.zeros(1))

        def child(*_):
            self.assertRaisesRegex(convoke.InvalidArgumentError, "fork", world.barrier)
            world.close()
            convoke.Communicator().barrier()

        forking.run_ranks(1, child)
        world.send(np.ones(1), 1 - world.rank)
        request.wait()
        self.same(got, [1])

    def test_a_program_may_exit_with_calls_pending(self):
        program = """
import convoke, threading
world = convoke.Communicator()
world.start.recv(bytearray(1))
threading.Thread(target=world.start.recv(bytearray(1)).wait, daemon=True).start()
"""
        self.assertEqual(subprocess.run([sys.executable, "-c", program]).returncode, 0)

    def test_a_program_may_exit_while_the_library_is_in_its_store(self):
        program = """
import convoke, sys, threading, time

class Store(dict):
    set = dict.__setitem__

    def get(self, key, patience):
        asked.set()
        while True:
            time.sleep(0.001)

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

asked, sys.slow_exit = threading.Event(), SlowExit()
meeting = {"rank": 0, "size": 2, "store": Store()}
threading.Thread(target=convoke.Communicator, kwargs=meeting, daemon=True).start()
asked.wait()
"""
        self.assertEqual(subprocess.run([sys.executable, "-c", program]).returncode, 0)


if __name__ == "__main__":
    unittest.main(verbosity=2)
