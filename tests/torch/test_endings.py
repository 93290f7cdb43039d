"""Ctrl-C while a peer is absent, and programs that end with calls under way."""

import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest

import forking
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks, since
from torch.nn.parallel import DistributedDataParallel

import convoke.torch


class CtrlC(GroupTest):
    """Rank 1 stays away until rank 0 has been interrupted."""

    def interrupt(self, call):
        if self.rank == 0:
            with self.assertRaises(KeyboardInterrupt):
                forking.press_ctrl_c_once_blocked()
                call()

    def aborted(self, group):
        forking.wait_until(lambda: convoke.torch.ranks_at_fault(group))
        with self.assertRaisesRegex(dist.DistBackendError, r"rank 0\b.*abort"):
            dist.barrier(group)

    @on_ranks(2)
    def test_a_blocking_call_aborts_its_group(self):
        for call in (
            lambda group: dist.all_reduce(torch.ones(1), group=group),
            lambda group: dist.all_reduce(torch.ones(1).to_sparse(), group=group),
            lambda group: dist.all_gather_object([None] * 2, "text", group=group),
            lambda group: dist.barrier(group),
            lambda group: convoke.torch.agree(True, group),
            lambda group: group.monitored_barrier(dist.default_pg_timeout),
            lambda group: dist.recv(torch.ones(1), 1, group),
            lambda group: dist.send(torch.ones(1 << 22), 1, group),
        ):
            group = dist.new_group()
            self.interrupt(lambda call=call, group=group: call(group))
            self.aborted(group)

    @on_ranks(2)
    def test_a_wait_leaves_the_collective_pending(self):
        if self.rank == 1:
            self.meet("interrupted")
        work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
        self.interrupt(work.wait)
        self.meet("interrupted")
        work.wait()
        self.assertEqual(tensor, 2)

    @on_ranks(2)
    def test_a_future(self):
        self.interrupt(lambda: dist.barrier(async_op=True).get_future().then(id).wait())
        self.aborted(dist.group.WORLD)

    @since(2, 10)  # before, the abort's error is raised first, and KeyboardInterrupt in its handler
    @on_ranks(2)
    def test_a_backward_pass(self):
        model = DistributedDataParallel(torch.nn.Linear(2, 1))
        self.interrupt(model(torch.ones(2)).backward)
        self.aborted(dist.group.WORLD)

    @on_ranks(2)
    def test_a_call_that_waits_for_callbacks(self):
        def call():
            dist.barrier(async_op=True).get_future().then(id)
            dist.barrier()

        self.interrupt(call)

    @on_ranks(2)
    def test_meeting(self):
        self.interrupt(dist.new_group)

    @since(2, 10)
    @on_ranks(3)
    def test_shrinking(self):
        self.interrupt(lambda: dist.shrink_group([2]))

    @on_ranks(2)
    def test_destroying(self):
        if self.rank == 0:
            dist.all_reduce(torch.ones(1), async_op=True)
        self.interrupt(dist.destroy_process_group)

    @on_ranks(2)
    def test_a_handler_that_returns_leaves_the_call_alone(self):
        if self.rank == 1:
            self.meet("handled")
        else:
            forking.press_ctrl_c_once_blocked()
            signal.signal(signal.SIGINT, lambda *_: self.meet("handled"))
        dist.all_reduce(tensor := torch.ones(1))
        self.assertEqual(tensor, 2)


class Exits(unittest.TestCase):
    PRELUDE = """
        import sys, threading, torch, torch.distributed as dist
        rank = int(sys.argv[1])
        dist.init_process_group("convoke", f"file://{sys.argv[2]}/store", rank=rank, world_size=2)
    """

    def outputs_of(self, program):
        """Both ranks must exit with 0."""
        text = textwrap.dedent(self.PRELUDE) + textwrap.dedent(program)
        with tempfile.TemporaryDirectory() as folder:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            ranks = [
                subprocess.Popen([sys.executable, "-c", text, rank, folder], **pipes)
                for rank in "01"
            ]
            for rank in ranks:
                self.addCleanup(rank.kill)
            outputs, errors = zip(
                *(r.communicate(timeout=forking.LIMIT) for r in ranks), strict=True
            )
        self.assertEqual([rank.returncode for rank in ranks], [0, 0], errors)
        return outputs

    def test_with_collectives_pending(self):
        program = """
            for _ in range(200):
                dist.all_reduce(torch.ones(1), async_op=True)
        """
        self.outputs_of(program)

    def test_a_peer_still_gets_this_rank_s_part(self):
        program = """
            tensors = [torch.ones(1 << 20) for _ in range(20)]
            works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
            if rank == 1:
                works[-1].wait()
                print(sum(tensors).unique().item())
        """
        self.assertEqual(self.outputs_of(program), ("", "40.0\n"))

    def test_with_daemon_threads_in_calls(self):
        program = """
            import contextlib

            def repeat(call, tag, busy):
                with contextlib.suppress(dist.DistBackendError):
                    while True:
                        busy.set()
                        call(torch.ones(1), 1 - rank, tag=tag)

            for call, tag in (dist.recv, 0), (dist.recv, 1), (dist.send, 1):
                busy = threading.Event()
                threading.Thread(target=repeat, args=(call, tag, busy), daemon=True).start()
                busy.wait()
            with contextlib.suppress(dist.DistBackendError):
                dist.barrier()
        """
        self.outputs_of(program)

    def test_with_callbacks_that_never_run(self):
        program = """
            for tag in range(50):
                dist.irecv(torch.ones(2, 2)[:, 0], 1 - rank, tag=tag).get_future().then(id)
        """
        self.outputs_of(program)


if __name__ == "__main__":
    unittest.main(verbosity=2)
