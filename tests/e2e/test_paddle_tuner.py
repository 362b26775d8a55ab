"""Grid search lists, runs and prunes what Paddle's own AutoTuner class does, in the same order."""

import csv
import json
import subprocess
from pathlib import Path

import pytest

from real_paddle import PYTHON, need_paddle
from support import DEADLINE_S

# Valid in Python and in the shell.
MEMORY_RULE = ("micro_batch_size * (3 - recomputes) * 4 + 24 * dp_degree * (4 - sharding_stage)"
               " < 28 * mp_degree * pp_degree + 8 * vpp_degree")
DIMENSIONS = ["dp_degree", "mp_degree", "pp_degree", "vpp_degree", "sharding_degree",
              "sharding_stage", "micro_batch_size"]
TRAINER = "".join(f"{name}=$PARTUNE_{name.upper()}\n" for name in DIMENSIONS) + f"""
case $PARTUNE_USE_RECOMPUTE in [Tt]rue|1) recomputes=1;; *) recomputes=0;; esac
if [ $(({MEMORY_RULE})) = 0 ]; then
  echo "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate"; exit 1
fi
for step in 1 2 3 4 5 6 7 8; do echo "step $step | ips: 100"; done
"""
COMMON = {
    **dict.fromkeys(DIMENSIONS, "auto"), "micro_batch_size": [1, 2, 4],
    "use_recompute": "auto", "recompute_granularity": ["full", "core_attn"],
    "search_algo": {"name": "grid"}, "task_limit": 1000, "run_best": False,
    "model_cfg": {"global_batch_size": 16, "num_layers": 8, "hidden_size": 64,
                  "num_attention_heads": 4, "vocab_size": 128, "seq_length": 34},
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"}}
FILES = {
    "memory_order": ({}, 1),
    "performance_order": ({"schedule_mode": "performance"}, 1),
    "two_nodes": ({"use_sequence_parallel": True}, 2),
    "baseline_and_prior": ({"need_baseline": True, "schedule_prior": ["mp2"],
                            "invalid_strategy": ["stage3_mp*"]}, 1),
    "refined_recompute": ({"refined_recompute": ["flash_attn"], "pp_degree": [2, 4],
                           "schedule_mode": "performance"}, 1),
    "custom_dimension": ({"mp_degree": [1, 2], "pp_degree": [1], "custom_search_dim": {
        "fused": {"value": [1, 0], "prune": True}}}, 1),
}
GPUS = 4


@pytest.fixture(scope="module")
def paddles(tmp_path_factory):
    need_paddle()
    cases = {name: {"keys": {**COMMON, **keys}, "nodes": nodes, "gpus_per_node": GPUS // nodes,
                    "memory_rule": MEMORY_RULE} for name, (keys, nodes) in FILES.items()}
    return json.loads(subprocess.run(
        [PYTHON, Path(__file__).with_name("paddle_search.py")], input=json.dumps(cases), text=True,
        env={"HOME": str(tmp_path_factory.mktemp("home"))}, capture_output=True, check=True,
        timeout=DEADLINE_S).stdout)


@pytest.mark.parametrize("name", FILES)
def test_candidates_and_pruning(partune, paddles, name):
    keys, nodes = FILES[name]
    expected = paddles[name]
    # Of candidates that give the script the same command, we would run only one.
    run_cmd = {key: [f"--{key}", ""] for key in expected["candidates"][0]}
    partune.write("tuner.json", {**COMMON, **keys, "run_cmd": run_cmd})
    partune.write("train.sh", TRAINER)
    plan = partune.json("plan", "tuner.json", "--json", "--nnodes", nodes,
                        "--nproc_per_node", GPUS // nodes)
    assert [each["config"] for each in plan["candidates"]] == expected["candidates"]

    partune.run("launch", "--simulate_nodes", nodes, "--nproc_per_node", GPUS // nodes,
                "--unconfined", "--keep_going", "--auto_tuner_json", "tuner.json", "train.sh")
    trials = partune.json("report", "tuner.db", "--format", "json")["trials"]
    assert [trial["config"] for trial in trials] == expected["trials"]
    assert {trial["outcome"] for trial in trials} == {"ok", "oom"}
    assert len(trials) < len(expected["candidates"])


def test_the_history_has_max_peak_memory_if_paddle_logs_its_memory(sweep):
    def history():
        with (sweep.folder / "tuner_history.csv").open() as file:
            return list(csv.DictReader(file))
    sweep.script = sweep.partune.write("train.sh", """
        for step in 1 2 3 4 5 6 7 8; do
          peak=$((100 * PARTUNE_MICRO_BATCH_SIZE + 10 * RANK + (step > 1)))
          echo "I0102 17:38:42.077272 7107 stats.cc:1] After launching op_name: matmul," \\
            "memory_allocated: 5.00 MB, memory_reserved: 64.00 MB," \\
            "max_memory_allocated: $peak.25 MB, max_memory_reserved: 1024.00 MB"
          echo "step $step | ips: 100"
        done""").name
    sweep.configure(task_limit=2)
    sweep.run(env={"FLAGS_log_memory_stats": "1"})
    assert {(row["micro_batch_size"], row["max_peak_memory"], row["max_mem_usage"])
            for row in history()} == {("1", "111", "1024"), ("2", "211", "1024")}
    assert list(history()[0])[-3:] == ["max_mem_usage", "max_peak_memory", "error_info"]
    sweep.configure(task_limit=3)
    sweep.run(env={"FLAGS_log_memory_stats": "1"})
    assert sorted(row["max_peak_memory"] for row in history()) == ["111", "211", "411"]
    sweep.run("--fresh")
    assert "max_peak_memory" not in history()[0]


def test_estimated_num_gpus_is_not_ignored_in_silence(sweep):
    sweep.configure(search_algo={"name": "grid", "estimated_num_gpus": 16})
    assert "estimated_num_gpus has no effect" in sweep.partune.run("plan", "tuner.json").stderr
