"""What `tune` makes of today's frameworks. tests/frameworks/ runs the real ones."""

import json

import pytest

from tuning import Tuning

TRAINER = "--per_device_train_batch_size 1 --gradient_accumulation_steps 2"
TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1"}
TITAN = """# Stands for torchtitan.train, whose ConfigLoader imports the module.
import importlib, sys
config = getattr(importlib.import_module(sys.argv[2]), sys.argv[4])()
tokens = config.training.num_tokens_per_microbatch_per_dp_rank
print(f"tokens {tokens}, documents {config.dataloader.max_num_documents}, 64 tokens per train step")
for step in range(1, 13):
    print(f"step: {step} tps: {tokens}")
"""
RECIPE = """from types import SimpleNamespace as Part
def small():
    return Part(training=Part(num_tokens_per_microbatch_per_dp_rank=16), parallelism=Part(),
                dataloader=Part(max_num_documents=3), metrics=Part())
"""


@pytest.fixture
def tuning(partune):
    return Tuning(partune)


def draft(tuning, line, **options):
    return tuning.run(f"--dry_run {line}", **options).stdout


def test_a_config_function_is_wrapped_and_the_printed_command_finds_the_wrapper(tuning):
    tuning.partune.write("torchtitan_train.py", TITAN)
    tuning.partune.write("recipes.py", RECIPE)
    tuning.run("--seq_length 16 --global_batch_size 4 --current mp_degree=1 --current pp_degree=1 "
               "--current micro_batch_size=1 --vary use_recompute=false "
               "-- python3 torchtitan_train.py --module recipes --config small")
    assert "tokens 64, documents 12" in tuning.shell(tuning.report()["best"]["user_command"]).stdout
    assert "Python config" in tuning.partune.run("apply", "sweep/tune.db", expect=2).stderr
    exported = tuning.partune.run("reproduce", "sweep/tune.db", "--export_args", "kept").stdout
    (tuning.folder / "sweep").rename(tuning.folder / "gone")
    assert "tokens 64, documents 12" in tuning.shell(exported).stdout


@pytest.mark.parametrize("flags, recomputes", [
    ("--activation_checkpointing", True),
    ("--activation_checkpointing false --gradient_checkpointing", False),
    ("--gradient_checkpointing", True),
    ("", False)])
def test_the_trainers_new_name_for_recompute_overrules_the_old(tuning, flags, recomputes):
    draft(tuning, f"-- python3 train.py {TRAINER} {flags}")
    assert tuning.inferred()["baseline"]["use_recompute"] is recomputes


def test_auto_in_deepspeeds_file_stays_and_stage_3_gathers_its_weights(tuning):
    automatic = dict.fromkeys(["train_batch_size", "train_micro_batch_size_per_gpu",
                               "gradient_accumulation_steps"], "auto")
    tuning.partune.write("ds.json", json.dumps({**automatic, "zero_optimization": {"stage": 1}}))
    line = ("--vary sharding_degree=2 --vary sharding_stage=3 --vary micro_batch_size=2 "
            f"--metric images/s -- torchrun --nproc_per_node 2 train.py {TRAINER} "
            "--deepspeed ds.json")
    draft(tuning, line, env=TWO_GPUS)
    tuning.partune.write("sweep/tune.json", json.dumps({**tuning.inferred(), "echo": None}))
    tuning.run(line, env=TWO_GPUS)
    tuning.partune.run("reproduce", "sweep/tune.db", "--trial", "2", "--export_args", "kept")
    assert json.loads((tuning.folder / "kept" / "ds.json").read_text()) == {
        **automatic,
        "zero_optimization": {"stage": 3, "stage3_gather_16bit_weights_on_model_save": True}}


def test_paddleformers_shards_unless_it_is_told_not_to(tuning):
    tuning.partune.write("model/config.json", json.dumps(
        {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2}))
    draft(tuning, "--framework paddleformers -- python3 -m paddle.distributed.launch train.py "
          f"{TRAINER} --model_name_or_path model", env=TWO_GPUS)
    assert tuning.inferred()["baseline"]["sharding_degree"] == 2


def test_vary_takes_the_name_of_a_knob(tuning):
    shown = draft(tuning, "--vary cuda_graphs=true --vary_only -- torchrun train.py --num-layers 2 "
                  "--hidden-size 32 --num-attention-heads 2 --seq-length 8 --micro-batch-size 1")
    assert tuning.inferred()["knobs"] == {"cuda_graphs": [True]}
    assert "2 candidates" in shown


def test_flags_that_the_script_lacks_cost_one_trial(tuning):
    tuning.partune.write("strict.py", """import argparse
parser = argparse.ArgumentParser()
for name in ("per_device_train_batch_size", "gradient_accumulation_steps"):
    parser.add_argument("--" + name, type=int)
size = parser.parse_args().per_device_train_batch_size
print("Instantaneous batch size per device =", size)
for step in range(1, 31):
    print(f" {step}/30 [00:01<00:01, {size:.2f}it/s]")
""")
    result = tuning.run(f"-- python3 strict.py {TRAINER}")
    assert "The script has no --" in result.stderr
    report = tuning.report()
    assert [trial["outcome"] for trial in report["trials"]].count("error") == 1
    tuning.shell(report["best"]["user_command"])


def test_a_flag_of_ours_that_the_job_refuses_is_not_blamed_on_the_user(tuning):
    tuning.partune.write("strict.py", 'raise ValueError("logging_steps must be 10 or more")')
    result = tuning.run(f"-- python3 strict.py {TRAINER}", expect=1)
    assert "which partune sets in trials" in result.stderr
    assert "your own command" not in result.stderr and "Trial 2" not in result.stderr
