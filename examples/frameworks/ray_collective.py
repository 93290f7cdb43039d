"""Sums arrays among three of Ray's actors with ray.util.collective."""

import numpy
import ray
from ray.util import collective

SIZE = 3


class Worker:
    def sum(self, rank: int) -> float:
        collective.init_collective_group(SIZE, rank, backend="gloo")
        values = numpy.random.default_rng(rank).random(100_000)
        collective.allreduce(values)
        collective.destroy_collective_group()
        return float(values.mean())


ray.init(num_cpus=SIZE, include_dashboard=False)
workers = [ray.remote(Worker).remote() for _ in range(SIZE)]
means = ray.get([worker.sum.remote(rank) for rank, worker in enumerate(workers)])
print(f"result: {sum(means):.6f}")
