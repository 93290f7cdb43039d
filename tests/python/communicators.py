"""Makes a test method the body of each rank of a communicator."""

import functools
import unittest

import forking
import numpy as np

from convoke import Communicator


def on_ranks(size, killed=()):
    """The method takes the communicator, and finds a shared `folder` in `self`."""

    def decorate(method):
        def body(self, rank, folder):
            self.rank, self.folder = rank, folder
            with Communicator(rank=rank, size=size, store=f"file://{folder}/store") as world:
                self.meet("start", size)
                method(self, world)
                self.meet("end", size - len(killed))

        @functools.wraps(method)
        def test(self):
            forking.run_ranks(size, functools.partial(body, self), killed)

        return test

    return decorate


class CommunicatorTest(unittest.TestCase):
    def meet(self, name, count):
        forking.meet(self.folder, name, self.rank, count)

    def same(self, actual, expected):
        self.assertEqual(np.asarray(actual).tolist(), np.asarray(expected).tolist())
