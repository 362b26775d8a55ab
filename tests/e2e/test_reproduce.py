"""`partune reproduce`: the same job again, from the database alone."""

import json
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from support import DEADLINE_S, ROOT, is_alive, wait_until

AWKWARD = "it's $(touch x) `y` \\n \"*\"\n\x1b[31m é\n"
IN_FILE = {"mp_degree": ["args.json", "mp"], "micro_batch_size": ["args.json", "mbs"],
           "run_best_stage": {"final": ["args.json", "steps", 9]}}


def reproduce(sweep, *flags, **options):
    return sweep.partune.run("reproduce", "tuner.db", *flags, **options)


def run_script(sweep, *flags, expect=0):
    script = reproduce(sweep, "--print", *flags).stdout
    assert "\x1b" not in script
    path = sweep.partune.write("again.sh", script)
    result = subprocess.run(["sh", path], cwd="/", env=sweep.partune.environment(),
                            capture_output=True, text=True, errors="replace")
    assert result.returncode == expect, result.stderr
    return result


def forget_all_but_the_database(sweep):
    for path in sweep.folder.iterdir():
        if path.name not in ("tuner.db", "train.py"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def tuned(sweep):
    """Trial 2 won. Its settings are in an edited file, an unedited one and a flag."""
    sweep.configure(run_cmd=IN_FILE, task_limit=2)
    sweep.partune.write("args.json", {"output_dir": "out", "note": AWKWARD, "run_name": "out"})
    sweep.partune.write("conf/more.json", {"lr": 3})
    sweep.script_args = ["args.json", "conf/more.json", "--tag", AWKWARD]
    sweep.run(env={"NCCL_ALGO": AWKWARD})
    forget_all_but_the_database(sweep)
    return sweep


FINAL = {"mp": 2, "pp": 1, "mbs": 2, "steps": 9, "lr": 3, "output_dir": "out", "run_name": "out",
         "note": AWKWARD, "tag": AWKWARD}


@pytest.mark.parametrize("launch", [reproduce, run_script])
def test_runs_the_winner_although_every_file_has_changed_or_gone(tuned, launch):
    tuned.partune.write("conf/more.json", {"lr": 7})
    launch(tuned)
    for rank in (0, 1):
        worker, = tuned.launches(rank)
        assert worker["settings"] == FINAL
        assert (worker["env"]["NCCL_ALGO"], worker["env"]["WORLD_SIZE"]) == (AWKWARD, "2")
    assert json.loads((tuned.folder / "conf" / "more.json").read_text()) == {"lr": 7}
    assert not (tuned.folder / "args.json").exists() and not (tuned.folder / "x").exists()

    assert "is not empty" in launch(tuned, expect=2).stderr
    launch(tuned, "--overwrite")
    launch(tuned, "--output_dir", "second", "--trial", 1)
    assert tuned.launches()[-1]["settings"] == {**FINAL, "mbs": 1,
                                                "output_dir": str(tuned.folder / "second")}
    assert len(tuned.launches()) == 3


def test_lists_drift_first(tuned):
    assert "No drift" in reproduce(tuned, "--dry_run").stderr
    with (tuned.folder / "train.py").open("a") as script:
        script.write("# changed\n")
    tuned.partune.write(".git/HEAD", "0123abc\n")
    tuned.partune.write("bin/python3", "#!/bin/sh\ntouch ran\n").chmod(0o755)
    drift = reproduce(tuned, "--dry_run", "--keep_env",
                      env={"NCCL_ALGO": "Tree", "PATH": f"{tuned.folder}/bin"}).stderr
    for line in ("script checksum: ", "git commit: (none) -> 0123abc", "interpreter: /usr/bin/",
                 "-> Tree"):
        assert line in drift
    assert not tuned.launches() and not (tuned.folder / "ran").exists()


def test_drift_of_the_gpus(sweep):
    tool = (ROOT / "tests" / "launcher" / "stand_in" / "nvidia-smi").read_text()
    sweep.partune.write("bin/nvidia-smi", tool).chmod(0o755)
    env = {"PATH": f"{sweep.folder}/bin:/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "0,1",
           "STAND_IN_GPUS": str(sweep.partune.write("gpus.json", {"cards": 2, "processes": []}))}
    sweep.configure(task_limit=1)
    sweep.run(env=env)
    assert "No drift" in reproduce(sweep, "--dry_run", env=env).stderr
    sweep.partune.write("bin/nvidia-smi", tool.replace("550.54", "570.1").replace("-in GPU", " X"))
    drift = reproduce(sweep, "--dry_run", env=env).stderr
    assert "GPU driver: 550.54 -> 570.1" in drift and "GPU model: Stand-in GPU -> Stand X" in drift


def test_a_moved_project(tuned):
    tuned.partune.write("moved/train.py", (tuned.folder / "train.py").read_text())
    (tuned.folder / "train.py").unlink()
    assert "no script train.py" in reproduce(tuned, expect=2).stderr
    reproduce(tuned, "--working_dir", "moved")
    assert (tuned.folder / "moved" / "out" / "rank1").is_file()


def test_exports_the_argument_files(tuned):
    command = reproduce(tuned, "--export_args", "final").stdout
    assert f"train.py {tuned.folder}/final/args.json {tuned.folder}/final/more.json" in command
    exported = json.loads((tuned.folder / "final" / "args.json").read_text())
    assert (exported["mbs"], exported["steps"], exported["output_dir"]) == (2, 9, "out")
    assert "differs" in reproduce(tuned, "--export_args", "final", "--trial", 1, expect=2).stderr
    assert not tuned.launches()


def test_a_stored_path_cannot_lead_an_export_astray(tuned):
    with closing(sqlite3.connect(tuned.folder / "tuner.db")) as database, database:
        database.execute("UPDATE launch_files SET path = '../x.json', original = '../x.json'")
        database.execute("UPDATE run_facts SET name = '../../' || name "
                         "WHERE kind = 'argument_file'")
    before = set(tuned.folder.parent.glob("*.json"))
    reproduce(tuned, "--export_args", "a/b")
    assert set(tuned.folder.parent.glob("*.json")) == before
    assert set(tuned.folder.rglob("*.json")) == set((tuned.folder / "a" / "b").rglob("*.json"))


def test_verify(tuned):
    database = (tuned.folder / "tuner.db").read_bytes()
    assert reproduce(tuned, "--verify").stdout.startswith("Verified: 707.1")
    settings = tuned.launches()[-1]["settings"]
    assert settings["steps"] == 8 and settings["output_dir"].startswith("out/Job2_verify_1")

    script = tuned.folder / "train.py"
    script.write_text(script.read_text().replace("speed = 1000", "speed = 900"))
    assert "-10.0% is outside" in reproduce(tuned, "--verify", expect=1).stdout
    reproduce(tuned, "--verify", "--tolerance", 12)
    script.write_text(script.read_text().replace("speed = 900", "speed = 1500"))
    assert "+50.0% is better" in reproduce(tuned, "--verify").stdout
    tuned.behave({"do": "crash"})
    assert "shapes do not match" in reproduce(tuned, "--verify", expect=1).stdout
    assert (tuned.folder / "tuner.db").read_bytes() == database


def test_verify_stops_a_job_that_goes_on(sweep):
    sweep.configure(task_limit=1, max_time_per_task=8, warmup_time=8)
    sweep.run()
    sweep.behave({"do": "complain_when_stopped"})
    assert "Verified" in reproduce(sweep, "--verify").stdout
    assert not any(map(is_alive, sweep.await_waiting()))


def test_verify_fails_a_job_that_hangs(sweep):
    sweep.configure(task_limit=1)
    sweep.run()
    script = sweep.folder / "train.py"
    script.write_text("import time\nfor step in range(1, 5):\n"
                      "    print(f'step {step} | ips: 500')\ntime.sleep(3600)")
    assert "the outcome is hang" in reproduce(sweep, "--verify", expect=1).stdout


def test_verify_sits_out_the_warm_up_that_the_sweep_saw(sweep):
    script = ("import sys, time\nfor step in range(1, 41):\n    time.sleep({})\n"
              "    print(f'step {{step}} | ips: {{100 if step <= 15 else 500}}')")
    sweep.configure(task_limit=1)
    sweep.partune.write("train.py", script.format(0))
    sweep.run()
    sweep.partune.write("train.py", script.format(0.2))
    assert reproduce(sweep, "--verify").stdout.startswith("Verified: 500")


def test_verify_checks_the_settings_that_the_job_echoes(sweep):
    sweep.configure(task_limit=1, echo={"micro batch": {"regex": r"uses (\d+)", "expr": "mbs"}})
    script = sweep.folder / "train.py"
    script.write_text("print('uses 1')\n" + script.read_text())
    sweep.run()
    reproduce(sweep, "--verify")
    script.write_text(script.read_text().replace("uses 1", "uses 8"))
    assert "micro batch should be 1" in reproduce(sweep, "--verify", expect=1).stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_verification_leaves_no_process(tuned, ending):
    tuned.behave({"do": "wait"})
    process = tuned.partune.start("reproduce", "tuner.db", "--verify")
    workers = tuned.await_waiting()
    process.send_signal(ending)
    assert process.wait() in (128 + ending, -ending)
    wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")


def test_passes_on_the_exit_code_and_refuses_bad_requests(tuned):
    tuned.behave({"do": "crash"})
    reproduce(tuned, expect=1)
    for flags, message in [(["--trial", 9], "no such trial"),
                           (["--print", "--verify"], "choose one"),
                           (["--tolerance", 3], "needs --verify"),
                           (["--nproc_per_node", 3], "ran on 1 x 2")]:
        assert message in reproduce(tuned, *flags, expect=2).stderr
    tuned.partune.write("h.csv", "mp_degree,ips\n1,5\n")
    tuned.partune.run("import", "h.csv")
    assert "holds no command" in tuned.partune.run("reproduce", "h.db", expect=2).stderr


def test_a_file_edited_in_place_is_restored(sweep):
    sweep.configure(run_cmd=IN_FILE, task_limit=1, edit_in_place=True)
    sweep.partune.write("args.json", {"lr": 1})
    sweep.script_args = ["args.json"]
    sweep.run()
    sweep.partune.write("args.json", '{"lr": 2}')
    reproduce(sweep)
    assert sweep.launches()[-1]["argv"] == ["args.json"]
    assert sweep.launches()[-1]["settings"]["lr"] == 1
    assert (sweep.folder / "args.json").read_text() == '{"lr": 2}'


def test_a_module_with_one_process_for_the_node(sweep):
    sweep.configure(task_limit=1)
    sweep.partune.run("launch", "--devices", "1,2", "--per_node", "--auto_tuner_json", "tuner.json",
                      "-m", "train", env={"CUDA_VISIBLE_DEVICES": "0,1,2"})
    for env, devices in (({}, "1,2"), ({"CUDA_VISIBLE_DEVICES": "4,5"}, "4,5")):
        reproduce(sweep, env=env)
        assert sweep.launches()[-1]["env"]["CUDA_VISIBLE_DEVICES"] == devices
    assert len(sweep.launches()) == 3 and not sweep.launches(1)


@pytest.mark.parametrize("launch", [reproduce, run_script])
def test_simulated_nodes(sweep, launch):
    sweep.configure(task_limit=1)
    sweep.flags = ["--simulate_nodes", 2, "--nproc_per_node", 1]
    sweep.script_args = ["--output_dir", "out"]
    sweep.run()
    launch(sweep, "--output_dir", "new")
    for node in (0, 1):
        assert (sweep.folder / "new" / f"node_{node}" / f"rank{node}").is_file()


def test_several_nodes(sweep):
    def on_both_nodes(command, *words):
        with socket.create_server(("127.0.0.1", 0)) as free:
            master = f"127.0.0.1:{free.getsockname()[1]}"
        nodes = [sweep.partune.start(command, "--master", master, "--rank", rank,
                                     "--host", "127.0.0.1", *words) for rank in (0, 1)]
        outputs = [node.communicate(timeout=DEADLINE_S) for node in nodes]
        assert [node.returncode for node in nodes] == [0, 0], outputs
        return [stdout for stdout, _ in outputs]

    def output_dirs():
        return [sweep.launches(rank)[-1]["settings"]["output_dir"] for rank in (0, 1)]

    sweep.configure(task_limit=1, run_cmd=IN_FILE)
    sweep.partune.write("args.json", {"output_dir": "out"})
    sweep.flags = ["--nnodes", 2, "--nproc_per_node", 1]
    sweep.script_args = ["args.json"]
    on_both_nodes(*sweep.command())
    forget_all_but_the_database(sweep)
    assert "on every node" in reproduce(sweep, expect=2).stderr

    on_both_nodes("reproduce", "tuner.db")
    assert output_dirs() == ["out", "out"]
    assert sweep.launches(1)[-1]["env"]["GROUP_RANK"] == "1"
    first, last = on_both_nodes("reproduce", "tuner.db", "--verify")
    assert "No worker of this node" in first and last.startswith("Verified")
    assert [folder[-7:] for folder in output_dirs()] == ["/node_0", "/node_1"]
