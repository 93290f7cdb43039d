"""Fits a line to data that is spread over processes.

convoke run -n 4 -- python examples/jax_regression.py
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import convoke.jax

rank, size = int(os.environ["CONVOKE_RANK"]), int(os.environ["CONVOKE_SIZE"])
jax.distributed.initialize(
    "127.0.0.1:29400", size, rank, coordinator_bind_address="127.0.0.1:29400"
)
convoke.jax.initialize()  # the only line that Convoke needs

rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
own_rows = np.random.default_rng(rank).normal(size=(256, 3)).astype(np.float32)
x = jax.make_array_from_process_local_data(rows, own_rows)
y = x @ jnp.array([1.0, -2.0, 3.0])


def descend(weights: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return weights - 0.2 * jax.grad(lambda w: jnp.mean((x @ w - y) ** 2))(weights)


step = jax.jit(descend)
weights = jnp.zeros(3)
for _ in range(50):
    weights = step(weights, x, y)
if rank == 0:
    print(f"weights {np.round(weights, 2)}; sent {convoke.jax.counters().bytes_sent} bytes")
