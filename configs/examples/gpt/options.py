"""The command line. The model's defaults are repeated in tuner.json's model_cfg."""

import argparse
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Callable, Optional, Sequence


@dataclass(frozen=True)
class Options:
    # The layout, which changes speed and memory but not what is learnt.
    dp_degree: int = 0  # 0: all the workers that the other degrees leave
    sharding_degree: int = 1
    mp_degree: int = 1
    pp_degree: int = 1
    micro_batch_size: int = 1
    use_recompute: bool = False

    num_layers: int = 4
    hidden_size: int = 16
    num_attention_heads: int = 4
    vocab_size: int = 32
    seq_length: int = 192

    global_batch_size: int = 16
    max_steps: int = 20
    learning_rate: float = 0.01
    memory_cap_mib: int = 0  # per worker; 0: no cap
    output_dir: Optional[Path] = None


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"'{text}' is neither True nor False")
    return text.lower() == "true"


def _check(options: Options, world_size: int) -> None:
    """Raises ValueError if the workers cannot share out the work as asked."""
    for name, value in vars(options).items():
        least = 0 if name in ("dp_degree", "memory_cap_mib") else 1
        if type(value) is int and value < least:
            raise ValueError(f"--{name} is {value}; it must be at least {least}")

    model_workers = options.mp_degree * options.pp_degree
    workers = options.sharding_degree * model_workers
    if options.dp_degree and options.dp_degree * workers != world_size:
        raise ValueError(f"the four degrees multiply to {options.dp_degree * workers}; "
                         f"they must multiply to the number of workers ({world_size})")
    for part_name, part, whole_name, whole in (
        ("--sharding_degree x --mp_degree x --pp_degree", workers,
         "the number of workers", world_size),
        ("--dp_degree x --sharding_degree x --micro_batch_size",
         world_size // model_workers * options.micro_batch_size,
         "--global_batch_size", options.global_batch_size),
        ("--pp_degree", options.pp_degree, "--num_layers", options.num_layers),
        ("--mp_degree", options.mp_degree, "--num_attention_heads", options.num_attention_heads),
        ("--num_attention_heads", options.num_attention_heads,
         "--hidden_size", options.hidden_size),
    ):
        if whole % part:
            raise ValueError(f"{whole_name} ({whole}) must be divisible by {part_name} ({part})")


def parse_options(world_size: int, arguments: Optional[Sequence[str]] = None) -> Options:
    """Makes a flag of every field of Options. Exits with status 2 on a bad one."""
    parser = argparse.ArgumentParser(description="Trains a small GPT in any parallel layout.")
    converters: dict[type, Callable[[str], Any]] = {
        int: int, float: float, bool: _boolean, type(None): Path}
    for field in fields(Options):
        parser.add_argument(f"--{field.name}", type=converters[type(field.default)],
                            default=field.default, metavar="VALUE", help="default: %(default)s")
    options = Options(**vars(parser.parse_args(arguments)))
    try:
        _check(options, world_size)
    except ValueError as error:
        parser.error(str(error))
    return options
