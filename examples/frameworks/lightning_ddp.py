"""Trains with Lightning, which starts three ranks itself."""

import lightning
import regression
import torch


class Regression(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.network = regression.model()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return regression.loss(self.network, batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05)


model = Regression()
trainer = lightning.Trainer(accelerator="cpu", devices=3, max_epochs=1, barebones=True)
trainer.fit(model, torch.utils.data.DataLoader(regression.data(), batch_size=4))
trainer.print(regression.result(model.network))
