"""What each preset makes of a typical command. recorder.py stands in for the frameworks."""

import json
import re

import pytest
import yaml

from support import ROOT
from tuner_files import configs_of, plan, run_plan, sweep

FOLDER = ROOT / "configs" / "presets"
PRESETS = sorted(path.stem for path in FOLDER.glob("*.yaml"))
GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}
METRICS = {"megatron": "elapsed time per iteration (ms)",
           "paddlenlp": "interval_samples_per_second",
           "megatron_bridge": "elapsed time per iteration (ms)", "hf_trainer": "it/s",
           "deepspeed": "CurrSamplesPerSec", "torchtitan": "tps", "nanotron": "tokens_per_sec"}


def echoes_in(*names):
    """The patterns of these preset files, those of their variants included."""
    presets = [yaml.safe_load((FOLDER / f"{name}.yaml").read_text()) for name in names]
    parts = presets + [each["variants"]["own_loop"] for each in presets
                       if "own_loop" in each.get("variants", {})]
    return {name: echo["regex"] for part in parts for name, echo in part.get("echo", {}).items()}


def trial_and_final(partune, framework, *args, **keys):
    env = {"METRIC": METRICS[framework], **GPUS}
    return sweep(partune, *args, framework=framework, env=env, run_best=True, echo=None,
                 **keys).runs


def flags(run, *names):
    return [run.value(name) for name in names]


MEGATRON = """--tensor-model-parallel-size 8 --num-layers-per-virtual-pipeline-stage 3
    --micro-batch-size=7 --rampup-batch-size 4 4 1000 --recompute-activations --sequence-parallel
    --tp-comm-overlap --use-distributed-optimizer --overlap-param-gather --save ckpt --load ckpt
    --tensorboard-dir tb --wandb-project p --eval-iters 10 --log-interval 100 --bf16""".split()


def test_megatron(partune):
    trial, final = trial_and_final(partune, "megatron", *MEGATRON, workers=8, mp_degree=2,
                                   pp_degree=2, vpp_degree=2, sharding_degree=2, use_recompute=True)
    for run in (trial, final):
        assert flags(run, "--tensor-model-parallel-size", "--pipeline-model-parallel-size",
                     "--num-layers-per-virtual-pipeline-stage", "--micro-batch-size",
                     "--global-batch-size", "--recompute-granularity", "--recompute-method") == \
            ["2", "2", "2", "1", "16", "full", "uniform"]
        assert {"--sequence-parallel", "--use-distributed-optimizer", "--bf16"} <= set(run.argv)
        assert "--recompute-activations" not in run.argv
        assert run.env["CUDA_DEVICE_MAX_CONNECTIONS"] == "1"
    assert flags(trial, "--log-interval", "--eval-iters", "--exit-interval") == ["1", "0", "120"]
    assert not {"ckpt", "tb", "--wandb-project", "--rampup-batch-size", "1000"} & set(trial.argv)
    assert flags(final, "--save", "--load", "--log-interval", "--exit-interval") == \
        ["ckpt", "ckpt", "100", None]


def test_megatron_splits_layers_unevenly_and_drops_what_needs_mp_or_sharding(partune):
    trial, _ = trial_and_final(partune, "megatron", *MEGATRON, workers=8, pp_degree=4,
                               use_recompute=False, model={"num_layers": 11})
    assert flags(trial, "--decoder-first-pipeline-num-layers",
                 "--decoder-last-pipeline-num-layers") == ["3", "2"]
    assert not [word for word in trial.argv
                if re.search("recompute|virtual|overlap|sequence|distributed", word)]


