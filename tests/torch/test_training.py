"""PyTorch's ways to train in parallel follow the loss curve of one process."""

import os
import unittest
from pathlib import Path

import forking
import torch
import torch._dynamo  # slow, and an optimizer would import it in every rank
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from groups import GroupTest, on_ranks, since
from torch import nn
from torch.distributed._shard import sharded_tensor, sharding_spec
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # all of this is for the CPU

WORDS, WIDTH, BATCH, STEPS = 17, 16, 12, 8


def transformer(sparse=False):
    torch.manual_seed(0)
    blocks = [nn.TransformerEncoderLayer(WIDTH, 2, 32, 0.0, batch_first=True) for _ in range(2)]
    return nn.Sequential(
        nn.Embedding(WORDS, WIDTH, sparse=sparse), *blocks, nn.Linear(WIDTH, WORDS)
    )


def batches():
    return torch.randint(WORDS, (STEPS, BATCH, 5), generator=torch.Generator().manual_seed(1))


def loss_of(scores, words):
    return nn.functional.cross_entropy(scores.flatten(0, 1), (words.flatten() + 1) % WORDS)


def train(model, data):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    losses = []
    for words in data:
        optimizer.zero_grad()
        losses.append(loss := loss_of(model(words), words))
        loss.backward()
        optimizer.step()
    return torch.stack(losses).detach()


