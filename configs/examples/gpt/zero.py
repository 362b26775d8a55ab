"""Data parallelism, with the optimizer's state sharded as in ZeRO stage 1."""

import torch
import torch.distributed as dist
from torch import nn

from mesh import Mesh


class ShardedAdam:
    """Each worker of a sharding group keeps Adam's moments for one slice of the weights only."""

    def __init__(self, model: nn.Module, mesh: Mesh, learning_rate: float) -> None:
        self._mesh = mesh
        # Weights and gradients become views into two flat buffers, with one row per shard.
        count = sum(parameter.numel() for parameter in model.parameters())
        shard_size = (count + mesh.sharding.size - 1) // mesh.sharding.size
        self._weights = torch.zeros(mesh.sharding.size, shard_size, device=mesh.device)
        self._gradients = torch.zeros_like(self._weights)
        start = 0
        for parameter in model.parameters():
            span = slice(start, start + parameter.numel())
            parameter.data = self._weights.view(-1)[span].view_as(parameter).copy_(parameter.data)
            parameter.grad = self._gradients.view(-1)[span].view_as(parameter)
            start = span.stop

        self._own_weights = self._weights[mesh.sharding.index]
        self._own_weights.grad = self._gradients[mesh.sharding.index]
        self._adam = torch.optim.Adam([self._own_weights], lr=learning_rate)

    def step(self) -> None:
        """Sums the gradients of all replicas, updates the weights and clears the gradients."""
        sharding = self._mesh.sharding
        if sharding.size > 1:  # a reduce-scatter, which gloo lacks in torch 1.13
            for owner, shard in zip(sharding.ranks, self._gradients):
                dist.reduce(shard, dst=owner, group=sharding.group)
        self._mesh.dp.sum_in_place(self._own_weights.grad)
        self._adam.step()
        if sharding.size > 1:
            dist.all_gather(list(self._weights), self._own_weights.clone(), group=sharding.group)
        self._gradients.zero_()
