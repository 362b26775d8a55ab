"""How presets follow the user's command. What is expected here is what each framework's own parser
accepted; recorder.py stands in for the frameworks."""

import itertools
import json
from pathlib import Path

import pytest
import yaml

from test_presets import GPUS, flags, trial_and_final
from tuner_files import plan, run_plan, sweep

QUIET = {"echo": None, "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"}}
EXPERTS = {"num_experts": 8, "experts_per_token": 2}


def trials(partune, framework, *args, env=None, **keys):
    return sweep(partune, *args, framework=framework, env={**GPUS, **(env or {})}, **QUIET,
                 **keys).runs


def tried(runs, *names):
    """The distinct values that the dimensions took."""
    rows = {tuple(run.env[f"PARTUNE_{name.upper()}"] for name in names) for run in runs}
    return sorted(row[0] if len(names) == 1 else row for row in rows)


def report_of(partune):
    return partune.run("report", "tuner.db").stdout


def test_megatron_drops_a_flag_that_a_candidate_cannot_have_and_the_report_says_so(partune):
    plain, sharded = sorted(
        trials(partune, "megatron", "--fp8-param-gather", "--use-distributed-optimizer",
               sharding_degree="auto"), key=lambda run: run.env["PARTUNE_SHARDING_DEGREE"])
    assert "--fp8-param-gather" in sharded.argv and "--fp8-param-gather" not in plain.argv
    report = " ".join(report_of(partune).split())
    assert "--fp8-param-gather is dropped where dp > 1, because it needs the distributed" in report
    assert "--tp-comm-overlap" not in report


def test_megatron_keeps_expert_overlap_only_where_it_is_legal(partune):
    runs = trials(partune, "megatron", "--overlap-moe-expert-parallel-comm", workers=4,
                  model=EXPERTS, ep_degree=[1, 2], pp_degree=[1, 2], vpp_degree=[1, 2],
                  use_recompute="auto", search_algo={"name": "random", "run_off": False})
    kept = [run for run in runs if "--overlap-moe-expert-parallel-comm" in run.argv]
    assert tried(kept, "ep_degree", "pp_degree", "vpp_degree", "use_recompute") == \
        [("2", "1", "1", "False"), ("2", "2", "2", "False")]


@pytest.mark.parametrize("layers, overlaps", [("1", ["False", "True"]), ("2", ["False"])])
def test_megatron_overlaps_experts_with_one_mtp_layer_at_most(partune, layers, overlaps):
    early = "--ep-overlap-early-attn-memory-release"
    runs = trials(partune, "megatron", "--mtp-num-layers", layers, early, model=EXPERTS,
                  ep_degree=2, knobs=["ep_overlap"])
    assert tried(runs, "ep_overlap") == overlaps
    for run in runs:
        assert (early in run.argv) == ("--overlap-moe-expert-parallel-comm" in run.argv)


@pytest.mark.parametrize("recipe, modules", [([], ["mlp"]),
                                             (["--fp8-recipe", "blockwise"], ["cheap", "mlp"])])
def test_megatrons_delayed_scaling_cannot_recompute_norms(partune, recipe, modules):
    runs = trials(partune, "megatron", "--fp8-format", "hybrid", *recipe, use_recompute=True,
                  recompute_granularity="core_attn", recomputed_modules=["cheap", "mlp"])
    assert tried(runs, "recomputed_modules") == modules


@pytest.mark.parametrize("bias, degrees", [([], ["1"]), (["--disable-bias-linear"], ["1", "2"])])
def test_megatron_splits_only_experts_without_biases(partune, bias, degrees):
    runs = trials(partune, "megatron", "--num-experts", "8", *bias, model=EXPERTS,
                  etp_degree=[1, 2])
    assert tried(runs, "etp_degree") == degrees


def test_megatrons_batch_schedule_stays_in_the_real_job_and_limits_the_micro_batch(partune):
    schedule = ["--step-batch-size-schedule", "0:4 2.4B:12 4.8B:16"]
    assert tried(trials(partune, "megatron", *schedule, micro_batch_size="auto"),
                 "micro_batch_size") == ["1", "2"]
    trial, final = trial_and_final(partune, "megatron", *schedule)
    assert flags(trial, schedule[0], "--global-batch-size") == [None, "16"]
    assert flags(final, schedule[0], "--global-batch-size") == [schedule[1], None]


