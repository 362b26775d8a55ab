"""Trials run the command that is printed, and a sweep never answers for another job."""

import os

import pytest

from confined import trainer

JOB = ["python3", "train.py", "--workers", "1"]
READER = trainer("""import json
size = os.environ.get("MODEL"), json.load(open("conf/settings.json")), open("rows.bin").read(1)""")


@pytest.fixture
def user(restricted):
    restricted.write("train.py", READER)
    restricted.write("conf/settings.json", {"size": "small"})
    restricted.write("rows.bin", "a" * (2 << 20))
    return restricted


def sweep_files(user):
    return {path: path.read_bytes() for path in user.folder.glob("partune-sweep/**/*")
            if path.is_file()}


def assert_refused(user, words, *command, **options):
    before = sweep_files(user)
    assert words in user.tune("--", *command, expect=2, **options).stderr
    assert sweep_files(user) == before
    user.tune("--allow_changes", "--", *command, **options)
    assert words in str(user.json("report", "partune-sweep/tune.db", "--format", "json")["notes"])
    user.tune("--", *command, **options)


@pytest.mark.parametrize("name, content", [("conf/settings.json", {"size": "large"}),
                                           ("rows.bin", "b" * (2 << 20))], ids=["config", "data"])
def test_a_file_that_trials_read_has_changed(user, name, content):
    user.tune("--", *JOB)
    user.write("conf/settings.json", {"size": "small"})  # saved again, as it was
    user.write("notes.txt", "no trial reads this")
    user.tune("--", *JOB)
    user.write(name, content)
    assert_refused(user, f"{name}, which trials read, has changed", *JOB)


def test_a_variable_of_the_command_has_changed(user):
    user.tune("--", "MODEL=small", "HF_TOKEN=hf_first1234", *JOB)
    user.tune("--", "MODEL=small", "HF_TOKEN=hf_second123", *JOB)
    assert_refused(user, "MODEL: small -> big", "MODEL=big", "HF_TOKEN=hf_second123", *JOB)


def test_an_inherited_variable_that_the_job_reads_has_changed(user):
    user.tune("--", *JOB, env={"MODEL": "small", "UNREAD": "1"})
    user.tune("--", *JOB, env={"MODEL": "small", "UNREAD": "2"})
    assert_refused(user, "MODEL has another value", *JOB, env={"MODEL": "big"})


@pytest.mark.parametrize("line, words", [
    ("export MODEL=$1", "MODEL: small -> big"),
    ("""echo '{"size": "'$1'"}' >conf/settings.json""", "conf/settings.json, which trials read"),
    ("cd $1", "folder: "),
])
def test_a_scripts_argument_chooses_another_job(user, line, words):
    for folder in ("small", "big"):
        (user.folder / folder).mkdir()
        for name in ("train.py", "conf", "rows.bin"):
            (user.folder / folder / name).symlink_to(user.folder / name)
    user.write("run.sh", f"export RUN=$RANDOM$RANDOM\n{line}\n{' '.join(JOB)}\n")
    user.tune("--", "bash", "run.sh", "small")
    user.tune("--", "bash", "run.sh", "small")
    assert_refused(user, words, "bash", "run.sh", "big")


def test_what_a_script_works_out_anew_is_no_change(user):
    user.write("train.py", trainer())
    user.write("run.sh", """RUN=runs/$(date +%s%N); mkdir -p $RUN
        echo '{"workers": 1, "port": '$RANDOM'}' >$RUN/c.json
        python3 train.py --config $RUN/c.json --master_port $RANDOM --out_dir $(mktemp -d)""")
    user.tune("--", "bash", "run.sh")
    assert "resuming after" in user.tune("--", "bash", "run.sh").stderr


def test_a_refused_command_leaves_the_tuner_file_alone(user):
    user.tune("--", *JOB)
    before = sweep_files(user)
    user.run("tune", "--vary", "lr=1,2", "--metric", "images/s", "--", *JOB, "--lr", 1, expect=2)
    refused = user.run("tune", "--vary", os.fsdecode(b"name=caf\xe9,b"), "--", *JOB, expect=2)
    assert "not UTF-8" in refused.stderr and sweep_files(user) == before


def test_a_sweep_in_which_only_the_baseline_ran_has_failed(user):
    user.write("train.py", trainer("assert workers == 1, 'no such worker'"))
    result = user.tune("--", *JOB, expect=1)
    assert result.stdout == "" and "every trial but those of your own settings" in result.stderr
    assert "no such worker" in result.stderr.split("partune: error:")[1]


@pytest.mark.parametrize("args, tuned", [
    ("--workers 1 SOLVER.LR 0.1", "--workers 2 SOLVER.LR 0.1"),
    ("--workers=1 --seed 3", "--workers=2 --seed 3"),
    ("--workers 1 -- rest", "--workers 2 -- rest"),
    ("--seed=3", "--seed=3 --workers=2"),
    ("--seed 3 --opts SOLVER.LR 0.1", "--seed 3 --workers 2 --opts SOLVER.LR 0.1"),
])
def test_a_flag_keeps_its_place_and_spelling(user, args, tuned):
    user.write("train.py", trainer("note(*sys.argv[1:])"))
    user.tune("--", "python3", "train.py", *args.split())
    assert tuned in user.notes()


def test_a_varied_flag_is_not_taken_for_an_upload(user):
    user.write("train.py", trainer("note(option('--upload_threads'))"))
    user.run("tune", "--vary", "upload_threads=1,2", "--metric", "images/s", "--", "python3",
             "train.py", "--upload_threads", 2)
    assert set(user.notes()) == {"1", "2"}


@pytest.mark.parametrize("scheduler, name", [
    ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "127.0.0.1",
      "SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}, "SLURM_PROCID"),
    ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0",
      "OMPI_COMM_WORLD_LOCAL_RANK": "0"}, "OMPI_COMM_WORLD_RANK"),
])
def test_each_of_a_schedulers_tasks_is_a_worker(user, scheduler, name):
    user.write("train.py", trainer(f"note(os.environ['{name}'] + '/' + os.environ['WORLD_SIZE'])"))
    user.tune("--", *JOB, env={**scheduler, "CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    assert set(user.notes()) == {"0/4", "1/4", "2/4", "3/4"}
