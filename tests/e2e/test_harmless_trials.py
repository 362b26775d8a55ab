"""No trial uploads, resumes, reports to a tracker or touches a real output folder."""

import pytest
import yaml

from tuner_files import sweep

HARMFUL = {"push_to_hub": True, "hub_model_id": "me/model", "report_to": ["wandb", "mlflow"],
           "resume_from_checkpoint": "out/checkpoint-9", "output_dir": "out"}
FLAGS = ["--push_to_hub", "--hub-model-id=me/model", "--report_to", "wandb", "mlflow",
         "--resume_from_checkpoint", "out/checkpoint-9", "--output_dir", "out"]
SAVER = """
import os, pathlib, sys
folders = [os.environ["PARTUNE_OUTPUT_DIR"], *sys.argv[2::2]]
for folder in folders:
    pathlib.Path(folder, "model" + os.environ["RANK"]).write_text("weights")
    if os.environ["RANK"] == "0" and not os.path.islink(folder + "/link"):
        os.symlink(os.path.abspath("real"), folder + "/link")
print("ips: 1\\n" * 8)
"""


def trainer(partune, *args, **keys):
    return sweep(partune, *args, **{"framework": "hf_trainer", "env": {"METRIC": "it/s"},
                                    "echo": None, **keys})


def assert_harmless(trial):
    everything = " ".join([*trial.argv, *trial.texts.values()])
    for harm in ("me/model", "wandb", "mlflow", "checkpoint-9", "--push_to_hub", "hub=true",
                 "hub: true", 'hub": true', 'hub":true'):
        assert harm not in everything
    assert f"out/{trial.env['PARTUNE_TRIAL']}/node_0" in everything
    assert trial.env["WANDB_MODE"] == "disabled"


@pytest.mark.parametrize("args", [
    FLAGS,
    ["--config", "recipe.yaml"],
    ["--bf16", "--config=recipe.yaml", "--per_device_train_batch_size", "4"],
    ["train", "recipe.yaml"],
    ["--settings", "recipe.yaml"],
    ["--whatever", "recipe.json"],
    ["--config", "includes.yaml"],
    ["--config", "nested.yaml"],
    ["--config", "plain.yaml", "--config", "recipe.yaml"],
    ["plain.yaml", "push_to_hub=true", "hub_model_id=me/model", "report_to=wandb",
     "resume_from_checkpoint=out/checkpoint-9", "output_dir=out"],
    ["+train.push_to_hub=true", "train.report_to=[wandb]", "++train.output_dir=out",
     "train.resume_from_checkpoint=out/checkpoint-9"],
    ["--train.push_to_hub", "true", "--train.report_to=wandb", "--train.output_dir", "out"],
    ["--train", '{"push_to_hub": true, "output_dir": "out", "hub_model_id": "me/model"}'],
], ids=lambda args: " ".join(args)[:40])
def test_in_whatever_form_the_settings_come(partune, args):
    partune.write("recipe.yaml", yaml.safe_dump(HARMFUL))
    partune.write("recipe.json", HARMFUL)
    partune.write("plain.yaml", "seed: 1\n")
    partune.write("includes.yaml", "_base_: [plain.yaml, recipe.yaml]\n")
    partune.write("nested.yaml", yaml.safe_dump({"stages": [{"training": HARMFUL}]}))
    trial, final = trainer(partune, *args, run_best=True).runs
    assert_harmless(trial)
    assert "push_to_hub" in " ".join([*final.argv, *final.texts.values()])
    assert "WANDB_MODE" not in final.env


@pytest.mark.parametrize("push, resume, report, output", [
    ("--push_to_hu", "--resume_from_check", "--report_t", "--output_di"),
    ("--push", "--resume-f", "--report-", "--output-d"),
    ("--pu", "--resu", "--report_", "--output_"),
])
def test_flags_that_are_abbreviated(partune, push, resume, report, output):
    trial, = trainer(partune, push, resume, "out/checkpoint-9", report, "wandb", "mlflow",
                     f"{output}=out").runs
    assert_harmless(trial)
    assert push not in trial.argv


