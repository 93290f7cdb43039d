"""The path that GPUs take, on a toy device whose memory and streams are the simulated driver's."""

import os
import unittest
from datetime import timedelta
from pathlib import Path

import streams
import test_operations
import torch
import torch.distributed as dist
import toy_device
from groups import ProgramTest, on_ranks, since

DRIVER = os.environ["SIMULATED_CUDA"]

needs_native_handles = since(2, 11)


class OnToy(streams.StreamTest):
    device = "toy"

    def prepare(self):
        self.toy = toy_device.install(DRIVER)
        self.delay = self.toy.toy_delay


@needs_native_handles
class Order(OnToy, streams.Order):
    @on_ranks(2)
    def test_a_tensor_s_device_need_not_be_current(self):
        self.device = "toy:1"
        for asynchronous in False, True:
            if work := dist.all_reduce(tensor := self.filled(1), async_op=asynchronous):
                work.wait()
            self.check(tensor, 2)
            self.assertEqual(torch.empty(1, device="toy").device.index, 0)


@needs_native_handles
class Operations(OnToy, test_operations.Operations):
    test_sparse = None  # the toy device has no sparse tensors


@needs_native_handles
class Memory(OnToy, streams.Memory):
    pass


@needs_native_handles
class Failures(OnToy, streams.Failures):
    @on_ranks(2)
    def test_torchft_learns_of_it(self):
        from convoke.torchft import ProcessGroupConvoke

        group = ProcessGroupConvoke(timeout=timedelta(minutes=1))
        group._pg = group._create_pg(dist.FileStore(f"{self.folder}/torchft"), self.rank, 2)
        for length in 4, 4 + self.rank:
            self.assertIsNone(group.errored())
            group.allreduce([self.filled(1, length)], dist.AllreduceOptions()).get_future()
        self.assertRegex(str(group.errored()), r"\b4 elements")


@needs_native_handles
class Graphs(OnToy):
    def capture_an_all_reduce(self):
        tensor = self.filled(1, 1000)
        dist.all_reduce(tensor)
        with torch.Stream(self.device):
            self.toy.toy_begin_capture()
            dist.all_reduce(tensor)
            self.toy.toy_end_capture()
        self.check(tensor, 2)
        return tensor

    @on_ranks(2)
    def test_a_blocking_call_is_replayed(self):
        tensor = self.capture_an_all_reduce()
        for expected in 4, 8:
            self.toy.toy_replay()
            self.check(tensor, expected)

    @on_ranks(2)
    def test_destroying_raises_a_replay_s_failure(self):
        tensor = self.capture_an_all_reduce()
        with self.rank_0_first():
            self.toy.toy_replay() if self.rank == 0 else dist.group.WORLD.abort()
        if self.rank == 0:
            self.check(tensor, torch.nan)
            with self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b"):
                dist.destroy_process_group()


@needs_native_handles
class BlockingLaunches(OnToy):
    def prepare(self):
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        super().prepare()

    @on_ranks(2)
    def test_calls_that_run_side_by_side(self):
        peer, total, sent = 1 - self.rank, self.filled(1), self.filled(self.rank + 1)
        received = self.filled(0, 2 * streams.LENGTH)[::2]
        with self.rank_0_first():
            works = [dist.all_reduce(total, async_op=True), dist.irecv(received, peer)]
            future = works[1].get_future()
        for work in *works, dist.isend(sent, peer), future:
            work.wait()
        self.check(received, peer + 1)
        batch = [dist.P2POp(dist.irecv, received, peer), dist.P2POp(dist.isend, total, peer)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        dist.all_reduce(received)
        self.check(received, 4)


@needs_native_handles
class Exits(ProgramTest):
    before_init = f"""
sys.path.append({str(Path(__file__).parent)!r})
import toy_device
toy_device.install({DRIVER!r})
"""

    def test_a_failure_that_nobody_saw_gives_status_1(self):
        program = """
            if rank == 0:
                dist.all_reduce(tensor := torch.ones(4).to("toy"))
            forking.meet(folder, "called", rank, 2)
            tensor.cpu() if rank == 0 else dist.group.WORLD.abort()
        """
        _, errors = self.run_program(program, statuses=(1, 0))
        self.assertRegex(errors[0], r"without seeing.*rank 1\b.*abort")


class WithoutKernels(OnToy):
    """With a driver that is too old, as in a build without kernels, the library knows the device's
    memory but cannot work on it.
    """

    def prepare(self):
        os.environ["SIMULATED_CUDA_VERSION"] = "11080"
        super().prepare()

    @on_ranks(2)
    def test_tensors_are_staged(self):
        dist.all_reduce(tensor := self.filled(1))
        self.check(tensor, 2)


if __name__ == "__main__":
    toy_device.build()
    unittest.main(verbosity=2)
