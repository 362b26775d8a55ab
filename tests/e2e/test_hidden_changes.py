"""Gains that change the training in ways that the first losses do not show."""

import re

import pytest

import real_paddle

# Its time is in sleeps, so that the gains do not depend on the host.
LOOP = """
import argparse, os, sys, time, torch
parser = argparse.ArgumentParser()
parser.add_argument("trait")
parser.add_argument("--batch_size", type=int, default=2)
parser.add_argument("--grad_accum", type=int, default=4)
parser.set_defaults(num_workers=0)
# Only a slow loader has the option: a quick one is worth workers on some hosts and not on others.
has_slow_loader = sys.argv[1] in ("seeks", "preads", "fixed_cosine")
if has_slow_loader:
    parser.add_argument("--num_workers", type=int, default=0)
args = parser.parse_args()
file = open(__file__, "rb", buffering=0)

class Rows:
    def __len__(self):
        return 4000
    def __getitem__(self, index):
        if args.trait == "seeks":
            file.seek(index % 500)
        if has_slow_loader:
            time.sleep(0.003)
        read = file.read(4) if args.trait == "seeks" else os.pread(file.fileno(), 4, index % 500)
        return torch.ones(4) + len(read)

loader = torch.utils.data.DataLoader(Rows(), args.batch_size, num_workers=args.num_workers)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
kinds = torch.optim.lr_scheduler
schedule = {"milestones": lambda: kinds.MultiStepLR(optimizer, [3000]),
            "fixed_cosine": lambda: kinds.CosineAnnealingLR(optimizer, 6000),
            "scaled_cosine": lambda: kinds.CosineAnnealingLR(optimizer, 3 * len(loader)),
            "scaled_milestones": lambda: kinds.MultiStepLR(optimizer, [len(loader)]),
            }.get(args.trait, lambda: None)()
# A warm-up that is alike for all, and then a decay whose length may be in micro batches.
length = 3 * len(loader) // (1 if args.trait == "after_warm_up" else args.grad_accum)
by_step = "warm_up" in args.trait and kinds.SequentialLR(optimizer, [
    kinds.LinearLR(optimizer, 0.1, 1, 300), kinds.LinearLR(optimizer, 1, 0, length)], [300])
average = torch.optim.swa_utils.AveragedModel(model)
shadow = {name: each.detach().clone() for name, each in model.named_parameters()}

class Progress:
    def __init__(self, by_epoch):
        self.batches, self.steps, self.by_epoch = 0, 0, by_epoch
    @property
    def count(self):
        return self.batches

progress = Progress(True)

def rate_at(epoch, index, per_epoch):
    print(index, end=" ")
    return 1e-4 * 0.1 ** (epoch + index // per_epoch if progress.by_epoch else index // 3000)

def set_rate(value):
    for group in optimizer.param_groups:
        group["lr"] = value

for epoch in range(3):
    for index, batch in enumerate(loader):
        if args.trait == "by_hand":
            optimizer.param_groups[0]["lr"] = 1e-4 if epoch * len(loader) + index < 3000 else 1e-5
        if args.trait == "by_epoch":
            set_rate(1e-4 * 0.1 ** (epoch // 2))
        progress.batches += 1
        if args.trait == "only_later" and progress.batches in (3000, 5000):
            optimizer.param_groups[0]["lr"] *= 0.1
        if index % 100 == 0:
            print({"lr": optimizer.param_groups[0]["lr"]})
        if args.trait == "short_first_step":
            batch = torch.nn.functional.dropout(batch, 0.01)
        time.sleep(0.004)
        (model(batch).pow(2).mean() / args.grad_accum).backward()
        if (index + (args.trait != "short_first_step")) % args.grad_accum == 0:
            if args.trait != "overflows" or epoch or index >= args.grad_accum:
                optimizer.step()
            if args.trait == "overflows":
                optimizer.param_groups[0]["lr"] = 1e-4
            optimizer.zero_grad()
            progress.steps += 1
            if args.trait == "once_a_step":
                for group in optimizer.param_groups:
                    group.update(lr=1e-4 * 0.1 ** (progress.batches // 3000))
            if args.trait == "by_steps":
                set_rate(1e-4 * 0.1 ** (progress.steps // 700))
            if args.trait != "ema_now_and_then":
                average.update_parameters(model)
            if by_step:
                by_step.step()
        if args.trait == "ema":
            average.update_parameters(model)
        if args.trait == "ema_of_tensors":
            for name, each in model.named_parameters():
                shadow[name] = 0.9 * shadow[name] + 0.1 * each.detach()
        if args.trait == "ema_now_and_then" and index % 10 == 0:
            average.update_parameters(model)
        if args.trait == "by_property":
            set_rate(1e-4 * 0.1 ** (progress.count // 3000))
        if args.trait == "idle_branch":
            set_rate(rate_at(epoch, index, len(loader)))
        if schedule:
            schedule.step()
"""

