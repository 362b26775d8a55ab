"""The probe's cost, the planted faults that it catches, and the honest sweeps that it lets be.

probe_bench.py [cost|faults|honest]... The jobs are tests/e2e/planted.py, in PyTorch and Paddle.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))
import pytorch2  # noqa: E402
import real_paddle  # noqa: E402

BINARY = os.environ.get("PARTUNE_BINARY", ROOT / "build" / "partune")
PLANTED = ROOT / "tests" / "e2e" / "planted.py"
PYTHONS = {"torch": str(pytorch2.PREFIX / "bin" / "python"), "paddle": str(real_paddle.PYTHON)}
FAULTS = ["batch", "rate", "summed", "length", "dropped", "batch_norm", "negatives", "evaluation",
          "no_model", "empty_model", "resume", "precision", "long_sample"]
HONEST = ["dropout", "shuffle", "lengths", "tiny_loss", "clock_seed"]

# The steps are as short as can be, so that their time is nearly all calls that the probe wraps.
TINY_STEPS = """
import sys, time
tools = __import__(sys.argv[1])
is_torch = sys.argv[1] == "torch"
class Model(tools.nn.Sequential):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids)
model = Model(*[tools.nn.Linear(4, 4) for _ in range(2)])
optimizer = (tools.optim.SGD(model.parameters(), 0.01) if is_torch
             else tools.optimizer.SGD(0.01, parameters=model.parameters()))
rows, times = tools.ones([2, 4]), []
for step in range(400):
    start = time.perf_counter()
    for _ in range(8):
        model(input_ids=rows, attention_mask=rows).mean().backward()
    optimizer.step()
    times.append(time.perf_counter() - start)
print(sorted(times[20:])[100])
"""


def cost():
    with tempfile.NamedTemporaryFile() as records:
        probed = {"PYTHONPATH": str(ROOT / "configs" / "python"), "PARTUNE_PROBE": records.name}
        for framework, python in PYTHONS.items():
            turns = [[float(subprocess.check_output(
                [python, "-B", "-c", TINY_STEPS, framework], env=variables,
                stderr=subprocess.DEVNULL)) for variables in ({}, probed)] for _ in range(3)]
            plain_s, probed_s = map(min, zip(*turns))
            print(f"{framework}: a step of 8 micro batches takes {1e3 * (probed_s - plain_s):.2f} "
                  f"ms more, which is {(probed_s - plain_s) / 0.1:.2%} of 100 ms", flush=True)


def remarks_on_faster(framework, traits):
    """Why the micro batch of 8 cannot win; empty if it can."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([BINARY, "tune", "--task_limit", "5", "--vary", "micro=2,8", "--",
                        PYTHONS[framework], PLANTED, "--framework", framework, "--micro", "2",
                        "--resume", "last.pt", "--trait", traits],
                       cwd=folder, capture_output=True, check=True)
        report = json.loads(subprocess.check_output(
            [BINARY, "report", "partune-sweep/tune.db", "--format", "json"], cwd=folder))
    faster = next(each for each in report["trials"] if each["config"]["micro"] == 8)
    return ", ".join(faster["remarks"]) if faster["outcome"] == "ok" else faster["outcome"]


def count_barred(title, jobs):
    barred = 0
    for framework, traits in jobs:
        remarks = remarks_on_faster(framework, traits)
        barred += bool(remarks)
        print(f"  {framework:7}{traits:45}{remarks or 'may win'}", flush=True)
    print(f"{title}: {barred} of {len(jobs)} barred", flush=True)


def faults():
    jobs = list(itertools.product(PYTHONS, FAULTS))
    jobs.remove(("paddle", "precision"))  # its CPU build has no autocast
    count_barred("Planted faults", jobs)


def honest():
    mixes = ["+".join(each) for size in (1, 2, 4, 5)
             for each in itertools.combinations(HONEST, size)]
    count_barred("Honest sweeps", list(itertools.product(PYTHONS, mixes[:5] + mixes[-10:])))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["cost", "faults", "honest"]:
        {"cost": cost, "faults": faults, "honest": honest}[part]()
