"""Whether the interval of the gain holds a stopwatch's gain, with and without a CPU hog.

interval_bench.py [SWEEPS]. Everything runs on two CPUs. The stopwatch times the plain commands in
turn, without the hog, and takes the best turn of each, so it gives the gain on an idle machine.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BINARY = os.environ.get("PARTUNE_BINARY", Path(__file__).resolve().parents[2] / "build" / "partune")
TURNS = 20

# A step prepares its data on the CPU, and then waits as if for a device.
TRAIN = """\
import argparse, hashlib, time
from concurrent.futures import ThreadPoolExecutor
parser = argparse.ArgumentParser()
for name, usual in (("--threads", 1), ("--passes", 3), ("--steps", 120)):
    parser.add_argument(name, type=int, default=usual)
args = parser.parse_args()
part = bytes(args.passes * 2 ** 22 // args.threads)
with ThreadPoolExecutor(args.threads) as pool:
    for step in range(1, args.steps + 1):
        start = time.perf_counter()
        list(pool.map(hashlib.md5, [part] * args.threads))
        time.sleep(0.015)
        print(f"step {step} step_time {time.perf_counter() - start:.6f}", flush=True)
"""
# Load shrinks the gain of the first, and swells that of the second.
CHANGES = [("threads", "1", "2"), ("passes", "3", "1")]
HOGS = {
    "steady": "while True: pass",
    "fitful": "import time\nwhile True:\n    if time.time() % 10 > 6: time.sleep(0.05)",
}


def stopwatch_gain(folder, name, own, better):
    best_s = {}
    for value in TURNS * [own, better]:
        lines = subprocess.check_output(
            [sys.executable, "train.py", f"--{name}", value, "--steps", "8"], cwd=folder, text=True)
        time_s = sum(float(line.split()[-1]) for line in lines.splitlines()[2:])
        best_s[value] = min(time_s, best_s.get(value, time_s))
    return best_s[own] / best_s[better]


@contextlib.contextmanager
def running_hog(kind):
    hogs = [subprocess.Popen([sys.executable, "-c", HOGS[kind]]) for _ in range(2 if kind else 0)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def sweep(folder, name, own, better):
    """The gain of the better value with its interval, also where the user's own value stayed."""
    subprocess.run([BINARY, "tune", "--fresh", "--metric", "step_time", "--vary",
                    f"{name}={own},{better}", "--", sys.executable, "train.py", f"--{name}", own],
                   cwd=folder, capture_output=True, check=True)
    report = json.loads(subprocess.check_output(
        [BINARY, "report", "partune-sweep/tune.db", "--format", "json"], cwd=folder))
    best = report["best"]
    is_found = str(best["config"][name]) == better
    gain = [1 + best["gain"][key] if is_found else 1 / (1 + best["margin"][inverse])
            for key, inverse in (("lead", "lead"), ("low", "high"), ("high", "low"))]
    return gain, is_found, report["trials"]


def main():
    sweeps = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(TRAIN)
        truths = [stopwatch_gain(folder, *change) for change in CHANGES]
        for has_hog in (False, True):
            held = found = 0
            for number in range(sweeps):
                change, truth = CHANGES[number % 2], truths[number % 2]
                hog = list(HOGS)[number // 2 % 2] if has_hog else None
                with running_hog(hog):
                    (gain, low, high), is_found, trials = sweep(folder, *change)
                held += low <= truth <= high
                found += is_found
                cores = sum(trial.get("other_cores", 0) for trial in trials) / len(trials)
                print(f"{hog or 'no'} hog, {change[0]}: stopwatch {truth:.2f}x, reported "
                      f"{gain:.2f}x ({low:.2f} to {high:.2f}){'' if is_found else ', not taken'}; "
                      f"{len(trials)} trials, {cores:.1f} other cores", flush=True)
            print(f"{'With' if has_hog else 'Without'} a hog, {held} of {sweeps} intervals held "
                  f"the stopwatch's gain, and {found} sweeps took the better value")


if __name__ == "__main__":
    main()