PADDLE_LOOP = """
import argparse, time, paddle
parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", type=int, default=2)
parser.add_argument("--grad_accum", type=int, default=4)
args = parser.parse_args()
model, schedule = paddle.nn.Linear(4, 4), paddle.optimizer.lr.MultiStepDecay(1e-4, [3000])
optimizer = paddle.optimizer.SGD(schedule, model.parameters())
shadow = [model.weight.detach().clone()]
for index in range(1, 8000 // args.batch_size):
    time.sleep(0.004)
    (model(paddle.ones([args.batch_size, 4])).pow(2).mean() / args.grad_accum).backward()
    schedule.step()
    if index % args.grad_accum == 0:
        optimizer.step()
        optimizer.clear_grad()
"""


def tuned(tuning, trait, task_limit=2):
    # The probe reads the source, which therefore has only the branches of this trait.
    others = rf'^( +)if args.trait == "(?!{trait}")\w+".*\n(\1 .*\n)+'
    tuning.partune.write("train.py", re.sub(others, "", LOOP, flags=re.MULTILINE))
    result = tuning.run(f"--task_limit {task_limit} -- python3 train.py {trait}", timeout_s=600)
    return tuning.report()["best"]["config"], result.stdout


@pytest.mark.parametrize("trait", ["milestones", "by_hand", "after_warm_up", "once_a_step",
                                   "only_later", "by_property"])
def test_a_schedule_that_counts_micro_batches_keeps_the_micro_batch(tuning, trait):
    best, summary = tuned(tuning, trait)
    assert best == {} and "--allow schedule" in summary and "apart from offers" in summary


@pytest.mark.parametrize("trait", ["ema", "ema_of_tensors", "ema_now_and_then"])
def test_so_does_an_average_of_the_weights(tuning, trait):
    best, summary = tuned(tuning, trait)
    assert best == {} and "--allow ema" in summary


@pytest.mark.parametrize("kind, line", [
    ("schedule", "schedule.step()"),
    ("ema", "shadow = [0.9 * shadow[0] + 0.1 * model.weight.detach()]")])
def test_so_does_either_in_paddle(tuning, kind, line):
    real_paddle.need_paddle()
    tuning.partune.write("train.py", PADDLE_LOOP.replace("schedule.step()", line))
    result = tuning.run(f"--task_limit 2 -- {real_paddle.PYTHON} train.py", timeout_s=600)
    assert tuning.report()["best"]["config"] == {} and f"--allow {kind}" in result.stdout


@pytest.mark.parametrize("trait", ["scaled_cosine", "scaled_milestones", "honest_warm_up",
                                   "short_first_step", "overflows", "by_epoch", "by_steps",
                                   "idle_branch"])
def test_a_loop_that_keeps_its_pace_gets_a_larger_micro_batch(tuning, trait):
    best, summary = tuned(tuning, trait)
    assert best == {"batch_size": 8} and "now 1 instead of" in summary


def test_workers_are_tried_alone_once_the_micro_batch_is_barred(tuning):
    best, summary = tuned(tuning, "fixed_cosine", task_limit=3)
    assert "batch_size" not in best and "--allow schedule" in summary
    assert list(tuning.report()["trials"][2]["config"]) == ["num_workers"]


def test_workers_that_share_an_open_file_cannot_win(tuning):
    best, summary = tuned(tuning, "seeks", task_limit=3)
    assert "num_workers" not in best and "--allow shared_file" in summary
    assert list(tuning.report()["trials"][2]["config"]) == ["batch_size"]


def test_workers_that_read_it_by_position_can(tuning):
    assert "num_workers" in tuned(tuning, "preads")[0]


def test_a_micro_batch_that_no_setting_reaches_is_named(tuning):
    tuning.partune.write("train.py", re.sub(r"parser.add_argument..--(batch|grad).*\n", "", LOOP)
                         .replace("args.batch_size", "2").replace("args.grad_accum", "4"))
    result = tuning.run("-- python3 train.py plain", timeout_s=600)
    assert "a step has 4 micro batches of 2" in result.stdout and "=2:4,8:1" in result.stdout
