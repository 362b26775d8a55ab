"""How long `partune tune` takes from its start to that of the first trial's first worker."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("PARTUNE_BINARY", Path(__file__).resolve().parents[2] / "build" / "partune")
REPEATS = 7

LLAMA = ("--num-layers 32 --hidden-size 4096 --num-attention-heads 32 --seq-length 8192 "
         "--micro-batch-size 1 --global-batch-size 128")
JOBS = {
    "one worker, --vary": (["--vary", "workers=1..8"], "--nproc_per_node 1", "--workers 1"),
    "Megatron, 8 workers": ([], "--nproc_per_node 8", LLAMA),
    "Megatron with 8 experts, 8 workers": ([], "--nproc_per_node 8", LLAMA + " --num-experts 8"),
}


def seconds_to_first_worker(folder, command):
    started = time.time()
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    stamps = folder / "stamps"
    first = min(map(float, stamps.read_text().split()))
    stamps.unlink()
    return first - started


def main():
    for name, (flags, launcher_flags, arguments) in JOBS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "worker").write_text("#!/bin/sh\ndate +%s.%N >>stamps\nexit 1\n")
            (folder / "worker").chmod(0o755)
            (folder / "train.sh").write_text(
                f"torchrun {launcher_flags} --no_python ./worker {arguments}\n")
            tune = [BINARY, "tune", "--fresh", "--writable", "stamps", *flags, "--", "bash",
                    "train.sh"]
            launch = [BINARY, "launch", *launcher_flags.split(), "./worker"]
            tune_s, launch_s = (
                statistics.median(seconds_to_first_worker(folder, command) for _ in range(REPEATS))
                for command in (tune, launch))
            print(f"{name}: {tune_s:.3f} s, {tune_s / launch_s:.0f} times a plain launch")


if __name__ == "__main__":
    main()
