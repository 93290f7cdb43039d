"""One process of a JAX job: process.py COORDINATOR SCENARIO..."""

import os
import sys
import unittest

import checks
import jax
import numpy as np
from jax.sharding import PartitionSpec as P

import convoke.jax

RANK, SIZE = int(os.environ["CONVOKE_RANK"]), int(os.environ["CONVOKE_SIZE"])
FAILURES = jax.errors.JaxRuntimeError, ValueError  # the latter from jit's fast path


def total(columns):
    mesh = checks.mesh_of([0, 1, 2, 3], x=4)
    return jax.jit(lambda x: x.sum(0))(checks.spread(np.ones((4, columns), "f"), mesh, P("x")))


def initialize():
    convoke.jax.initialize()


def every_check():
    result = unittest.main(checks, argv=["checks"], exit=False).result
    assert result.wasSuccessful() and result.testsRun


def on_gloo():
    assert total(1000)[0] == 4


def on_convoke():
    hits = []
    jax.monitoring.register_event_listener(lambda event, **_: hits.append("cache_hits" in event))
    before = convoke.jax.counters().bytes_sent
    result = np.asarray(total(1000))
    assert (result == 4).all() and convoke.jax.counters().bytes_sent >= before + result.nbytes
    print(f"cache hits: {sum(hits)}")


def leave_with_work_queued():
    results = [total(100_000) for _ in range(5)]
    if RANK == 0:
        assert all((np.asarray(result) == 4).all() for result in results)


def mismatch():
    try:
        total(10 + RANK).block_until_ready()
    except FAILURES as error:
        print(f"raised: {error}")


def train_until_failure():
    mesh = checks.mesh_of([3, 2, 1, 0], x=4)
    x = checks.spread(np.ones((4, 100), "f"), mesh, P("x"))
    step = jax.jit(lambda x: x - x.mean(0))
    step(x).block_until_ready()
    print("training", flush=True)
    try:
        while True:
            x = step(x).block_until_ready()
    except FAILURES as error:
        print(f"raised: {error}", flush=True)
    # JAX would end the others if the coordinator left, and waits for the dead at exit.
    sys.stdin.readline()


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4 // SIZE)
    jax.distributed.initialize(sys.argv[1], SIZE, RANK)
    for scenario in sys.argv[2:]:
        globals()[scenario]()
