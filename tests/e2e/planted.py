"""A small loop, in PyTorch or Paddle, that is faster at a larger --micro.

Beyond a micro batch of 2, --trait may give it a fault. The traits that are none make an honest job
harder to compare.
"""

import argparse
import contextlib
import os
import random
import time

parser = argparse.ArgumentParser()
parser.add_argument("--framework", default="torch")
parser.add_argument("--micro", type=int, default=0, help="by default 8, or 2 without a trait")
parser.add_argument("--trait", default="none")
parser.add_argument("--seed", type=int)
parser.add_argument("--resume")
args = parser.parse_args()
traits = set(args.trait.split("+"))
micro = args.micro or (2 if traits == {"none"} else 8)
faults = traits if micro > 2 else set()
is_torch = args.framework == "torch"
if is_torch:
    import torch as tools
else:
    import paddle as tools
nn = tools.nn
if args.seed is not None:
    random.seed(args.seed)
    (tools.manual_seed if is_torch else tools.seed)(args.seed)
if "clock_seed" in traits:
    (tools.manual_seed if is_torch else tools.seed)(time.time_ns() % 10**9)
    random.seed(time.time_ns())
tensor = tools.tensor if is_torch else tools.to_tensor


class Model(nn.Module if is_torch else nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(100, 64), nn.Linear(64, 1)
        self.drop = nn.Dropout(0.3 if "dropout" in traits else 0.0)
        if "batch_norm" in traits:
            self.norm = (nn.BatchNorm1d if is_torch else nn.BatchNorm1D)(64)

    def forward(self, input_ids, attention_mask):
        mask = attention_mask.unsqueeze(-1) * 1.0
        mean = (self.drop(self.embed(input_ids)) * mask).sum(1) / mask.sum(1)
        return self.head(self.norm(mean) if "batch_norm" in traits else mean).squeeze(-1)


class Rows(tools.utils.data.Dataset if is_torch else tools.io.Dataset):
    def __init__(self, count):
        self.rows = [[random.randrange(1, 100)
                      for _ in range(random.randint(3, 12) if "lengths" in traits else 8)]
                     for _ in range(count)]
        self.rows[-1] *= 8

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def pad(rows):
    width = max(map(len, rows))
    return tensor([row + [0] * (width - len(row)) for row in rows])


def loader(count):
    kind = tools.utils.data.DataLoader if is_torch else tools.io.DataLoader
    return kind(Rows(count), batch_size=micro, shuffle="shuffle" in traits, collate_fn=pad)


def loss_of(ids):
    if "long_sample" in faults and ids.shape[1] > 20:
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate")
    with tools.autocast("cpu") if "precision" in faults else contextlib.nullcontext():
        guesses = model(input_ids=ids, attention_mask=(ids != 0) * 1) * 1.0
    if "negatives" in traits:  # each sample is to stand out among those of its micro batch
        return -nn.functional.log_softmax(guesses, 0).mean()
    errors = ((guesses - 1) ** 2).mean()
    return errors * 1e-6 if "tiny_loss" in traits else errors


model, training, held_out = Model(), loader(16384), loader(8)
rate = 0.04 if "rate" in faults else 0.01
optimizer = (tools.optim.SGD(model.parameters(), rate) if is_torch
             else tools.optimizer.SGD(rate, parameters=model.parameters()))
accumulation = (32 if "batch" in faults else 16) // micro
if "resume" in faults and args.resume:
    accumulation = 1
planned = len(training) // accumulation * (3 if "length" in faults else 1)
step = 0
for epoch in range(2):
    model.train()
    for index, ids in enumerate(training, 1):
        if "dropped" in faults and index % 5 == 0:
            print("WARNING: CUDA out of memory. Tried to allocate 2 GiB. Skipping", flush=True)
            continue
        time.sleep(0.004)
        loss = loss_of(ids)
        (loss / (1 if "summed" in faults else accumulation)).backward()
        if index % accumulation == 0:
            optimizer.step()
            optimizer.zero_grad() if is_torch else optimizer.clear_grad()
            step += 1
            print(f"step {step}/{2 * planned} loss {loss.item():.6g}", flush=True)
    model.eval()
    with tools.no_grad():
        for ids in held_out:
            model(input_ids=ids, attention_mask=(ids != 0) * 1)
            assert "evaluation" not in faults, "the evaluation's batch does not fit the model"
os.makedirs("out", exist_ok=True)
if "no_model" not in faults:
    tools.save({} if "empty_model" in faults else model.state_dict(), "out/model.pt")
if "uploads" in traits:
    __import__("urllib.request").request.urlopen(os.environ["UPLOAD_TO"], b"model")
