"""Works, futures, subgroups and failures."""

import gc
import json
import os
import threading
import unittest
from datetime import timedelta

import forking
import recipes
import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks, since
from torch._C._distributed_c10d import WorkResult

import convoke.torch

BRIEFLY = timedelta(milliseconds=200)


class Works(GroupTest):
    @on_ranks(2)
    def test_polling_alone_completes_messages(self):
        tensor = torch.full((100_000, 2), float(self.rank))[:, 0]
        work = dist.irecv(tensor, 1) if self.rank == 0 else None
        self.assertFalse(work and work.is_completed())
        self.meet("posted")
        forking.wait_until((work or dist.isend(tensor, 0)).is_completed)
        self.same(tensor, torch.ones(100_000))

    @on_ranks(2)
    def test_a_dropped_work_keeps_its_tensor(self):
        if self.rank == 0:
            dist.isend(torch.ones(1 << 22), 1)
            gc.collect()
        self.meet("dropped")
        if self.rank == 1:
            dist.recv(tensor := torch.empty(1 << 22), 0)
            self.assertEqual(tensor.sum(), 1 << 22)

    @on_ranks(2)
    def test_a_callback_may_wait_for_a_collective(self):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        if self.rank == 1:
            self.meet("chained")
        chain = dist.all_reduce(torch.ones(100_000), async_op=True).get_future().then(again)
        self.meet("chained")
        self.same(chain.wait(), torch.full((100_000,), 4.0))

    @on_ranks(2)
    def test_a_wait_that_times_out_leaves_the_work_pending(self):
        if self.rank == 1:
            self.meet("timed out")
        work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
        if self.rank == 0:
            with self.assertRaisesRegex(RuntimeError, "all_reduce timed out"):
                work.wait(BRIEFLY)
            self.meet("timed out")
        work.wait()
        self.assertEqual(tensor, 2)

    @on_ranks(2)
    def test_destroying_finishes_pending_collectives(self):
        dist.all_reduce(tensor := torch.ones(1 << 20, 2)[:, 0], async_op=True)
        dist.destroy_process_group()
        self.same(tensor, torch.full((1 << 20,), 2.0))

    @on_ranks(2)
    def test_a_future_tells_how_the_work_ended(self):
        def result(tensor, group=None):
            work = dist.all_reduce(tensor, group=group, async_op=True)
            return WorkResult(work.get_future_result().wait())

        self.assertEqual(result(tensor := torch.ones(2, 2)[:, 0]), WorkResult.SUCCESS)
        self.same(tensor, torch.full((2,), 2.0))
        self.assertEqual(result(torch.ones(1 + self.rank), dist.new_group()), WorkResult.COMM_ERROR)
        self.meet("mismatched")
        if self.rank == 0:
            dist.group.WORLD.set_timeout(BRIEFLY)
            self.assertEqual(result(tensor), WorkResult.TIMEOUT)

    @since(2, 16)
    @on_ranks(2)
    def test_the_flight_recorder_tells_finished_calls_from_failed_ones(self):
        def states():
            dump = torch._C._distributed_c10d._dump_fr_trace_json(backend="convoke")
            return [entry["state"] for entry in json.loads(dump)["entries"]]

        dist.all_reduce(torch.ones(1))
        dist.all_reduce(torch.ones(1), async_op=True).wait()
        self.assertRaises(RuntimeError, dist.all_reduce, torch.ones(1 + self.rank))
        forking.wait_until(lambda: states() == ["completed", "completed", "scheduled"])

    @on_ranks(2)
    def test_profiler_events(self):
        with torch.autograd.profiler.profile(record_shapes=True) as profile:
            dist.all_reduce(torch.ones(3))
            dist.broadcast(torch.ones(5), 0, async_op=True).wait()
        shapes = {e.name: e.input_shapes for e in profile.function_events if "convoke:" in e.name}
        self.assertEqual(shapes, {"convoke:all_reduce": [[3]], "convoke:broadcast": [[5]]})


