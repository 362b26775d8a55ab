"""A hand-written loop over a small transformer."""

import argparse

import torch
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--bs", type=int, default=2)
parser.add_argument("--grad-accum", type=int, default=1)
parser.add_argument("--grad-ckpt", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--fused", action="store_true")
args = parser.parse_args()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(4000, 128), torch.nn.Linear(128, 4000)
        self.blocks = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True) for _ in range(3))

    def forward(self, tokens):
        hidden = self.embed(tokens)
        for block in self.blocks:
            hidden = (checkpoint(block, hidden, use_reentrant=False) if args.grad_ckpt
                      else block(hidden))
        return torch.nn.functional.cross_entropy(self.head(hidden[:, -1]), tokens[:, 0])


torch.manual_seed(0)
model, data = Model(), torch.randint(4000, (4096, 16))
optimizer = torch.optim.AdamW(model.parameters(), fused=args.fused)
step = 0
for epoch in range(20):
    for index, tokens in enumerate(torch.utils.data.DataLoader(data, args.bs), 1):
        (model(tokens) / args.grad_accum).backward()
        if index % args.grad_accum == 0:
            optimizer.step()
            optimizer.zero_grad()
            print(f"step {(step := step + 1)}", flush=True)
torch.save(model.state_dict(), "model.pt")
