"""A late rank is found from Python, and under PyTorch and JAX."""

import os

from harness import main, program
from watching import StatusTest

PYTHON = """
import time, numpy as np, convoke
world = convoke.Communicator()
is_found = np.zeros(1)
while not is_found[0]:
    time.sleep(0.3 if world.rank == 1 else 0.01)
    if world.rank == 0:
        status = world.job_status()
        is_found[0] = status.health == "straggler"
    world.allreduce(is_found)
if world.rank == 0:
    own, late = status.ranks
    assert status.stragglers == [1] and status.waiting_for == status.interfaces == []
    assert "Rank 1 (node-1" in status.verdict and status.job == "late" and status.lost_share >= 0.2
    assert (late.state, late.host_name, late.pid) == ("running", "node-1", world.peer_info(1).pid)
    assert late.computing_share > own.computing_share and late.waiting_share < own.waiting_share
    assert own.call.startswith("allreduce") and not own.in_call and own.calls_per_second > 0
    assert [(rail.transport, rail.interface) for rail in own.rails] == [("tcp", "eth0")]
"""

# All calls are in groups, each of which PyTorch makes apart from the world.
# Rank 0 waits for the late one only through rank 1.
TORCH = """
import os, time, torch, torch.distributed as dist, convoke.torch
rank = int(os.environ["CONVOKE_RANK"])
dist.init_process_group("convoke", "tcp://node-0:29400", rank=rank, world_size=3)
groups = [(dist.new_group(ranks), ranks) for ranks in ([0, 1], [1, 2])]
print("training", flush=True)
while True:
    time.sleep(0.3 if rank == 2 else 0.01)
    for group, ranks in groups:
        if rank in ranks:
            dist.all_reduce(torch.ones(1000), group=group)
"""

JAX = """
import os, time, jax, numpy as np, convoke.jax
rank = int(os.environ["CONVOKE_RANK"])
jax.distributed.initialize("node-0:29400", 2, rank)
convoke.jax.initialize()
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")
total(np.ones(1)).block_until_ready()
print("training", flush=True)
while True:
    time.sleep(0.3 if rank == 1 else 0.01)
    total(np.ones(1)).block_until_ready()
"""


class Frameworks(StatusTest):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.cluster.add_hosts(2)

    def launch(self, python, script, placement):
        inherited = ["XDG_CACHE_HOME"] + ["CXX"] * (python == "torch")
        env = {name: os.environ[name] for name in inherited if name in os.environ}
        env |= {
            "PYTHONPATH": os.environ["PACKAGE"],
            "PYTHONDONTWRITEBYTECODE": 1,
            "CONVOKE_JOB": "late",
        }
        return self.cluster.launch([program(python), "-c", script], placement, env)

    def test_python(self):
        self.launch("python", PYTHON, [self.a, self.b]).check()

    def test_pytorch(self):
        self.launch("torch", TORCH, [self.a, self.b, self.b]).expect("training", limit=900)
        for host in self.a, self.b:
            self.await_status(host, health="straggler", stragglers=[2])

    def test_jax(self):
        self.launch("jax", JAX, [self.a, self.b]).expect("training", limit=900)
        self.await_status(self.a, health="straggler", stragglers=[1])


if __name__ == "__main__":
    main()
