"""What a trial costs in coordination, with 2, 16 and 128 launchers on loopback.

The workers exit at once, so a trial's whole time is partune's. Every node runs on this machine and
shares its cores, which real nodes would not.
"""

import json
import socket
import sqlite3
import statistics
import subprocess
import tempfile
from pathlib import Path

BINARY = Path(__file__).resolve().parents[2] / "build" / "partune"
TRIALS = 12
WORKER = '#!/bin/sh\nfor step in 1 2 3 4 5 6; do echo "step $step ips: $2"; done\n'
TUNER = {
    "dp_degree": "auto",
    "custom_search_dim": {"knob": {"value": list(range(1, TRIALS + 1)), "prune": False}},
    "search_algo": {"name": "grid"}, "run_best": False,
    "model_cfg": {"global_batch_size": 128, "num_layers": 1},
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
    "run_cmd": {"knob": ["--knob", ""]},
}


def seconds_per_trial(nodes: int) -> float:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        master = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "worker.sh").write_text(WORKER)
        (folder / "tuner.json").write_text(json.dumps(TUNER))
        command = [str(BINARY), "launch", "--master", master, "--nnodes", str(nodes), "--host",
                   "127.0.0.1", "--nproc_per_node", "1", "--join_timeout", "120",
                   "--auto_tuner_json", "tuner.json", "worker.sh"]
        launchers = [subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL,
                                      stderr=subprocess.DEVNULL) for _ in range(nodes)]
        if any([launcher.wait() for launcher in launchers]):
            raise SystemExit(f"a launcher failed with {nodes} nodes")
        database = sqlite3.connect(folder / "tuner.db")
        starts = [row[0] for row in database.execute("SELECT started_unix_s FROM trials")]
        database.close()
    return float(statistics.median(later - earlier for earlier, later in zip(starts, starts[1:])))


def main() -> None:
    print("Coordination: from one trial's start to the next")
    per_node_ms = {}
    for nodes in (2, 16, 128):
        trial_ms = 1e3 * seconds_per_trial(nodes)
        per_node_ms[nodes] = trial_ms / nodes
        print(f"  {nodes:>3} nodes: {trial_ms:6.1f} ms, {per_node_ms[nodes]:.2f} ms a node")
    print(f"  a node costs {per_node_ms[128] / per_node_ms[16]:.2f}x as much at 128 as at 16")


if __name__ == "__main__":
    main()
