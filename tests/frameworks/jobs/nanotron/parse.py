import sys

from stand_ins import stand_in_for

stand_in_for("flash_attn nanotron.logging")  # whose imports go round in a circle

from nanotron.config import get_config_from_file


def parse():
    config = get_config_from_file(sys.argv[-1])
    layout = config.parallelism
    assert config.global_batch_size == 32 and layout.dp * layout.tp * layout.pp == 8
    return {"mp_degree": layout.tp, "pp_degree": layout.pp,
            "micro_batch_size": config.tokens.micro_batch_size}
