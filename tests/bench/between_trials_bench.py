"""partune's own time for a trial, from one's end to the next one's start.

Two grid sweeps, one of about 200 trials and one of about 2,000, are extended in turn, so that the
machine's load hits both alike.

The worker is a shell script that notes the time as it starts and as it ends. Starting that script
from a bare loop gives the floor that any launcher pays. PARTUNE_BEFORE names an older partune, to
be measured too.
"""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

BINARY = Path(__file__).resolve().parents[2] / "build" / "partune"
WORKER = """#!/bin/bash
started=$EPOCHREALTIME
for step in 1 2 3 4 5 6 7 8; do echo "step $step ips: $2"; done
echo "$started $EPOCHREALTIME" >> times
"""
TUNER = {
    "custom_search_dim": {"knob": {"value": list(range(1, 2101)), "prune": False}},
    "search_algo": {"name": "grid"}, "run_best": False,
    "model_cfg": {"global_batch_size": 1, "num_layers": 1},
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
    "run_cmd": {"knob": ["--knob", ""]},
}


def gaps_ms(folder: Path, command: list, task_limit: int = 1, repeats: int = 1) -> list[float]:
    folder.mkdir(exist_ok=True)
    (folder / "worker.sh").write_text(WORKER)
    (folder / "tuner.json").write_text(json.dumps({**TUNER, "task_limit": task_limit}))
    for _ in range(repeats):
        subprocess.run(command, cwd=folder, check=True, capture_output=True,
                       env={**os.environ, "PARTUNE_WRITABLE": "times"})
    lines = (folder / "times").read_text().replace(",", ".").splitlines()
    (folder / "times").unlink()
    spans = [[float(word) for word in line.split()] for line in lines]
    return [1e3 * (later[0] - earlier[1]) for earlier, later in zip(spans, spans[1:])]


def measure(label: str, binary: str, scratch: Path) -> None:
    command = [binary, "launch", "--nproc_per_node", "1", "--auto_tuner_json", "tuner.json",
               "worker.sh"]
    gaps: dict[int, list[float]] = {200: [], 2000: []}
    for turn in range(-2, 3):
        for size, measured in gaps.items():
            more = gaps_ms(scratch / f"{label}{size}", command, size + 50 * turn)
            measured += more if turn > -2 else []
    early_ms, late_ms = map(statistics.mean, gaps.values())
    print(f"  {label:<8} around trial 200: {early_ms:.1f} ms; around 2,000: {late_ms:.1f} ms "
          f"({late_ms / early_ms:.2f}x)")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        bare = gaps_ms(Path(name), ["bash", "worker.sh", "--knob", "1"], repeats=100)
        print(f"Mean time between trials (a bare loop takes {statistics.mean(bare):.1f} ms)")
        if "PARTUNE_BEFORE" in os.environ:
            measure("before", os.environ["PARTUNE_BEFORE"], Path(name))
        measure("partune", str(BINARY), Path(name))


if __name__ == "__main__":
    main()