def sharded(model, mesh):
    for module in (model[1], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


class Training(GroupTest):
    def share(self):
        return batches().chunk(self.size, dim=1)[self.rank]

    def follows_one_process(self, losses):
        expected = train(transformer(), batches())
        self.assertLess(expected[-1], 0.7 * expected[0])
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)

    def trains_alike(self, model, data=None):
        losses = train(model, self.share() if data is None else data)
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        self.follows_one_process(losses)

    @on_ranks(2, 3)
    def test_ddp(self):
        self.trains_alike(DistributedDataParallel(transformer(), bucket_cap_mb=0.004))

    @on_ranks(2)
    def test_ddp_with_sparse_gradients(self):
        self.trains_alike(DistributedDataParallel(transformer(sparse=True)))

    @on_ranks(2)
    def test_ddp_with_a_hook_in_python(self):
        model = DistributedDataParallel(transformer(), bucket_cap_mb=0.004)
        model.register_comm_hook(None, default_hooks.allreduce_hook)
        self.trains_alike(model)

    @on_ranks(2, 3)
    def test_ddp_with_a_hook_whose_callbacks_communicate(self):
        def trained(hook):
            torch.manual_seed(0)
            layers = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in range(6)))
            model = DistributedDataParallel(layers, bucket_cap_mb=0.01)
            model.register_comm_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), hook)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            torch.manual_seed(self.rank)
            for _ in range(20):
                optimizer.zero_grad()
                model(torch.randn(8, 64)).square().sum().backward()
                optimizer.step()
            return list(model.parameters())

        def one_bucket_at_a_time(state, bucket):
            future = powerSGD_hook.powerSGD_hook(state, bucket)
            future.wait()
            return future

        expected = trained(one_bucket_at_a_time)
        self.assertTrue(all(weights.isfinite().all() for weights in expected))
        self.same(trained(powerSGD_hook.powerSGD_hook), expected)

    @on_ranks(2)
    def test_ddp_s_buckets_are_shared_unless_the_user_objects(self):
        def has_shared_bucket():
            model = DistributedDataParallel(torch.nn.Linear(256, 256), gradient_as_bucket_view=True)
            model(torch.full((1, 256), float(self.rank))).sum().backward()
            self.same(gradient := model.module.weight.grad, torch.full((256, 256), 0.5))
            for line in Path("/proc/self/maps").read_text().splitlines():
                span, access, *_ = line.split()
                if gradient.data_ptr() in range(*(int(end, 16) for end in span.split("-"))):
                    return access == "rw-s"

        self.assertIs(has_shared_bucket(), True)
        os.environ["DDP_DISABLE_COMM_MEM"] = "1"
        self.assertIs(has_shared_bucket(), False)

    @on_ranks(2)
    def test_ddp_with_forked_loaders(self):
        model = DistributedDataParallel(transformer())
        loader = torch.utils.data.DataLoader(
            self.share(), batch_size=None, num_workers=2, multiprocessing_context="fork"
        )
        self.trains_alike(model, loader)
        dist.barrier()

    @on_ranks(2, 3)
    def test_fsdp2(self):
        self.trains_alike(sharded(transformer(), init_device_mesh("cpu", (self.size,))))

    @on_ranks(4)
    def test_fsdp2_on_a_mesh_of_two_dimensions(self):
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
        self.trains_alike(sharded(transformer(), mesh))

    @since(2, 10)  # before, its first message is longer than its receive
    @on_ranks(2)
    def test_pipeline(self):
        half = transformer()[2 * self.rank : 2 * self.rank + 2]
        stage = PipelineStage(half, self.rank, 2, torch.device("cpu"))
        schedule = Schedule1F1B(stage, n_microbatches=3, loss_fn=loss_of)
        optimizer = torch.optim.SGD(half.parameters(), lr=0.3)
        curve = []
        for words in batches():
            optimizer.zero_grad()
            if self.rank == 0:
                schedule.step(words)
            else:
                schedule.step(target=words, losses=(losses := []))
                curve.append(torch.stack(losses).mean().detach())
            optimizer.step()
        if self.rank == 1:
            self.follows_one_process(torch.stack(curve))

    @on_ranks(4)
    def test_dtensor(self):
        mesh = init_device_mesh("cpu", (2, 2))
        whole = torch.arange(35.0).view(5, 7)
        tensor = distribute_tensor(whole * (self.rank == 0), mesh, [Shard(0), Shard(1)])
        self.same(tensor.redistribute(mesh, [Shard(1), Replicate()]).full_tensor(), whole)
        self.same((tensor @ tensor.t()).full_tensor(), whole @ whole.t())
        partial = DTensor.from_local(whole * self.rank, mesh, [Partial(), Partial()])
        self.same(partial.redistribute(mesh, [Shard(0), Replicate()]).full_tensor(), 6 * whole)

    @on_ranks(2)
    def test_gathering_a_sharded_tensor_without_a_gpu(self):
        spec = sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"])
        whole = torch.zeros(4, 3) if self.rank == 0 else None
        tensor = sharded_tensor.ones(spec, 4, 3)
        tensor.local_tensor().mul_(self.rank + 1)
        tensor.gather(0, whole)
        if self.rank == 0:
            self.same(whole, torch.tensor([[1.0], [1.0], [2.0], [2.0]]).expand(4, 3))

    @on_ranks(3)
    def test_checkpoints(self):
        mesh = init_device_mesh("cpu", (3,))
        whole = torch.arange(35.0).view(5, 7)
        state = {"weight": distribute_tensor(whole, mesh, [Shard(0)])}
        checkpoint.save(state, checkpoint_id=self.folder / "blocking")
        saving = checkpoint.async_save(
            state, checkpoint_id=self.folder / "background", process_group=dist.new_group()
        )
        self.same(state["weight"].full_tensor(), whole)
        saving.result()
        for name in ("blocking", "background"):
            loaded = {"weight": distribute_tensor(0 * whole, mesh, [Shard(1)])}
            checkpoint.load(loaded, checkpoint_id=self.folder / name)
            self.same(loaded["weight"].full_tensor(), whole)

    def names_the_dead_rank(self, model):
        def data():
            for step, words in enumerate(self.share()):
                if step == 3:
                    self.meet("step 3")
                    if self.rank == 1:
                        forking.die()
                yield words

        with self.assertRaisesRegex(RuntimeError, r"rank 1\b"):
            train(model, data())

    @on_ranks(3, killed=[1])
    def test_a_death_in_ddp_is_named(self):
        self.names_the_dead_rank(DistributedDataParallel(transformer()))

    @on_ranks(3, killed=[1])
    def test_a_death_in_fsdp2_is_named(self):
        self.names_the_dead_rank(sharded(transformer(), init_device_mesh("cpu", (3,))))


if __name__ == "__main__":
    unittest.main(verbosity=2)