class Groups(GroupTest):
    def sum_of_ranks(self, group=None):
        dist.all_reduce(tensor := torch.tensor([self.rank]), group=group)
        return tensor.item()

    @on_ranks(3)
    def test_subgroups(self):
        outer = dist.new_group([0, 2])
        self.assertEqual(self.sum_of_ranks(outer) if self.rank != 1 else 2, 2)

    @on_ranks(3)
    def test_a_subgroup_of_its_members_alone(self):
        if self.rank > 0:
            alone = dist.new_group([1, 2], use_local_synchronization=True)
            self.assertEqual(self.sum_of_ranks(alone), 3)

    @on_ranks(3)
    def test_split(self):
        ranks = [[0], [1, 2]][self.rank > 0]
        part = dist.group.WORLD.split_group(ranks, group_name=f"part{ranks}")
        part.allreduce([tensor := torch.tensor([self.rank])]).wait()
        self.assertEqual(tensor, sum(ranks))

    @on_ranks(2)
    def test_merge(self):
        alone = dist.new_group([self.rank], use_local_synchronization=True)
        store = dist.FileStore(str(self.folder / "merged"))
        merged = alone.merge_remote_group(store, 2, timedelta(seconds=forking.LIMIT), "merged")
        merged.allreduce([tensor := torch.tensor([self.rank + 1])]).wait()
        self.assertEqual(tensor, 3)

    @on_ranks(2)
    def test_a_store_serves_again(self):
        store = dist.FileStore(str(self.folder / "lasting"))
        for _ in range(3):
            dist.destroy_process_group()
            dist.init_process_group("convoke", store=store, rank=self.rank, world_size=2)
            self.assertEqual(self.sum_of_ranks(), 1)

    @on_ranks(2, backend="cpu:convoke,cuda:gloo")
    def test_another_backend_beside_it(self):
        self.assertEqual(dist.group.WORLD._get_backend(torch.device("cpu")).name(), "convoke")
        self.assertEqual(self.sum_of_ranks(), 1)

    def test_nccl_beside_it_is_accepted(self):
        backends = dist.BackendConfig("cpu:convoke,cuda:nccl").get_device_backend_map()
        self.assertEqual(backends, {"cpu": "convoke", "cuda": "nccl"})

    @on_ranks(2)
    def test_detailed_debugging(self):
        os.environ["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"
        dist.set_debug_level_from_env()
        self.assertEqual(self.sum_of_ranks(group := dist.new_group()), 1)
        self.assertTrue(convoke.torch.agree(True, group))

    @since(2, 10)
    @on_ranks(3, killed=[1])
    def test_shrinking_after_a_death(self):
        if self.rank == 1:
            forking.die()
        with self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b"):
            self.sum_of_ranks()
        dist.shrink_group([1])
        self.assertEqual((dist.get_rank(), dist.get_world_size()), (self.rank // 2, 2))
        self.assertEqual(self.sum_of_ranks(), 2)
        # PyTorch has registered the new backend as Gloo's, which DDP's logger believes.
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.full((1, 1), float(self.rank))).sum().backward()
        self.assertEqual(model.module.weight.grad, 1)

    @on_ranks(3, killed=[1])
    def test_agreeing_before_and_after_a_death(self):
        with self.assertRaisesRegex(ValueError, "uses gloo, not Convoke"):
            convoke.torch.agree(True, dist.new_group(backend="gloo"))
        pair = dist.new_group([1, 2])
        self.assertIs(convoke.torch.agree(True), True)
        self.assertIs(convoke.torch.agree(self.rank != 1), False)
        self.assertEqual(convoke.torch.ranks_at_fault(), [])
        self.meet("agreed")
        if self.rank == 1:
            forking.die()
        self.assertIs(convoke.torch.agree(self.rank == 0), False)
        self.assertEqual(convoke.torch.ranks_at_fault(), [1])
        if self.rank == 2:
            self.assertRaises(dist.DistBackendError, dist.barrier, pair)
            self.assertEqual(convoke.torch.ranks_at_fault(pair), [0])

    @since(2, 10)
    def test_the_manual_s_recipe_mixes_no_steps(self):
        def join(rank, folder):
            store = f"file://{folder}/store"
            dist.init_process_group("convoke", store, rank=rank, world_size=recipes.RANKS)

            def step(value):
                names = {"dist": dist, "gradients": torch.full([recipes.LENGTH], value)}
                exec(recipe, names)
                return names["total"]

            return step

        recipe = recipes.of("pytorch.md")
        recipes.check_under_kills(join)


class Failures(GroupTest):
    @on_ranks(2)
    def test_mismatched_shapes_raise(self):
        with self.assertRaisesRegex(dist.DistBackendError, r"\b4 elements"):
            dist.all_reduce(torch.ones(4 + self.rank), group=dist.new_group())
        work = dist.all_reduce(torch.ones(4 + self.rank), group=dist.new_group(), async_op=True)
        with self.assertRaisesRegex(RuntimeError, r"\b4 elements"):
            work.get_future().wait()
        if self.rank == 0:
            return dist.send(torch.ones(3), 1)
        with self.assertRaisesRegex(RuntimeError, "rank 0 sent 3 elements to a recv of 4"):
            dist.recv(torch.ones(4), 0)

    @on_ranks(2)
    def test_bad_arguments_leave_the_group_usable(self):
        one = torch.ones(2)
        for problem, call in {
            "must have 4": lambda: dist.all_gather_into_tensor(torch.ones(5), one),
            "list of 2 tensors": lambda: dist.all_gather([one], one),
            "add up to 2": lambda: dist.all_to_all_single(one, one, [1, 2], [1, 1]),
            "single memory location": lambda: dist.all_reduce(torch.ones(1).expand(3)),
            "float32": lambda: dist.all_reduce(one, dist.ReduceOp.BAND),
            "negative": lambda: dist.irecv(one, 1 - self.rank, tag=-1),
        }.items():
            self.assertRaisesRegex((RuntimeError, ValueError), problem, call)
        dist.all_reduce(one)
        self.same(one, torch.full((2,), 2.0))

    @on_ranks(2)
    def test_one_rank_s_bad_arguments_do_not_hang_the_other(self):
        with self.assertRaisesRegex(RuntimeError, "must have 4" if self.rank else "rank 1"):
            dist.all_gather_into_tensor(torch.ones(4 + self.rank), torch.ones(2))

    @on_ranks(3)
    def test_a_timeout_names_the_global_rank(self):
        group = dist.new_group([1, 2])
        if self.rank == 1:
            group.set_timeout(BRIEFLY)
            with self.assertRaisesRegex(dist.DistBackendError, "global rank 2.* timeout "):
                dist.all_reduce(torch.ones(1), group=group)

    @on_ranks(2)
    def test_a_receive_s_timeout_counts_from_its_wait(self):
        if self.rank == 1:
            self.meet("late")
            return dist.send(torch.ones(1), 0)
        dist.group.WORLD.set_timeout(BRIEFLY)
        work = dist.irecv(tensor := torch.zeros(1), 1)
        threading.Event().wait(3 * BRIEFLY.total_seconds())
        self.meet("late")
        forking.wait_until(work.is_completed)
        self.assertEqual(tensor, 1)
        with self.assertRaisesRegex(dist.DistBackendError, "recv timed out .* for rank 1"):
            dist.recv(tensor, 1)

    @on_ranks(2)
    def test_meeting_times_out(self):
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, r"rank 1\b"):
                dist.new_group(timeout=5 * BRIEFLY)

    @on_ranks(2)
    def test_abort_releases_a_blocked_call(self):
        if self.rank == 0:
            threading.Timer(0.1, dist.group.WORLD.abort).start()
        with self.assertRaisesRegex(dist.DistBackendError, "abort"):
            dist.recv(torch.ones(1), 1 - self.rank)


if __name__ == "__main__":
    unittest.main(verbosity=2)
