"""Trains with DeepSpeed's ZeRO stage 3, which shards the weights too."""

import deepspeed
import regression
import torch

deepspeed.init_distributed("gloo")
model = regression.model()
config = {
    "train_micro_batch_size_per_gpu": 4,
    "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0},
    "zero_allow_untested_optimizer": True,
}
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
sampler = torch.utils.data.DistributedSampler(regression.data(), shuffle=False)
for batch in torch.utils.data.DataLoader(regression.data(), batch_size=4, sampler=sampler):
    engine.backward(regression.loss(engine, batch))
    engine.step()
result = regression.result(engine)
if engine.global_rank == 0:
    print(result)
