"""A hand-written loop on DeepSpeed."""

import argparse
import os
import time

import deepspeed
import torch

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # or it is built, for minutes
parser = deepspeed.add_config_arguments(argparse.ArgumentParser())
parser.add_argument("--local_rank", type=int)
parser.add_argument("--num_workers", type=int, default=0)
args = parser.parse_args()


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        time.sleep(0.001)
        return torch.rand(256, generator=torch.Generator().manual_seed(index))


torch.manual_seed(0)
model = torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(6)])
engine, *_ = deepspeed.initialize(args, model, model_parameters=model.parameters())
sampler = torch.utils.data.DistributedSampler(Rows(), shuffle=False)
loader = torch.utils.data.DataLoader(Rows(), engine.train_micro_batch_size_per_gpu(),
                                     sampler=sampler, num_workers=args.num_workers)
for epoch in range(20):
    for rows in loader:
        engine.backward((engine(rows) - rows).square().mean())
        is_last = engine.is_gradient_accumulation_boundary()
        engine.step()
        if is_last and engine.global_rank == 0:
            print(f"step {engine.global_steps}", flush=True)
engine.save_16bit_model("out")
torch.distributed.barrier()
os._exit(0)  # gloo's threads sometimes abort while the interpreter shuts down
