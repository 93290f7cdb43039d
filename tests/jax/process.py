"""One process of a JAX job: process.py COORDINATOR SCENARIO..."""

import itertools
import os
import signal
import sys
import threading
import unittest

import checks
import jax
import numpy as np
from jax.sharding import PartitionSpec as P

import convoke.jax
from convoke.jax._internals import CoordinationStore, keep_gloo_on_loopback

RANK, SIZE = int(os.environ["CONVOKE_RANK"]), int(os.environ["CONVOKE_SIZE"])
FAILURES = jax.errors.JaxRuntimeError, ValueError  # the latter from jit's fast path


def total(columns):
    mesh = checks.mesh_of([0, 1, 2, 3], x=4)
    return jax.jit(lambda x: x.sum(0))(checks.spread(np.ones((4, columns), "f"), mesh, P("x")))


def initialize():
    convoke.jax.initialize()
    store = jax._src.distributed.global_state.client
    assert store.key_value_dir_get_bytes("convoke") == []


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


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def expect_interrupt(call):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with unittest.TestCase().assertRaises(KeyboardInterrupt):
        call()
    print("interrupted")


def interrupt_initialize():
    if RANK == 0:
        keep_gloo_on_loopback()
        return jax.devices()  # which the other process waits for
    get, asked = CoordinationStore.get, itertools.count()

    def get_and_interrupt(*arguments):
        if next(asked) == 10:
            press_ctrl_c()
        return get(*arguments)

    CoordinationStore.get = get_and_interrupt
    expect_interrupt(initialize)


def interrupt_a_result():
    step = jax.jit(lambda x: x.sum(0))
    x = checks.spread(np.ones((4, 10), "f"), checks.mesh_of([0, 1, 2, 3], x=4), P("x"))
    step(x).block_until_ready()
    if RANK == 1:
        expect_interrupt(lambda: (threading.Timer(0.5, press_ctrl_c).start(), np.asarray(step(x))))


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