def test_paddlenlp_with_a_json_file(partune):
    original = {"output_dir": "out", "sharding": "stage3", "sharding_degree": 8, "do_eval": True,
                "report_to": ["visualdl"], "learning_rate": 3e-05, "sequence_parallel": 1}
    partune.write("args.json", original)
    trial, final = trial_and_final(partune, "paddlenlp", "args.json", "--max_steps", "900",
                                   sharding_degree=2, sharding_stage=2, micro_batch_size=2)
    layout = {"tensor_parallel_degree": 1, "pipeline_parallel_degree": 1, "sharding": "stage2",
              "sharding_parallel_degree": 2, "per_device_train_batch_size": 2,
              "gradient_accumulation_steps": 4, "learning_rate": 3e-05}
    assert final.file("args.json") == \
        {**layout, "output_dir": "out", "do_eval": True, "report_to": ["visualdl"]}
    assert trial.argv[1:] == ["--max_steps", "120"]  # a flag would win over the file
    assert trial.file("args.json").items() >= \
        {**layout, "save_strategy": "no", "report_to": "none", "logging_steps": 1}.items()
    assert "do_eval" not in trial.file("args.json")


def test_hf_trainer_keeps_a_deepspeed_file_named_in_its_json_in_step(partune):
    partune.write("ds.json", {"train_batch_size": 999, "wandb": {"enabled": True}})
    partune.write("args.json", {"deepspeed": "ds.json", "push_to_hub": True})
    trial, _ = trial_and_final(partune, "hf_trainer", "args.json", sharding_degree=2,
                               sharding_stage=1, micro_batch_size=4)
    assert len(trial.argv) == 1
    assert trial.file("ds.json") == {
        "train_batch_size": 16, "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": 2, "zero_optimization": {"stage": 1}}
    arguments = trial.file("args.json")
    assert arguments.items() >= {"per_device_train_batch_size": 4,
                                 "gradient_accumulation_steps": 2}.items()
    assert "push_to_hub" not in arguments and "fsdp" not in arguments
    assert arguments["output_dir"].startswith(str(partune.folder / "Job1_"))


def test_hf_trainer_shards_with_fsdp_where_there_is_no_deepspeed(partune):
    trial, _ = trial_and_final(partune, "hf_trainer", "--fsdp", "full_shard", "auto_wrap",
                               "--report_to", "wandb", "mlflow", "--do_eval", "--do_train",
                               sharding_degree=2, sharding_stage=2)
    assert "--fsdp_config" not in trial.argv  # which would change the version of their FSDP
    assert flags(trial, "--fsdp", "--report_to") == ["shard_grad_op auto_wrap", "none"]
    assert not {"auto_wrap", "mlflow", "--do_eval"} & set(trial.argv)


def test_a_winner_that_gains_fsdp_still_saves_a_whole_model(partune):
    _, final = trial_and_final(partune, "hf_trainer", sharding_degree=2, sharding_stage=2)
    assert json.loads(final.value("--fsdp_config")) == \
        {"version": 2, "reshard_after_forward": False}
    assert final.env["FSDP_STATE_DICT_TYPE"] == "FULL_STATE_DICT"