def test_megatron_with_torch_fsdp(partune):
    runs = trials(partune, "megatron", "--use-torch-fsdp2", pp_degree="auto")
    assert tried(runs, "sharding_degree", "sharding_stage") == [("2", "2"), ("2", "3")]
    assert not any("--use-distributed-optimizer" in run.argv for run in runs)
    assert sum("--torch-fsdp2-no-reshard-after-forward" in run.argv for run in runs) == 1


@pytest.mark.parametrize("own, layers, vpp", [
    (["--pipeline-model-parallel-layout", "Et|(tt|)*2,t*3L"], 8, 2),
    (["--account-for-embedding-in-pipeline-split", "--account-for-loss-in-pipeline-split"], 6, 2),
    (["--decoder-first-pipeline-num-layers", "3"], 8, 1),
])
def test_megatron_keeps_the_users_split_of_the_layers_where_it_fits(partune, own, layers, vpp):
    keys = {"model": {"num_layers": layers}, "workers": 4}
    command = ["--pipeline-model-parallel-size", "2", *own]
    same, = trials(partune, "megatron", *command, pp_degree=2, vpp_degree=vpp, **keys)
    assert set(own) <= set(same.argv)
    assert "--num-layers-per-virtual-pipeline-stage" not in same.argv
    other, = trials(partune, "megatron", *command, pp_degree=1, **keys)
    assert own[0] not in other.argv


def test_fsdp_is_not_tried_on_cpus_where_the_trainer_would_ignore_it(partune):
    runs = sweep(partune, framework="hf_trainer", sharding_degree="auto", **QUIET).runs
    assert tried(runs, "sharding_degree") == ["1"]
    assert tried(trials(partune, "hf_trainer", "--use_cpu", sharding_degree="auto"),
                 "sharding_degree") == ["1"]
    assert tried(trials(partune, "hf_trainer", sharding_degree="auto"), "sharding_degree") == \
        ["1", "2"]


@pytest.mark.parametrize("inline", [False, True])
def test_recompute_is_on_exactly_once_or_off_whatever_the_fsdp_file_says(partune, inline):
    fsdp = {"fsdp_activation_checkpointing": True}
    partune.write("fsdp.json", fsdp)
    runs = trials(partune, "hf_trainer", "--fsdp", "full_shard", "--fsdp_config",
                  json.dumps(fsdp) if inline else "fsdp.json", sharding_degree="auto",
                  sharding_stage=3, use_recompute="auto", search_algo={"name": "random"})
    assert len(tried(runs, "sharding_degree", "use_recompute")) == 4
    for run in runs:
        settings = json.loads(run.value("--fsdp_config")) if inline else run.file("fsdp.json")
        by_fsdp = "--fsdp" in run.argv and any(on for key, on in settings.items() if "check" in key)
        by_trainer = run.value("--gradient_checkpointing") == "True"
        assert by_fsdp + by_trainer == (run.env["PARTUNE_USE_RECOMPUTE"] == "True")


@pytest.mark.parametrize("version, words", [
    ("4.57.1", ["full_shard auto_wrap"]), ("5.6.0", ["full_shard auto_wrap"]), ("5.20.0.dev0", [])])
def test_fsdp_is_switched_on_as_the_installed_transformers_wants(partune, version, words):
    python = Path("/usr/bin/python3").resolve()
    (partune.folder / "env/bin").mkdir(parents=True)
    (partune.folder / "env/bin/python").symlink_to(python)
    partune.write(f"env/lib/{python.name}/site-packages/transformers-{version}.dist-info/a", "")
    trial, = sweep(partune, "--fsdp", "shard_grad_op", flags=["--python", "env/bin/python"],
                   framework="hf_trainer", sharding_degree=2, sharding_stage=3, env=GPUS,
                   **QUIET).runs
    after = trial.argv[trial.argv.index("--fsdp") + 1:]
    assert list(itertools.takewhile(lambda word: not word.startswith("--"), after)) == words


