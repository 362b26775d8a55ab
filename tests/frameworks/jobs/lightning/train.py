"""An ordinary script for LightningCLI."""

import lightning
import torch
from lightning.pytorch.cli import LightningCLI


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Embedding(300, 32), torch.nn.Linear(32, 300))

    def training_step(self, rows):
        return torch.nn.functional.cross_entropy(self.layers(rows).flatten(0, 1), rows.flatten())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Data(lightning.LightningDataModule):
    def __init__(self, batch_size: int = 4):
        super().__init__()
        self.batch_size = batch_size

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.randint(300, (2048, 16)), self.batch_size)


LightningCLI(Model, Data)
