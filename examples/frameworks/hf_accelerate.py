"""Trains with accelerate, which picks Gloo for CPUs."""

import regression
import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
model = regression.model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
batches = torch.utils.data.DataLoader(regression.data(), batch_size=4)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
for batch in batches:
    optimizer.zero_grad()
    accelerator.backward(regression.loss(model, batch))
    optimizer.step()
accelerator.print(regression.result(accelerator.unwrap_model(model)))
accelerator.end_training()
