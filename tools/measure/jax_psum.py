"""JAX's psum through Convoke and through JAX's own Gloo, in the same two processes."""
# programs: convoke_tool

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from statistics import mean, median

from compare.cases import describe_size
from compare.report import describe_time, summarise
from harness import Cluster, sandbox

SIZES = [1024 * 4**step for step in range(9)]
ROUNDS = 5
ROUND_SECONDS = 0.05
BATCH_CALLS = 4
GOAL = 2

SET_UP = """
source scripts/common.sh
all=true
source scripts/python.sh
configure_python_package release
source scripts/needs/jax.sh
cmake --build build/release --target convoke_python >&2
echo "$jax_environment/bin/python"
"""


def race(coordinator: str, rank: int) -> None:
    import jax
    import numpy as np
    from jax.experimental.multihost_utils import broadcast_one_to_all
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    import convoke.jax

    jax.distributed.initialize(coordinator, 2, rank)
    mesh, split = Mesh(jax.devices(), "x"), PartitionSpec("x")

    def compile_psum(size: int) -> Callable[[], object]:
        own = np.full(size // 4, rank + 1, np.float32)
        x = jax.make_array_from_process_local_data(NamedSharding(mesh, split), own)
        psum = jax.shard_map(
            lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=split, out_specs=split
        )
        program = jax.jit(psum).lower(x).compile()
        assert (np.asarray(program(x).addressable_data(0)) == 3).all()
        return lambda: program(x).block_until_ready()

    def seconds(call: Callable[[], object]) -> float:
        """A round's mean time. It runs in short batches, since Gloo's speed varies thirtyfold."""
        times: list[float] = []
        while broadcast_one_to_all(BATCH_CALLS * sum(times) < ROUND_SECONDS):
            call()
            start = time.perf_counter()
            for _ in range(BATCH_CALLS):
                call()
            times.append((time.perf_counter() - start) / BATCH_CALLS)
        return mean(times)

    # What is compiled before Convoke starts stays on Gloo.
    on_gloo = {size: compile_psum(size) for size in SIZES}
    convoke.jax.initialize()
    speed_ups = {}
    print(f"float32 psum, JAX {jax.__version__}, 2 processes; microseconds, median of {ROUNDS}")
    print(f"{'size':>10}{'Gloo':>12}{'Convoke':>12}{'speed-up':>10}")
    for size in SIZES:
        calls = on_gloo.pop(size), compile_psum(size)
        rounds = [list(map(seconds, calls)) for _ in range(ROUNDS)]
        gloo, ours = (median(times) * 1e6 for times in zip(*rounds, strict=True))
        speed_ups[size] = gloo / ours
        row = f"{describe_size(size):>10}{describe_time(gloo):>12}{describe_time(ours):>12}"
        print(f"{row}{speed_ups[size]:9.2f}x")
    print(f"Speed-up: {summarise(speed_ups, GOAL, None)}")


def main() -> None:
    if "JAX_PYTHON" not in os.environ:
        os.environ["JAX_PYTHON"] = subprocess.check_output(
            ["bash", "-c", SET_UP], text=True
        ).strip()
    sandbox.enter()
    env = {name: os.environ[name] for name in ["XDG_CACHE_HOME"] if name in os.environ}
    env["PYTHONPATH"] = f"build/release/python:{os.environ['PYTHONPATH']}"
    with closing(Cluster()) as cluster:
        (host,) = cluster.add_hosts(1)
        command = [os.environ["JAX_PYTHON"], "-B", __file__, host.endpoint(29400)]
        output = cluster.launch(command, [host, host], env).check()[0]
    print(output[output.index("float32") :], end="")


if __name__ == "__main__":
    if "CONVOKE_RANK" in os.environ:
        race(sys.argv[1], int(os.environ["CONVOKE_RANK"]))
    else:
        main()
