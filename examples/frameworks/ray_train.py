"""Trains with Ray Train on two workers. They inherit the environment of `ray start` or ray.init."""

import tempfile

import ray
import regression
import torch
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, prepare_data_loader, prepare_model


def train() -> None:
    model = prepare_model(regression.model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for batch in prepare_data_loader(torch.utils.data.DataLoader(regression.data(), batch_size=4)):
        optimizer.zero_grad()
        regression.loss(model, batch).backward()
        optimizer.step()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report({"result": regression.result(model.module)}, checkpoint)


ray.init(num_cpus=3, include_dashboard=False)
with tempfile.TemporaryDirectory() as storage:
    scaling, run = ScalingConfig(num_workers=2), RunConfig(storage_path=storage)
    print(TorchTrainer(train, scaling_config=scaling, run_config=run).fit().metrics["result"])