def test_with_split_batches_the_batch_flag_is_that_of_all_workers(partune):
    trial, = trials(partune, "hf_trainer", "--accelerator_config", '{"split_batches": true}',
                    micro_batch_size=2)
    assert flags(trial, "--per_device_train_batch_size", "--gradient_accumulation_steps") == \
        ["4", "4"]


def test_what_accelerates_file_decides_is_not_searched(partune):
    runs = trials(partune, "hf_trainer", sharding_degree="auto", use_recompute="auto",
                  env={"ACCELERATE_USE_FSDP": "true", "FSDP_ACTIVATION_CHECKPOINTING": "true"})
    assert tried(runs, "sharding_degree", "sharding_stage", "use_recompute") == [("2", "3", "True")]
    assert runs[0].value("--gradient_checkpointing") == "False" and "--fsdp" not in runs[0].argv


def test_an_offloaded_optimizer_keeps_zero(partune):
    partune.write("ds.json", {"zero_optimization": {"stage": 2,
                                                    "offload_optimizer": {"device": "cpu"}}})
    for workers, stages in ((2, {1, 2, 3}), (1, {2})):
        runs = trials(partune, "hf_trainer", "--deepspeed", "ds.json", workers=workers)
        assert {run.file("ds.json")["zero_optimization"]["stage"] for run in runs} == stages


def test_deepspeed_under_the_trainer_is_measured_by_the_trainers_bar(partune):
    partune.write("ds.json", {})
    result = sweep(partune, "--deepspeed", "ds.json", framework="deepspeed", echo=None,
                   env={"METRIC": "it/s"})
    assert result.runs[0].value("--max_steps") == "120"


def test_deepspeed_chat_gets_its_local_rank_and_no_flags_of_the_trainer(partune):
    trial, = trials(partune, "deepspeed", "--zero_stage", "3", "--deepspeed",
                    "--enable_tensorboard")
    assert trial.argv == ["--local_rank=0", "--zero_stage", "0", "--deepspeed",
                          "--per_device_train_batch_size", "1",
                          "--gradient_accumulation_steps", "8"]


def test_nanotron_has_no_zero_with_gradients_in_fp32(partune):
    for fp32, degrees in ((True, ["1"]), (False, ["1", "2"])):
        partune.write("c.yaml", yaml.safe_dump({"optimizer": {"accumulate_grad_in_fp32": fp32}}))
        runs = trials(partune, "nanotron", "--config-file", "c.yaml", sharding_degree="auto")
        assert tried(runs, "sharding_degree") == degrees


TITAN = ["--module", "llama3", "--config", "llama3_8b"]


def test_torchtitan_without_toml_counts_tokens_and_puts_its_subcommand_last(partune):
    trial, final = trial_and_final(
        partune, "torchtitan", *TITAN, "activation-checkpoint:selective",
        "--activation-checkpoint.debug", workers=4, model={"seq_length": 128}, pp_degree=2,
        sharding_degree=2, micro_batch_size=2, sharding_stage=3, use_recompute=True)
    assert flags(trial, "--training.num_tokens_per_microbatch_per_dp_rank",
                 "--training.num_tokens_per_train_step", "--parallelism.num_pp_microbatches",
                 "--dump_folder") == ["256", "2048", "4", trial.env["PARTUNE_OUTPUT_DIR"]]
    assert {"--training.disable_cuda_graphs", "--validator.no_enable"} <= set(trial.argv)
    assert not [word for word in trial.argv if "job." in word or "batch_size" in word]
    assert trial.argv[-1] == final.argv[-1] == "activation-checkpoint:full"
    kept, = trials(partune, "torchtitan", *TITAN, "activation-checkpoint:selective",
                   "--activation-checkpoint.debug", model={"seq_length": 128})
    assert kept.argv[-2:] == ["activation-checkpoint:selective", "--activation-checkpoint.debug"]


def test_torchtitan_that_counts_sequences_is_known_by_its_flags(partune):
    trial, = trials(partune, "torchtitan", *TITAN, "--training.local_batch_size", "9")
    assert flags(trial, "--training.local_batch_size", "--training.global_batch_size") == \
        ["1", "16"]
    assert not [word for word in trial.argv if "num_tokens" in word]


