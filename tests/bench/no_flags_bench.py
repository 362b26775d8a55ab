"""`partune tune` with no flags on real CPU jobs, beside brute force and Optuna's TPE.

no_flags_bench.py [JOB...]. Every setting of a job's space has one whole run, and partune has three
sweeps between them. The fastest settings then race partune's commands, which tells the good ones.
Optuna searches the whole runs, and is charged the time of each until it meets a good one.
Lightning's batch size finder runs on the Lightning job.
"""

import itertools
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stopwatch import race, whole_run

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("PARTUNE_BINARY", ROOT / "build" / "partune")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "partune"
SWEEPS = 3
MOST_RIVALS, LEAST_SHARE_OF_RIVAL = 6, 0.7  # by their whole runs
GOOD_ENOUGH = 0.95

TPE = """
import json, optuna, sys
optuna.logging.set_verbosity(optuna.logging.ERROR)
space, rows, good = json.load(sys.stdin)
table = {tuple(setting): (speed, wall_s) for setting, speed, wall_s in rows}
times = []
for seed in range(30):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=5, multivariate=True))
    tried = set()
    while tried.isdisjoint(map(tuple, good)) and len(study.trials) < 200:
        trial = study.ask()
        setting = tuple(values[trial.suggest_int(name, 0, len(values) - 1)]
                        for name, values in space.items())
        tried.add(setting)  # a repeat costs nothing
        study.tell(trial, table[setting][0])
    times.append(sum(table[each][1] for each in tried))
print(json.dumps(times))
"""

# Runs the Lightning job with the finder in place of its training. It prints the batch that was
# chosen, the seconds that this took, and the samples per second with that batch.
FINDER = """
import time
start_s = time.monotonic()
import lightning, runpy, torch
from lightning.pytorch.tuner import Tuner
fit = lightning.Trainer.fit

def find(trainer, model, loader):
    lightning.Trainer.fit = fit
    model.batch_size = loader.batch_size
    model.train_dataloader = lambda: torch.utils.data.DataLoader(loader.dataset, model.batch_size)
    size = Tuner(trainer).scale_batch_size(model)
    found_s = time.monotonic()
    trainer.fit_loop.epoch_loop.max_steps = 1
    trainer.fit(model)
    print(size, found_s - start_s, size / (time.monotonic() - found_s))

lightning.Trainer.fit = find
runpy.run_path("slow_loader.py")
"""


def trainer(more):
    return (lambda micro, recompute, attention, sampling:
            f"python trainer.py --output_dir out --use_cpu --max_steps 2000 --disable_tqdm true "
            f"--per_device_train_batch_size {micro} --gradient_accumulation_steps {16 // micro} "
            f"--gradient_checkpointing {recompute} --attn_implementation {attention} "
            f"--train_sampling_strategy {sampling}{more}",
            {"micro": [1, 2, 4, 8, 16], "recompute": [True, False], "attention": ["eager", "sdpa"],
             "sampling": ["random", "group_by_length"]})


def zero_command(micro, stage, workers):
    config = f"ds_{micro}_{stage}.json"
    Path(config).write_text(json.dumps({
        "train_batch_size": 32, "train_micro_batch_size_per_gpu": micro,
        "optimizer": {"type": "Adam", "params": {"lr": 1e-3, "torch_adam": True}},
        "zero_optimization": {"stage": stage}}))
    return ("env DS_ACCELERATOR=cpu torchrun --standalone --nproc_per_node 2 zero.py "
            f"--deepspeed_config {config} --num_workers {workers}")


# The environment, the command for a setting, and the space. The first values are the user's.
JOBS = {
    "trainer": ("transformers", *trainer("")),
    "lora": ("transformers", *trainer(" --lora_r 8")),
    "loop": ("transformers", lambda micro, recompute, fused:
             f"python loop.py --bs {micro} --grad-accum {32 // micro} {recompute} {fused}",
             {"micro": [2, 4, 8, 16, 32], "recompute": ["", "--no-grad-ckpt"],
              "fused": ["", "--fused"]}),
    "lightning": ("transformers", lambda micro, workers, layout:
                  f"python slow_loader.py --batch_size {micro} --accumulate_grad_batches "
                  f"{32 // micro} --num_workers {workers} {layout}",
                  {"micro": [8, 16, 32], "workers": [0, 2, 4, 8],
                   "layout": ["", "--channels_last"]}),
    "deepspeed": (None, zero_command, {"micro": [2, 4, 8, 16], "stage": [2, 1, 0],
                                       "workers": [0, 2, 4]}),
    "paddle": ("paddle", lambda micro, recompute, workers:
               f"python paddle_loop.py --batch_size {micro} --accum_steps {64 // micro} "
               f"--use_recompute {recompute} --num_workers {workers}",
               {"micro": [8, 16, 32, 64], "recompute": [1, 0], "workers": [0, 2, 4]}),
}


