"""Values that may be credentials reach the job, and nothing that partune stores or prints."""

import json
import os
import re
import stat
import subprocess

import pytest

from namespaces import free_port
from skips import Source, need
from support import Partune
from sweeps import Sweep

VARY = "--vary workers=1,4 --metric images/s --task_limit 2"
FORMATS = ("text", "json", "csv", "md", "html")
TOKEN = "hf_DUMMYaB3dE5gH7"
DOTENV = {"GH_PAT": "ghp_DUMMY1", "MYSQL_PWD": "DUMMY2", "HOOK": "https://hooks.invalid/T0/DUMMY3",
          "STORAGE": "AccountName=a;AccountKey=DUMMY4", "https_proxy": "bob:DUMMY5@127.0.0.1:9",
          "HEADERS": "Authorization=Bearer DUMMY6", "NCCL_CLOUD": "user=u key=DUMMY7"}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(autouse=True)
def only_notes_are_writable(partune):
    """So that what a script generates lies in its private view alone."""
    partune.writable = [partune.folder / "runs.jsonl"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def is_public(path, root):
    folders = [each for each in path.parents if root in each.parents]
    return mode(path) & 0o044 and all(mode(each) & 0o011 for each in folders)


def leaks(partune, database, *results, secret="DUMMY"):
    """Where the secret can be seen, of the results and of all that is made from the database."""
    commands = [("report", database, "--format", form) for form in FORMATS]
    commands += [("compare", database, database), ("status", database),
                 ("reproduce", database, "--print"), ("reproduce", database, "--dry_run")]
    results += tuple(partune.run(*words, expect=None) for words in commands)
    found = [result.args for result in results if secret in result.stdout + result.stderr]
    path = partune.folder / database
    return found + [file.name for file in path.parent.rglob("*") if file.is_file()
                    and (file == path or is_public(file, partune.folder))
                    and secret.encode() in file.read_bytes()]


def reproduce(tuning, *flags, **options):
    (tuning.folder / "runs.jsonl").unlink(missing_ok=True)
    return tuning.partune.run("reproduce", "sweep/tune.db", *flags, **options)


def paste(tuning, line, env=None):
    (tuning.folder / "runs.jsonl").unlink(missing_ok=True)
    return subprocess.run(["sh", "-c", line], cwd=tuning.folder, text=True, capture_output=True,
                          env=tuning.partune.environment(env))


def has_run(tuning):
    return (tuning.folder / "runs.jsonl").exists()


def test_the_lists_of_a_workers_variables_hold_no_value(tuning):
    """A script may pack up its whole folder."""
    tuning.run(f"{VARY} -- torchrun train.py --workers 1", env={"HF_TOKEN": TOKEN})
    lists = [path.read_text() for path in tuning.folder.glob("sweep/Job*/*env*")]
    assert len(lists) >= 4 and all("$HF_TOKEN" in text and TOKEN not in text for text in lists)


def test_a_default_that_the_script_spells_out_is_shown(tuning):
    tuning.partune.write("go.sh", "python3 train.py --workers 1 --arch ${ARCH:-resnet50}")
    tuning.run(f"{VARY} -- bash go.sh")
    assert tuning.report()["best"]["user_command"].endswith("--workers 4 --arch resnet50")


def test_an_inherited_value_is_shown_by_its_name_wherever_it_stands(tuning):
    tuning.partune.write("go.sh", 'python3 train.py --a "$T" --b="$T" c="$T" '
                                  '--d "https://me:$T@host.invalid/x y" --workers 1\n')
    dry = tuning.run(f"{VARY} --dry_run -- bash go.sh", env={"T": TOKEN})
    result = tuning.run(f"{VARY} -- bash go.sh", env={"T": TOKEN})
    argv = ["--a", TOKEN, f"--b={TOKEN}", f"c={TOKEN}", "--d",
            f"https://me:{TOKEN}@host.invalid/x y", "--workers", "4"]
    assert tuning.runs()[-1]["argv"] == argv
    assert leaks(tuning.partune, "sweep/tune.db", dry, result) == []
    best = tuning.report()["best"]
    assert best["command"][-7:-4] == ["$T", "--b=$T", "c=$T"]

    for line in best["user_command"], reproduce(tuning, "--print").stdout:
        refused = paste(tuning, line, {"T": ""})
        assert refused.returncode != 0 and "T:" in refused.stderr and not has_run(tuning)
        assert paste(tuning, line, {"T": TOKEN}).returncode == 0
        assert tuning.runs()[0]["argv"] == argv

    assert "needs T." in reproduce(tuning, expect=2).stderr and not has_run(tuning)
    assert "needs T." in reproduce(tuning, env={"T": ""}, expect=2).stderr
    assert "No drift" in reproduce(tuning, env={"T": TOKEN}).stderr
    assert tuning.runs()[0]["argv"] == argv
    renewed = reproduce(tuning, env={"T": "hf_DUMMYrenewed"})
    assert "T has another value" in renewed.stderr and "DUMMY" not in renewed.stderr
    assert "hf_DUMMYrenewed" in tuning.runs()[0]["argv"]


@pytest.mark.parametrize("flags", [[], ["--verify"]])
def test_a_scripts_exports_come_back_by_running_it(tuning, flags):
    exports = "".join(f"{name}='{value}'\n" for name, value in DOTENV.items())
    tuning.partune.write("keys", exports)
    tuning.partune.write("go.sh", "set -a; . ./keys; set +a\nexport KEYPOINTS=coco17 DIR=/data/x\n"
                                  "python3 train.py --workers $1\ntouch later_line\n")
    result = tuning.run(f"{VARY} -- bash go.sh 1")
    assert leaks(tuning.partune, "sweep/tune.db", result) == []
    assert "needs GH_PAT, HEADERS" in " ".join(result.stdout.split())
    assert paste(tuning, tuning.report()["best"]["user_command"]).returncode != 0
    assert not has_run(tuning)

    again = reproduce(tuning, *flags)
    assert "No drift" in again.stderr and not (tuning.folder / "later_line").exists()
    expected = {**DOTENV, "KEYPOINTS": "coco17", "DIR": "/data/x"}
    run, = tuning.runs()
    assert expected.items() <= run["env"].items() and run["argv"] == ["--workers", "4"]

    tuning.partune.write("keys", exports.replace("DUMMY2", "DUMMY9"))
    drifted = reproduce(tuning, *flags).stderr
    assert re.findall(r"\w+(?= has another value)", drifted) == ["MYSQL_PWD"]
    assert "DUMMY" not in drifted and tuning.runs()[0]["env"]["MYSQL_PWD"] == "DUMMY9"

    tuning.partune.write("keys", exports.replace("GH_PAT", "#"))
    assert "needs GH_PAT, which" in reproduce(tuning, *flags, expect=2).stderr
    (tuning.folder / "go.sh").unlink()
    assert "GH_PAT" in reproduce(tuning, *flags, expect=2).stderr and not has_run(tuning)
    assert "Running" not in reproduce(tuning, *flags, env=expected).stderr
    assert expected.items() <= tuning.runs()[0]["env"].items()


@pytest.mark.parametrize("lines", [
    ". ./keys", 'source "$(dirname "$0")/keys"', "KEY=$(cat key.txt)", "KEY=$(rev reversed.txt)",
    "read -r KEY <key.txt", f"KEY={TOKEN}",
])
def test_a_variable_that_was_never_exported(tuning, lines):
    tuning.partune.write("keys", f"KEY='{TOKEN}'\n")
    tuning.partune.write("key.txt", TOKEN + "\n")
    tuning.partune.write("reversed.txt", TOKEN[::-1] + "\n")
    tuning.partune.write("go.sh", f'{lines}\npython3 train.py --workers 1 \\\n  --login "$KEY"\n')
    result = tuning.run(f"{VARY} -- bash go.sh")
    assert leaks(tuning.partune, "sweep/tune.db", result) == []
    assert tuning.report()["best"]["command"][-1] == "$KEY"
    assert "No drift" in reproduce(tuning).stderr
    run, = tuning.runs()
    assert run["argv"][-1] == TOKEN and "KEY" not in run["env"]


def test_values_that_were_typed(tuning):
    tuning.partune.write("go.sh", 'python3 train.py --workers 1 "$@"\n')
    result = tuning.run(f"{VARY} -- KEY={TOKEN} bash go.sh --api-key DUMMYtyped")
    assert leaks(tuning.partune, "sweep/tune.db", result) == []
    assert "needs API_KEY, KEY" in reproduce(tuning, expect=2).stderr
    reproduce(tuning, env={"KEY": TOKEN, "API_KEY": "DUMMYtyped"})
    run, = tuning.runs()
    assert (run["argv"][-1], run["env"]["KEY"]) == ("DUMMYtyped", TOKEN)


def test_a_script_that_overrides_an_inherited_variable(tuning):
    tuning.partune.write("go.sh", f"export KEY={TOKEN}\npython3 train.py --workers 1\n")
    env = {"KEY": "DUMMYinherited"}
    result = tuning.run(f"{VARY} -- bash go.sh", env=env)
    assert leaks(tuning.partune, "sweep/tune.db", result) == []
    assert paste(tuning, tuning.report()["best"]["user_command"], env).returncode != 0
    for present in env, {}:
        reproduce(tuning, env=present)
        assert tuning.runs()[0]["env"]["KEY"] == TOKEN


def test_an_export_that_was_inherited_as_well_is_not_dropped(tuning):
    tuning.partune.write("go.sh", "export KEYPOINTS=coco17\npython3 train.py --workers 1\n")
    tuning.run(f"{VARY} -- bash go.sh", env={"KEYPOINTS": "coco17", "UNREAD": "whatever"})
    assert "needs KEYPOINTS." in reproduce(tuning, expect=2).stderr
    assert "no longer set: UNREAD" in reproduce(tuning, env={"KEYPOINTS": "coco17"}).stderr


def test_a_value_comes_back_although_it_has_become_a_path(tuning):
    tuning.partune.write("go.sh", "export RUN=llama_sft\npython3 train.py --workers 1 --to $RUN\n")
    tuning.run(f"{VARY} -- bash go.sh")
    assert "$RUN" in tuning.report()["best"]["command"]
    (tuning.folder / "llama_sft").mkdir()
    assert "No drift" in reproduce(tuning).stderr and tuning.runs()[0]["env"]["RUN"] == "llama_sft"
    assert "resuming after 2" in tuning.run(f"{VARY} -- bash go.sh").stderr


def test_a_script_that_every_trial_runs_whole(tuning):
    tuning.partune.write("keys", f"KEY={TOKEN}\n")
    tuning.partune.write("go.sh", '. ./keys\necho "ValueError: bad $KEY"\nexit 1\n')
    result = tuning.run(f"{VARY} --as_is -- bash go.sh --workers 1", expect=1)
    assert "bad $KEY" in result.stderr and leaks(tuning.partune, "sweep/tune.db", result) == []


def test_a_generated_argument_file(tuning):
    value = 'DUMMY"quoted\\x'
    tuning.partune.write("make.py", "import json, os\nprint(json.dumps({'loader': {'workers': 1}, "
                                    "'url': 'db:' + os.environ['LOGIN']}))")
    tuning.partune.write("go.sh", "umask 077\npython3 -c 'import make' >job.json\n"
                                  "python3 train.py job.json\n")
    env = {"LOGIN": value}
    dry = tuning.run(f"{VARY} --dry_run -- bash go.sh", env=env)
    result = tuning.run(f"{VARY} -- bash go.sh", env=env)
    assert leaks(tuning.partune, "sweep/tune.db", dry, result) == []
    assert {mode(path) for path in tuning.folder.glob("sweep/**/job.json")} == {0o600}

    reproduce(tuning, env=env)
    assert json.loads((tuning.folder / tuning.runs()[0]["argv"][0]).read_text()) == \
        {"loader": {"workers": 4}, "url": "db:" + value}
    assert "LOGIN" in reproduce(tuning, "--export_args", "args", expect=2).stderr
    (tuning.folder / "job.json").chmod(0o644)
    assert "DUMMY" not in reproduce(tuning, "--export_args", "args", env=env).stdout
    exported = tuning.folder / "args" / "job.json"
    assert (mode(exported), json.loads(exported.read_text())["url"]) == (0o600, "db:" + value)


def test_a_log_line_that_is_kept_as_evidence(tuning):
    job = (tuning.folder / "train.py").read_text().replace(
        "speed = 100", "assert workers != 4, 'x' * 1000 + os.environ['KEY'] * 200\nspeed = 100")
    tuning.partune.write("train.py", job)
    result = tuning.run(f"{VARY} -- python3 train.py --workers 1", env={"KEY": TOKEN},
                        expect=1)
    assert "$KEY" in tuning.report()["trials"][1]["evidence"]
    assert leaks(tuning.partune, "sweep/tune.db", result) == []
    assert "needs KEY" in reproduce(tuning, expect=2).stderr  # since train.py names it


def test_an_ordinary_job_keeps_a_command_that_runs_anywhere(tuning):
    tuning.partune.write("go.sh", """
        export BS=4 OUT=out DATA=/data/sets/c4 NCCL_ALGO=CollnetDirect SAMPLES=146484375
        MODEL=meta-llama/Llama-3-8B; OPTIM=adamw_torch; NAME=run_${OPTIM}_$BS
        python3 train.py --workers 1 --batch_size $BS --output_dir $OUT --data $DATA --m $MODEL \\
          --optim $OPTIM --name $NAME --home $HOME --here $PWD/x --user $USER --n $SAMPLES \\
          --max_tokens 100000 --eos_token '</s>' --task $SLURM_JOB_NAME
        """)
    env = {"USER": "aleksandra", "SLURM_JOB_NAME": "finetune", "PROJECT": "workers",
           "PRODUCT": "Searching"}
    result = tuning.run(f"{VARY} -- bash go.sh", env=env)
    assert paste(tuning, "bash go.sh", env).returncode == 0
    own, = tuning.runs()
    assert "$" not in result.stdout + result.stderr
    assert paste(tuning, tuning.report()["best"]["user_command"]).returncode == 0
    run, = tuning.runs()
    assert run["argv"] == ["--workers", "4", *own["argv"][2:]] and run["env"]["BS"] == "4"
    assert "Running" not in reproduce(tuning, "--overwrite").stderr


def test_resuming_names_what_changed_and_survives_what_always_does(tuning):
    tuning.partune.write("go.sh", "export RUN_ID=id-$RANDOM-$RANDOM MASTER_PORT=29500\n"
                                  "export RUN=sft_$(date +%s%N)\n"
                                  'python3 train.py --workers 1 --run_name $RUN --login "$KEY"\n')
    env = {"KEY": TOKEN, "OTHER": "DUMMYother", "SLURM_JOB_ID": "1234567"}
    tuning.run(f"{VARY} -- bash go.sh", env=env)
    env.update(OTHER="DUMMYchanged", SLURM_JOB_ID="1234568")
    resumed = tuning.run(f"{VARY} -- bash go.sh", env=env)
    assert "resuming after 2" in resumed.stderr
    assert re.findall(r"\w+(?= has another value)", resumed.stderr) == ["OTHER", "RUN", "RUN_ID"]

    env["KEY"] = "hf_DUMMYrenewed"
    refused = tuning.run(f"{VARY} -- bash go.sh", env=env, expect=2)
    assert re.search("command: the same with another value of KEY", refused.stderr)
    allowed = tuning.run(f"{VARY} --allow_changes -- bash go.sh", env=env)
    assert leaks(tuning.partune, "sweep/tune.db", resumed, refused, allowed) == []


def test_a_sweep_from_a_tuner_file_and_its_failing_real_job(sweep):
    sweep.configure(task_limit=1, run_best=True, note=TOKEN)
    sweep.partune.write("conf/args.json", {"login": TOKEN}).chmod(0o640)
    sweep.script_args = ["--login", TOKEN, "conf/args.json"]
    sweep.behave({"when": {"trial": 2}, "do": "crash"})
    env = {"KEY": TOKEN, "https_proxy": DOTENV["https_proxy"]}
    dry = sweep.run("--sweep_dir", "s", "--dry_run", env=env)
    assert not (sweep.folder / "s").exists()
    result = sweep.run("--sweep_dir", "s", env=env, expect=1)
    assert [run["settings"]["login"] for run in sweep.launches()] == [TOKEN, TOKEN]
    assert "--login $KEY" in result.stderr
    assert leaks(sweep.partune, "s/tuner.db", dry, result) == []


def test_nodes_tell_each_other_no_value(tmp_path):
    master = f"127.0.0.1:{free_port()}"
    nodes = []
    try:
        for rank in range(2):
            (tmp_path / f"n{rank}").mkdir()
            nodes.append(node := Sweep(Partune(tmp_path / f"n{rank}")))
            node.flags = ["--master", master, "--nnodes", 2, "--rank", rank, "--nproc_per_node", 1,
                          "--host", "127.0.0.1"]
            node.configure(task_limit=2)
            node.script_args = ["--login", f"{TOKEN}{rank}", "--tag", rank]
            text = (node.folder / "train.py").read_text().replace(
                '"the shapes do not match"', 'settings["login"]')
            node.partune.write("train.py", text)
        nodes[1].behave({"when": {"trial": 2}, "do": "crash"})
        started = [node.start(env={"KEY": f"{TOKEN}{rank}"}) for rank, node in enumerate(nodes)]
        messages = "".join("".join(each.communicate(timeout=120)) for each in started)
    finally:
        for node in nodes:
            node.partune.close()
    # The leader could not have hidden the other node's value itself.
    assert "RuntimeError: $KEY" in messages and "--tag 1" in messages and "DUMMY" not in messages
    assert b"DUMMY" not in (nodes[0].folder / "tuner.db").read_bytes()


def test_a_batch_keeps_its_variables_private(sweep):
    sweep.partune.write("batch.json", {
        "tuner": "tuner.json", "command": "train.py", "launch": {"nproc_per_node": 2},
        "set": {"task_limit": 1}, "env": {"KEY": TOKEN}, "variations": [{"name": "a"}]})
    results = [sweep.partune.run("batch", "batch.json", *flags) for flags in (["--dry_run"], [])]
    assert sweep.launches()[0]["env"]["KEY"] == TOKEN
    assert leaks(sweep.partune, "batch_sweeps/a/tuner.db", *results) == []
    assert (sweep.folder / "batch_sweeps" / ".gitignore").read_text() == "*\n"


def untracked(folder):
    need(os.path.exists("/usr/bin/git"), "git", Source.DEBIAN)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listed = subprocess.run(["git", "ls-files", "--others", "--exclude-standard"], cwd=folder,
                            check=True, capture_output=True, text=True)
    return set(listed.stdout.split())


def test_a_folder_that_tune_made_ignores_itself(tuning):
    tuning.run(f"{VARY} --launch -- python3 train.py --workers 1")
    assert untracked(tuning.folder) == {"train.py", "runs.jsonl"}
    assert mode(tuning.folder / "sweep" / "tune.db") == 0o600


def test_in_the_users_folder_only_our_own_folders_are_ignored_and_private(sweep):
    sweep.configure(task_limit=1, run_best=True,
                    run_cmd={"mp_degree": ["args.json", "mp"], "micro_batch_size": ["--mbs", ""]})
    sweep.partune.write("args.json", {"mp": 1}).chmod(0o640)
    sweep.script_args = ["args.json"]
    sweep.run()
    sweep.partune.run("reproduce", "tuner.db")
    listed = untracked(sweep.folder)
    assert {"args.json", "train.py", "tuner.json"} <= listed
    assert [name for name in listed if "/" in name] == []
    folders = [path for path in sweep.folder.iterdir() if path.is_dir() and path.name != ".git"]
    assert [mode(path) for path in folders] == [0o700] * 3
    assert {mode(path) for path in sweep.folder.rglob("args.json")} == {0o640}


def test_root_leaves_a_sweep_to_the_owner_of_its_folder(sweep):
    need(os.geteuid() == 0, "another user's folder", Source.ROOT)
    sweep.configure(task_limit=1)
    (theirs := sweep.folder / "theirs").mkdir()
    os.chown(theirs, 12345, 12345)
    sweep.run("--sweep_dir", theirs)
    assert [path.stat().st_uid for path in [theirs / "tuner.db", *theirs.glob("Job*")]] == \
        [12345, 12345]
