"""Launches, sweeps and batches under a real Slurm."""

import importlib.util
import json
import shlex
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from namespaces import Etcd
from skips import Source, need
from slurm import kill, launchers_on, processes_on
from support import BINARY, ROOT, is_alive, wait_until
from sweeps import GRID
from test_nodes import assert_only_trial_3_was_lost

TWO_NODES = ["--nodes=2", "--ntasks-per-node=1"]
HEARTBEAT_TIMEOUT_S = 4
QUICK_LOSS = ["--heartbeat_timeout", HEARTBEAT_TIMEOUT_S]


@pytest.fixture
def sweep(sweep):
    sweep.flags = []
    return sweep


def srun(sweep, *flags):
    return ["srun", *TWO_NODES, BINARY, *sweep.command(*flags)]


def submit(slurm, sweep, *flags, options=()):
    sweep.partune.write("job.sh", f"#!/bin/sh\n{shlex.join(map(str, srun(sweep, *flags)))}\n")
    return slurm.run(sweep.partune, "sbatch", "--parsable", "--output=job.log",
                     "--open-mode=append",
                     *TWO_NODES, *options, "job.sh").stdout.strip()


def wait_in_trial_3(sweep):
    sweep.behave({"when": {"trial": 3}, "do": "wait"})


def node_of(slurm, sweep, rank):
    return slurm.nodes[sweep.launches(rank)[-1]["env"]["SLURMD_NODENAME"]]


def job_log(sweep):
    return (sweep.folder / "job.log").read_text()


def test_srun_needs_no_cluster_flags_and_steps_keep_apart(slurm, sweep):
    step = f"srun --overlap {shlex.quote(str(BINARY))} launch --log_dir log$RANDOM train.py"
    sweep.behave({"do": "wait_for_go"})
    job = slurm.start(sweep.partune, "salloc", "--nodes=4", "bash", "-c",
                      f"{step} & {step} && wait $!")
    wait_until(lambda: len(sweep.records("settings")) == 8, "both steps run")
    sweep.partune.write("go", "")
    assert job.wait(120) == 0, job.stderr.read()
    seen = [run["env"] for run in sweep.records("settings")]
    assert {(env["RANK"], env["SLURMD_NODENAME"], env["WORLD_SIZE"],
             env["MASTER_ADDR"]) for env in seen} == \
        {(str(rank), f"n{rank + 1}", "4", slurm.nodes["n1"].address) for rank in range(4)}
    assert len({env["MASTER_PORT"] for env in seen}) == 2
    assert len({path.name.rsplit(".", 2)[0] for path in sweep.folder.glob("log*/slurm-*.log")
                if ".gpu." not in path.name}) == 2


def test_several_tasks_a_node_make_one_launcher(slurm, sweep):
    result = slurm.run(sweep.partune, "srun", "--nodes=2", "--ntasks-per-node=2", BINARY, "launch",
                       "train.py")
    assert sorted(run["rank"] for run in sweep.records("settings")) == [0, 1, 2, 3]
    assert "--ntasks-per-node=1" in result.stderr


@pytest.mark.parametrize("allocate",
                         [["salloc"], ["sbatch", "--wait", "--output=job.log", "--wrap"]])
def test_without_srun_the_job_runs_on_one_node_and_says_so(slurm, sweep, allocate):
    words = [str(BINARY), "launch", "train.py"]
    command = [shlex.join(words)] if "--wrap" in allocate else words
    result = slurm.run(sweep.partune, allocate[0], "--nodes=2", *allocate[1:], *command)
    assert "without srun" in (job_log(sweep) if "--wrap" in allocate else result.stderr)
    assert [run["env"]["WORLD_SIZE"] for run in sweep.records("settings")] == ["1"]


def test_the_demo_trainer_is_tuned_across_two_nodes(slurm, partune):
    need(importlib.util.find_spec("torch"), "python3-torch", Source.DEBIAN)
    example = ROOT / "configs" / "examples" / "gpt"
    tuner = json.loads((example / "tuner.json").read_text())
    tuner.update(task_limit=2, run_best=False, max_time_per_task=240, max_search_time=600,
                 micro_batch_size=[2], use_recompute=[True], search_algo={"name": "grid"})
    tuner["run_cmd"]["search_stage"] = {"max_steps": ["--max_steps", "4"]}
    partune.write("tuner.json", tuner)
    slurm.run(partune, "srun", *TWO_NODES, BINARY, "launch", "--auto_tuner_json", "tuner.json",
              example / "train.py")
    report = partune.json("report", "tuner.db", "--format", "json")
    assert [trial["outcome"] for trial in report["trials"]] == ["ok", "ok"]
    assert report["best"]["score"] > 0
    degrees = [value
               for name,
               value in report["best"]["config"].items() if name in ("dp_degree",
                                                                     "mp_degree", "pp_degree",
                                                                     "sharding_degree")]
    assert sorted(degrees) == [1, 1, 1, 2]


