import sys

import megatron.core  # noqa: F401 (it must find Transformer Engine missing)
from stand_ins import stand_in_for

stand_in_for("megatron.bridge.models.beam megatron.bridge.diffusion megatron.bridge.recipes.beam "
             "megatron.energon webdataset "
             "transformer_engine modelopt diffusers peft nvidia_resiliency_ext datasets wandb "
             "mlflow comet_ml PIL torchvision timm open_clip qwen_vl_utils fla flashinfer "
             "tensorboard torch.utils.tensorboard")

from megatron.bridge.models.gpt_provider import GPTModelProvider
from megatron.bridge.recipes.common import _pretrain_common
from megatron.bridge.training.config import runtime_config_update
from megatron.bridge.training.utils.omegaconf_utils import process_config_with_overrides


def parse():
    config = _pretrain_common()
    config.model = GPTModelProvider(num_layers=8, hidden_size=512, num_attention_heads=8,
                                    vocab_size=1024, bf16=True)
    config = process_config_with_overrides(config, cli_overrides=sys.argv[1:])
    runtime_config_update(config)
    assert config.train.global_batch_size == 32
    return {"mp_degree": config.model.tensor_model_parallel_size,
            "pp_degree": config.model.pipeline_model_parallel_size,
            "vpp_degree": config.model.virtual_pipeline_model_parallel_size or 1,
            "micro_batch_size": config.train.micro_batch_size,
            "use_recompute": config.model.recompute_granularity is not None}