def test_flags_that_merely_start_like_a_harmful_one_stay(partune):
    args = ["--res", "224", "--p", "0.1", "--pull", "--model", "m", "--log", "--resume_skip", "3"]
    assert trainer(partune, *args).runs[0].argv[:len(args)] == args


def test_an_abbreviation_can_be_allowed(partune):
    trial, = trainer(partune, "--resume_from", "warm", allow_in_trials=["resume_from"]).runs
    assert trial.value("--resume_from") == "warm"


def test_megatron_keeps_nothing_that_belongs_to_saving(partune):
    saving = ["--save", "real", "--async-save", "--use-persistent-ckpt-worker", "--log-progress",
              "--enable-ft-package", "--save-retain-interval", "5000",
              "--non-persistent-ckpt-type", "global", "--non-persistent-global-ckpt-dir", "real/np"]
    keys = {"framework": "megatron", "env": {"METRIC": "elapsed time per iteration (ms)"}}
    trial, final = trainer(partune, *saving, run_best=True, **keys).runs
    assert not set(saving) & set(trial.argv) and set(saving) <= set(final.argv)
    with_logits, = trainer(partune, *saving, "--logits-save-dir", "logits", **keys).runs
    assert {"--async-save", "--use-persistent-ckpt-worker"} <= set(with_logits.argv)


def test_options_go_where_the_command_has_its_own(partune):
    partune.write("recipe.yaml", "per_device_train_batch_size: 9\nsave_strategy: steps\n")
    in_file, = trainer(partune, "--config", "recipe.yaml").runs
    assert len(in_file.argv) == 2
    assert in_file.file("recipe.yaml").items() >= \
        {"per_device_train_batch_size": 1, "save_strategy": "no", "max_steps": 120}.items()
    on_line, = trainer(partune, "--config", "recipe.yaml", "--logging_steps", "50").runs
    assert (on_line.value("--max_steps"), on_line.value("--save_strategy")) == ("120", "no")
    assert on_line.file("recipe.yaml") == {"per_device_train_batch_size": 1, "save_strategy": "no"}
    overridden, = trainer(partune, "recipe.yaml", "save_strategy=epoch", "seed=3").runs
    assert overridden.argv[1:] == ["seed=3"]


def test_a_switch_does_not_take_the_file_after_it_along(partune):
    partune.write("job.yaml", "seed: 1\n")
    trial, = sweep(partune, "--push_to_hub", "job.yaml", "--no_upload", "--upload_dir", "x").runs
    assert trial.argv == ["job.yaml", "--no_upload", "--upload_dir", "x"]


def test_data_is_not_taken_for_settings(partune):
    partune.write("rows.json", {"rows": [{"resume": "ten years of welding"}]})
    partune.write("vocab.json", {"resume": 7, "upload": 8})
    args = ["--train_file", "rows.json", "--vocab", "vocab.json"]
    assert trainer(partune, *args).runs[0].argv[:4] == args


@pytest.mark.parametrize("name, text, args, words", [
    ("job.py", "resume = 'out/last'\n", ["--config", "job.py"], "resume from a checkpoint"),
    ("flags.txt", "--seed\n1\n--use_wandb\n", ["@flags.txt"], "use_wandb"),
    ("train.args", "--push_to_hub --seed 1", [], "push_to_hub"),
    ("job.yaml", "a: 1\n---\npush_to_hub: yes\n", ["--config", "job.yaml"], "yaml, line 2"),
])
def test_what_cannot_be_switched_off_is_refused_before_any_trial(partune, name, text, args, words):
    partune.write(name, text)
    result = trainer(partune, *args, expect=2)
    assert result.runs == []
    assert all(part in result.stderr for part in (f"{name} sets", words, "allow_in_trials"))


def test_a_toml_file_is_made_harmless_in_a_copy_that_keeps_its_comments(partune):
    partune.write("job.toml", '[hub]  # mine\npush_to_hub = true\noutput_dir = "out"\n')
    trial, = trainer(partune, "--config", "job.toml").runs
    assert (partune.folder / trial.argv[1]).read_text().startswith(
        '[hub]  # mine\npush_to_hub = false\noutput_dir = "out/Job1_')


def test_a_flag_outranks_a_file_that_cannot_be_edited(partune):
    partune.write("train.args", "--report_to wandb --output_dir out")
    assert trainer(partune).runs[0].value("--report_to") == "none"


