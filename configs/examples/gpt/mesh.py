"""Connects the workers and arranges them in a grid with one axis per kind of parallelism."""

import os
from dataclasses import dataclass
from typing import Optional

import torch
import torch.distributed as dist

from options import Options


def connect() -> torch.device:
    """Joins the job, with NCCL if every local worker can have a GPU and else with gloo."""
    if os.environ.get("MASTER_ADDR", "127.0.0.1") in ("127.0.0.1", "localhost"):
        # Otherwise gloo listens on whatever the host name resolves to, if it resolves at all.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

    device, backend = torch.device("cpu"), "gloo"
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1")):
        device, backend = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))), "nccl"
        torch.cuda.set_device(device)

    if "RANK" in os.environ:
        dist.init_process_group(backend)
    else:  # started by hand, as the only worker
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    # NCCL lets two members of a group talk only after all of them have met in a collective.
    dist.all_reduce(torch.zeros(1, device=device))
    return device


@dataclass(frozen=True)
class Axis:
    """The workers that differ from this one in a single coordinate, itself included."""

    ranks: list[int]
    index: int  # this worker's place in ranks
    group: Optional[dist.ProcessGroup]  # None for a worker on its own

    @property
    def size(self) -> int:
        return len(self.ranks)

    def sum_in_place(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(tensor, group=self.group)
        return tensor


def _axis(grid: torch.Tensor, dimension: int) -> Axis:
    lines = grid.movedim(dimension, -1).reshape(-1, grid.size(dimension)).tolist()
    # Every worker has to create every group, also those that it is not in.
    groups = [dist.new_group(line) if len(line) > 1 else None for line in lines]
    rank = dist.get_rank()
    return next(Axis(line, line.index(rank), group)
                for line, group in zip(lines, groups) if rank in line)


class Mesh:
    """As in Paddle, dp x sharding x mp x pp = workers, and both dp and sharding split the batch."""

    def __init__(self, options: Options, device: torch.device) -> None:
        # Tensor parallelism talks the most, so it gets adjacent ranks, which share a node.
        grid = torch.arange(dist.get_world_size()).view(
            options.pp_degree, -1, options.sharding_degree, options.mp_degree)
        self.pp, self.dp, self.sharding, self.mp = (_axis(grid, i) for i in range(grid.dim()))
        self.device = device
        self.replica_count = self.dp.size * self.sharding.size
        self.replica_index = self.dp.index * self.sharding.size + self.sharding.index
        self.is_first_stage = self.pp.index == 0
        self.is_last_stage = self.pp.index == self.pp.size - 1
