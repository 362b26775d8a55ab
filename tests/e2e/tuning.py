"""A job that is no transformer, for `partune tune`. It prints figures that follow a formula."""

import json
import shlex
import subprocess

JOB = """
import json, os, sys

settings = {"workers": 1, "batch_size": 32, "steps": 12}
words = sys.argv[1:]
for at, word in enumerate(words):
    if word.endswith(".json"):
        settings.update(json.load(open(word)).get("loader", {}))
    elif "=" in word:
        name, value = word.lstrip("-+").split("=", 1)
        settings[name.split(".")[-1]] = value
    elif word.startswith("--"):
        follows = words[at + 1:at + 2]
        is_switch = not follows or follows[0].startswith("--")
        settings[word[2:].replace("-", "_")] = True if is_switch else follows[0]
with open(os.environ.get("RUNS", "runs.jsonl"), "a") as runs:
    runs.write(json.dumps({"argv": words, "env": dict(os.environ), "cwd": os.getcwd()}) + "\\n")

workers, batch = int(settings["workers"]), int(settings["batch_size"])
if workers == int(os.environ.get("OOM_AT", 0)):
    sys.exit("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate")
if "BROKEN" in os.environ:
    raise KeyError("label")
speed = 100 * min(workers, 64 / workers) * float(os.environ.get("BOOST", 1))
speed *= 1.5 if settings.get("amp") else 1
for step in range(1, int(settings["steps"]) + 1):
    print(f"step {step} | images/s: {speed:.1f} | step_time: {0.1 + batch / 1000:.4f}")
print(f"p99_ms: {50 * workers}")
if "output_dir" in settings:
    os.makedirs(settings["output_dir"], exist_ok=True)
    open(settings["output_dir"] + "/model.pt", "w").write(str(workers))
"""


class Tuning:
    def __init__(self, partune):
        self.partune = partune
        self.folder = partune.folder
        partune.write("train.py", JOB)

    def run(self, line, **options):
        """The line is what follows `partune tune --sweep_dir sweep`."""
        return self.partune.run("tune", "--sweep_dir", "sweep", *shlex.split(line), **options)

    def report(self):
        return self.partune.json("report", "sweep/tune.db", "--format", "json")

    def inferred(self):
        return json.loads((self.folder / "sweep" / "tune.json").read_text())

    def runs(self, path="runs.jsonl"):
        return [json.loads(line) for line in (self.folder / path).read_text().splitlines()]

    def program(self, name, text):
        self.partune.write(name, text).chmod(0o755)

    def shell(self, line, env=None, timeout_s=600):
        done = subprocess.run(["sh", "-c", line], cwd=self.folder, timeout=timeout_s, text=True,
                              env=self.partune.environment(env), capture_output=True)
        assert done.returncode == 0, done.stderr
        return done
