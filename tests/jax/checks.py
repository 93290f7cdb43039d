"""What every process of a job runs, with results compared against NumPy or one device."""

import unittest

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.lax import parallel  # the asynchronous collectives have no public name yet
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import convoke.jax


def mesh_of(order, **sizes):
    return Mesh(np.array(jax.devices())[order].reshape(*sizes.values()), tuple(sizes))


def spread(array, mesh, spec):
    return jax.make_array_from_callback(
        array.shape, NamedSharding(mesh, spec), array.__getitem__, array.dtype
    )


def per_device(function, mesh, inputs, **options):
    """Runs the function with device i holding inputs[i], and stacks the results in the same way."""
    spec = P(mesh.axis_names)

    def stacked(blocks):
        return jax.tree.map(lambda y: y[None], function(jax.tree.map(lambda x: x[0], blocks)))

    program = jax.jit(jax.shard_map(stacked, mesh=mesh, in_specs=spec, out_specs=spec, **options))
    return program(jax.tree.map(lambda array: spread(array, mesh, spec), inputs))


def numbers(*shape, seed=0, top=100):
    return np.random.default_rng(seed).integers(0, top, shape).astype(np.float32)


def everywhere(block):
    return np.stack([block] * 4)


class Checks(unittest.TestCase):
    def setUp(self):
        self.line = mesh_of([2, 0, 3, 1], x=4)
        self.square = mesh_of([3, 0, 1, 2], a=2, b=2)

    def check(self, results, expected):
        for index, (result, whole) in enumerate(zip(results, expected, strict=True)):
            self.assertEqual(result.shape, whole.shape, index)
            for shard in result.addressable_shards:
                own = whole[shard.index].astype(result.dtype)
                self.assertTrue(np.array_equal(shard.data, own), (index, shard.data, own))

    def test_every_collective(self):
        x = numbers(4, 4, 8)
        before = convoke.jax.counters()
        results = per_device(
            lambda x: [
                *lax.psum((x, x[0] + 1), "x"),
                lax.pmin(x, "x"),
                lax.pmax(x, "x"),
                lax.all_gather(x, "x"),
                lax.all_gather(x, "x", axis=1, tiled=True),
                lax.psum_scatter(x, "x"),
                lax.psum_scatter(x, "x", scatter_dimension=1, tiled=True),
                lax.all_to_all(x, "x", 0, 0),
                lax.ppermute(x, "x", [(0, 1), (1, 3), (2, 2)]),
                lax.all_gather(x, "x", axis_index_groups=[[3, 0], [1, 2]]),
                lax.psum(x[:0], "x"),
            ],
            self.line,
            x,
            check_vma=False,
        )
        expected = [
            everywhere(x.sum(0)),
            everywhere(x.sum(0)[0] + 4),
            everywhere(x.min(0)),
            everywhere(x.max(0)),
            everywhere(x),
            everywhere(np.concatenate(x, 1)),
            x.sum(0),
            np.stack(np.split(x.sum(0), 4, 1)),
            x.swapaxes(0, 1),
            np.stack([0 * x[0], x[0], x[2], x[1]]),
            x[[[3, 0], [1, 2], [1, 2], [3, 0]]],
            x[:, :0],
        ]
        self.check(results, expected)
        after = convoke.jax.counters()
        self.assertGreater(after.collectives, before.collectives)
        self.assertGreater(after.receives, before.receives)

    def test_every_type(self):
        names = """bool int4 uint4 int8 uint8 int16 uint16 int32 uint32 int64 uint64 float4_e2m1fn
            float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e3m4 float8_e4m3 float8_e4m3b11fnuz
            float8_e5m2fnuz bfloat16 float16 float32 float64 complex64 complex128""".split()  # noqa: SIM905
        x = numbers(4, 8, top=2)
        inputs = [x.astype(jnp.dtype(name)) for name in names]
        inputs[-2:] = [(x + 1j * x[::-1]).astype(name) for name in names[-2:]]
        ring = [(i, (i + 1) % 4) for i in range(4)]

        def collectives(x):
            return lax.psum(x, "x"), lax.all_gather(x, "x"), lax.ppermute(x, "x", ring)

        with jax.enable_x64():
            results = per_device(lambda xs: list(map(collectives, xs)), self.line, inputs)
        for x, result in zip(inputs, results, strict=True):
            self.assertEqual(result[1].dtype, x.dtype)
            total = x.sum(0) if x.dtype.kind == "c" else x.astype(np.float32).sum(0)
            self.check(result, [everywhere(total), everywhere(x), np.roll(x, 1, 0)])

    def test_types_that_are_packed_into_bytes(self):
        def collectives(x):
            return [
                *lax.psum((x, x[0, 0]), "x"),
                lax.pmin(x, "x"),
                lax.pmax(x, "x"),
                lax.all_gather(x, "x"),
                lax.psum_scatter(x, "x"),
                lax.all_to_all(x, "x", 0, 0),
                lax.ppermute(x, "x", [(i, (i + 1) % 4) for i in range(4)]),
            ]

        # Blocks of an odd length end inside a byte, and XLA converts long ones on several threads.
        inputs = [
            numbers(4, 4, length).astype(np.int8).astype(jnp.dtype(name))
            for name, length in [("int2", 3), ("uint2", 3), ("int4", 3), ("int2", 100_001)]
        ]
        results = per_device(
            lambda xs: list(map(collectives, xs)), self.line, inputs, check_vma=False
        )
        for narrow, result in zip(inputs, results, strict=True):
            self.assertEqual({array.dtype for array in result}, {narrow.dtype})
            x = narrow.astype(np.int8)
            same = map(everywhere, (x.sum(0), x.sum(0)[0, 0], x.min(0), x.max(0), x))
            self.check(result, [*same, x.sum(0), x.swapaxes(0, 1), np.roll(x, 1, 0)])

    def test_a_type_with_no_zero(self):
        x = np.exp2(numbers(4, 3, top=9)).astype(jnp.float8_e8m0fnu)
        results = per_device(lambda x: [lax.pmax(x, "x"), lax.all_gather(x, "x")], self.line, x)
        self.check(results, [everywhere(x.astype(np.float32).max(0)), everywhere(x)])

    def test_signs_and_nan_in_comparisons(self):
        x = np.array([[-1, 1], [1, np.nan], [0, 2], [-2, 3]], np.float32)
        signed = x[:, 0].astype(np.int8)
        inputs = [signed, signed.astype(np.uint8), signed > 0, x[:, 1]]
        *results, nan = per_device(lambda xs: lax.pmax(xs, "x"), self.line, inputs)
        self.check(results, [everywhere(x.max()) for x in inputs[:3]])
        self.assertTrue(np.isnan(nan.addressable_data(0)).all())

    def test_asynchronous_forms(self):
        def program(x):
            gathered = parallel.all_gather_start(x, "x")
            total = parallel.psum_start(x, "x")
            shifted = parallel.ppermute_start(x, "x", [(i, (i + 1) % 4) for i in range(4)])
            scattered = parallel.psum_scatter_start(x, "x", tiled=True)
            exchanged = parallel.all_to_all_start(x, "x", 0, 0, tiled=True)
            return [call.done() for call in (total, shifted, gathered, exchanged, scattered)]

        x = numbers(4, 4)
        expected = [everywhere(x.sum(0)), np.roll(x, 1, 0), everywhere(x), x.T, x.sum(0)[:, None]]
        self.check(
            per_device(program, self.line, x, check_vma=jax.__version_info__ >= (0, 11)), expected
        )

    def test_the_axes_of_a_mesh(self):
        x = numbers(4, 2)
        axes = "a", "b", ("a", "b"), ("b", "a")
        results = per_device(lambda x: [lax.all_gather(x, a) for a in axes], self.square, x)
        groups = (
            [[0, 2], [1, 3]] * 2,
            [[0, 1]] * 2 + [[2, 3]] * 2,
            [[0, 1, 2, 3]] * 4,
            [[0, 2, 1, 3]] * 4,
        )
        self.check(results, [x[members] for members in groups])

    def test_collectives_that_the_compiler_inserts(self):
        def program(x, xp):
            bits = x.astype(xp.int32)
            reductions = (x > 90).any(0), (x > 5).all(1), (bits % 3 + 1).prod(0), x.argmax(0)
            return (
                x @ x,
                x.sum(),
                xp.roll(x, 3, 0),
                xp.sort(x, 0),
                xp.cumsum(x, 1),
                x.T + x,
                *reductions,
            )

        x = numbers(8, 8)
        results = jax.jit(lambda x: program(x, jnp))(spread(x, self.square, P("a", "b")))
        self.check(results, program(x, np))

    def test_multihost_utilities(self):
        gathered = multihost_utils.process_allgather(np.int32(jax.process_index()))
        self.assertEqual(gathered.tolist(), list(range(jax.process_count())))
        self.assertEqual(multihost_utils.broadcast_one_to_all(jax.process_index() + 5), 5)

    def test_sub_meshes_need_only_their_members(self):
        for order in [3, 0], [1, 2, 3], [1, 0]:
            mesh = mesh_of(order, x=len(order))
            if mesh.local_devices:
                x = numbers(len(order), 3)
                result = per_device(lambda x: lax.all_gather(x, "x"), mesh, x)
                self.check([result], [np.stack([x] * len(order))])

    def test_independent_branches_keep_their_order(self):
        # XLA spreads this many large operations over its threads.
        def program(x):
            def loop(x):
                return lax.scan(lambda y, _: (lax.psum(y, "x"), None), x, length=3)[0]

            return [lax.all_gather(x + i, "x") for i in range(24)] + [loop(x + i) for i in range(3)]

        x = numbers(4, 20_000)
        expected = [x + i for i in range(24)] + [16 * (x + i).sum(0) for i in range(3)]
        self.check(per_device(program, self.line, x, check_vma=False), map(everywhere, expected))

    def test_queued_programs_keep_their_order(self):
        total = jax.jit(lambda x: x.sum(0))
        inputs = [numbers(4, 100_000 if seed % 2 else 1, seed=seed) for seed in range(12)]
        arrays = [spread(x, self.line, P("x")) for x in inputs]
        self.check(list(map(total, arrays)), [x.sum(0) for x in inputs])

    def test_gradients_of_collectives(self):
        def loss(x):
            return (lax.all_gather(x, "x") ** 2).sum()

        x = numbers(4, 3)
        self.check([per_device(jax.grad(loss), self.line, x, check_vma=False)], [8 * x])

    def test_a_sharded_model_follows_one_device(self):
        def loss(weights, x, y):
            def layer(h, pair):
                return h + jnp.tanh(h @ pair[0]) @ pair[1], None

            return jnp.mean((lax.scan(layer, x, weights)[0] - y) ** 2)

        def step(weights, x, y):
            value, gradients = jax.value_and_grad(loss)(weights, x, y)
            return jax.tree.map(lambda w, g: w - 0.5 * g, weights, gradients), value

        def train(weights, x, y):
            program, curve = jax.jit(step, donate_argnums=0), []
            for _ in range(30):
                weights, value = program(weights, x, y)
                curve.append(float(value))
            return curve

        up, down = (numbers(3, 16, 32) - 50) / 300, (numbers(3, 32, 16, seed=1) - 50) / 300
        x = (numbers(64, 16, seed=2) - 50) / 30
        alone = train((up, down), x, np.sin(x))

        before = convoke.jax.counters().bytes_sent
        weights = (
            spread(up, self.square, P(None, None, "b")),
            spread(down, self.square, P(None, "b")),
        )
        sharded = train(weights, *(spread(rows, self.square, P("a")) for rows in (x, np.sin(x))))
        np.testing.assert_allclose(sharded, alone, rtol=1e-4)
        self.assertLess(sharded[-1], sharded[0] / 2)
        # In each step, a device sends at least the gradients of its half of the weights.
        least = 30 * jax.local_device_count() * (up.nbytes + down.nbytes) // 2
        self.assertGreaterEqual(convoke.jax.counters().bytes_sent - before, least)

    def test_what_cannot_be_translated_is_an_error(self):
        def program(x):
            sizes = jnp.ones(4, jnp.int32)
            offsets = jnp.arange(4, dtype=jnp.int32)
            return lax.ragged_all_to_all(x, x, offsets, sizes, offsets, sizes, axis_name="x")

        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "Convoke cannot run the ragged"):
            per_device(program, self.line, numbers(4, 4), check_vma=False)

    def test_a_second_initialization_is_refused(self):
        with self.assertRaisesRegex(convoke.InvalidArgumentError, "already"):
            convoke.jax.initialize()
