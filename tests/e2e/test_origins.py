"""Settings whose names say nothing, behind calls that partune knows by no name either."""

import pytest

from pytorch2 import PREFIX, need_pytorch2
from support import ROOT

STAND_IN = ROOT / "tests" / "launcher" / "stand_in" / "nvidia-smi"

# Its time is in sleeps, so that the gains do not depend on the host.
START = """
import argparse, time, torch
from torch.utils.data import BatchSampler, DataLoader
parser = argparse.ArgumentParser()
for name, value in dict(epochs=8, lines=2, every=8, helpers=0, thrifty=1).items():
    parser.add_argument("--" + name, type=int, default=value)
parser.add_argument("--gpu", type=int, default=0)
args = parser.parse_args()
rows = torch.randn(4000, 4)

class Slow(torch.nn.Linear):
    def forward(self, rows):
        time.sleep(0.004)
        return super().forward(rows)

model = Slow(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
"""

POSITIONAL = """
class Rows:
    def __getitem__(self, index):
        time.sleep(0.002)
        return rows[index]

sampler = BatchSampler(range(4000), args.lines, False)
for index, batch in enumerate(DataLoader(Rows(), 1, False, None, sampler, args.helpers), 1):
    (model(batch).pow(2).mean() / args.every).backward()
    if index % args.every == 0:
        optimizer.step()
        optimizer.zero_grad()
"""

NO_LOADER = """
batches = list(rows.split(args.lines))
while batches:
    left = args.every
    while left:
        (model(batches.pop(0)).pow(2).mean() / args.every).backward()
        left -= 1
    optimizer.step()
    optimizer.zero_grad()
"""

# accelerate makes a short step of what is left when a rehearsal ends an epoch.
PLUG_IN = """
import accelerate
plugin = accelerate.utils.GradientAccumulationPlugin(num_steps=args.every)
runner = accelerate.Accelerator(cpu=True, gradient_accumulation_plugin=plugin)
model, optimizer, loader = runner.prepare(model, optimizer, DataLoader(rows, args.lines))
for epoch in range(args.epochs):
    for batch in loader:
        with runner.accumulate(model):
            runner.backward(model(batch).pow(2).mean())
            optimizer.step()
            optimizer.zero_grad()
"""


def winners_flags(tuning, loop, flags="", python="python3"):
    tuning.partune.write("train.py", START + loop)
    result = tuning.run(f"--task_limit 2 -- {python} train.py {flags}", timeout_s=600)
    return tuning.report()["best"]["user_command"].partition("train.py")[2].strip(), result


def test_arguments_are_followed_by_their_place_in_the_frameworks_own_signatures(tuning):
    assert winners_flags(tuning, POSITIONAL)[0] == "--lines 16 --every 1 --helpers 4"


def test_a_setting_that_alone_has_the_measured_value_is_tried(tuning):
    assert winners_flags(tuning, NO_LOADER)[0] == "--lines 16 --every 1"


def test_a_loop_on_accelerate_keeps_its_gain_through_the_rehearsal(tuning):
    need_pytorch2()
    flags, _ = winners_flags(tuning, PLUG_IN, python=f"{PREFIX}/bin/python")
    assert flags == "--lines 16 --every 1"


def test_a_value_that_agrees_by_chance_costs_a_trial_but_cannot_win(tuning):
    loop = NO_LOADER.replace("args.lines", "2").replace("args.every", "8")
    flags, result = winners_flags(tuning, loop)
    assert flags == "" and "lines=" in result.stderr and not tuning.report()["best"]["offers"]


@pytest.mark.parametrize("own", ["--lines 3 --gpu 2", "--thrifty 2"])
def test_neither_a_device_nor_one_of_two_equal_values_is_guessed(tuning, own):
    flags, _ = winners_flags(tuning, NO_LOADER.replace("args.lines", "2"), own)
    assert flags == own and len(tuning.report()["trials"]) == 1


@pytest.mark.parametrize("cards, trials", [(1, 2), (4, 1)])
def test_a_value_that_may_pick_a_card_is_not_guessed(tuning, cards, trials):
    tuning.program("bin/nvidia-smi", f'#!/bin/sh\nexec "{STAND_IN}" "$@"\n')
    tuning.partune.write("gpus.json", {"cards": cards, "processes": []})
    tuning.partune.write("train.py", START + NO_LOADER.replace("args.lines", "2"))
    tuning.run("--task_limit 2 -- python3 train.py", timeout_s=600, env={
        "PATH": f"{tuning.folder}/bin:/usr/bin:/bin", "STAND_IN_GPUS": "gpus.json",
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(cards)))})
    assert len(tuning.report()["trials"]) == trials
