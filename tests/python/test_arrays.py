"""The kinds of array that calls take, and the arguments that they refuse."""

import array
import unittest

import ml_dtypes
import numpy as np
from communicators import CommunicatorTest, on_ranks

import convoke

TYPES = [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)]
TYPES += ["bool", "float16", "float32", "float64", "complex64", "complex128"]
SMALL_FLOATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


class OnlyDlpack:
    def __init__(self, inner):
        self.__dlpack__ = inner.__dlpack__
        self.__dlpack_device__ = inner.__dlpack_device__


def read_only(values):
    values.flags.writeable = False
    return values


class Arrays(CommunicatorTest):
    @on_ranks(2)
    def test_every_type(self, world):
        for dtype in TYPES + SMALL_FLOATS:
            for wrap in (np.asarray, OnlyDlpack) if dtype in TYPES else (np.asarray,):
                world.allreduce(wrap(values := np.array([0, 1, 3]).astype(dtype)))
                self.assertEqual(values.tolist(), np.array([0, 2, 6]).astype(dtype).tolist())

    @on_ranks(2)
    def test_buffers_and_awkward_inputs(self, world):
        world.allreduce(floats := array.array("f", [1.5]))
        self.assertEqual(floats[0], 3)
        world.allgather(b"ab"[world.rank :][:1], letters := bytearray(2))
        self.assertEqual(letters, b"ab")
        grid = np.arange(6.0).reshape(2, 3)
        unaligned = np.frombuffer(b"\0" + grid.tobytes(), offset=1).reshape(2, 3)
        for send in (np.asfortranarray(grid), unaligned, OnlyDlpack(read_only(grid.copy()))):
            world.allreduce(send, recv := np.empty((2, 3)))
            self.same(recv, 2 * grid)
        world.allreduce(np.empty(0))

    @on_ranks(2)
    def test_the_library_s_own_memory(self, world):
        values = convoke.zeros((1000, 300), ml_dtypes.bfloat16)
        self.assertEqual((values.shape, values.any()), ((1000, 300), False))
        values += world.rank + 1
        with convoke.registered(values):
            world.allreduce(values)
        self.assertTrue((values == 3).all())
        self.assertEqual(convoke.zeros((0, 3)).shape, (0, 3))
        self.assertRaises(convoke.InvalidArgumentError, convoke.zeros, -1)

    @on_ranks(2)
    def test_refusals_name_the_cause_and_leave_the_group_usable(self, world):
        four, invalid = np.ones(4), convoke.InvalidArgumentError
        for kind, words, call in [
            (TypeError, "which list lacks", lambda: world.allreduce([1.0])),
            (TypeError, "keyword argument 'timeuot'", lambda: world.barrier(timeuot=1)),
            (TypeError, "must be integers", lambda: world.broadcast(four, root="0")),
            (invalid, "send is read-only", lambda: world.allreduce(b"text")),
            (invalid, "and writable", lambda: world.allreduce(OnlyDlpack(read_only(four + 0)))),
            (invalid, "C-contiguous", lambda: world.allreduce(four[::2])),
            (invalid, "C-contiguous", lambda: world.allreduce(OnlyDlpack(four[::2]))),
            (invalid, "recv has 3 elements, not 4", lambda: world.allreduce(four, np.ones(3))),
            (invalid, "recv holds float32", lambda: world.allreduce(four, four.astype("f"))),
            (invalid, "do not divide", lambda: world.alltoall(np.ones(3))),
            (invalid, "blocks need 6", lambda: world.allgather(four[:3], four, counts=[3, 3])),
            (invalid, "2 numbers of 0", lambda: world.allgather(four, four, counts=[4, -1])),
            (invalid, "not an Operator", lambda: world.allreduce(four, op="mean")),
            (invalid, "root", lambda: world.broadcast(four, root=2)),
            (invalid, "0 or more seconds", lambda: world.barrier(timeout=-1)),
            (convoke.UnsupportedError, ">f8", lambda: world.allreduce(four.astype(">f8"))),
            (convoke.UnsupportedError, "object", lambda: world.allreduce(four.astype(object))),
            (convoke.UnsupportedError, "float64", lambda: world.allreduce(four, op="band")),
        ]:
            self.assertRaisesRegex(kind, words, call)
        world.allreduce(four)
        self.same(four, [2] * 4)

    @on_ranks(2)
    def test_a_refusal_on_one_rank_is_a_mismatch_on_the_other(self, world):
        with self.assertRaises(TypeError if world.rank else convoke.MismatchError):
            world.allreduce(None if world.rank else np.ones(1))
        self.assertRaises(convoke.MismatchError, world.allreduce, np.ones(1))


if __name__ == "__main__":
    unittest.main(verbosity=2)
