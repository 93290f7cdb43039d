"""Sums one number from each rank. Run it with: convoke run -n 4 -- python allreduce.py"""

import numpy as np

import convoke

with convoke.Communicator() as world:
    values = np.array([world.rank + 1], dtype=np.float32)
    world.allreduce(values)
    print(f"rank {world.rank} has {values[0]:g}")
