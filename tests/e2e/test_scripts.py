"""Finding the job in a shell script without running it, and running the script with the winner."""

import os
import signal
import subprocess
import sys

import pytest

from confined import VARY, trainer
from namespaces import free_port
from pytorch2 import PREFIX, need_pytorch2
from support import wait_until

JOB = trainer("note('job', workers, *sys.argv[1:])")
PREPARATION = "import os; open(os.environ['NOTES'], 'a').write('prepared\\n')"


@pytest.fixture
def user(restricted):
    restricted.write("main.py", JOB)
    restricted.write("index.py", PREPARATION)
    restricted.write("bin/yolo", f"#!{sys.executable}\n{JOB}").chmod(0o755)
    restricted.write("bin/engine", f"#!{sys.executable}\n{JOB}").chmod(0o755)
    restricted.write("bin/stats", f"#!{sys.executable}\n{PREPARATION}").chmod(0o755)
    return restricted


def dry_run(user, *command, **options):
    return user.tune("--dry_run", "--", *command,
                     env={"PATH": f"{user.folder}/bin:/usr/bin:/bin"}, **options)


@pytest.mark.parametrize("text, job", [
    ("if [ $N ]; then\n torchrun main.py\nelse\n python3 main.py --workers 1\nfi", "main.py"),
    ("if [ ! $N ]; then python3 main.py --workers 1; else torchrun main.py; fi", "main.py"),
    ("case $N in\n '') python3 main.py --workers 1;;\n *) torchrun main.py;;\nesac", "main.py"),
    ("if [ ! $N ]; then\n python3 main.py --workers 1\n exit\nfi\ntorchrun main.py", "main.py"),
    ("RUN=python3\n[ $N ] && RUN='torchrun --nproc_per_node 2'\n$RUN main.py --workers 1",
     "main.py"),
    ("S=main.py\nif [ $N ]; then torchrun $S; else python3 $S --workers 1; fi", "main.py"),
    ("many() { torchrun main.py; }\none() {\n python3 main.py --workers 1\n}\none", "main.py"),
    ("cat <<EOF\nFor several cards: torchrun main.py\nEOF\npython3 main.py --workers 1", "main.py"),
    ("cat <<EOF | bash\npython3 main.py --workers 1\nEOF", "main.py"),
    ("mkdir train\nyolo detect train --workers 1\nyolo export", "yolo detect train"),
    ("engine --workers 1 | tee log\necho done", "engine"),
    ("nice -n 5 ./bin/engine --workers 1", "engine"),
    ("python3 main.py --workers 1\ntorchrun score.py", "main.py"),
    ("python3 main.py --lr 1\naccelerate launch -m lm_eval", "main.py"),
    ("cp main.py train.py; python3 train.py\npython3 score.py --workers 2", "train.py"),
    ("python3 main.py\npython3 evaluate.py --workers 2", "main.py"),
    ("cp /bin/echo fit; ./fit --workers 1 >>$NOTES", "fit"),
])
def test_a_dry_run_never_trains(user, text, job):
    user.write("go.sh", f"{text}\necho later >>$NOTES\n")
    assert job in dry_run(user, "bash", "go.sh").stdout.split("The first trial")[1]
    assert user.notes() == []


@pytest.mark.parametrize("command", ["nice engine --workers 1",
                                     "timeout 99 yolo train --workers 1"])
def test_nor_does_one_behind_a_wrapper(user, command):
    dry_run(user, *command.split())
    assert user.notes() == []


@pytest.mark.parametrize("text", [
    "python3 index.py\ntorchrun main.py --workers 1",
    "if true; then\n python3 index.py && torchrun main.py --workers 1\nelse\n python3 main.py\nfi",
    "go() { torchrun main.py --workers 1; }\nP=index.py\npython3 $P\ngo",
    "python3 - <<EOF\nimport index\nEOF\nN=$(python3 -c 'print(1)')\npython3 main.py --workers $N",
    "python3 index.py; python3 main.py --workers 1",
    "PORT=$(python3 index.py); python3 main.py",
    "cp index.py train_tokenizer.py; python3 train_tokenizer.py; python3 main.py --workers 1",
    "cp index.py prepare.py; bash -c 'python3 prepare.py; true'; ./bin/engine --workers 1",
    "cp index.py prepare.py\nprintf 'all:\\n\\tpython3 prepare.py\\n\\tpython3 m*n.p?' "
    ">Makefile\nmake",
    "stats --all\n./bin/engine --workers 1",
])
def test_what_only_prepares_runs(user, text):
    user.write("go.sh", text)
    dry_run(user, "bash", "go.sh")
    assert user.notes() == ["prepared"]


