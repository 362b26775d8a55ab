"""What confinement costs: the same trials with it and with --unconfined, in turns."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BINARY = os.environ.get("PARTUNE_BINARY", Path(__file__).resolve().parents[2] / "build" / "partune")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PYTORCH2 = CACHE / "partune/transformers/bin/python"
PYTHON = PYTORCH2 if PYTORCH2.exists() else sys.executable
TURNS = 15
FILES = 5000
STARTS = 40

# The loader runs in the training process itself, where nothing hides its time.
JOB = f"""
import os, statistics, time
started = time.perf_counter()
import torch
import_s = time.perf_counter() - started
torch.set_num_threads(1)
layer, batch = torch.nn.Linear(256, 256), torch.ones(256, 256)
os.makedirs("out", exist_ok=True)
open("out/0.jpg", "w").close()  # so that the view is not empty

def step_s(folder=None, files=0, count=[0]):
    started = time.perf_counter()
    for _ in range(files):
        count[0] += 1
        with open(f"{{folder}}/train/class/{{count[0] % {FILES}}}.jpg", "rb") as file:
            file.read()
    for _ in range(10):
        layer(batch).sum().backward()
    return time.perf_counter() - started

def lower_quartile(*args):
    return statistics.quantiles([step_s(*args) for _ in range(40)])[0]

def open_s(folder):
    paths = [f"{{folder}}/train/class/{{index}}.jpg" for index in range({FILES})]
    started = time.perf_counter()
    for path in paths:
        os.close(os.open(path, os.O_RDONLY))
    return (time.perf_counter() - started) / len(paths)

plain_s = lower_quartile()
files = round(5000 * float(os.environ.get("STEP_S", plain_s)))
figures = (import_s, plain_s, lower_quartile("data", files), lower_quartile("staged", files),
           min(open_s("data") for _ in range(3)), min(open_s("staged") for _ in range(3)))
print(*figures, file=open("notes", "a"))
print("ips: 1\\n" * 9)
"""
NAMES = ("import torch", "a step", "a step with 5,000 files a second",
         "the same, from files that the script has copied", "an open and close",
         "the same, of a file that the script has copied")


def noted(folder, flags, *command, env=None):
    subprocess.run([BINARY, "tune", "--fresh", "--writable", "notes", "--metric", "ips", *flags,
                    "--", "X=1", *command], cwd=folder, capture_output=True, check=True,
                   env={**os.environ, **(env or {})})
    lines = (folder / "notes").read_text().splitlines()
    (folder / "notes").unlink()
    return [list(map(float, line.split())) for line in lines]


def time_job(folder):
    (folder / "data/train/class").mkdir(parents=True)
    for index in range(FILES):
        (folder / f"data/train/class/{index}.jpg").write_bytes(bytes(4096))
    (folder / "train.py").write_text(JOB)
    (folder / "train.sh").write_text(f"cp -r data staged\n{PYTHON} train.py\n")

    def once(*flags, env=None):
        figures = noted(folder, ["--vary_env", "X=1,2", "--task_limit", "1", *flags], "bash",
                        "train.sh", env=env)[0]
        subprocess.run(["rm", "-rf", "staged", "out"], cwd=folder, check=True)
        return figures

    env = {"STEP_S": str(once("--unconfined")[1])}
    turns = [(once(env=env), once("--unconfined", env=env)) for _ in range(TURNS)]
    for at, name in enumerate(NAMES):
        confined_s, plain_s = (min(turn[side][at] for turn in turns) for side in (0, 1))
        print(f"{name}: {1e3 * confined_s:.4g} ms against {1e3 * plain_s:.4g} ms, "
              f"{confined_s / plain_s:.3f}x")


def time_starts(folder):
    """From the start of one trial's worker to that of the next, which also counts its end."""
    (folder / "worker").write_text("#!/bin/bash\necho $EPOCHREALTIME >>notes\n"
                                   "for step in {1..9}; do echo ips: 1; done\n")
    (folder / "worker").chmod(0o755)
    gaps = {(): [], ("--unconfined",): []}
    for flags in [*gaps] * 3:
        starts = noted(folder, ["--as_is", "--vary_env", f"X=1..{STARTS}", "--search_algo", "grid",
                                *flags], "./worker")
        gaps[flags] += [later[0] - earlier[0] for earlier, later in zip(starts, starts[1:])]
    confined_s, plain_s = map(statistics.median, gaps.values())
    print(f"from one trial to the next: {1e3 * confined_s:.1f} ms against {1e3 * plain_s:.1f} ms")


if __name__ == "__main__":
    for benchmark in (time_starts, time_job):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
