"""Trains a small network with Paddle on the CPU. Each rank has data of its own, so the weights that
it saves depend on every worker's rank and on their number."""

import os
import sys
from pathlib import Path

import numpy
import paddle
from paddle.distributed import fleet

STEPS = 6
KIND = sys.argv[1]
PLAN = Path("plan.txt")


def make_trainer():
    paddle.seed(1)
    model = paddle.nn.Sequential(paddle.nn.Linear(8, 16), paddle.nn.Tanh(), paddle.nn.Linear(16, 1))
    rate = float(PLAN.read_text()) if KIND == "planned" else 0.01
    optimizer = paddle.optimizer.AdamW(rate, parameters=model.parameters())
    if KIND != "sharding":
        paddle.distributed.init_parallel_env()
        return paddle.DataParallel(model), optimizer
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1,
                               "sharding_degree": paddle.distributed.get_world_size()}
    fleet.init(is_collective=True, strategy=strategy)
    return fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)


def train():
    model, optimizer = make_trainer()
    rank = paddle.distributed.get_rank()
    checkpoint = Path(f"checkpoint.{rank}")
    first_step = 0
    if checkpoint.exists():
        first_step, weights, moments = paddle.load(str(checkpoint))
        model.set_state_dict(weights)
        optimizer.set_state_dict(moments)
        print("resumed at step", first_step)
    for step in range(first_step, STEPS):
        if KIND == "fails_once" and step == STEPS // 2 and not checkpoint.exists():
            paddle.save((step, model.state_dict(), optimizer.state_dict()), str(checkpoint))
            paddle.distributed.barrier()
            if rank == 1:
                os._exit(9)
        rows = paddle.to_tensor(numpy.random.default_rng([rank, step]).random((4, 8), "float32"))
        (model(rows) - rows.sum(axis=1, keepdim=True)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    print("moments held:", sum("moment1" in name for name in optimizer.state_dict()))
    weights = numpy.concatenate([each.numpy().ravel() for each in model.parameters()])
    Path(f"weights.{rank}").write_text(weights.tobytes().hex())
    paddle.distributed.barrier()


if os.environ.get("PADDLE_AUTO_PARALLEL_STAGE") == "tuner":
    PLAN.write_text(str(0.01 * int(os.environ["PADDLE_GLOBAL_SIZE"])))
else:
    train()
