"""Linear layers split over workers, after Megatron-LM (Shoeybi et al., 2019).

A ColumnLinear followed by a RowLinear costs one all-reduce forward and one backward. In between,
each worker holds only its share of the features.
"""

from typing import Any

import torch
from torch import nn

from mesh import Axis


class _SumForward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, partial: torch.Tensor, axis: Axis) -> torch.Tensor:
        return axis.sum_in_place(partial.clone())

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


class _SumBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, whole: torch.Tensor, axis: Axis) -> torch.Tensor:
        context.axis = axis
        return whole

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.axis.sum_in_place(gradient.clone()), None


class ColumnLinear(nn.Module):
    """Computes this worker's share of the outputs. The weight given is the whole (in, out) one."""

    def __init__(self, weight: torch.Tensor, axis: Axis) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.chunk(axis.size, dim=1)[axis.index].clone())
        self.axis = axis

    def forward(self, whole: torch.Tensor) -> torch.Tensor:
        return (_SumBackward.apply(whole, self.axis) if self.axis.size > 1 else whole) @ self.weight


class RowLinear(nn.Module):
    """Takes this worker's share of the inputs, and gives every worker the whole output."""

    def __init__(self, weight: torch.Tensor, axis: Axis) -> None:
        super().__init__()
        self.axis = axis
        self.weight = nn.Parameter(weight.chunk(axis.size, dim=0)[axis.index].clone())

    def forward(self, share: torch.Tensor) -> torch.Tensor:
        partial = share @ self.weight
        return _SumForward.apply(partial, self.axis) if self.axis.size > 1 else partial
