"""Ctrl-C while a peer is absent, and programs that end with calls under way or failed."""

import os
import signal
import unittest

import forking
import torch
import torch.distributed as dist
from groups import GroupTest, ProgramTest, on_ranks, since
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

    @on_ranks(2)
    def test_a_backward_pass(self):
        def backward():
            try:
                loss.backward()
            finally:
                # Older releases raise the abort's error. Python runs the handler at the next call.
                if torch.__version__ < (2, 12):
                    os.getpid()

        model = DistributedDataParallel(torch.nn.Linear(2, 1))
        loss = model(torch.ones(2))
        self.interrupt(backward)
        self.aborted(dist.group.WORLD)

    @on_ranks(2)
    def test_a_call_that_waits_for_callbacks(self):
        def call():
            dist.barrier(async_op=True).get_future().then(id)
            dist.barrier()

        self.interrupt(call)
        self.aborted(dist.group.WORLD)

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


class Exits(ProgramTest):
    def test_with_collectives_pending(self):
        program = """
            for _ in range(200):
                dist.all_reduce(torch.ones(1), async_op=True)
        """
        self.run_program(program)

    def test_a_peer_still_gets_this_rank_s_part(self):
        program = """
            tensors = [torch.ones(1 << 20) for _ in range(20)]
            works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
            if rank == 1:
                works[-1].wait()
                print(sum(tensors).unique().item())
        """
        self.assertEqual(self.run_program(program)[0], ("", "40.0\n"))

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
        self.run_program(program)

    def test_with_callbacks_that_never_run(self):
        program = """
            for tag in range(50):
                dist.irecv(torch.ones(2, 2)[:, 0], 1 - rank, tag=tag).get_future().then(id)
        """
        self.run_program(program)

    def test_after_failures_that_only_one_rank_has_seen(self):
        program = """
            import contextlib

            def mismatch():
                group = dist.new_group()
                return dist.all_reduce(torch.ones(4 + rank), group=group, async_op=True)

            dropped, held, future = mismatch(), mismatch(), mismatch().get_future()
            if rank == 1:
                for way in dropped, held, future:
                    with contextlib.suppress(RuntimeError):
                        way.wait()
            del dropped
            print("the end")
        """
        outputs, errors = self.run_program(program, statuses=(1, 0))
        self.assertEqual(outputs, ("the end\n",) * 2)
        self.assertEqual([error.count("without seeing") for error in errors], [3, 0], errors)
        self.assertRegex(errors[0], r"\b4 elements")

    def test_an_unseen_failure_leaves_the_program_s_own_status(self):
        program = """
            dist.all_reduce(torch.ones(4 + rank), async_op=True)
            sys.exit(3 * rank)
        """
        self.run_program(program, statuses=(1, 3))


class DroppedWorks(GroupTest):
    @on_ranks(2)
    def test_destroying_raises_their_failure_once(self):
        dist.all_reduce(torch.ones(4 + self.rank), async_op=True)
        with self.assertRaisesRegex(dist.DistBackendError, r"\b4 elements"):
            dist.destroy_process_group()
        dist.destroy_process_group()

    @on_ranks(2)
    def test_the_next_call_raises_their_failure(self):
        if self.rank == 1:
            return dist.send(torch.ones(3), 0)
        forking.wait_until(dist.irecv(torch.ones(4), 1).is_completed)
        with self.assertRaisesRegex(dist.DistBackendError, "sent 3 elements to a recv of 4"):
            dist.isend(torch.ones(1), 1)

    @on_ranks(2)
    def test_a_work_that_is_held_keeps_its_failure_for_its_wait(self):
        works = [dist.all_reduce(torch.ones(4 + self.rank), async_op=True)]
        forking.wait_until(works[0].is_completed)
        works.append(dist.all_reduce(torch.ones(1), async_op=True))
        self.assertRaises(dist.DistBackendError, works[1].wait)

    @on_ranks(2)
    def test_an_abort_excuses_them(self):
        dist.isend(torch.ones(1 << 22), 1 - self.rank)
        self.meet("sent")
        dist.group.WORLD.abort()
        dist.destroy_process_group()


if __name__ == "__main__":
    unittest.main(verbosity=2)