def test_no_trial_starts_that_the_allocation_would_cut_off(slurm, sweep):
    soon = {"SLURM_JOB_END_TIME": str(int(time.time()) + 5)}
    assert "the allocation ends in" in slurm.run(sweep.partune, *srun(sweep), env=soon,
                                                 expect=1).stderr
    assert sweep.launches() == []

    # This Slurm sets no such variable, so squeue is asked. A trial on record took an hour.
    sweep.configure(task_limit=1)
    slurm.run(sweep.partune, *srun(sweep))
    sweep.configure()
    with closing(sqlite3.connect(sweep.folder / "tuner.db")) as database, database:
        database.execute("UPDATE results SET duration_s = 3600")
    short, long = ([*srun(sweep)[:1], f"--time={minutes}", *srun(sweep)[1:]] for minutes in (10,
                                                                                             100))
    assert "the allocation ends in" in slurm.run(sweep.partune, *short, expect=1).stderr
    assert sweep.launched() == GRID[:1]
    slurm.run(sweep.partune, *long)
    assert sweep.launched() == GRID


@pytest.mark.parametrize("command", ["scancel {}", "scancel --signal=USR1 {}",
                                     "scontrol update JobId={} EndTime=now+1"])
def test_a_signal_or_the_time_limit_costs_only_the_running_trial(slurm, sweep, command):
    sweep.configure(hang_detection=False)  # Slurm looks at time limits only every 30 s
    wait_in_trial_3(sweep)
    job = submit(slurm, sweep)
    workers = sweep.await_waiting()
    slurm.ask(*command.format(job).split())
    slurm.await_idle()
    assert not any(map(is_alive, workers))
    assert ("DUE TO TIME LIMIT" in job_log(sweep)) == ("EndTime" in command)
    assert sweep.partune.json("status", "tuner.db",
                              "--json")["state"] == "interrupted", job_log(sweep)
    slurm.run(sweep.partune, *srun(sweep))
    assert_only_trial_3_was_lost(sweep)


def test_a_requeued_job_resumes_although_it_says_fresh(slurm, sweep):
    sweep.configure(task_limit=1)
    sweep.run("--nproc_per_node", 2)
    (sweep.folder / "runs.jsonl").unlink()
    sweep.configure()
    wait_in_trial_3(sweep)
    job = submit(slurm, sweep, "--fresh")
    sweep.await_waiting()
    slurm.ask("scontrol", "requeue", job)
    slurm.release(job)
    slurm.await_idle()
    assert_only_trial_3_was_lost(sweep)
    assert len(list(sweep.folder.glob("tuner.archived-*.db"))) == 1


@pytest.mark.parametrize("rank", [1, 0])
def test_a_job_whose_node_dies_goes_on_elsewhere(slurm, sweep, rank):
    wait_in_trial_3(sweep)
    job = submit(slurm, sweep, *QUICK_LOSS)
    workers = sweep.await_waiting()
    dead = node_of(slurm, sweep, rank)
    slurm.power_off(dead)
    try:
        slurm.release(job)
        wait_until(lambda: not slurm.queue(), "the job has ended")
    finally:
        slurm.boot(dead)
        slurm.ask("scontrol", "update", f"NodeName={dead.name}", "State=RESUME")
    assert not any(map(is_alive, workers))
    assert dead not in (node_of(slurm, sweep, 0), node_of(slurm, sweep, 1))
    assert_only_trial_3_was_lost(sweep)


@pytest.fixture(params=["http", "etcd"])
def store(request, slurm, tmp_path):
    """The flags that choose where the nodes meet."""
    if request.param == "http":
        yield QUICK_LOSS
        return
    server = Etcd(tmp_path, slurm.network.hub)
    yield [*QUICK_LOSS, "--master", server.url]
    server.stop()


@pytest.mark.parametrize("rank", [1, 0])
@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_a_sweep_resumes_after_a_killed_launcher_or_a_cut_link(slurm, sweep, store, fault, rank):
    wait_in_trial_3(sweep)
    step = slurm.start(sweep.partune, *srun(sweep, *store, "--node_wait", 1))
    workers = sweep.await_waiting()
    victim = node_of(slurm, sweep, rank)
    try:
        if fault == "kill":
            kill(launchers_on(victim))
        else:
            slurm.network.cut(victim)
        wait_until(lambda: not any(map(launchers_on, slurm.nodes.values())), "all have given up")
        wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")
    finally:
        slurm.network.mend(victim)
    assert step.wait(120) != 0
    slurm.run(sweep.partune, *srun(sweep, *store))
    assert_only_trial_3_was_lost(sweep)


@pytest.mark.parametrize("rank", [1, 0])
def test_a_link_that_is_mended_in_time_costs_one_trial(slurm, sweep, store, rank):
    wait_in_trial_3(sweep)
    step = slurm.start(sweep.partune, *srun(sweep, *store))
    workers = sweep.await_waiting()
    victim = node_of(slurm, sweep, rank)
    slurm.network.cut(victim)
    try:
        wait_until(lambda: not all(map(is_alive, workers)), "the loss is noticed")
        time.sleep(HEARTBEAT_TIMEOUT_S + 1)  # the length of the outage
    finally:
        slurm.network.mend(victim)
    messages = step.communicate(timeout=120)[1]
    assert step.returncode == 0, messages
    assert not any(map(is_alive, workers))
    assert_only_trial_3_was_lost(sweep)


