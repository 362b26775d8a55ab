"""One worker's part of the GPT: its pipeline stage's layers, and its share of each of them."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from mesh import Axis, Mesh
from options import Options
from tensor_parallel import ColumnLinear, RowLinear


def _weight(rows: int, columns: int) -> torch.Tensor:
    return 0.05 * torch.randn(rows, columns)


class Embedding(nn.Module):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.tokens = nn.Parameter(_weight(options.vocab_size, options.hidden_size))
        self.positions = nn.Parameter(_weight(options.seq_length, options.hidden_size))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(tokens, self.tokens) + self.positions


class Attention(nn.Module):
    """Causal self-attention. Tensor parallelism deals out whole heads."""

    def __init__(self, options: Options, mp: Axis) -> None:
        super().__init__()
        width, length = options.hidden_size, options.seq_length
        self.head_size = width // options.num_attention_heads
        self.query_key_value = ColumnLinear(_weight(width, 3 * width), mp)
        self.output = RowLinear(_weight(width, width), mp)
        self.register_buffer("future_mask", torch.full((length, length), -torch.inf).triu(1))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        batch, length, _ = hidden.shape
        heads = self.query_key_value(hidden).view(batch, length, -1, 3 * self.head_size)
        query, key, value = heads.transpose(1, 2).chunk(3, dim=-1)
        scores = (query * self.head_size**-0.5) @ key.transpose(2, 3)
        mixed = scores.add_(self.future_mask).softmax(dim=-1) @ value
        return self.output(mixed.transpose(1, 2).reshape(batch, length, -1))


class Block(nn.Module):
    def __init__(self, options: Options, mp: Axis) -> None:
        super().__init__()
        width = options.hidden_size
        self.attention = nn.Sequential(nn.LayerNorm(width), Attention(options, mp))
        self.mlp = nn.Sequential(nn.LayerNorm(width), ColumnLinear(_weight(width, 4 * width), mp),
                                 nn.ReLU(), RowLinear(_weight(4 * width, width), mp))
        self.use_recompute = options.use_recompute

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        if self.use_recompute:  # keep only the input, and compute the rest again going backward
            return checkpoint(self._compute, hidden, use_reentrant=True, preserve_rng_state=False)
        return self._compute(hidden)

    def _compute(self, hidden: torch.Tensor) -> torch.Tensor:
        hidden = hidden + self.attention(hidden)
        return hidden + self.mlp(hidden)


def build_stage(options: Options, mesh: Mesh) -> nn.Sequential:
    """The first stage takes tokens, the last gives logits, and hidden states pass in between."""
    # Each layer has its own seed, so that its weights are the same wherever it is placed.
    stage = nn.Sequential()
    if mesh.is_first_stage:
        torch.manual_seed(0)
        stage.append(Embedding(options))
    block_count = options.num_layers // mesh.pp.size
    for block in range(block_count):
        torch.manual_seed(1 + mesh.pp.index * block_count + block)
        stage.append(Block(options, mesh.mp))
    if mesh.is_last_stage:
        torch.manual_seed(1 + options.num_layers)
        stage.append(nn.LayerNorm(options.hidden_size))
        stage.append(nn.Linear(options.hidden_size, options.vocab_size, bias=False))
    return stage.to(mesh.device)