def test_torchtitans_toml_file_may_hold_what_its_flags_switch_off(partune):
    partune.write("a.toml", '[job]\ndump_folder = "./outputs"\n[metrics]\nenable_wandb = true\n')
    trial, = trials(partune, "torchtitan", "--job.config_file", "a.toml")
    assert "--metrics.no_enable_wandb" in trial.argv


@pytest.mark.parametrize("framework", ["paddlenlp", "paddleformers"])
def test_paddles_trainer_gets_the_names_that_the_command_uses(partune, framework):
    def trial_file(**settings):
        partune.write("job.yaml", yaml.safe_dump(settings))
        trial, = trials(partune, framework, "train", "job.yaml", "max_steps=9", workers=8,
                        mp_degree=2, cp_degree=2, sharding_degree=2, use_recompute=True)
        assert trial.argv[2:] == ["max_steps=120"]
        return trial.file("job.yaml")

    new = trial_file(tensor_model_parallel_size=8)
    assert new.items() >= {"tensor_model_parallel_size": 2, "sharding_parallel_size": 4,
                           "context_parallel_size": 2, "recompute_method": "uniform"}.items()
    assert not [key for key in new if "degree" in key or key == "recompute"]
    old = trial_file(tensor_parallel_degree=8)
    assert old.items() >= {"tensor_parallel_degree": 2, "recompute": True}.items()
    assert not [key for key in old if "parallel_size" in key]


@pytest.mark.parametrize("settings, stages, logging_steps", [
    ({"stage2_overlap": True}, ["2"], 2),
    ({"sharding_parallel_config": "split_param enable_stage2_overlap"}, ["2"], 2),
    ({"sharding_parallel_config": "enable_stage1_broadcast_overlap"}, ["1"], 2),
    ({"stage1_allgather_overlap": True}, ["1"], 1),
    ({"stage2_overlap": False}, ["1", "2", "3"], 1),
])
def test_paddles_overlaps_fix_the_stage_and_may_forbid_logging_each_step(partune, settings, stages,
                                                                         logging_steps):
    partune.write("job.json", settings)
    runs = trials(partune, "paddlenlp", "job.json", sharding_degree=2, sharding_stage="auto")
    assert tried(runs, "sharding_stage") == stages
    assert {run.file("job.json")["logging_steps"] for run in runs} == {logging_steps}


@pytest.mark.parametrize("settings, layouts", [
    ({"pipeline_parallel_config": "enable_sharding_comm_overlap"}, {"14", "11", "22"}),
    ({"expert_parallel_degree": 2}, {"14", "22"}),
    ({"optim": "muon"}, {"14", "21", "22"}),
])
def test_paddle_allows_plain_replicas_only_with_some_options(partune, settings, layouts):
    partune.write("job.json", settings)
    runs = trials(partune, "paddlenlp", "job.json", workers=4, pp_degree=[1, 2],
                  sharding_degree=[1, 2, 4], constraints=["pp == 2 or sharding != 2"],
                  search_algo={"name": "random", "run_off": False})
    assert set(map("".join, tried(runs, "pp_degree", "sharding_degree"))) == layouts


def test_llamafactory(partune):
    partune.write("ds.json", {"zero_optimization": {"stage": 3}})
    partune.write("sft.yaml", "deepspeed: ds.json\npure_bf16: true\nuse_swanlab: true\n")
    runs = trials(partune, "llamafactory", "sft.yaml", "per_device_train_batch_size=9",
                  sharding_degree=2, use_recompute=False)
    assert tried(runs, "sharding_stage") == ["1", "2"]
    assert runs[0].argv[1:] == ["per_device_train_batch_size=1"]
    assert runs[0].file("sft.yaml").items() >= {
        "disable_gradient_checkpointing": True, "use_swanlab": False}.items()


