"""Takes a framework's ordinary command through `tune` to a saved model."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRIALS = 3
LIMIT_S = 1800


class Failure(Exception):
    pass


def require(condition, what):
    if not condition:
        raise Failure(what)


class Job:
    """A copy of jobs/NAME. Its file `command` is one line for a shell, which saves into out/."""

    def __init__(self, name, prefix, binary, folder):
        shutil.copytree(HERE / "jobs" / name, folder)
        self.folder, self.binary = folder, binary
        self.command = (folder / "command").read_text().replace("\\\n", "").strip()
        self.notes = folder.with_suffix(".notes")
        self.variables = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(folder.with_suffix(".home")),
            "LANG": "C.UTF-8", "USER": "tester", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1",
            "PYTHONPATH": str(HERE / "spy"), "SPY_NOTES": str(self.notes),
            "PARTUNE_WRITABLE": str(self.notes), "PYTHONDONTWRITEBYTECODE": "1"}
        os.mkdir(self.variables["HOME"])

    def run(self, line, step):
        """Returns the spy's notes."""
        self.notes.write_text("")
        log = self.folder.with_suffix(f".{step}.log")
        with log.open("w") as output:
            code = subprocess.run(["bash", "-c", line], cwd=self.folder, env=self.variables,
                                  stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                  timeout=LIMIT_S).returncode
        require(code == 0, f"the {step} run ended with {code}:\n{log.read_text()[-3000:]}")
        return [json.loads(each) for each in self.notes.read_text().splitlines()]

    def take_kinds_of_file(self):
        out = self.folder / "out"
        kinds = {re.sub(r"\d+", "N", str(path.relative_to(out))) for path in out.rglob("*")
                 if path.is_file() and path.stat().st_size > 0}
        shutil.rmtree(out, ignore_errors=True)
        # Paddle names the parts of a sharded optimizer after their ranks.
        return {kind.replace(".shardN.pdopt", ".pdopt") for kind in kinds}

    def report(self):
        return json.loads(subprocess.check_output(
            [self.binary, "report", "sweep/tune.db", "--format", "json"], cwd=self.folder))


def observed(notes, trial=None):
    name = trial and Path(trial["log_dir"]).name
    own = [each for each in notes if each["trial"] == name]
    require(own, f"nothing trained in {name or 'the real job'}")
    return {"micro_batch": max(each["micro_batch"] or 0 for each in own),
            "recomputes": any(each["recomputes"] for each in own),
            "workers": own[0]["workers"], "has_rank": own[0]["has_rank"]}


def check_is_as_labelled(trial, seen):
    config = trial["config"]
    require((seen["micro_batch"], seen["recomputes"]) ==
            (config["micro_batch_size"], bool(config.get("use_recompute"))),
            f"trial {trial['id']} is labelled {config}, but ran with {seen}")


def check_has_only_listed_changes(command, best):
    listed = " ".join(f"{each['name']} {each['before']} {each['after']}"
                      for each in best["changes"] + best["spelt_out"])
    for word in set(shlex.split(best["user_command"])) ^ set(shlex.split(command)):
        is_copy = word.endswith((".json", ".yaml"))
        require(is_copy or all(part in listed for part in word.split("=")),
                f"the printed command differs in {word}, which is not listed: "
                f"{best['user_command']}")


def check_training(name, prefix, binary, folder):
    """Returns a line on what it found. Raises Failure."""
    job = Job(name, prefix, binary, folder)
    job.run(f"python {shlex.quote(str(HERE / 'material.py'))}", "material")
    original = observed(job.run(job.command, "original"))
    kinds = job.take_kinds_of_file()
    require(kinds, "the original command saved nothing")

    notes = job.run(f"{binary} tune --sweep_dir sweep --task_limit {TRIALS} -- {job.command}",
                    "tune")
    require(not (folder / "out").exists(), "a trial left output behind")
    warnings = re.findall("partune: warning: .*", folder.with_suffix(".tune.log").read_text())
    require(not warnings, "\n".join(warnings))
    report = job.report()
    trials = {trial["id"]: trial for trial in report["trials"]}
    for trial in trials.values():
        require(trial["outcome"] == "ok", f"trial {trial['id']} ended with {trial['cause']}")
        check_is_as_labelled(trial, observed(notes, trial))
    baseline = observed(notes, trials[report["baseline"]["id"]])
    require(baseline == original, f"the baseline ran with {baseline}, the original with {original}")

    best = report["best"]
    check_has_only_listed_changes(job.command, best)
    winner = observed(notes, trials[best["id"]])
    printed = observed(job.run(best["user_command"], "printed"))
    require(printed == winner, f"the printed command ran with {printed}, the winner with {winner}")
    missing = kinds - job.take_kinds_of_file()
    require(not missing, f"the printed command did not save {sorted(missing)}")
    return (f"{len(trials)} trials, {1 + best['gain']['lead']:.2f}x, micro batch "
            f"{original['micro_batch']} to {winner['micro_batch']}, {len(kinds)} kinds of file")
