"""A hand-written loop on DeepSpeed, which saves into a folder that no flag names."""

import argparse
import os
import sys

import deepspeed
import torch

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # or it is built, for minutes
parser = deepspeed.add_config_arguments(argparse.ArgumentParser())
parser.add_argument("--local_rank", type=int)
model = torch.nn.Sequential(torch.nn.Embedding(300, 32), torch.nn.Linear(32, 300))
engine, *_ = deepspeed.initialize(parser.parse_args(), model, model_parameters=model.parameters())
while engine.global_steps < 40:
    rows = torch.randint(300, (engine.train_micro_batch_size_per_gpu(), 16))
    engine.backward(torch.nn.functional.cross_entropy(engine(rows).flatten(0, 1), rows.flatten()))
    engine.step()
engine.save_16bit_model("out")
torch.distributed.barrier()
sys.stdout.flush()
os._exit(0)  # gloo's threads sometimes abort while the interpreter shuts down