def test_unsloth_is_not_tried_without_recompute_which_it_would_ignore(partune):
    for unsloth, expected in ((True, ["True"]), (False, ["False", "True"])):
        partune.write("sft.yaml", yaml.safe_dump({"use_unsloth": unsloth}))
        runs = trials(partune, "llamafactory", "sft.yaml", use_recompute="auto",
                      search_algo={"name": "random", "run_off": False})
        assert tried(runs, "use_recompute") == expected


def test_axolotl(partune):
    partune.write("job.yml", yaml.safe_dump({
        "batch_size": 64, "fsdp_version": 2, "fsdp_config": {"activation_checkpointing": True},
        "hub_model_id": "me/model", "wandb_project": "p", "saves_per_epoch": 1,
        "evals_per_epoch": 4, "auto_resume_from_checkpoints": True}))
    keys = {"workers": 4, "use_recompute": True, "sharding_stage": 2}
    hybrid, = trials(partune, "axolotl", "job.yml", sharding_degree=2, **keys)
    common = {"micro_batch_size": 1, "gradient_accumulation_steps": 4, "max_steps": 120,
              "logging_steps": 1, "save_strategy": "no"}
    assert hybrid.file("job.yml") == {
        **common, "output_dir": hybrid.env["PARTUNE_OUTPUT_DIR"], "gradient_checkpointing": False,
        "fsdp_version": 2, "dp_shard_size": 2, "dp_replicate_size": 2,
        "fsdp_config": {"activation_checkpointing": True, "reshard_after_forward": False}}
    plain, = trials(partune, "axolotl", "job.yml", **keys)
    assert plain.file("job.yml") == \
        {**common, "output_dir": plain.env["PARTUNE_OUTPUT_DIR"], "gradient_checkpointing": True}


def test_swift_names_its_zero_files_and_spells_out_fsdp(partune):
    runs = trials(partune, "swift", "--deepspeed", "zero3", sharding_degree="auto")
    assert {run.value("--deepspeed") for run in runs} == {"zero0", "zero1", "zero2", "zero3"}
    trial, = trials(partune, "swift", "--fsdp", "fsdp2", sharding_degree=2, sharding_stage=2,
                    use_recompute=False)
    assert json.loads(trial.value("--fsdp"))["fsdp_config"] == \
        {"fsdp_version": 2, "reshard_after_forward": False}
    assert trial.value("--gradient_checkpointing") == "False"


def test_megatron_bridge(partune):
    trial, final = trial_and_final(
        partune, "megatron_bridge", "--recipe", "r", "model.tensor_model_parallel_size=8",
        "checkpoint.save=ckpt", workers=4, pp_degree=2, use_recompute=False,
        model={"num_layers": 9})
    layout = {"model.tensor_model_parallel_size=1", "++model.pipeline_model_parallel_size=2",
              "++model.num_layers_in_first_pipeline_stage=5", "++model.recompute_granularity=null",
              "++model.virtual_pipeline_model_parallel_size=null", "train.global_batch_size=16"}
    assert layout | {"checkpoint.save=null", "checkpoint.load=null"} <= set(trial.argv)
    assert layout | {"checkpoint.save=ckpt"} <= set(final.argv)
    assert "checkpoint.save=ckpt" not in trial.argv


@pytest.mark.parametrize("args, expected", [
    (["fit"], ["--trainer.accumulate_grad_batches 8", "--data.batch_size 1"]),
    (["fit", "--model.batch_size=4"], ["--model.batch_size=1"]),
    (["loader.batch_size=4"], ["loader.batch_size=1", "++trainer.accumulate_grad_batches=8"]),
    (["--config-name", "big"], ["data.batch_size=1", "hydra.run.dir=/"]),
    (["--batch_size", "4"], ["--batch_size 1", "--accumulate_grad_batches 8"]),
])
def test_lightning_is_set_in_the_commands_own_style(partune, args, expected):
    trial, = trials(partune, "lightning", *args)
    line = " ".join(trial.argv)
    assert all(part in line for part in expected) and line.count("batch_size") == 1


def test_lightnings_file_before_the_subcommand_is_edited_in_that_section(partune):
    partune.write("job.yaml", yaml.safe_dump({"fit": {
        "ckpt_path": "last.ckpt", "model": {"init_args": {"batch_size": 4}}}}))
    trial, = trials(partune, "lightning", "--config", "job.yaml", "fit")
    assert trial.file("job.yaml") == {"fit": {"model": {"init_args": {"batch_size": 1}}}}
    assert trial.argv[2:5] == ["fit", "--trainer.accumulate_grad_batches", "8"]
    assert "--data.batch_size" not in trial.argv


