"""`partune tune` with no flags on scripts that keep their settings, or start, in unusual ways."""

import sys

import pytest

from pytorch2 import PREFIX, need_pytorch2

# Its time is in sleeps, so that the gains do not depend on the host.
ENGINE = """
import json, time, torch

class Loop:
    def __init__(self, size, passes, steps=30, iterations=None, recomputes=False):
        with open("runs.jsonl", "a") as runs:
            print(json.dumps({"size": size, "passes": passes, "recomputes": recomputes}), file=runs)
        self._max_iters = iterations or steps * passes
        torch.manual_seed(0)
        model, data = torch.nn.Linear(4, 1), torch.randn(4000, 4)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for index, batch in enumerate(data.split(size)[:self._max_iters], 1):
            (model(batch).pow(2).mean() / passes).backward()
            time.sleep(0.02 if recomputes else 0.01)
            if index % passes == 0:
                optimizer.step()
                optimizer.zero_grad()
"""

PYTHON_CONFIG = """
import argparse, ast, os, runpy, engine

def merged(base, added):
    if not isinstance(base, dict) or not isinstance(added, dict) or added.get("_delete_"):
        return added
    return {**base, **{key: merged(base.get(key), value) for key, value in added.items()}}

def read(path):
    own, base = runpy.run_path(path), {}
    for name in own.get("_base_", []):
        base.update(read(os.path.join(os.path.dirname(path), name)))
    return merged(base, {key: value for key, value in own.items() if key[0] != "_"})

parser = argparse.ArgumentParser()
parser.add_argument("config")
parser.add_argument("--launcher")
parser.add_argument(os.environ.get("FLAG", "--cfg-options"), nargs="+", default=[])
args = parser.parse_args()
config = read(args.config)
for word in getattr(args, "cfg_options", []):
    section, key = word.split("=")[0].split(".")
    config[section][key] = ast.literal_eval(word.split("=")[1])
engine.Loop(config["train_dataloader"]["batch_size"],
            config["optim_wrapper"]["accumulative_counts"],
            iterations=config["train_cfg"].get("max_iters"),
            recomputes=config["model"].get("with_cp", False))
"""

BASE = '''
"""A text with batch_size = 9 and a ( in it."""
size = 2  # with_cp = True
train_dataloader = dict(batch_size=size, pipeline=[dict(type="a, b)"), (1, 2)],
                        scale=[2 ** each for each in range(3)])
val_dataloader = train_dataloader
optim_wrapper = {"accumulative_counts": 8, "lr": 1e-3}
model = dict(with_cp=True)
train_cfg = dict(max_epochs=1)
if size > 2:
    optim_wrapper = dict(accumulative_counts=1)
'''

CONFIG = """
_base_ = [
    "../base/usual.py",
]
optim_wrapper = dict(accumulative_counts=2 * 2)
model = dict(_delete_=True, depth=3)
"""


@pytest.fixture
def job(tuning):
    tuning.partune.write("engine.py", ENGINE)
    tuning.partune.write("train.py", PYTHON_CONFIG)
    tuning.partune.write("base/usual.py", BASE)
    tuning.partune.write("configs/mine.py", CONFIG)
    return tuning


def best_command(tuning, line, task_limit=2, **options):
    tuning.run(f"--task_limit {task_limit} -- {line}", timeout_s=600, **options)
    return tuning.report()["best"]["user_command"]


@pytest.mark.parametrize("own, kept", [
    ("--launcher none", "--launcher none --cfg-options {}"),
    ("--cfg-options model.depth=4 --launcher none",
     "--cfg-options model.depth=4 {} --launcher none"),
])
def test_a_python_config_is_overruled_through_the_parsers_flag(job, own, kept):
    line = "python3 train.py configs/mine.py "
    overrides = "train_dataloader.batch_size=8 optim_wrapper.accumulative_counts=1"
    assert best_command(job, line + own) == line + kept.format(overrides)
    assert {run["size"] * run["passes"] for run in job.runs()} == {8}
    assert (job.folder / "configs/mine.py").read_text() == CONFIG


def test_a_python_config_stays_as_it_is_without_such_a_flag(job):
    line = "python3 train.py configs/mine.py"
    assert best_command(job, line, env={"FLAG": "--tags"}) == line
    assert len(job.runs()) == 1


def test_a_job_whose_length_counts_micro_batches_keeps_its_batch(job):
    job.partune.write("configs/mine.py", CONFIG + "train_cfg = dict(max_iters=120)\n")
    line = "python3 train.py configs/mine.py"
    assert best_command(job, line) == line
    assert any(run["size"] == 8 for run in job.runs())


def test_python_files_that_name_each_other_or_grow_without_end_are_passed_over(job):
    job.partune.write("configs/odd.py", '_base_ = ["odd.py", "odd.py", "other::a.py", ""]\n'
                      + "a = dict(b=a, c=a)\n" * 100 + "b = " + "[" * 5000 + "\nc = '")
    job.partune.write("train.py", "import engine\nexec('')\nengine.Loop(8, 1)")
    best_command(job, "python3 train.py configs/odd.py")


def test_variables_of_a_script_are_set_as_it_reads_them_and_shared_among_its_workers(job):
    job.partune.write("train.py", """
import os, sys, engine
batch_size = 1
grad_accum_steps = 2 * 4
exec(open(sys.argv[1]).read())
for word in sys.argv[2:]:
    name, value = word[2:].split("=")
    globals()[name] = int(value)
engine.Loop(batch_size, grad_accum_steps // int(os.environ["WORLD_SIZE"]))
""")
    job.partune.write("small.py", "batch_size = 2\n")
    line = "torchrun --nproc_per_node 2 train.py small.py"
    assert best_command(job, line) == line + " --batch_size=8 --grad_accum_steps=2"


