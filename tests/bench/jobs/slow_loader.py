"""A Lightning classifier whose pictures take a while to fetch."""

import argparse
import time

import lightning
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", type=int)
parser.add_argument("--accumulate_grad_batches", type=int, default=1)
parser.add_argument("--num_workers", type=int, default=0)
parser.add_argument("--channels_last", action="store_true")
args = parser.parse_args()
layout = torch.channels_last if args.channels_last else torch.contiguous_format


class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.rand(3, 48, 48, generator=torch.Generator().manual_seed(index)), index % 10


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.net = nn.Sequential(
            nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3), nn.ReLU(),
            nn.MaxPool2d(2), nn.Flatten(), nn.Linear(6400, 10)).to(memory_format=layout)

    def training_step(self, batch, index):
        pictures, labels = batch
        guesses = self.net(pictures.contiguous(memory_format=layout))
        return torch.nn.functional.cross_entropy(guesses, labels)

    def on_before_optimizer_step(self, optimizer):
        print(f"step {self.global_step + 1}", flush=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


lightning.seed_everything(0)
lightning.Trainer(
    accelerator="cpu", max_epochs=20, accumulate_grad_batches=args.accumulate_grad_batches,
    enable_progress_bar=False, logger=False,
).fit(Classifier(), torch.utils.data.DataLoader(Pictures(), args.batch_size,
                                                num_workers=args.num_workers))
