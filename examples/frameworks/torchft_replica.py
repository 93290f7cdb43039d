"""One replica of a torchft job: torchft_replica.py NUMBER STEPS. It may be restarted."""

import sys
from datetime import timedelta

import regression
import torch
import torchft

number, steps = map(int, sys.argv[1:])
timeout = timedelta(seconds=60)
model = regression.model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
manager = torchft.Manager(
    pg=torchft.ProcessGroupGloo(timeout),  # or convoke.torchft.ProcessGroupConvoke(timeout)
    load_state_dict=model.load_state_dict,
    state_dict=model.state_dict,
    min_replica_size=2,
    replica_id=f"replica-{number}",
    timeout=timeout,
    use_async_quorum=False,
)
while (step := manager.current_step()) < steps:
    manager.start_quorum()  # a replica that is behind gets the others' weights here
    optimizer.zero_grad()
    first = 4 * (3 * manager.current_step() + number) % regression.ROWS
    regression.loss(model, regression.data()[first : first + 4]).backward()
    for work in [manager.allreduce(weights.grad) for weights in model.parameters()]:
        work.wait()
    if manager.should_commit():
        optimizer.step()
        print(f"step {step} with {manager.num_participants()} replicas", flush=True)
print(regression.result(model))
manager.shutdown()