@pytest.mark.parametrize("line", ["python3 - <<'EOF'\nimport main\nEOF",
                                  "python3 -c 'import main'"])
def test_a_job_that_stands_in_the_script_is_refused(user, line):
    user.write("go.sh", f"python3 -c 'import index'\n{line}\necho done\n")
    assert "a file of its own" in dry_run(user, "bash", "go.sh", expect=2).stderr
    assert user.notes() == ["prepared"]


def test_a_misspelt_job_is_refused_before_it_trains(user):
    user.write("go.sh", "python3 main.py --workers 1")
    result = user.tune("--dry_run", "--job", "mian.py", "--", "bash", "go.sh", expect=2)
    assert "--job mian.py" in result.stderr and user.notes() == []


GENERATING = """set -e
OUT=runs/$(date +%s%N)
mkdir lock; trap "rmdir $PWD/lock" EXIT
mkdir -p $OUT stage; cd stage
echo rows >rows.txt
echo '{"seed": 3, "out": "../'$OUT'"}' >config.json
python3 ../main.py --config config.json --workers 1 --tag $OUT 2>&1 | tee train.log
echo later $OUT >>$NOTES
exit 7
"""
READER = trainer("""import json
note(workers, open("rows.txt").read().strip(),
     os.path.isdir(json.load(open(option("--config")))["out"]), option("--tag"))""")


def test_launch_runs_the_script_itself_with_the_winners_settings(user):
    user.write("main.py", READER)
    user.write("go.sh", GENERATING)
    user.tune("--", "bash", "go.sh")
    result = user.tune("--launch", "--", "bash", "go.sh", expect=7)
    *trials, real, later = map(str.split, user.notes())
    assert {tuple(trial[1:3]) for trial in trials} == {("rows", "True")}
    assert real == ["2", "rows", "True", later[1]] and later[1] != trials[0][3]
    assert [path.name for path in (user.folder / "runs").iterdir()] == [later[1].split("/")[1]]
    assert "images/s: 200" in result.stdout
    assert "200" in (user.folder / "stage/train.log").read_text()


def test_reproduce_runs_a_script_that_writes_files_unless_that_would_lose_one(user):
    user.write("main.py", READER)
    user.write("go.sh", "rm -rf kept\n" + GENERATING)
    user.write("kept/model", "real")
    before = user.users_files()
    assert "was thrown away, and the command may need it" in user.tune("--", "bash", "go.sh").stdout
    assert "Verified" in user.run("reproduce", "partune-sweep/tune.db", "--verify").stdout
    assert user.users_files() == before
    count = len(user.notes())
    assert "the removal of" in user.run("reproduce", "partune-sweep/tune.db", expect=2).stderr
    assert user.users_files() == before
    user.run("reproduce", "partune-sweep/tune.db", "--overwrite", expect=7)
    real, later = map(str.split, user.notes()[count:])
    assert real == ["2", "rows", "True", later[1]] and not (user.folder / "lock").exists()


def test_launch_puts_the_settings_into_every_start_of_the_job(user):
    user.write("main.py", trainer("'PARTUNE_TRIAL' in os.environ or note(*sys.argv[1:])"))
    user.write("go.sh", """for seed in 1 2; do python3 main.py --workers 1 --seed $seed; done
                           python3 main.py --workers 1 --seed 1 --resume
                           python3 main.py --workers 3 --seed 1""")
    assert "keeps its own settings" in user.tune("--launch", "--", "bash", "go.sh").stderr
    assert user.notes() == ["--workers 2 --seed 1", "--workers 2 --seed 2",
                            "--workers 2 --seed 1 --resume", "--workers 3 --seed 1"]


def test_reproduce_elsewhere_leaves_the_script_out_and_an_edit_is_drift(user):
    user.write("main.py", trainer("'PARTUNE_TRIAL' in os.environ or note(*sys.argv[1:])"))
    line = "mkdir -p logs; python3 main.py --workers 1 --output_dir out --size {}; echo >later"
    user.write("go.sh", line.format(4))
    user.tune("--", "bash", "go.sh")
    user.write("go.sh", line.format(64))
    reproduce = ["reproduce", "partune-sweep/tune.db"]
    assert "through `bash go.sh`" in user.run(*reproduce, "--dry_run").stderr
    user.run(*reproduce, "--output_dir", "other")
    assert user.notes() == [f"--workers 2 --output_dir {user.folder}/other --size 4"]
    assert not (user.folder / "later").exists()
    assert "--size 4 -> --workers 1 --output_dir out --size 64" in user.run(*reproduce).stderr