def test_a_knob_is_a_dimension_only_when_asked_for(partune):
    keys = {"framework": "megatron", "mp_degree": [1, 2]}
    assert plan(partune, "mp_degree", **keys) == [2, 1]
    assert sorted(plan(partune, "mp_degree", "tp_overlap", knobs=["tp_overlap"], **keys)) == \
        [(1, False), (2, False), (2, True)]
    on, = trials(partune, "megatron", mp_degree=2, knobs={"tp_overlap": [True]})
    off, = trials(partune, "megatron", "--tp-comm-overlap", mp_degree=2,
                  knobs={"tp_overlap": False})
    assert "--tp-comm-overlap" in on.argv and "--tp-comm-overlap" not in off.argv


def test_fp8_is_searched_only_by_name(partune):
    everything = run_plan(partune, "--json", framework="megatron", knobs="auto").stdout
    assert "cuda_graphs" in everything and "fp8" not in everything
    assert set(plan(partune, "fp8", framework="megatron", knobs="fp8")) == {False, True}


@pytest.mark.parametrize("knobs, words", [
    (["tp_overlaps"], "did you mean tp_overlap?"),
    ({"moe_dispatcher": ["fast"]}, 'among ["alltoall", "flex"]'),
])
def test_a_knob_that_is_not_on_offer_is_refused(partune, knobs, words):
    assert words in run_plan(partune, expect=2, framework="megatron", knobs=knobs).stderr


def test_a_sweep_begun_with_another_version_of_its_preset_says_so(partune):
    partune.write("lab.yaml", "framework: megatron\n")
    trials(partune, "lab.yaml", mp_degree="auto", task_limit=1)
    partune.write("lab.yaml", "framework: megatron\nrun_cmd: {x: {flag: --x, value: 1}}\n")
    again = ["--nproc_per_node", 2, "--auto_tuner_json", "tuner.json", "train.py"]
    assert "another version of its preset" in \
        partune.run("launch", *again, env=GPUS, expect=2).stderr
    partune.run("launch", "--allow_changes", *again, env=GPUS)


def test_a_global_batch_other_than_the_commands_earns_a_warning(partune):
    def warnings(*args):
        return sweep(partune, *args, framework="hf_trainer", **QUIET).stderr

    own = ["--per_device_train_batch_size", "8"]
    assert "global_batch_size is 16, which trials and the winner will use, but the command's own " \
        "global batch is 64" in warnings(*own, "--gradient_accumulation_steps", "4")
    assert "warning" not in warnings(*own) + warnings()


def test_init_searches_cp_for_long_sequences(partune):
    partune.write("config.json", {"hidden_size": 64, "num_hidden_layers": 4,
                                  "num_attention_heads": 8})
    for length, cp in ((8192, None), (131072, "auto")):
        partune.run("init", "--framework", "megatron", "--model", "config.json", "--force",
                    "--seq_length", length)
        assert json.loads((partune.folder / "tuner.json").read_text()).get("cp_degree") == cp


TOML = """
[training]
local_batch_size = 2  # sequences
seq_len = 512
[parallelism]
tensor_parallel_degree = 2
[activation_checkpoint]
mode = "full"
"""


