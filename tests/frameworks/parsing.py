"""Gives the commands of trials and of winners to the parser of a framework that needs GPUs.

Beside `command`, such a job has train.py, which only records how it was started, and parse.py.
That takes a recorded start through the framework's parser and checks, and returns its settings.
"""

import json
import shutil
import subprocess

from training import HERE, Job, require

TRIALS = 24


def check_parsing(name, prefix, binary, folder):
    """Returns a line on what it found. Raises Failure."""
    job = Job(name, prefix, binary, folder)
    shutil.copytree(HERE / "parsers", folder, dirs_exist_ok=True)
    job.variables.update(PYTHONPATH=str(folder), CUDA_VISIBLE_DEVICES="0,1,2,3,4,5,6,7",
                         PATH=f"{folder}/bin:{job.variables['PATH']}",
                         METRIC=(folder / "metric").read_text().strip())
    flags = (folder / "flags").read_text().strip() if (folder / "flags").exists() else ""
    tune = f"{binary} tune --sweep_dir sweep --search_algo random --task_limit {TRIALS} {flags}"
    job.run(f"{tune} --dry_run -- {job.command}", "draft")
    tuner_file = folder / "sweep" / "tune.json"  # the recorder echoes no settings
    tuner_file.write_text(json.dumps({**json.loads(tuner_file.read_text()), "echo": None}))
    starts = {each["trial"]: each for each in job.run(f"{tune} -- {job.command}", "tune")}

    cases = []
    trials = [trial for trial in job.report()["trials"] if trial["purpose"] != "run_off"]
    for trial in trials:
        printed = subprocess.check_output(
            [binary, "reproduce", "sweep/tune.db", "--trial", str(trial["id"]), "--export_args",
             f"exported/{trial['id']}"], cwd=folder, env=job.variables, text=True,
            stderr=subprocess.DEVNULL)
        for start in (starts[trial["log_dir"].split("/")[-1]], *job.run(printed, "printed")):
            cases.append({**start, "config": trial["config"]})
    (folder / "cases.json").write_text(json.dumps(cases))
    faults = job.run("python check_cases.py", "parsing")
    require(not faults, "\n".join(faults))
    return f"its parser took {len(trials)} candidates, as trials and as winners"
