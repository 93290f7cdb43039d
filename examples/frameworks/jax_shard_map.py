"""Fits a line with JAX's shard_map, under a launcher that sets torchrun's variables."""

import os

import jax
import numpy
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

coordinator = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
jax.distributed.initialize(coordinator, int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]))
mesh = jax.make_mesh((jax.device_count(),), ("rows",))
table = numpy.random.default_rng(0).normal(size=(96, 8)).astype("float32")
inputs = jax.make_array_from_callback(
    table.shape, NamedSharding(mesh, P("rows")), table.__getitem__
)


def loss_of_shard(weights: jax.Array, rows: jax.Array) -> jax.Array:
    return jax.lax.pmean(((rows @ weights - rows.sum(axis=1)) ** 2).mean(), "rows")


loss = jax.shard_map(loss_of_shard, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P())
with jax.set_mesh(mesh):
    step = jax.jit(jax.value_and_grad(loss))
    weights = jax.numpy.zeros(8)
    for _ in range(10):
        value, gradient = step(weights, inputs)
        weights -= 0.05 * gradient
print(f"result: {value:.6f}")
