"""Synthetic text that a model can learn: each token is its predecessor plus 1 or plus 2."""

import torch

from mesh import Mesh
from options import Options


def micro_batches(step: int, options: Options, mesh: Mesh) -> tuple[torch.Tensor, ...]:
    """This replica's part of a global batch that depends on the step alone.

    A row has seq_length + 1 tokens, since the targets are the inputs shifted by one. The choice
    between the two strides is a coin toss, so the best possible loss is ln 2 = 0.693.
    """
    generator = torch.Generator().manual_seed(step)
    rows = options.global_batch_size
    starts = torch.randint(options.vocab_size, (rows, 1), generator=generator)
    strides = torch.randint(1, 3, (rows, options.seq_length + 1), generator=generator)
    tokens = (starts + strides.cumsum(dim=1)) % options.vocab_size
    own = tokens.chunk(mesh.replica_count)[mesh.replica_index]
    return own.to(mesh.device).split(options.micro_batch_size)
