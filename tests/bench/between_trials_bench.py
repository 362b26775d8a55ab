"""partune's own time from one trial's end to the next one's start, over 1,000 grid trials.

The worker is a shell script that notes the time as it starts and as it ends. Starting that script
from a bare loop gives the floor that any launcher pays.
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

BINARY = Path(__file__).resolve().parents[2] / "build" / "partune"
TRIALS = 1000
WORKER = """#!/bin/bash
started=$EPOCHREALTIME
for step in 1 2 3 4 5 6 7 8; do echo "step $step ips: $2"; done
echo "$started $EPOCHREALTIME" >> times
"""
TUNER = {
    "custom_search_dim": {"knob": {"value": list(range(1, TRIALS + 11)), "prune": False}},
    "search_algo": {"name": "grid"}, "task_limit": TRIALS + 10, "run_best": False,
    "model_cfg": {"global_batch_size": 1, "num_layers": 1},
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
    "run_cmd": {"knob": ["--knob", ""]},
}


def take_gaps_ms(folder: Path) -> list[float]:
    lines = (folder / "times").read_text().replace(",", ".").splitlines()
    (folder / "times").unlink()
    spans = [[float(word) for word in line.split()] for line in lines]
    return [1e3 * (later[0] - earlier[1]) for earlier, later in zip(spans, spans[1:])]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "worker.sh").write_text(WORKER)
        (folder / "tuner.json").write_text(json.dumps(TUNER))
        for _ in range(100):
            subprocess.run(["bash", "worker.sh", "--knob", "1"], cwd=folder, check=True,
                           stdout=subprocess.DEVNULL)
        floor_ms = statistics.median(take_gaps_ms(folder))
        subprocess.run([BINARY, "launch", "--nproc_per_node", "1", "--auto_tuner_json",
                        "tuner.json", "worker.sh"], cwd=folder, check=True, capture_output=True)
        gaps_ms = take_gaps_ms(folder)

    print(f"Between trials (a bare loop takes {floor_ms:.1f} ms)")
    for label, part in (("trials 1 to 20", gaps_ms[:20]), ("around trial 1,000", gaps_ms[-20:]),
                        ("all", gaps_ms)):
        median_ms = statistics.median(part)
        print(f"  {label:<20} median {median_ms:5.1f} ms ({median_ms / floor_ms:.1f}x the bare "
              f"loop), worst {max(part):.1f} ms")


if __name__ == "__main__":
    main()
