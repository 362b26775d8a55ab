"""The one-forward-one-backward (1F1B) schedule. With one stage it is gradient accumulation."""

from collections import deque
from typing import Optional, Sequence

import torch
import torch.distributed as dist
from torch import nn

from mesh import Mesh
from options import Options


class Pipeline:
    def __init__(self, stage: nn.Module, options: Options, mesh: Mesh) -> None:
        self._stage = stage
        self._mesh = mesh
        self._hidden_shape = (options.micro_batch_size, options.seq_length, options.hidden_size)
        self._tokens_per_step = options.global_batch_size * options.seq_length
        self._previous = None if mesh.is_first_stage else mesh.pp.ranks[mesh.pp.index - 1]
        self._next = None if mesh.is_last_stage else mesh.pp.ranks[mesh.pp.index + 1]
        # Input and output of each micro batch that has gone forward but not yet backward.
        self._in_flight: deque[tuple[torch.Tensor, torch.Tensor]] = deque()
        self._loss = torch.zeros((), device=mesh.device)

    def accumulate_gradients(self, micro_batches: Sequence[torch.Tensor]) -> torch.Tensor:
        """Returns these samples' part of the step's mean loss on the last stage, elsewhere 0."""
        self._loss = torch.zeros_like(self._loss)
        # A stage runs ahead by one micro batch for each stage after it, and then alternates.
        lead = min(self._mesh.pp.size - 1 - self._mesh.pp.index, len(micro_batches))
        for tokens in micro_batches[:lead]:
            hidden = self._exchange(self._previous, receive=True)
            self._exchange(self._next, send=self._forward(tokens, hidden))

        input_gradient = None
        for tokens in micro_batches[lead:]:
            hidden = self._exchange(self._previous, send=input_gradient, receive=True)
            gradient = self._exchange(self._next, send=self._forward(tokens, hidden), receive=True)
            input_gradient = self._backward(gradient)
        self._exchange(self._previous, send=input_gradient)

        while self._in_flight:
            gradient = self._exchange(self._next, receive=True)
            self._exchange(self._previous, send=self._backward(gradient))
        return self._loss

    def _forward(self, tokens: torch.Tensor, hidden: Optional[torch.Tensor]) -> torch.Tensor:
        stage_input = tokens[:, :-1] if hidden is None else hidden.requires_grad_()
        output = self._stage(stage_input)
        if self._mesh.is_last_stage:
            output = nn.functional.cross_entropy(output.flatten(0, 1), tokens[:, 1:].flatten(),
                                                 reduction="sum") / self._tokens_per_step
            self._loss += output.detach()
        self._in_flight.append((stage_input, output))
        return output.detach()

    def _backward(self, output_gradient: Optional[torch.Tensor]) -> Optional[torch.Tensor]:
        stage_input, output = self._in_flight.popleft()
        output.backward(output_gradient)
        return stage_input.grad

    def _exchange(self, peer: Optional[int], send: Optional[torch.Tensor] = None,
                  receive: bool = False) -> Optional[torch.Tensor]:
        """Sends and receives at once: in turn, two neighbours that both send would deadlock."""
        if peer is None:
            return None
        received = torch.empty(self._hidden_shape, device=self._mesh.device) if receive else None
        transfers = [dist.P2POp(operation, tensor, peer)
                     for operation, tensor in ((dist.isend, send), (dist.irecv, received))
                     if tensor is not None]
        if transfers:
            for request in dist.batch_isend_irecv(transfers):
                request.wait()
        return received