@pytest.mark.parametrize("framework, script, args, settings, batch, baseline", [
    ("llamafactory", "llamafactory/launcher.py", ["job.yaml"],
     {"model_name_or_path": "model", "per_device_train_batch_size": 2,
      "gradient_accumulation_steps": 4}, 32, {"micro_batch_size": 2, "use_recompute": True}),
    ("axolotl", "axolotl/cli/train.py", ["job.yaml"],
     {"base_model": "model", "micro_batch_size": 2, "gradient_accumulation_steps": 3,
      "fsdp_version": 2, "fsdp_config": {"reshard_after_forward": False}}, 24,
     {"sharding_degree": 4, "sharding_stage": 2, "use_recompute": False}),
    ("swift", "swift/cli/sft.py", ["--model", "model", "--deepspeed", "zero2"], {}, 16,
     {"sharding_degree": 4, "sharding_stage": 2, "micro_batch_size": 1, "use_recompute": True}),
    ("swift", "swift/cli/rlhf.py", ["--model", "model", "--rlhf_type", "grpo"], {}, 4,
     {"micro_batch_size": 1}),
    ("paddleformers", "paddleformers/cli/launcher.py", ["train", "job.yaml"],
     {"model_name_or_path": "model", "per_device_train_batch_size": 1, "sharding": "stage1",
      "tensor_model_parallel_size": 2, "recompute_method": "uniform"}, 2,
     {"mp_degree": 2, "sharding_degree": 2, "use_recompute": True}),
    ("megatron_bridge", "megatron.bridge/run.py",
     ["--hf_path", "model", "-tp", "2", "model.pipeline_model_parallel_size=1", "-mb", "1",
      "train.global_batch_size=8"], {}, 8, {"mp_degree": 2, "sharding_degree": 2}),
    ("lightning", "import lightning LightningCLI.py", ["fit", "--config", "job.yaml"],
     {"data": {"batch_size": 8}, "trainer": {"accumulate_grad_batches": 2}}, 64,
     {"micro_batch_size": 8}),
    ("lightning", "import lightning LightningCLI.py", ["--config", "job.yaml", "fit"],
     {"fit": {"data": {"batch_size": 8}, "trainer": {"accumulate_grad_batches": 2}},
      "test": {"data": {"batch_size": 1}}}, 64, {"micro_batch_size": 8}),
    ("hf_trainer", "HfArgumentParser/run.py",
     ["--per_device_tr", "2", "--gradient-acc=3", "--gradient_check", "--deeps",
      '{"zero_optimization": {"stage": 2}}'], {}, 24,
     {"micro_batch_size": 2, "use_recompute": True, "sharding_stage": 2}),
    ("hf_trainer", "HfArgumentParser/run.py", ["job.yaml"],
     {"per_device_train_batch_size": 8, "accelerator_config": {"split_batches": True}}, 8,
     {"micro_batch_size": 2}),
    ("torchtitan", "torchtitan/train.py",
     ["--job.config_file", "job.toml", "--model.hf_assets_path", "model"], {}, 4,
     {"mp_degree": 2, "sharding_degree": 2, "micro_batch_size": 2, "use_recompute": True}),
    ("torchtitan", "torchtitan/train.py",
     [*TITAN, "--hf_assets_path", "model", "--training.max_context_length", "64",
      "--parallelism.tensor_parallel_degree", "1", "--parallelism.pipeline_parallel_degree", "1",
      "--training.num_tokens_per_microbatch_per_dp_rank", "128",
      "--training.num_tokens_per_train_step", "1024"], {}, 16,
     {"sharding_degree": 4, "micro_batch_size": 2}),
    ("deepspeed", "main.py", ["--deepspeed", "--zero_stage", "2", "--model_name_or_path", "model",
                              "--per_device_train_batch_size", "4"], {}, 16,
     {"sharding_degree": 4, "sharding_stage": 2}),
])
def test_tune_recognises_each_framework_and_reads_its_settings(partune, framework, script, args,
                                                               settings, batch, baseline):
    is_trainer = framework == "hf_trainer"
    partune.write(script, "" if is_trainer else 'add_argument("--per_device_train_batch_size")')
    partune.write("job.yaml", yaml.safe_dump(settings))
    partune.write("job.toml", TOML)
    partune.write("model/config.json", {"hidden_size": 64, "num_hidden_layers": 4,
                                        "num_attention_heads": 8, "vocab_size": 128})
    printed = partune.run("tune", "--dry_run", "--", "torchrun", "--nproc_per_node", 4, script,
                          *args, env=GPUS).stdout
    written, _ = json.JSONDecoder().raw_decode(printed[printed.index("{"):])
    assert (written["framework"], written["model_cfg"]["global_batch_size"]) == (framework, batch)
    assert written["baseline"].items() >= baseline.items()
