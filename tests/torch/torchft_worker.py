"""A torchft replica that trains until a file names the last step: torchft_worker.py NUMBER FILE

Under CONVOKE_REPLACE_GLOO it uses torchft's group for Gloo, and otherwise Convoke's own.
"""

import hashlib
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import regression
import torch
import torch.distributed as dist
import torchft

import convoke.torchft

number, last_step = int(sys.argv[1]), Path(sys.argv[2])
timeout = timedelta(seconds=30)
replaces = "CONVOKE_REPLACE_GLOO" in os.environ
group = torchft.ProcessGroupGloo if replaces else convoke.torchft.ProcessGroupConvoke
store = dist.TCPStore(os.uname().nodename, 0, is_master=True)
model = regression.model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
manager = torchft.Manager(
    group(timeout),
    model.load_state_dict,
    model.state_dict,
    min_replica_size=2,
    use_async_quorum=False,
    timeout=timeout,
    rank=0,
    world_size=1,
    store_addr=store.host,
    store_port=store.port,
    replica_id=f"replica-{number}",
)
while not last_step.exists() or manager.current_step() < int(last_step.read_text()):
    time.sleep(0.02)  # so that the last step is still ahead when it is named
    manager.start_quorum()
    optimizer.zero_grad()
    first = 4 * (3 * manager.current_step() + number) % regression.ROWS
    regression.loss(model, regression.data()[first : first + 4]).backward()
    for work in [manager.allreduce(weights.grad) for weights in model.parameters()]:
        work.wait()
    if manager.should_commit():
        optimizer.step()
        print(
            f"step {manager.current_step()} with {manager.num_participants()} replicas", flush=True
        )
weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
assert weights.isfinite().all()
print(f"weights: {hashlib.sha256(weights.numpy().tobytes()).hexdigest()}")
manager.shutdown()
