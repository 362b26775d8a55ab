"""Time and peak memory of a sweep, at the usual size and at ten times that."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = Path(__file__).resolve().parents[2] / "build" / "partune"
USUAL = {"candidates": 1000, "trials": 100, "workers": 8, "log_mb": 20}
SMALL = {"candidates": 1000, "trials": 5, "workers": 1, "log_mb": 0}
WORKER = """#!/bin/sh
for step in 1 2 3 4 5 6; do echo "step $step ips: $2"; done
[ "$LOG_MB" = 0 ] || yes "[INFO] loader: read shard 17 of the data set" | head -c "${LOG_MB}M"
[ "$RANK" = 0 ] && grep VmHWM "/proc/$(cat partune.pid)/status" > peak
exit 0
"""


def measure(candidates: int, trials: int, workers: int, log_mb: int) -> tuple[float, float]:
    """Returns the wall time in seconds, and partune's own peak memory in MiB."""
    tuner = {
        "dp_degree": "auto", "search_algo": "grid", "task_limit": trials, "run_best": False,
        "custom_search_dim": {"a": list(range(1, 101)), "b": list(range(candidates // 100))},
        "model_cfg": {"global_batch_size": workers, "num_layers": 1},
        "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
        "run_cmd": {"a": ["--a", ""], "b": ["--b", ""]},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "worker.sh").write_text(WORKER)
        (folder / "tuner.json").write_text(json.dumps(tuner))
        started = time.monotonic()
        subprocess.run(
            ["sh", "-c", 'echo $$ > partune.pid; exec "$@"', "sh", str(BINARY), "launch",
             "--nproc_per_node", str(workers), "--auto_tuner_json", "tuner.json", "worker.sh"],
            cwd=folder, env={**os.environ, "LOG_MB": str(log_mb), "CUDA_VISIBLE_DEVICES": ""},
            check=True, capture_output=True)
        return time.monotonic() - started, int((folder / "peak").read_text().split()[1]) / 1024


def main() -> None:
    print(f"A grid sweep of {SMALL}, with one of them raised")
    for name, usual in USUAL.items():
        (usual_s, usual_mib), (tenfold_s, tenfold_mib) = (
            measure(**{**SMALL, name: size}) for size in (usual, 10 * usual))
        print(f"  {name:<11}{usual:>5}: {usual_s:5.2f} s, {usual_mib:3.0f} MiB; "
              f"{10 * usual:>6}: {tenfold_s:5.2f} s ({tenfold_s / usual_s:.1f}x), "
              f"{tenfold_mib:3.0f} MiB ({tenfold_mib / usual_mib:.1f}x)")


if __name__ == "__main__":
    main()