def test_without_a_preset_uploads_stop_and_the_rest_is_pointed_out(partune):
    result = sweep(partune, *FLAGS)
    assert result.runs[0].argv[:5] == FLAGS[2:7]
    assert "would resume from a checkpoint" in result.stderr
    assert "would report to a tracker" in result.stderr
    allowed = sweep(partune, *FLAGS, allow_in_trials=["trackers", "resume_from_checkpoint"])
    assert "a trial would" not in allowed.stderr


def test_the_tuner_file_can_ask_for_a_harmful_setting(partune):
    args = ["--resume_from_checkpoint", "warm", "--use_wandb"]
    kept, = trainer(partune, *args, run_cmd={"search_stage": {"loading": None}}).runs
    assert (kept.value("--resume_from_checkpoint"), "--use_wandb" in kept.argv) == ("warm", False)
    for name in ("loading", "resume_from_checkpoint"):
        allowed, = trainer(partune, *args, allow_in_trials=[name]).runs
        assert allowed.value("--resume_from_checkpoint") == "warm"
    own, = trainer(partune, *args, run_cmd={"search_stage": {
        "loading": {"option": "resume_from_checkpoint", "value": "other"}}}).runs
    assert own.value("--resume_from_checkpoint") == "other"


@pytest.mark.parametrize("folder", ["s3://bucket/run", "${root}/run", "~/run"])
def test_output_that_is_no_plain_folder_goes_into_the_trials_own(partune, folder):
    trial, = sweep(partune, "--output_dir", folder).runs
    assert trial.value("--output_dir").startswith(str(partune.folder / "Job1_"))


def save_in_a_trial(partune, *args, **keys):
    partune.write("saver.py", SAVER)
    partune.write("real/model", "the real weights")
    sweep(partune, *args, script="saver.py", output_dir_options=["output_dir", "logs"], **keys)
    assert (partune.folder / "real/model").read_text() == "the real weights"
    return sorted(str(path.relative_to(partune.folder)) for path in partune.folder.rglob("model?"))


@pytest.mark.parametrize("flags", [[], ["--simulate_nodes", 2], ["--writable", "."],
                                   ["--unconfined"]])
def test_what_a_trial_saves_is_removed_with_the_folders_made_for_it(partune, flags):
    partune.writable = []
    (partune.folder / "empty").mkdir()
    assert save_in_a_trial(partune, "--output_dir", "real", "--logs", "empty/new/logs",
                           flags=flags) == []
    assert [path.name for path in (partune.folder / "real").iterdir()] == ["model"]
    assert list((partune.folder / "empty").iterdir()) == []
    assert save_in_a_trial(partune, flags=flags) == []


def test_keep_trial_output(partune):
    partune.writable = []
    saved = save_in_a_trial(partune, "--output_dir", "real", keep_trial_output=True)
    assert len(saved) == 2 and all(path.startswith("real/Job1_") for path in saved)


def test_a_folder_that_was_there_before_the_trial_is_never_removed(partune):
    name = sweep(partune).runs[0].env["PARTUNE_TRIAL"]
    earlier = partune.write(f"logs/{name}/node_0/notes", "mine")
    save_in_a_trial(partune, "--output_dir", "real", "--logs", "logs", flags=["--sweep_dir", "new"])
    assert earlier.read_text() == "mine" and (earlier.parent / "model0").exists()


@pytest.mark.parametrize("writable, is_awaited", [("", False), ("--writable cache", True)])
def test_a_checkpoint_on_the_stop_signal_is_awaited_only_if_it_may_be_kept(tuning, writable,
                                                                           is_awaited):
    tuning.partune.writable = []
    tuning.partune.write("train.py", """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(6), sys.exit("checkpoint saved")))
for step in range(10**6):
    time.sleep(0.01)
    print(f"step {step} | images/s: 100")
""")
    tuning.run(f"--task_limit 1 --metric images/s {writable} -- python3 train.py")
    log = tuning.folder / tuning.report()["trials"][0]["log_dir"] / "workerlog.0"
    assert ("checkpoint saved" in log.read_text()) == is_awaited
