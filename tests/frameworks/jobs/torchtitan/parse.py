from torchtitan.config import ConfigLoader
from torchtitan.distributed.parallelism_context import ParallelismContext


def parse():
    config = ConfigLoader().load()
    mesh = ParallelismContext.from_config(config.parallelism, 8)
    tokens = config.training.num_tokens_per_microbatch_per_dp_rank
    return {"dp_degree": mesh.dp_replicate, "sharding_degree": mesh.dp_shard,
            "micro_batch_size": tokens / config.model.max_context_length,
            "use_recompute": config.activation_remat is not None}
