"""Every operation, on every type and layout, against results worked out on each rank alone."""

import functools
import itertools
import unittest

import torch
import torch.distributed as dist
from groups import GroupTest, on_ranks
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SMALL_FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz]
COMPLEX = [torch.complex64, torch.complex128]
FOLDS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
LAYOUTS = [
    lambda t: t.clone(),
    lambda t: t.t().contiguous().t(),
    lambda t: torch.stack([t, t], dim=-1)[..., 1],
]


def values(seed, rows=4, high=100):
    return torch.randint(high, (rows, 6), generator=torch.Generator().manual_seed(seed))


class Operations(GroupTest):
    device = "cpu"

    def every_way(self, check):
        """Ranks differ in their strides, and calls are blocking, waited for, or futures."""
        for turn, way in itertools.product(range(len(LAYOUTS)), ("blocking", "work", "future")):
            layout = LAYOUTS[(turn + self.rank) % len(LAYOUTS)]
            check(lambda t, layout=layout: layout(t.float().to(self.device)), getattr(self, way))

    def blocking(self, function, *arguments, **keywords):
        function(*arguments, **keywords)

    def work(self, function, *arguments, **keywords):
        function(*arguments, **keywords, async_op=True).wait()

    def future(self, function, *arguments, **keywords):
        function(*arguments, **keywords, async_op=True).get_future().wait()

    def holds(self, tensors, expected):
        if isinstance(tensors, list):
            tensors, expected = torch.cat(tensors), torch.cat(expected)
        self.same(tensors.cpu(), expected.to(tensors.dtype))

    def of_all(self, make):
        return [make(rank) for rank in range(self.size)]

    @on_ranks(3)
    def test_every_type_and_operator(self):
        parts = self.of_all(lambda rank: values(rank, high=3))
        for dtype in [*INTEGERS, *UNSIGNED, *FLOATS, *SMALL_FLOATS, *COMPLEX, torch.bool]:
            for name, fold in FOLDS.items():
                if name.startswith("B") and (dtype.is_floating_point or dtype.is_complex):
                    continue
                if dtype.is_complex and name != "SUM":
                    continue
                operands = [part.bool() if dtype == torch.bool else part for part in parts]
                tensor = operands[self.rank].to(dtype, copy=True).to(self.device)
                dist.all_reduce(tensor, getattr(ReduceOp, name))
                expected = functools.reduce(fold, operands).to(dtype)
                self.assertEqual(tensor.tolist(), expected.tolist(), f"{name} of {dtype}")

    @on_ranks(2)
    def test_average_and_premultiplied_sum(self):
        total = sum(self.of_all(values))
        for dtype in [*FLOATS, torch.int32]:
            tensor = values(self.rank).to(self.device, dtype)
            dist.all_reduce(tensor, ReduceOp.AVG)
            self.holds(tensor, total / 2)
            for factor in (2.0, torch.tensor([2], dtype=dtype, device=self.device)):
                tensor = values(self.rank).to(self.device, dtype)
                self.work(dist.all_reduce, tensor, dist._make_nccl_premul_sum(factor))
                self.holds(tensor, total * 2)
        with self.assertRaisesRegex(RuntimeError, "factor of PREMUL_SUM"):
            dist.all_reduce(tensor, dist._make_nccl_premul_sum(0.5))

    @on_ranks(2)
    def test_types_that_the_library_lacks_move_as_bytes(self):
        for dtype in (torch.float8_e5m2fnuz, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2):
            parts = self.of_all(lambda rank: values(rank).byte())
            outputs = [torch.empty(4, 6, dtype=dtype, device=self.device) for _ in parts]
            dist.all_gather(outputs, parts[self.rank].to(self.device).view(dtype))
            self.holds([output.view(torch.uint8) for output in outputs], parts)

    @on_ranks(3)
    def test_nan_survives_min_and_max(self):
        for op in (ReduceOp.MIN, ReduceOp.MAX):
            tensor = torch.ones(3, device=self.device)
            tensor[self.rank] = torch.nan
            dist.all_reduce(tensor, op)
            self.assertTrue(tensor.isnan().all())

    @on_ranks(1, 3)
    def test_reductions(self):
        size, rank, root = self.size, self.rank, self.size - 1
        own, total = values(rank, 2 * size), sum(self.of_all(lambda r: values(r, 2 * size)))

        def check(lay, call):
            call(dist.all_reduce, tensor := lay(own))
            self.holds(tensor, total)
            call(dist.reduce, tensor := lay(own), root)
            self.holds(tensor, total if rank == root else own)
            call(dist.reduce_scatter_tensor, output := lay(values(9, 2)), tensor := lay(own))
            self.holds([output, tensor], [total.chunk(size)[rank], own])
            for rows in ([2] * size, [0] * (size - 1) + [2 * size]):
                inputs = [lay(part) for part in own.split(rows)]
                call(dist.reduce_scatter, output := lay(values(9, rows[rank])), inputs)
                self.holds([output, *inputs], [total.split(rows)[rank], own])

        self.every_way(check)

    @on_ranks(1, 3)
    def test_gathers_and_scatters(self):
        rank, root = self.rank, self.size - 1
        even, uneven = self.of_all(values), self.of_all(lambda r: values(r, rows=r))

        def check(lay, call):
            call(dist.broadcast, tensor := lay(even[rank]), root)
            self.holds(tensor, even[root])
            for whole in (torch.cat(even), torch.stack(even)):
                output = lay(torch.cat(even) * 0).unflatten(0, whole.shape[:-1])
                call(dist.all_gather_into_tensor, output, lay(even[rank]))
                self.holds(output, whole)
            for parts in (even, uneven):
                call(dist.all_gather, outputs := [lay(p * 0) for p in parts], lay(parts[rank]))
                self.holds(outputs, parts)
                outputs = [lay(part * 0) for part in parts]
                call(dist.gather, lay(parts[rank]), outputs if rank == root else None, root)
                self.holds(outputs, [part * (rank == root) for part in parts])
                inputs = [lay(part) for part in parts] if rank == root else None
                call(dist.scatter, output := lay(parts[rank] * 0), inputs, root)
                self.holds(output, parts[rank])

        self.every_way(check)

    @on_ranks(1, 3)
    def test_all_to_all(self):
        def check(lay, call):
            for rows in (lambda i, j: 2, lambda i, j: (i + 2 * j) % 3):
                ranks, own = range(self.size), self.rank
                sent = [values(10 * own + j, rows(own, j)) for j in ranks]
                due = [values(10 * i + own, rows(i, own)) for i in ranks]
                call(dist.all_to_all, outputs := [lay(p * 0) for p in due], [lay(p) for p in sent])
                self.holds(outputs, due)
                splits = [[len(part) for part in side] for side in (due, sent)]
                output, tensor = lay(torch.cat(due) * 0), lay(torch.cat(sent))
                call(dist.all_to_all_single, output, tensor, *([] if rows(0, 0) else splits))
                self.holds([output, tensor], due + sent)

        self.every_way(check)

    @on_ranks(3)
    def test_only_some_ranks_give_splits(self):
        for of_others in ([1, 1, 1], None):
            # Rank 0's blocks are even, although those between the others may not be.
            splits = [None, of_others or [1, 2, 0], of_others or [1, 0, 3]][self.rank]
            rows = torch.arange(3).repeat_interleave(torch.tensor(splits or [1, 1, 1]))
            output = torch.zeros_like(rows, device=self.device)
            dist.all_to_all_single(output, (rows + 10 * self.rank).to(self.device), splits, splits)
            self.holds(output, 10 * rows + self.rank)

    @on_ranks(3)
    def test_inputs_may_lie_anywhere_in_outputs(self):
        rows = torch.arange(3.0, device=self.device)
        for block in (self.rank, 0):
            whole = torch.full((3,), float(self.rank), device=self.device)
            dist.all_gather_into_tensor(whole, whole[block : block + 1])
            self.same(whole, rows)
            dist.reduce_scatter_tensor(whole[block : block + 1], whole)
            self.assertEqual(whole[block], 3 * self.rank)
        for splits in (None, [1, 1, 1]):
            whole = rows + 10 * self.rank
            dist.all_to_all_single(whole, whole, splits, splits)
            self.same(whole, 10 * rows + self.rank)

    @on_ranks(2)
    def test_parameters_and_inference_tensors_are_written(self):
        parameter = torch.nn.Parameter(torch.ones(3, 2, device=self.device).t())
        with torch.inference_mode():
            frozen = torch.ones(3, 2, device=self.device).t()
        for tensor in (parameter, frozen):
            self.future(dist.all_reduce, tensor)
            self.holds(tensor.detach(), torch.full((2, 3), 2))

    @on_ranks(3)
    def test_coalesced(self):
        for rows, wide in ((3, torch.float32), (3, torch.float64), (30000, torch.float32)):
            parts = self.of_all(lambda rank, rows=rows: values(rank, rows))
            own = [parts[self.rank].to(self.device, dtype) for dtype in (torch.float32, wide)]
            gathered = [tensor.new_empty(3 * rows, 6) for tensor in own]
            scattered = [tensor.new_empty(rows // 3, 6) for tensor in own]
            with dist._coalescing_manager():
                for output, tensor in zip(gathered, own, strict=True):
                    dist.all_gather_into_tensor(output, tensor)
            with dist._coalescing_manager(async_ops=True) as manager:
                for output, tensor in zip(scattered, own, strict=True):
                    dist.reduce_scatter_tensor(output, tensor)
            manager.wait()
            with dist._coalescing_manager(device=torch.device(self.device)):
                for tensor in own:
                    dist.all_reduce(tensor)
            self.holds(gathered, parts * 2)
            self.holds(scattered, [sum(parts).chunk(3)[self.rank]] * 2)
            self.holds(own, [sum(parts)] * 2)

    @on_ranks(3)
    def test_sparse(self):
        parts = self.of_all(lambda rank: 3.0 * values(rank, high=rank + 1))  # rank 0 has no entry
        for sparse_dim, (op, scale) in itertools.product(
            (1, 2), ((ReduceOp.SUM, 3), (ReduceOp.AVG, 1), (dist._make_nccl_premul_sum(2.0), 6))
        ):
            tensor = parts[self.rank].to(self.device).to_sparse(sparse_dim)
            self.work(dist.all_reduce, tensor, op)
            self.holds(tensor.to_dense(), sum(parts) * scale / 3)
        with self.assertRaisesRegex(RuntimeError, "differs in shape"):
            dist.all_reduce(torch.ones(2 + self.rank, device=self.device).to_sparse())

    @on_ranks(1, 3)
    def test_messages(self):
        after, before = (self.rank + 1) % self.size, (self.rank - 1) % self.size
        for rows, layout in itertools.product((0, 2, 50000), LAYOUTS):
            sent = layout(values(self.rank, rows).to(self.device))
            got = [LAYOUTS[self.rank](sent * 0) for _ in range(2)]
            batch = [dist.P2POp(dist.irecv, got[tag], before, tag=tag) for tag in (0, 1)]
            batch += [dist.P2POp(dist.isend, sent + tag, after, tag=tag) for tag in (1, 0)]
            for work in dist.batch_isend_irecv(batch):
                work.wait()
            self.holds(got, [values(before, rows), values(before, rows) + 1])

    @on_ranks(3)
    def test_any_source(self):
        tensor = torch.tensor([self.rank], device=self.device)
        if self.rank > 0:
            return dist.send(tensor, 0)
        got = sorted((dist.recv(tensor), tensor.item()) for _ in range(2))
        self.assertEqual(got, [(1, 1), (2, 2)])

    @on_ranks(3)
    def test_objects(self):
        everything = self.of_all(lambda rank: {"text": "x" * 100 * rank})
        dist.all_gather_object(gathered := [None] * 3, everything[self.rank])
        self.assertEqual(gathered, everything)
        dist.gather_object(self.rank, gathered if self.rank == 1 else None, dst=1)
        self.assertEqual(gathered, [0, 1, 2] if self.rank == 1 else everything)
        dist.scatter_object_list(got := [None], everything, src=2)
        self.assertEqual(got, [everything[self.rank]])
        dist.broadcast_object_list(got, src=1)
        self.assertEqual(got, [everything[1]])
        if self.rank == 0:
            dist.send_object_list(["letter"], 2)
        elif self.rank == 2:
            self.assertEqual((dist.recv_object_list(got, 0), got), (0, ["letter"]))


if __name__ == "__main__":
    unittest.main(verbosity=2)
