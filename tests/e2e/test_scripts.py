"""Finding the job in a shell script without running it, and running the script with the winner."""

import subprocess
import sys

import pytest

from confined import VARY, trainer
from namespaces import free_port
from pytorch2 import PREFIX, need_pytorch2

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


GENERATING = """set -e
OUT=runs/$(date +%s%N)
mkdir -p $OUT stage; cd stage
echo rows >rows.txt
echo '{"seed": 3}' >config.json
python3 ../main.py --config config.json --workers 1 --tag $OUT 2>&1 | tee train.log
echo later $OUT >>$NOTES
exit 7
"""
READER = trainer("note(workers, open('rows.txt').read().strip(), "
                 "'\"seed\": 3' in open(option('--config')).read(), option('--tag'))")


def test_launch_runs_the_script_itself_with_the_winners_settings(user):
    user.write("main.py", READER)
    user.write("go.sh", GENERATING)
    result = user.tune("--launch", "--", "bash", "go.sh", expect=7)
    *trials, real, later = map(str.split, user.notes())
    assert {tuple(trial[1:3]) for trial in trials} == {("rows", "True")}
    assert real == ["2", "rows", "True", later[1]] and later[1] != trials[0][3]
    assert [path.name for path in (user.folder / "runs").iterdir()] == [later[1].split("/")[1]]
    assert "images/s: 200" in result.stdout
    assert "200" in (user.folder / "stage/train.log").read_text()


def test_reproduce_gets_what_the_script_writes_and_replaces_nothing(user):
    user.write("main.py", READER)
    user.write("go.sh", "rm -rf kept\n" + GENERATING)
    user.write("kept/model", "real")
    before = user.users_files()
    assert "was thrown away, and the command may need it" in user.tune("--", "bash", "go.sh").stdout
    assert "Verified" in user.run("reproduce", "partune-sweep/tune.db", "--verify").stdout
    assert user.users_files() == before
    count = len(user.notes())
    user.run("reproduce", "partune-sweep/tune.db")
    assert [note.split()[:3] for note in user.notes()[count:]] == [["2", "rows", "True"]]
    assert (user.folder / "kept/model").read_text() == "real"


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
