"""What a script receives when partune edits its command, and when a job counts as another."""

import subprocess

import pytest

PARSER = """
import argparse, glob, os
parser = argparse.ArgumentParser()
parser.add_argument("--amp", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--pin", default="no")
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--sizes", nargs="+")
parser.add_argument("opts", nargs=argparse.REMAINDER)
given = parser.parse_args()
rows = [open(name).read() for name in glob.glob("data/*.txt")], os.path.exists("local.json")
speed = 100 * given.workers * (1 if given.amp else 2) * (2 if given.pin == "yes" else 1)
print("SEEN", os.environ.get("NCCL_P2P_DISABLE"))
for step in range(12):
    print(f"step {step} | images/s: {speed / len(given.sizes or [1])}")
"""


def tune(partune, vary, *command, **options):
    partune.write("train.py", PARSER)
    return partune.run("tune", "--metric", "images/s", "--vary", vary, "--",
                       *(command or ["python3", "train.py"]), **options)


@pytest.mark.parametrize("vary, given, winner", [
    ("amp=true,false", "", "--no-amp"),
    ("amp=true,false", "--amp", "--no-amp"),
    ("pin=true,false", "--pin no", "--pin yes"),
    ("sizes=4", "--sizes 1 2", "--sizes 4"),
    ("workers=1,2", "--pin no a.b=1 c=2", "--workers 2 --pin no a.b=1 c=2"),
])
def test_the_script_really_gets_the_winners_setting(partune, vary, given, winner):
    result = tune(partune, vary, "python3", "train.py", *given.split())
    assert "2.00x faster" in result.stdout and f"python3 train.py {winner}\n" in result.stdout


@pytest.mark.parametrize("added, words", [("data/b.txt", "data, which trials read, has changed"),
                                          ("local.json", "local.json, which trials looked for")])
def test_a_new_input_is_no_old_answer(partune, added, words):
    partune.writable = []
    partune.write("data/a.txt", "")
    tune(partune, "workers=1,2")
    partune.write("notes.txt", "")
    tune(partune, "workers=1,2")
    partune.write(added, "{}")
    assert words in tune(partune, "workers=1,2", expect=2).stderr
    assert words in partune.run("reproduce", "partune-sweep/tune.db", "--dry_run").stderr


def test_what_the_script_unsets_stays_unset(partune):
    variables = {"NCCL_P2P_DISABLE": "1"}
    partune.write("go.sh", "unset NCCL_P2P_DISABLE; python3 train.py --workers 1")
    tune(partune, "workers=1,2", "bash", "go.sh", env=variables)
    again = partune.run("reproduce", "partune-sweep/tune.db", env=variables)
    assert "SEEN None" in again.stdout and "No drift" in again.stderr
    script = partune.run("reproduce", "partune-sweep/tune.db", "--print").stdout
    assert "SEEN None" in subprocess.run(["sh", "-c", script], env=partune.environment(variables),
                                         capture_output=True, text=True).stdout


def test_a_variable_that_the_script_uses_itself_cannot_be_varied(partune):
    partune.write("train.py", PARSER)
    partune.write("go.sh", "export NW=${NW:-1}; python3 train.py --workers $NW")
    refused = partune.run("tune", "--vary_env", "NW=1,2", "--", "bash", "go.sh", expect=2)
    assert "uses that variable itself" in refused.stderr