def test_deepspeed(partune):
    partune.write("ds.json", {"zero_optimization": {"stage": 3, "overlap_comm": True},
                              "train_batch_size": 999, "tensorboard": {"enabled": True}})
    trial, final = trial_and_final(partune, "deepspeed", "--deepspeed", "--deepspeed_config",
                                   "ds.json", micro_batch_size=2)
    layout = {"zero_optimization": {"stage": 0, "overlap_comm": True}, "train_batch_size": 16,
              "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 4}
    assert trial.argv[:-1] == ["--deepspeed", "--deepspeed_config"]
    assert trial.file("ds.json") == {**layout, "steps_per_print": 1, "log_level": "info"}
    assert final.file("ds.json") == {**layout, "tensorboard": {"enabled": True}}


def test_torchtitan(partune):
    trial, final = trial_and_final(
        partune, "torchtitan", "--job.config_file", "a.toml", "--checkpoint.enable",
        "--training.local-batch-size", "9", workers=4, pp_degree=2, vpp_degree=2, sharding_degree=2,
        sharding_stage=3, micro_batch_size=2, use_recompute=True, recompute_granularity="core_attn")
    assert flags(trial, "--parallelism.data_parallel_shard_degree", "--training.local-batch-size",
                 "--parallelism.pipeline_parallel_microbatch_size", "--training.global_batch_size",
                 "--parallelism.pipeline_parallel_schedule", "--activation_checkpoint.mode",
                 "--parallelism.fsdp_reshard_after_forward", "--training.local_batch_size") == \
        ["2", "8", "2", "16", "Interleaved1F1B", "selective", "always", None]
    assert "--checkpoint.no_enable" in trial.argv and "--checkpoint.enable" not in trial.argv
    assert trial.value("--job.dump_folder") == trial.env["PARTUNE_OUTPUT_DIR"]
    assert "--checkpoint.enable" in final.argv and "--job.dump_folder" not in final.argv


def test_nanotron(partune):
    partune.write("config.yaml", yaml.safe_dump({
        "parallelism": {"dp": 64, "tp": 1, "pp": 1}, "optimizer": {"zero_stage": 0},
        "tokens": {"train_steps": 9000}, "s3_upload": {"upload_s3_path": "bucket"},
        "checkpoints": {"checkpoints_path": "ckpt", "resume_checkpoint_path": "ckpt"}}))
    trial, final = trial_and_final(partune, "nanotron", "--config-file", "config.yaml", workers=4,
                                   mp_degree=2, sharding_degree=2, use_recompute=True)
    config = trial.file("config.yaml")
    assert config["parallelism"] == {"dp": 2, "tp": 2, "pp": 1, "recompute_layer": True,
                                     "tp_mode": "REDUCE_SCATTER"}
    assert config["optimizer"] == {"zero_stage": 1}
    assert config["tokens"]["batch_accumulation_per_replica"] == 8
    assert config["checkpoints"]["checkpoints_path"].startswith("ckpt/Job1_")
    assert "s3_upload" not in config and "resume_checkpoint_path" not in config["checkpoints"]
    assert final.file("config.yaml")["tokens"]["train_steps"] == 9000


def test_a_command_without_the_presets_file_is_refused(partune):
    result = sweep(partune, expect=2, framework="nanotron", mp_degree="auto")
    assert "the file that --config-file names" in result.stderr


def test_a_preset_only_prints_the_winner_and_warns_of_a_checkpoint(partune):
    partune.write("ckpt/latest_checkpointed_iteration.txt", "1000")
    result = sweep(partune, "--load", "ckpt", framework="megatron", run_best=None, echo=None,
                   metric_cfg={"name": "ips", "OptimizationDirection": "Maximize"})
    assert len(result.runs) == 1
    assert "ckpt (load) is not empty. A checkpoint there may pin" in result.stderr


def test_the_users_keys_override_or_remove_the_presets(partune):
    trial, _ = trial_and_final(partune, "megatron", run_cmd={
        "micro_batch_size": ["--mbs", ""], "global_batch_size": None,
        "search_stage": {"steps": {"flag": "--exit-interval", "value": 50}}})
    assert flags(trial, "--mbs", "--micro-batch-size", "--global-batch-size", "--exit-interval",
                 "--log-interval") == ["1", None, None, "50", "1"]


def test_constraints_add_to_the_presets_unless_null(partune):
    keys = {"framework": "deepspeed", "sharding_degree": "auto"}
    assert plan(partune, "sharding_degree", **keys) == [8, 1]
    assert plan(partune, "sharding_degree", constraints=["sharding > 1"], **keys) == [8]
    assert plan(partune, "sharding_degree", constraints=None, **keys) == [8, 4, 2, 1]


def test_a_preset_of_ones_own_can_build_on_ours(partune):
    partune.write("lab.yaml", "framework: megatron\nmp_degree: auto\nconstraints: [mp <= 2]\n")
    assert plan(partune, "mp_degree", framework="lab.yaml") == [2, 1]
    partune.write("lab.yaml", "framework: lab.yaml\n")
    assert "in a circle" in run_plan(partune, expect=2, framework="lab.yaml").stderr


@pytest.mark.parametrize("files, log, echoed", [
    (["megatron"], "megatron_rank0_no_metric.log",
     {"mp_degree": "2", "pp_degree": "4", "micro_batch_size": "2", "global_batch_size": "128"}),
    (["shared/paddle_trainer", "shared/paddle_degrees"], "paddlenlp_ok.log",
     {"mp_degree": "2", "global_batch_size": "64"}),
    (["deepspeed"], "deepspeed_zero3_ok.log", {"global_batch_size": "64"}),
])
def test_echo_patterns_find_the_settings_in_a_log(files, log, echoed):
    text = (ROOT / "tests" / "data" / "logs" / log).read_text()
    found = {name: re.search(regex, text, re.MULTILINE)
             for name, regex in echoes_in(*files).items()}
    assert {name: match[1] for name, match in found.items() if match} == echoed


MODELS = {
    "llama": ({"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
               "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256,
               "max_position_embeddings": 131072, "hidden_act": "silu",
               "tie_word_embeddings": False},
              {"num_layers": 32, "num_key_value_heads": 8, "seq_length": 4096, "gated_mlp": True,
               "tied_embeddings": False}),
    "qwen_moe": ({"text_config": {"hidden_size": 2048, "intermediate_size": 6144,
                                  "moe_intermediate_size": 768, "num_hidden_layers": 48,
                                  "num_experts": 128, "num_experts_per_tok": 8}},
                 {"num_layers": 48, "num_experts": 128, "expert_intermediate_size": 768}),
    "mixtral": ({"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
                 "num_local_experts": 8, "num_experts_per_tok": 2},
                {"num_experts": 8, "experts_per_token": 2, "expert_intermediate_size": 14336}),
    "gpt2": ({"n_embd": 768, "n_head": 12, "n_layer": 12, "n_inner": None, "n_positions": 1024,
              "vocab_size": 50257},
             {"num_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "seq_length": 1024,
              "intermediate_size": 3072, "gated_mlp": False, "tied_embeddings": True}),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("framework", PRESETS)
def test_init_writes_a_file_that_plans_without_a_warning(partune, framework, model):
    config, shape = MODELS[model]
    partune.write("model/config.json", config)
    printed = partune.run("init", "--framework", framework, "--model", "model").stdout
    assert "partune launch --auto_tuner_json tuner.json " in printed
    written = json.loads((partune.folder / "tuner.json").read_text())
    assert written["model_cfg"].items() >= shape.items()
    result = partune.run("plan", "tuner.json", "--json")
    assert result.stderr == "" and len(configs_of(result)) > 3
    assert ("ep_degree" in written) == \
        ("num_experts" in shape and
         framework in ("megatron", "megatron_bridge", "paddleformers", "swift_megatron",
                       "torchtitan"))


def test_init_writes_yaml_and_replaces_nothing_unasked(partune):
    partune.write("config.json", MODELS["gpt2"][0])
    command = ["init", "--framework", "megatron", "--model", "config.json", "-o", "my job.yaml"]
    assert "'my job.yaml'" in partune.run(*command).stdout
    assert "--force" in partune.run(*command, expect=2).stderr
    partune.run(*command, "--force", "--global_batch_size", 512)
    written = yaml.safe_load((partune.folder / "my job.yaml").read_text())
    assert written["model_cfg"]["global_batch_size"] == 512


def test_init_names_what_a_config_lacks(partune):
    partune.write("config.json", {"hidden_size": 8})
    result = partune.run("init", "--framework", "megatron", "--model", "config.json", expect=2)
    assert "config.json: num_hidden_layers is missing" in result.stderr
    assert not (partune.folder / "tuner.json").exists()
