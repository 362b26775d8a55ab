"""`partune check`, from a command to its exit code. Its rules are tested in C++."""

import shlex


def check(tuning, line, **options):
    return tuning.partune.run("check", *shlex.split(line), **options)


def test_only_a_slower_or_failing_command_fails(tuning):
    tuning.partune.write("train.sh", "python3 train.py --workers 2\n")
    tuning.run("--vary workers=2,4 --metric images/s -- bash train.sh")
    tuning.partune.run("report", "sweep/tune.db", "-o", "baseline.json")
    line, before = "baseline.json -- bash train.sh", len(tuning.runs())

    assert check(tuning, line, env={"BOOST": "3"}).stdout.startswith("Passed: ")
    assert [run["argv"] for run in tuning.runs()[before:]] == 2 * [["--workers", "2"]]
    assert "no longer fits" in check(tuning, line, env={"OOM_AT": "2"}, expect=1).stdout
    assert "KeyError" in check(tuning, line, env={"BROKEN": "1"}, expect=1).stdout

    tuning.partune.write("train.sh", "python3 train.py --workers 1\n")
    slower = check(tuning, line, expect=1).stdout
    assert slower.startswith("Failed: your command is 0.50x") and "--workers 1" in slower
    check(tuning, "--threshold 60 " + line)
    refusal = check(tuning, "partune-check/check.db -- bash train.sh", expect=2).stderr
    assert "would replace its baseline" in refusal
    tuning.partune.run("report", "partune-check/check.db", "-o", "baseline.json")
    check(tuning, line)


def test_a_step_time_is_held_against_the_same_work(tuning):
    tuning.run("--vary batch_size=32,64 --metric step_time -- python3 train.py --batch_size 32")
    larger = check(tuning, "sweep/tune.db -- python3 train.py --batch_size 64").stdout
    assert "1.61x as fast" in larger and "--against winner" in larger
    check(tuning, "sweep/tune.db --against winner -- python3 train.py --batch_size 32", expect=1)


def test_a_sweep_of_a_tuner_file_has_only_a_winner_to_check_against(sweep):
    sweep.configure(task_limit=1)
    sweep.run()
    command = ["--", "torchrun", "--nproc_per_node", 2, "train.py", "--mp", 2, "--mbs", 1]
    assert "--against winner" in sweep.partune.run("check", "tuner.db", *command, expect=2).stderr
    passed = sweep.partune.run("check", "tuner.db", "--against", "winner", *command).stdout
    assert "1.00x as fast as the winner" in passed