def test_the_config_that_hydra_finds_by_name_is_overridden_and_not_copied(job):
    need_pytorch2()
    job.partune.write("mine.yaml", "data: {batch_size: 2}\ngradient_accumulate_every: 4\n")
    job.partune.write("train.py", """
import hydra, engine

@hydra.main(version_base="1.3", config_path=None)
def main(config):
    engine.Loop(config.data.batch_size, config.gradient_accumulate_every)

main()
""")
    line = f"{PREFIX}/bin/python train.py --config-dir=. --config-name=mine.yaml"
    assert best_command(job, line) == line + " data.batch_size=8 gradient_accumulate_every=1"


def test_an_installed_command_behind_a_linked_python_is_measured_by_the_probe(job):
    (job.folder / "bin").mkdir()
    (job.folder / "bin/python3").symlink_to(sys.executable)
    job.program("bin/tune", f"#!{job.folder}/bin/python3\nimport engine\n"
                "import sys\nengine.Loop(8, 1, recomputes='--use-checkpoint' in sys.argv)")
    job.partune.write("finetune.py", "")
    job.partune.write("job.sh", "export PYTHONPATH=.\nbin/tune run finetune.py --use-checkpoint\n")
    assert best_command(job, "bash job.sh").endswith("tune run finetune.py")


def test_flags_that_any_worker_refuses_first_are_left_out(job):
    job.partune.write("train.py", """
import argparse, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--per_device_train_" + "batch_size", type=int)
if os.environ["RANK"] == "0":
    time.sleep(1)
args = parser.parse_args()
import engine
engine.Loop(args.per_device_train_batch_size, 1)
""")
    line = "torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 4"
    assert best_command(job, line, task_limit=1) == line


def test_settings_of_a_loader_and_a_token_budget_are_found_by_name(job):
    job.partune.write("train.py", "import engine\nengine.Loop(8, 1)")
    result = job.run("--task_limit 2 -- python3 train.py worker_num=2 actor.use_dynamic_bsz=True "
                     "actor.max_token_len_per_gpu=8192 rollout.max_token_len_per_gpu=8192")
    assert "may try: worker_num, actor.max_token_len_per_gpu\n" in result.stderr


def test_a_model_that_is_not_known_is_searched_without_a_pipeline(tuning):
    tuning.partune.write("swift/cli/_megatron/sft.py", "")
    line = "--dry_run -- torchrun --nproc_per_node 2 swift/cli/_megatron/sft.py --load converted"
    assert "no pipeline is tried" in tuning.run(line).stderr
    assert "pp_degree" not in tuning.inferred()
    assert "--model CONFIG.json" in tuning.run(line + " --pipeline_model_parallel_size 2",
                                               expect=2).stderr


OWN_LOOP = """
import argparse, time, torch
parser = argparse.ArgumentParser()
parser.add_argument("--trait", default="none")
parser.add_argument("--batch_size", type=int, default=4)
parser.add_argument("--grad_accum", type=int, default=4)
parser.add_argument("--max_iters", type=int, default=0)
parser.add_argument("--max_steps", type=int, default=0)
args = parser.parse_args()
rows = torch.randn(8000, 16)[:4000 if args.trait == "subset" else None]
model = torch.nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.05, 0 if args.trait == "no_momentum" else 0.9)
def batches():
    for epoch in range(2 if args.trait == "fewer_epochs" else 3):
        for batch in torch.utils.data.DataLoader(rows, args.batch_size):
            yield batch
for count, batch in enumerate(batches(), 1):
    time.sleep(0.01 if args.trait == "none" else 0.002)
    loss = torch.nn.functional.cross_entropy(model(batch), batch[:, :4].argmax(1))
    (loss / args.grad_accum).backward()
    if count % args.grad_accum == 0:
        optimizer.step()
        optimizer.zero_grad()
    if count in (args.max_iters, args.max_steps * args.grad_accum):
        break
torch.save(model.state_dict(), "model.pt")
"""


@pytest.mark.parametrize("flags, arguments, change", [
    ("", "--max_iters 6000", "more samples"),
    ("--vary trait=none,subset", "", "fewer samples"),
    ("--vary trait=none,fewer_epochs", "", "fewer samples"),
    ("--vary trait=none,no_momentum", "", "its loss is"),
])
def test_a_loop_of_ones_own_must_do_the_same_in_all(tuning, flags, arguments, change):
    tuning.partune.write("train.py", OWN_LOOP)
    line = f"python3 train.py --trait none {arguments}".strip()
    result = tuning.run(f"--task_limit 2 {flags} -- {line}", timeout_s=600)
    assert tuning.report()["best"]["user_command"] == line
    assert change in result.stdout


def test_a_loop_that_counts_steps_is_priced_and_rehearsed_to_its_end(tuning):
    tuning.partune.writable = []
    tuning.partune.write("train.py", OWN_LOOP)
    result = tuning.run("--task_limit 2 -- python3 train.py --max_steps 1400", timeout_s=600)
    best = tuning.report()["best"]
    assert best["user_command"].endswith("--max_steps 1400 --batch_size 16 --grad_accum 1")
    assert "saving" in best["rehearsed"] and "1,400 steps" in result.stdout
