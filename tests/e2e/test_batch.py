"""Batches that run on this machine. Those that go through sbatch are in test_slurm.py."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from launching import finish
from support import ROOT, is_alive, wait_until
from sweeps import TUNER

BATCH = {"tuner": "tuner.json", "command": "train.py --tag {{name}}",
         "launch": {"nproc_per_node": 2},
         "set": {"task_limit": 2}}
THREE = [{"name": name} for name in "abc"]


class Batch:
    def __init__(self, sweep):
        self.sweep, self.partune = sweep, sweep.partune
        self.folder = sweep.folder / "batch_sweeps"

    def configure(self, **keys):
        self.partune.write("batch.json", {**BATCH, **keys})

    def run(self, *flags, **options):
        return self.partune.run("batch", "batch.json", *flags, **options)

    def states(self):
        return {each["name"]: each["state"] for each in self.partune.json("status", "batch.json",
                                                                          "--json")["sweeps"]}

    def tags(self):
        return "".join(run["settings"]["tag"] for run in self.sweep.launches())

    def tuner(self, name):
        return json.loads((self.folder / name / "tuner.json").read_text())


@pytest.fixture
def batch(sweep):
    return Batch(sweep)


def test_a_matrix_becomes_sweeps_and_ends_with_their_winners(batch):
    batch.configure(
        command="train.py --layers {{num_layers}} --size '{{model}} model'", set={"task_limit": 1},
        matrix={"model": [{"name": "small", "model_cfg.num_layers": 2},
                          {"name": "big", "args": "--wide 1"}],
                "global_batch_size": [8, 32]},
        exclude=[{"model": "small", "global_batch_size": 32}])
    winners = batch.run().stdout.split("Winners")[1]
    names = ["small_global_batch_size-8", "big_global_batch_size-8", "big_global_batch_size-32"]
    assert list(batch.states().items()) == [(name, "finished") for name in names]
    assert all(name in winners for name in names) and winners.count("500") == 3
    assert [batch.tuner(name)["model_cfg"] for name in names] == \
        [{"global_batch_size": size, "num_layers": layers} for size,
         layers in ((8, 2), (8, 4), (32, 4))]
    assert [(run["settings"]["layers"], run["settings"]["size"], run["settings"].get("wide"))
            for run in batch.sweep.launches()] == [(2, "small model", None)] + 2 * [(4, "big model",
                                                                                     1)]
    compared = batch.partune.run("compare", batch.folder).stdout
    assert all(name in compared for name in names)


def test_a_failed_sweep_stops_no_other_and_alone_runs_again(batch):
    batch.configure(variations=THREE)
    batch.sweep.behave({"when": {"tag": "b"}, "do": "bad_import"})
    assert "b/job.log" in batch.run(expect=1).stdout
    assert batch.states() == {"a": "finished", "b": "failed", "c": "finished"}
    assert "flash_attention_nine" in (batch.folder / "b" / "job.log").read_text()
    before = batch.tags()
    batch.sweep.behave()
    batch.run()
    batch.run()
    assert batch.tags() == before + "bb"


def test_later_sweeps_start_warm_from_finished_ones_with_their_metric(batch):
    batch.configure(variations=[*THREE[:2], {"name": "other", "metric_cfg.name": "loss"}, THREE[2]])
    batch.sweep.behave({"when": {"tag": "b"}, "do": "bad_import"},
                       {"when": {"tag": "c"}, "do": "wait"})
    batch.partune.start("batch", "batch.json", stderr=subprocess.DEVNULL)
    batch.sweep.await_waiting()
    holder = batch.partune.json("status", batch.folder / "c" / "tuner.db", "--json")["holder"]
    with open(f"/proc/{holder.split()[1]}/cmdline") as command:
        databases = [word for word in command.read().split("\0") if word.endswith(".db")]
    assert databases == [str(batch.folder / "a" / "tuner.db")]


@pytest.mark.parametrize("how", ["cancel", signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_goes_on_where_it_was(batch, how):
    batch.configure(variations=THREE)
    batch.sweep.behave({"when": {"trial": 4}, "do": "wait"})
    process = batch.partune.start("batch", "batch.json")
    workers = batch.sweep.await_waiting()
    assert batch.states() == {"a": "finished", "b": "running", "c": "waiting"}
    assert "already running" in batch.run(expect=2).stderr
    if how == "cancel":
        batch.run("--cancel")
    else:
        process.send_signal(how)
    finish(process, {"cancel": 143, signal.SIGINT: 130, signal.SIGKILL: -9}[how])
    wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")
    assert batch.states()["b"] == ("cancelled" if how == "cancel" else "interrupted")
    batch.run()
    assert batch.tags() == "aabbbcc"


def test_a_changed_sweep_is_extended_or_refused_and_never_taken_for_finished(batch):
    batch.configure(variations=THREE[:2])
    batch.run()
    batch.configure(variations=[{"name": "a", "task_limit": 3},
                                {"name": "b", "global_batch_size": 8}])
    assert "--fresh" in batch.run(expect=1).stderr
    assert batch.states() == {"a": "finished", "b": "failed"}
    batch.run("--fresh", "--only", "b")
    assert batch.tags() == "aabbabb"


def test_nodes_may_be_simulated(batch):
    batch.configure(launch={}, matrix={"nodes": [1, 2]})
    assert "nodes-2: it needs 2 nodes" in batch.run(expect=2).stderr
    batch.run("--simulate_nodes")
    assert [run["env"]["WORLD_SIZE"] for run in batch.sweep.launches()] == ["1", "1", "2", "2"]


def test_paths_start_from_the_batch_file_and_the_base_keeps_its_own(partune, sweep):
    partune.write("my job/base/preset.json", TUNER)
    partune.write("my job/base/tuner.yaml", "framework: preset.json\ntask_limit: 1\n")
    shutil.move(sweep.folder / "train.py", sweep.folder / "my job")
    partune.write("my job/b.yaml",
                  "\ufefftuner: base/tuner.yaml\r\ncommand: train.py\r\n"
                  "matrix:\r\n  global_batch_size: ['8']\r\n")
    partune.run("batch", "my job/b.yaml")
    assert "1 of 1 sweep finished" in partune.run("status", "my job/b_sweeps").stdout


@pytest.mark.parametrize("last, message", [
    ({"global_batch_size": 0}, "z: the tuner file: model_cfg.global_batch_size must be"),
    ({"task_limt": 3}, "did you mean task_limit"),
    ({"mp_degree": [64]}, "z: "),
    ({"launch": {"nproc": 2, "colour": 1}}, "unknown flag --colour"),
    ({"launch.nnodes": 2}, 'write "nodes"'),
    ({"nodes": "two"}, "variations[1].nodes must be a whole number"),
    ({"command": "missing.py"}, "there is no script missing.py"),
    ({"command": "python train.py"}, "start with the script"),
    ({"command": "train.py > out"}, "no shell reads it"),
    ({"args": "--x {{nmae}}"}, "{{nmae}}"),
    ({"tuner": "missing.json"}, "missing.json, which is not a file"),
    ({"name": "../up"}, "a folder's name"),
    ({"name": "A"}, "two sweeps named"),
    ({"env": {"A;B": 1}}, "not a variable's name"),
    ({"env": {"PARTUNE_TOKEN": "x"}}, "each job makes its own"),
    ({"slurm": {"account": "a\nb"}}, "one line"),
    ({"slurm": {"time": "2h"}}, "HOURS:MINUTES:SECONDS"),
])
def test_every_variation_is_checked_before_any_runs(batch, last, message):
    batch.configure(variations=[{"name": "a"}, {"name": "z", **last}])
    assert message in batch.run(expect=2).stderr
    assert not batch.folder.exists()


def test_a_size_that_never_reaches_the_script_earns_a_warning(batch):
    batch.configure(matrix={"seq_length": [8, 16]})
    assert batch.run("--dry_run").stderr.count("put {{seq_length}} in the command") == 1
    batch.configure(matrix={"seq_length": [8, 16]}, args="--seq {{seq_length}}")
    assert "warning" not in batch.run("--dry_run").stderr


def test_a_warning_of_several_lines_is_passed_on_whole(batch):
    batch.configure(variations=THREE, set={"micro_batch_size": [1, 64]})
    said = batch.run("--dry_run").stderr
    assert said.count("lists 64") == 1 and "can have it:\n  " in said


def test_a_huge_matrix_is_refused(batch):
    batch.configure(matrix={key: list(range(20)) for key in "abcdefgh"})
    assert "more than 1000 sweeps" in batch.run(expect=2).stderr


def test_a_dry_run_shows_the_scripts_and_checks_against_the_jobs_gpus(batch):
    batch.configure(launch={}, set={"mp_degree": [4]}, matrix={"nodes": [2, 4]},
                    slurm={"account": "team a", "time": 90, "gres": "gpu:h100:2", "exclusive": True,
                           "max_jobs": 1})
    scripts = batch.run("--dry_run").stdout
    for line in ('--account="team a"', "--time=90", "--exclusive", "--dependency=singleton",
                 "--requeue"):
        assert scripts.count(f"#SBATCH {line}\n") == 2
    assert "#SBATCH --nodes=4\n" in scripts and "+ 5400" in scripts
    assert not batch.folder.exists()
    batch.configure(launch={}, set={"mp_degree": [4]}, matrix={"nodes": [1, 2]},
                    slurm={"gpus_per_node": 2})
    assert "1 of 2 sweeps cannot run" in batch.run("--dry_run", expect=2).stderr


def test_the_example_is_sound(partune):
    result = partune.run("batch", ROOT / "configs/examples/gpt/batch.yaml", "--dry_run")
    assert result.stdout.count("#!/bin/bash") == 4 and "warning" not in result.stderr


COMMANDS = {"command": "python3 train.py --workers {{workers}}", "matrix": {"workers": [1, 2]},
            "tune": {"vary": {"workers": [1, 2, 4]}, "metric": "images/s"}}


def test_commands_need_no_tuner_file_and_show_their_gains_and_costs(tuning, partune):
    partune.write("batch.json", COMMANDS)
    winners = partune.run("batch", "batch.json").stdout.split("Winners")[1].splitlines()[2:]
    assert [re.search(r"workers=4 +(\S+) .* worker-hours$", row)[1] for row in winners] == \
        ["4.00x", "2.00x"]
    script = (partune.folder / "batch_sweeps/workers-2/job.sh").read_text()
    assert "for name in workers-1;" in script and '--warm_start "$folder/tune.db"' in script
    launches = len(tuning.runs())
    partune.run("batch", "batch.json")
    assert len(tuning.runs()) == launches
    assert "4.00x" in partune.run("compare", "batch_sweeps").stdout


@pytest.mark.parametrize("keys, words", [
    ({"tune": {"vray": "workers=1,2"}}, "--vray"),
    ({"tune": {"sweep_dir": "x"}}, "is set by the batch"),
    ({"matrix": {"workers": [1], "task_limit": [1]}}, "tune.task_limit"),
    ({"launch": {"nproc_per_node": 2}}, 'needs a "tuner" file'),
    ({"tuner": "batch.json", "command": "train.py"}, "remove one of the two"),
    ({"command": "partune tune -- python3 train.py {{workers}}"}, 'under "tune"'),
    ({"command": "absent {{workers}}"}, "no script or program absent"),
    ({"nodes": 2}, "needs 2 nodes")])
def test_a_wrong_batch_of_commands_starts_nothing(tuning, partune, keys, words):
    partune.write("batch.json", {**COMMANDS, **keys})
    assert words in partune.run("batch", "batch.json", expect=2).stderr
    assert not (partune.folder / "batch_sweeps").exists()


def test_a_command_that_only_its_job_can_find_is_no_error(tuning, partune):
    partune.write("batch.json", {**COMMANDS, "command": "in_module {{workers}}", "slurm": {}})
    result = partune.run("batch", "batch.json", "--dry_run")
    assert "cannot be checked" in result.stderr and result.stdout.count("#!/bin/bash") == 2
