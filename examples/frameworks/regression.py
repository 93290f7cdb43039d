"""The small model and data that the examples here share."""

import torch
from torch.utils.data import TensorDataset

ROWS, FEATURES = 96, 16


def model() -> torch.nn.Module:
    torch.manual_seed(0)
    layers = torch.nn.Linear(FEATURES, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    return torch.nn.Sequential(*layers)


def data() -> TensorDataset:
    inputs = torch.randn(ROWS, FEATURES, generator=torch.Generator().manual_seed(1))
    return TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))


def loss(network: torch.nn.Module, batch: list[torch.Tensor]) -> torch.Tensor:
    inputs, targets = batch
    return torch.nn.functional.mse_loss(network(inputs), targets)


def result(network: torch.nn.Module) -> str:
    """The loss on all the data."""
    with torch.no_grad():
        return f"result: {loss(network, list(data().tensors)):.6f}"
