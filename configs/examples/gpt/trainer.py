"""The training loop and what it prints."""

import json
import os
import time
from dataclasses import replace

import torch
import torch.distributed as dist

from data import micro_batches
from memory import start_budget
from mesh import Mesh, connect
from model import build_stage
from options import Options
from pipeline import Pipeline
from zero import ShardedAdam


class Trainer:
    def __init__(self, options: Options, mesh: Mesh) -> None:
        self._options = options
        self._mesh = mesh
        stage = build_stage(options, mesh)
        self._pipeline = Pipeline(stage, options, mesh)
        self._optimizer = ShardedAdam(stage, mesh, options.learning_rate)

    def train_step(self, step: int) -> float:
        """Returns the global batch's mean loss, once every worker has finished the step."""
        loss = self._pipeline.accumulate_gradients(micro_batches(step, self._options, self._mesh))
        self._optimizer.step()
        dist.all_reduce(loss)
        return loss.item() / self._mesh.mp.size  # tensor-parallel peers each added the same loss


def _warm_up(options: Options, mesh: Mesh) -> None:
    """Has torch load the code, threads and buffers that it would otherwise take out of the cap."""
    tiny = replace(options, seq_length=8, micro_batch_size=1, global_batch_size=mesh.replica_count)
    Trainer(tiny, mesh).train_step(0)
    square = torch.ones(128, 128, device=mesh.device)
    square.mm(square)  # BLAS libraries set up their workspace only for a product of some size


def run(options: Options) -> None:
    mesh = Mesh(options, connect())
    rank = dist.get_rank()
    if options.output_dir:
        options.output_dir.mkdir(parents=True, exist_ok=True)
    if rank == 0:
        print(f"torch {torch.__version__} on {mesh.device.type} with {dist.get_backend()}: "
              f"dp {mesh.dp.size} x sharding {mesh.sharding.size} x mp {mesh.mp.size} "
              f"x pp {mesh.pp.size}", flush=True)
    _warm_up(options, mesh)
    budget = start_budget(options.memory_cap_mib, mesh.device)
    trainer = Trainer(options, mesh)

    losses = []
    for step in range(1, options.max_steps + 1):
        start = time.perf_counter()
        losses.append(trainer.train_step(step))
        step_s = time.perf_counter() - start
        if rank == 0:
            tokens_per_s = options.global_batch_size * options.seq_length / step_s
            print(f"step {step} | loss {losses[-1]:.4f} | tokens_per_sec: {tokens_per_s:.1f} "
                  f"| step_time: {step_s:.4f}", flush=True)
        if step in (2, options.max_steps):  # also early, in case the tuner cuts the trial short
            print(f"peak_memory_mib: {budget.peak_mib():.1f}", flush=True)

    if options.output_dir and os.environ.get("LOCAL_RANK", "0") == "0":
        # Named by rank, since nodes may or may not share a disk.
        (options.output_dir / f"losses_rank{rank}.json").write_text(json.dumps(losses) + "\n")
    dist.barrier()
    dist.destroy_process_group()
    print("Training completed", flush=True)