def write_batch(sweep, **keys):
    sweep.configure(task_limit=2)
    sweep.partune.write("batch.json",
                        {"tuner": "tuner.json", "command": "train.py --tag {{name}}", **keys})


def states(slurm, sweep):
    status = json.loads(slurm.run(sweep.partune, BINARY, "status", "batch.json", "--json").stdout)
    return [each["state"] for each in status["sweeps"]]


def test_a_batch_keeps_to_its_cap_submits_nothing_twice_and_can_be_cancelled(slurm, sweep):
    write_batch(sweep, slurm={"partition": "main", "time": "1:00:00", "max_jobs": 2},
                launch={"nproc_per_node": 2},
                variations=[{"name": name} for name in "abcd"])
    sweep.behave({"when": {"mbs": 2}, "do": "wait"})
    batch = [sweep.partune, BINARY, "batch", "batch.json"]
    slurm.run(*batch)
    workers = sweep.await_waiting(4)
    assert states(slurm, sweep) == ["running", "running", "queued", "queued"]
    jobs = slurm.queue()
    assert "Submitted" not in slurm.run(*batch).stderr
    assert slurm.queue() == jobs

    slurm.run(*batch, "--cancel")
    assert (slurm.queue(), states(slurm, sweep)) == ({}, 4 * ["cancelled"])
    assert not any(map(is_alive, workers))

    sweep.behave()
    assert "4 of 4 sweeps finished" in slurm.run(*batch, "--wait").stdout
    ran = [run["settings"] for run in sweep.launches()]
    assert [each["mbs"] for each in ran if each["tag"] == "a"] == [1, 2, 2]
    assert "Submitted" not in slurm.run(*batch).stderr


def test_a_batchs_scripts_keep_text_as_text_and_tokens_private(slurm, sweep):
    odd = "it's \"$(touch hit)\" #1 \\ %j"
    write_batch(sweep, folder="o'dd $HOME \"%j\" #",
                command=["train.py", "--tag", "{{name}}", "--odd", odd], nodes=2,
                env={"ODD": odd}, slurm={"comment": odd},
                variations=[{"name": "one"}, {"name": "no place", "slurm": {"partition": "none"}},
                            {"name": "two"}])
    sweep.behave({"do": "wait_for_go"})
    result = slurm.run(sweep.partune, BINARY, "batch", "batch.json", expect=1)
    assert "no place was not submitted" in result.stderr and "partition" in result.stderr
    wait_until(lambda: len(sweep.records("settings")) == 4, "both jobs run")
    assert slurm.ask("squeue", "-h", "-o", "%k").splitlines() == 2 * [odd]
    runs = sweep.records("settings")
    assert {(run["settings"]["odd"], run["env"]["ODD"]) for run in runs} == {(odd, odd)}
    tokens = {run["env"]["PARTUNE_TOKEN"] for run in runs}
    assert len(tokens) == 2 and min(map(len, tokens)) >= 32
    public = [words for node in slurm.nodes.values() for words in processes_on(node).values()]

    sweep.partune.write("go", "")
    slurm.await_idle()
    assert states(slurm, sweep) == ["finished", "failed", "finished"]
    folder = sweep.folder / "o'dd $HOME \"%j\" #"
    assert "Searching" in (folder / "one" / "job.log").read_text()
    public += [path.read_text(errors="replace") for path in folder.rglob("*")
               if path.is_file() and path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)]
    assert not [text for text in public for token in tokens if token in text]
    assert not (sweep.folder / "hit").exists()


def test_a_batch_of_commands_tunes_each_on_its_nodes(slurm, sweep):
    sweep.partune.write("batch.json", {
        "command": "torchrun --nproc_per_node 1 train.py --mbs 1", "matrix": {"nodes": [1, 2]},
        "tune": {"vary": "mbs=1,4", "metric": "ips", "task_limit": 2}, "slurm": {"max_jobs": 1}})
    result = slurm.run(sweep.partune, BINARY, "batch", "batch.json", "--wait")
    assert result.stdout.count(" 2.00x ") == 2
    assert [run["env"]["WORLD_SIZE"] for run in sweep.launches()] == ["1", "1", "2", "2"]


def test_a_batch_inside_an_allocation_runs_its_sweeps_as_steps(slurm, sweep):
    write_batch(sweep, matrix={"nodes": [1, 2]})
    result = slurm.run(sweep.partune, "salloc", "--nodes=2", BINARY, "batch", "batch.json")
    assert "2 of 2 sweeps finished" in result.stdout
    assert [run["env"]["WORLD_SIZE"] for run in sweep.launches()] == ["1", "1", "2", "2"]
