"""A loop that never waits for its device, and prints what PyTorch itself measured."""

import argparse
import json
import pathlib
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--device")
parser.add_argument("--extra_gib", type=int, default=0)
parser.add_argument("--way", choices=["plain", "compiled", "graphed"], default="plain")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--overwrite")
args = parser.parse_args()
on_gpu = args.device == "cuda"
width = 4096 if on_gpu else 512
if args.overwrite:
    pathlib.Path(args.overwrite).write_text("overwritten")

ballast = torch.empty(args.extra_gib << 30, dtype=torch.uint8, device=args.device)
model = torch.nn.Sequential(*[torch.nn.Linear(width, width) for _ in range(8)]).to(args.device)
rows = torch.randn(width, width, device=args.device)
if args.way == "compiled":
    model = torch.compile(model, backend="aot_eager", fullgraph=True)  # needs no C++ compiler
if args.way == "graphed":
    model = torch.cuda.make_graphed_callables(model, (rows,))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)


def now_s():
    if on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter()


for step in range(args.steps):
    if step == 10:
        start_s = now_s()
    model(rows).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
print(json.dumps({"samples_per_s": width * (args.steps - 10) / (now_s() - start_s),
                  "reserved_mib": torch.cuda.max_memory_reserved() / 2**20 if on_gpu else None}))
