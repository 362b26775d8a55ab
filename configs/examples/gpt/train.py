"""Trains a small GPT in any parallel layout. Start one copy per worker, with torchrun's variables.

    partune launch --nproc_per_node 4 train.py --mp_degree 2 --pp_degree 2
"""

import os

from options import parse_options


def main() -> None:
    options = parse_options(world_size=int(os.environ.get("WORLD_SIZE", "1")))

    # One thread per worker. Math libraries read these as they load, so torch is imported after.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    from trainer import run

    run(options)


if __name__ == "__main__":
    main()
