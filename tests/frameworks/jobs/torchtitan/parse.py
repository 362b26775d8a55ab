import torch
from stand_ins import stand_in_for

stand_in_for("grain datasets attn_gym renderers torch_checkpointing tensorboard "
             "torch.utils.tensorboard wandb pyarrow PIL requests")
torch.export.register_dataclass = lambda *args, **options: None  # it refuses a stand-in

import torchtitan_recipes.models.llama3  # noqa: F401 (once, for all the cases)
from torchtitan.config import ConfigLoader
from torchtitan.distributed.parallelism_context import DistributedTopology, ParallelismContext


def parse():
    config = ConfigLoader().load()
    mesh = ParallelismContext.from_config(config.parallelism, DistributedTopology(world_size=8),
                                          dump_folder="out")
    tokens = config.training.num_tokens_per_microbatch_per_dp_rank
    return {"dp_degree": mesh.dp_replicate, "sharding_degree": mesh.dp_shard,
            "micro_batch_size": tokens / config.model.max_context_length,
            "use_recompute": config.activation_remat is not None}