def tune(command, folder):
    """The fastest command that it names, the seconds until that had run, and those of it all."""
    start_s = time.time()
    subprocess.run([BINARY, "tune", "--sweep_dir", folder, "--", *shlex.split(command)],
                   capture_output=True, check=True)
    whole_s = time.time() - start_s
    report = json.loads(subprocess.check_output(
        [BINARY, "report", f"{folder}/tune.db", "--format", "json"]))
    best = max([report["best"], *report["best"]["offers"]], key=lambda each: each["gain"]["lead"])
    first = next(each for each in report["trials"] if each["config"] == best["config"])
    return {"config": str(best["config"]), "command": best["user_command"], "whole_s": whole_s,
            "found_s": first["started_unix_s"] + first["duration_s"] - start_s}


def time_of_optuna_s(space, rows, good):
    return statistics.mean(json.loads(subprocess.check_output(
        [CACHE / "optuna" / "bin" / "python", "-W", "ignore", "-c", TPE], text=True,
        input=json.dumps([space, rows, good]))))


def measure(name):
    environment, command_for, space = JOBS[name]
    prefix = CACHE / environment if environment else subprocess.check_output(
        [ROOT / "scripts" / "install-framework", name], text=True).strip()
    os.environ.update(PATH=f"{prefix}/bin:/usr/bin:/bin", OMP_NUM_THREADS="1")
    settings = list(itertools.product(*space.values()))
    own = command_for(*settings[0])
    random.Random(0).shuffle(settings)
    rows, sweeps = [], []
    for turn in range(SWEEPS):
        rows += [(each, *whole_run(command_for(*each))) for each in settings[turn::SWEEPS]]
        sweeps.append(tune(own, f"sweep_{turn}"))
    rows.sort(key=lambda row: -row[1])
    rivals = [row[0] for row in rows[:MOST_RIVALS] if row[1] > LEAST_SHARE_OF_RIVAL * rows[0][1]]
    commands = {"own": own, **{each: command_for(*each) for each in rivals},
                **{each["config"]: each["command"] for each in sweeps}}
    speeds = dict(zip(commands, race(commands.values())))
    best = max(speeds[each] for each in rivals)
    optuna_s = time_of_optuna_s(space, rows,
                                [each for each in rivals if speeds[each] >= GOOD_ENOUGH * best])
    shares = ", ".join(f"{speeds[each['config']] / best:.0%}" for each in sweeps)
    found_s, whole_s = (statistics.mean(each[key] for each in sweeps)
                        for key in ("found_s", "whole_s"))
    print(f"{name:10}{len(rows):9}{best / speeds['own']:10.1f}x{shares:>18}{found_s:9.0f} s"
          f"{whole_s:5.0f} s{optuna_s:7.0f} s{found_s / optuna_s:7.2f}")
    for each, speed in speeds.items():
        print(f"  {speed / best:4.0%}  {each}", flush=True)
    if name == "lightning":
        printed = subprocess.check_output(["python", "-c", FINDER, "--batch_size", "32"],
                                          text=True, stderr=subprocess.DEVNULL)
        size, finder_s, samples_per_s = map(float, printed.split()[-3:])
        print(f"  Lightning's finder took {finder_s:.0f} s to choose a batch of {size:.0f} instead "
              f"of 32, with {samples_per_s / 32 / best:.0%} of the best speed", flush=True)


def main():
    print("Job        Settings  Best gain            Shares  Got there  Whole   Optuna  Ratio")
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(shutil.copytree(Path(__file__).with_name("jobs"), Path(folder) / "job"))
            measure(name)
            os.chdir(ROOT)


main()
