"""The hf_trainer preset against the real Trainer, on two CPU workers."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from pytorch2 import PREFIX, need_pytorch2
from support import ROOT

PRESET = yaml.safe_load((ROOT / "configs" / "presets" / "shared" / "trainer.yaml").read_text())

# Each of these would slow a trial, fail it or harm the checkpoint if the preset let it stand.
ARGUMENTS = {"output_dir": "checkpoints", "resume_from_checkpoint": "checkpoints/checkpoint-500",
             "use_cpu": True, "ddp_backend": "gloo", "max_steps": 100000, "logging_steps": 500,
             "save_steps": 1, "save_total_limit": 1, "eval_strategy": "steps", "push_to_hub": True,
             "report_to": "wandb", "per_device_train_batch_size": 64}


@pytest.fixture(scope="module", autouse=True)
def transformers():
    need_pytorch2()


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tune(partune, script_args, **changes):
    """From a model's config to a finished sweep; returns the trials."""
    shutil.copy(Path(__file__).with_name("hf_train.py"), partune.folder)
    partune.write("model/config.json", {"model_type": "gpt2", "n_embd": 32, "n_head": 2,
                                        "n_layer": 2, "n_positions": 16, "vocab_size": 64})
    partune.run("init", "--framework", "hf_trainer", "--model", "model/config.json",
                "--global_batch_size", 8)
    written = json.loads((partune.folder / "tuner.json").read_text())
    partune.write("tuner.json", {**written, **changes})

    partune.write("checkpoints/checkpoint-500/model.safetensors", "the real weights")
    partune.write("checkpoints/config.json", "the real config")
    before = snapshot(partune.folder / "checkpoints")
    result = partune.run("launch", "--python", PREFIX / "bin" / "python", "--nproc_per_node", 2,
                         "--auto_tuner_json", "tuner.json", "hf_train.py", *script_args,
                         env={"HF_HUB_OFFLINE": "1"}, timeout_s=600)
    after = snapshot(partune.folder / "checkpoints")
    assert after == before
    assert "may pin the parallel layout" in result.stderr
    assert not (partune.folder / "best_cfg").exists()

    trials = partune.json("report", "tuner.db", "--format", "json")["trials"]
    assert trials and all(trial["outcome"] == "ok" and trial["score"] > 0 for trial in trials)
    for trial in trials:
        log = (partune.folder / trial["log_dir"] / "workerlog.0").read_text()
        mbs = trial["config"]["micro_batch_size"]
        if changes.get("probe", True):
            assert [trial["probe"][key] for key in ("micro_batch", "samples_per_step")] == [mbs, 8]
            continue
        assert {name: int(re.search(echo["regex"], log)[1])
                for name, echo in PRESET["echo"].items()} == \
            {"micro_batch_size": mbs, "gradient_accumulation_steps": 4 // mbs,
             "global_batch_size": 8}
    return trials


def test_the_file_from_init_tunes_a_command_of_flags(partune):
    flags = [word for key, value in ARGUMENTS.items() for word in (f"--{key}", value)]
    assert len(tune(partune, flags, task_limit=2, search_algo={"run_off": False})) == 2


def test_a_command_that_takes_only_a_json_file_is_read_from_its_log_without_the_probe(partune):
    partune.write("args.json", ARGUMENTS)
    trial, = tune(partune, ["args.json"], sharding_degree=1, micro_batch_size=2,
                  use_recompute=True, search_algo="grid", probe=False)
    assert trial["config"]["use_recompute"] is True
