"""Helpers for the launcher's tests."""

import json
import os
import re

from support import DEADLINE_S, wait_until

EIGHT_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}

# Records each start in seen/, then stays until the file "go" appears or it is told to fail.
WAITING_SCRIPT = """
mkdir -p seen
echo "$RANK $WORLD_SIZE $MASTER_PORT $NAME" > seen/.$$ && mv seen/.$$ seen/$$
until [ -e go ] || [ -e "go.$NAME" ]; do
  if [ -e "fail.$NAME" ]; then rm "fail.$NAME"; exit 7; fi
  sleep 0.05
done
"""


def plan(partune, *args, env=None):
    return partune.json("launch", "--dry_run", *args, env=env)["workers"]


def envs(partune, *flags, env=None):
    return [worker["env"] for worker in plan(partune, *flags, "train.py", env=env)]


def column(variables, name):
    return [each.get(name) for each in variables]


def assert_has(variables, **expected):
    assert {name: variables.get(name) for name in expected} == expected


def refusal(partune, *args, env=None):
    result = partune.run("launch", "--dry_run", *args, env=env, expect=2)
    assert result.stdout == ""
    return result.stderr


def log_names(workers):
    return [os.path.basename(worker["log"]) for worker in workers]


def files(folder):
    """As Paddle's tests count them, with the random name taken out."""
    return sorted(re.sub(r"\.[a-z]{6}\.log", ".POD.log", path.name) for path in folder.iterdir()
                  if not re.search("gpu.log|envlog|backup_env", path.name))


def logged_env(path):
    """From the log of a worker that ran `env`."""
    return dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line)


def finish(process, expect=0):
    """Returns its stderr."""
    stdout, stderr = process.communicate(timeout=DEADLINE_S)
    assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}"
    return stderr


def read_until(stream, text):
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(stream.readline())
        assert lines[-1], f"no {text!r} in {lines}"
    return "".join(lines)


def starts(partune):
    """What WAITING_SCRIPT has recorded, by process id."""
    return {int(path.name): dict(zip(("rank", "world", "port", "name"), path.read_text().split()))
            for path in partune.folder.glob("seen/[0-9]*")}


def await_starts(partune, count, after=()):
    """The next so many workers to start."""
    def fresh():
        found = {pid: start for pid, start in starts(partune).items() if pid not in after}
        return found if len(found) >= count else None
    return wait_until(fresh, f"{count} workers have started")


def paddle_record(name, address, rank=-1, ports=(7001,)):
    return json.dumps({"name": name, "rank": rank, "replicas": len(ports), "dtype": "cpu",
                       "candidate": f"{address}:7000",
                       "endpoints": ",".join(f"{address}:{port}" for port in ports)})
