"""A hand-written loop in Paddle."""

import argparse
import time

import numpy
import paddle
from paddle.distributed.fleet.utils import recompute

parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", type=int)
parser.add_argument("--accum_steps", type=int, default=1)
parser.add_argument("--num_workers", type=int, default=0)
parser.add_argument("--use_recompute", type=int, default=0)
args = parser.parse_args()


class Rows(paddle.io.Dataset):
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        time.sleep(0.0005)
        return numpy.random.default_rng(index).random(512, dtype="float32")


class Model(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = paddle.nn.LayerList(
            paddle.nn.Sequential(paddle.nn.Linear(512, 512), paddle.nn.GELU()) for _ in range(6))

    def forward(self, rows):
        hidden = self.blocks[0](rows)
        for block in self.blocks[1:]:
            hidden = (recompute(block, hidden, preserve_rng_state=False) if args.use_recompute
                      else block(hidden))
        return (hidden - rows).square().mean()


paddle.seed(0)
model = Model()
optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
loader = paddle.io.DataLoader(Rows(), batch_size=args.batch_size, num_workers=args.num_workers)
step = 0
for epoch in range(20):
    for index, rows in enumerate(loader, 1):
        (model(rows) / args.accum_steps).backward()
        if index % args.accum_steps == 0:
            optimizer.step()
            optimizer.clear_grad()
            print(f"step {(step := step + 1)}", flush=True)
paddle.save(model.state_dict(), "model.pdparams")