def test_ctrl_c_reaches_the_real_job_as_it_would_without_partune(user):
    user.write("main.py", trainer(after="""
try:
    "PARTUNE_TRIAL" in os.environ or note("waiting") or __import__("time").sleep(600)
except KeyboardInterrupt:
    note("saved")"""))
    user.write("go.sh", "python3 main.py --workers 1; echo later >>$NOTES")
    process = user.start("tune", *VARY, "--launch", "--", "bash", "go.sh")
    wait_until(user.notes, "the real job runs")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0 and user.notes() == ["waiting", "saved", "later"]


def test_launch_is_refused_if_the_script_would_remove_the_sweep(user):
    user.write("go.sh", "rm -rf partune-*; python3 main.py --workers 1")
    assert "--sweep_dir" in user.tune("--launch", "--", "bash", "go.sh", expect=2).stderr


def test_trials_and_commands_keep_the_scripts_limits(user):
    user.write("main.py", trainer("import resource; note(resource.getrlimit(resource.RLIMIT_NOFILE)"
                                  "[0], len(os.sched_getaffinity(0)), os.nice(0))"))
    cpu = min(os.sched_getaffinity(0))
    user.write("go.sh", f"ulimit -Sn 333; nice -n 3 taskset -c {cpu} python3 main.py --workers 1")
    user.tune("--", "bash", "go.sh")
    user.run("reproduce", "partune-sweep/tune.db")
    line = user.json("report", "partune-sweep/tune.db", "--format", "json")["best"]["user_command"]
    subprocess.run(["sh", "-c", line], cwd=user.folder, env=user.environment(), check=True)
    assert len(user.notes()) > 3 and set(user.notes()) == {f"333 1 {min(os.nice(0) + 3, 19)}"}


@pytest.mark.parametrize("line, is_refused", [
    ("echo rows | python3 main.py --workers 1", True),
    ("timeout 99 python3 main.py --workers 1 <index.py", True),
    ("while read n; do python3 main.py --workers 1; done <<<1", False),
    ("python3 main.py --workers 1 </dev/null &", False),
])
def test_input_that_trials_would_lack_is_refused(user, line, is_refused):
    user.write("go.sh", line + "\ntrue")
    assert ("a pipe" in dry_run(user, "bash", "go.sh", expect=2 * is_refused).stderr) == is_refused


def test_the_printed_command_outlasts_a_generated_config(user):
    user.write("main.py", trainer("note(open(option('--config')).read().count('seed'))"))
    user.write("go.sh", """echo '{"seed": 3}' >c.json
                           python3 main.py --config c.json --workers 1""")
    assert "thrown away" not in user.tune("--", "bash", "go.sh").stdout
    line = user.json("report", "partune-sweep/tune.db", "--format", "json")["best"]["user_command"]
    subprocess.run(["sh", "-c", line], cwd=user.folder, env=user.environment(), check=True)
    assert set(user.notes()) == {"1"} and not (user.folder / "c.json").exists()


def test_launch_waits_for_a_job_in_the_background_and_stands_in_for_a_missing_launcher(user):
    user.write("go.sh", "nohup accelerate launch --num_processes 1 main.py --workers 1 >log &\n")
    user.tune("--launch", "--", "bash", "go.sh")
    assert "images/s: 200" in (user.folder / "log").read_text()


def test_each_node_runs_its_script_with_the_real_torchrun(partune):
    need_pytorch2()
    partune.write("main.py",
                  trainer("note(os.environ['RANK'], workers, 'PARTUNE_TRIAL' in os.environ)"))
    partune.write("go.sh", f"""{PREFIX}/bin/torchrun --nnodes 2 --node_rank $1 --nproc_per_node 1 \\
        --master_addr 127.0.0.1 --master_port {free_port()} main.py --workers 1 && touch done.$1""")
    notes = partune.folder / "notes"
    nodes = [partune.start("tune", *VARY, "--launch", "--", "bash", "go.sh", rank,
                           env={"NOTES": str(notes)}) for rank in (0, 1)]
    assert [node.communicate(timeout=300)[1] * node.returncode for node in nodes] == ["", ""]
    assert sorted(notes.read_text().splitlines()[-2:]) == ["0 2 False", "1 2 False"]
    assert len(list(partune.folder.glob("done.?"))) == 2
