"""Checks partune on one real GPU, against what PyTorch says, and prints a table.

It builds and installs nothing. With --cpu, it runs the checks that need no GPU.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARY = Path(os.environ.get("PARTUNE_BINARY", HERE.parents[1] / "build" / "partune")).resolve()
TOTAL_S = 460
SHORT = ["--task_limit", "1"]
CARD = """
import json, torch
card = torch.cuda.get_device_properties(0)
print(json.dumps([card.name, card.total_memory / 2**20]))
"""
NEIGHBOUR = """
import sys, torch
held = torch.ones(torch.cuda.mem_get_info()[1] // 5, dtype=torch.uint8, device="cuda")
print("ready", flush=True)
sys.stdin.read()
"""


class Checks:
    """Each check returns whether it holds, and what it saw."""

    def __init__(self, device, folder):
        self.device, self.folder = device, folder
        self.deadline_s = time.monotonic() + TOTAL_S
        self.loop = [sys.executable, "loop.py", "--device", device, "--extra_gib", "0"]
        for name in ("loop.py", "trainer.py"):
            shutil.copy(HERE / name, folder)

    def run(self, *words):
        done = subprocess.run(words, cwd=self.folder, text=True, capture_output=True,
                              timeout=max(1, self.deadline_s - time.monotonic()))
        if done.returncode != 0:
            raise RuntimeError(f"exit code {done.returncode}: {done.stderr[-1500:]}")
        return done.stdout

    def tune(self, flags, command):
        self.run(BINARY, "tune", "--fresh", *flags, "--", *command)
        return json.loads(self.run(BINARY, "report", "partune-sweep/tune.db", "--format", "json"))

    def tune_loop(self, *arguments, flags=SHORT):
        return self.tune([*flags, "--vary", "extra_gib=0,100000"], [*self.loop, *arguments])

    def probes_clock(self):
        (self.folder / "precious").write_text("precious")
        # The job ends before a first trial would, so both clocks time the same run.
        self.report = self.tune_loop("--overwrite", "precious", "--steps", "36",
                                     flags=["--task_limit", "2"])
        log = self.folder / "partune-sweep" / self.report["trials"][0]["log_dir"] / "workerlog.0"
        self.own = json.loads(log.read_text().splitlines()[-1])
        ratio = self.report["trials"][0]["score"] / self.own["samples_per_s"]
        return abs(ratio - 1) < 0.1, f"{ratio:.3f} times the stopwatch's samples/s"

    def probes_memory(self):
        ours, theirs = self.report["trials"][0]["peak_memory_mib"], self.own["reserved_mib"]
        return abs(ours / theirs - 1) < 0.1, f"{ours:.0f} MiB, and {theirs:.0f} by PyTorch"

    def card(self):
        name, total_mib = json.loads(self.run(sys.executable, "-c", CARD))
        ours = self.report["sweep"]["hardware"]
        return (abs(ours["memory_mib"] / total_mib - 1) < 0.03 and ours["gpu_model"] != "",
                f"{ours['gpu_model']}, {ours['memory_mib']:.0f} MiB, and {name}, "
                f"{total_mib:.0f} MiB by PyTorch")

    def real_oom(self):
        trial = self.report["trials"][1]
        return (trial["cause"] == {"cuda": "gpu_oom", "cpu": "host_oom"}[self.device],
                f"{trial['outcome']} ({trial['cause']})")

    def confinement(self):
        text = (self.folder / "precious").read_text()
        return text == "precious", f"the file that trials overwrote says '{text}'"

    def probed_when(self, way):
        trial = self.tune_loop("--way", way)["trials"][0]
        samples = trial.get("probe", {}).get("samples_per_step")
        return samples in (512, 4096), f"{trial['outcome']}, {samples} samples in a step"

    def torch_compile(self):
        return self.probed_when("compiled")

    def cuda_graphs(self):
        return self.probed_when("graphed")

    def neighbour(self):
        with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            trial = self.tune_loop()["trials"][0]
        return "shared_device" in trial["flags"], trial["device_load"] or "no other load was seen"

    def whole_tune(self):
        best = self.tune(["--task_limit", "5", "--planned_steps", "100000"], [
            sys.executable, "trainer.py", "--output_dir", "out", "--max_steps", "20",
            "--per_device_train_batch_size", "1", "--gradient_accumulation_steps", "16",
            "--gradient_checkpointing", "true", "--use_cpu", str(self.device == "cpu")])["best"]
        self.run("sh", "-c", best["user_command"])
        is_saved = (self.folder / "out" / "model.safetensors").exists()
        return (best["gain"]["lead"] > 0.2 and is_saved and "saving" in best["rehearsed"],
                f"{1 + best['gain']['lead']:.2f}x; rehearsed: {', '.join(best['rehearsed'])}")


NEEDS_GPU = {"probes_clock": False, "probes_memory": True, "card": True, "real_oom": False,
             "confinement": False, "torch_compile": False, "cuda_graphs": True, "neighbour": True,
             "whole_tune": False}


def main():
    parser = argparse.ArgumentParser(prog="./run gpu-check", description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    on_cpu = parser.parse_args().cpu
    if not BINARY.exists():
        sys.exit(f"There is no {BINARY}. Run ./run build, or name a binary in PARTUNE_BINARY.")
    first_card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = "" if on_cpu else first_card
    if not on_cpu and subprocess.run([sys.executable, "-c", CARD], capture_output=True).returncode:
        sys.exit(f"{sys.executable} has no PyTorch that sees a GPU. Name another Python in "
                 "PARTUNE_PYTHON, or pass --cpu.")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks("cpu" if on_cpu else "cuda", Path(folder))
        for name in (name for name, needs_gpu in NEEDS_GPU.items() if not (needs_gpu and on_cpu)):
            start_s = time.monotonic()
            try:
                holds, seen = getattr(checks, name)()
            except Exception as error:
                holds, seen = False, f"{type(error).__name__}: {error}"
            failures += not holds
            print(f"{name.replace('_', ' '):15}{'ok' if holds else 'FAILED':8}"
                  f"{time.monotonic() - start_s:4.0f} s  {seen}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
