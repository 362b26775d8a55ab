"""Sweeps whose trials mislead: the winner is right, or partune says what it cannot know."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from browser import chromium  # noqa: F401
from support import wait_until

SCRIPT = """\
import json, os, sys, time
m = int(sys.argv[sys.argv.index("--mbs") + 1])
with open("count", "a") as count:
    count.write("x")
trial = os.path.getsize("count")
for s in range(1, {steps} + 1):
    time.sleep({step_s})
    extra, line = "loss: 2.5", None
{body}
    print(f"step {{s}} {{extra}} ips: {{v + s % 3}}" if line is None else line, flush=True)
"""
STEP_TIME = {"name": "step_time", "OptimizationDirection": "Minimize"}


@pytest.fixture
def job(sweep):
    """Sets up a sweep over the micro batch m. The body sets v, or the whole line, for step s."""

    def set_up(body, steps=40, step_s=0, **keys):
        sweep.flags = ["--nproc_per_node", 1]
        sweep.configure(**{"micro_batch_size": [1, 2], "search_algo": "guided", **keys})
        sweep.partune.write("train.py", SCRIPT.format(steps=steps, step_s=step_s,
                                                      body=textwrap.indent(body, "    ")))
        return sweep

    return set_up


def winner(sweep):
    return sweep.report()["best"]["config"]["micro_batch_size"]


@pytest.mark.parametrize("speed", ["1100 / (3 if s % 5 == 0 else 1)", "(600, 1100, 1600)[s % 3]"])
def test_slow_steps_are_part_of_the_speed(job, speed):
    sweep = job(f"v = 1000 if m == 1 else {speed}")
    assert "arning" not in sweep.run().stdout
    assert winner(sweep) == 1


@pytest.mark.parametrize("slow", [1, 2])
def test_a_level_warm_up_is_sat_out_whichever_candidate_has_it(job, slow):
    sweep = job(f"v = 1000 if m != {slow} else 800 if s <= 20 else 1200", steps=60, step_s=0.08)
    sweep.run()
    assert winner(sweep) == slow
    assert sweep.report()["best"]["score"] == pytest.approx(1201, abs=1)


def test_a_slow_first_trial_is_measured_again_and_the_report_says_so(job):
    sweep = job("if trial == 1: open('first', 'w').write(str(m))\n"
                "v = 1080 * (0.85 if trial == 1 else 1) if m == int(open('first').read()) "
                "else 1000 - 10 * m", micro_batch_size=[1, 2, 4])
    assert "the cluster's speed changed" in sweep.run().stdout
    assert winner(sweep) == int((sweep.folder / "first").read_text())


def test_an_interval_says_when_its_noise_is_assumed(job):
    sweep = job("v = 1000 - 40 * m", search_algo="grid")
    assert "assumed to be 3%" in sweep.run().stdout
    assert sweep.report()["best"]["noise"]["is_assumed"]
    sweep = job("v = 1000 - 40 * m", search_algo={"name": "grid", "run_off": True})
    assert "runs differed by about" in sweep.run().stdout
    assert not sweep.report()["best"]["margin"]["tie"]


def test_a_declared_average_is_undone_also_when_verifying(job):
    metric = {"name": "ips", "OptimizationDirection": "Maximize", "average": "since_start"}
    sweep = job("line = f'step {s} ips: {1000 * m * s / (s + 8 * m ** 3):.4f}'", metric_cfg=metric)
    sweep.run()
    assert (winner(sweep), sweep.report()["best"]["score"]) == (2, pytest.approx(2000, rel=0.01))
    assert "Verified" in sweep.partune.run("reproduce", "tuner.db", "--verify").stdout
    job("v = 1", metric_cfg={**metric, "average": True})
    assert "since_start" in sweep.run(expect=2).stderr


def test_steps_of_unlike_data_are_not_compared_even_from_a_saved_report(job):
    sweep = job("if m == 2 and s > 15: break\nv = (1000 if m == 1 else 900) / (1 + s / 40)",
                search_algo="grid")
    sweep.run()
    assert winner(sweep) == 1
    sweep.partune.run("report", "tuner.db", "-o", "saved.json")
    compared = sweep.partune.run("compare", "saved.json", "tuner.db").stdout
    assert "mbs2" not in compared.split("\n\n")[0]


def test_a_rival_that_was_still_catching_up_is_named(job):
    sweep = job("v = 1000 if m == 1 else 1300 if s > 22 or s % 3 == 0 else 300", search_algo="grid")
    said = sweep.run().stdout
    assert winner(sweep) == 2 or "in its later steps dp1 mp1 pp1 mbs2 was" in said


def test_other_load_is_recorded_and_widens_the_interval(job):
    sweep = job("start = time.perf_counter()\nwhile time.process_time() < 0.04 * s / m: pass\n"
                "v = 100 / (time.perf_counter() - start + 1e-6)", search_algo="grid")
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    hog = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        said = sweep.run().stdout
    finally:
        hog.kill()
        hog.wait()
        os.sched_setaffinity(0, before)
    assert "other processes kept" in said and "quieter time" in said
    report = sweep.report()
    assert all(trial["delay_share"] > 0.3 < trial["other_cores"] for trial in report["trials"])
    margin = report["best"]["margin"]
    assert 1 + margin["low"] < 0.7 * (1 + margin["lead"])


WRONG_LOSS = "v = 1000 + 50 * m\nextra = f'loss: {{({}) if m == 4 else 11 * 0.97 ** s}}'"


@pytest.mark.parametrize("loss, words", [("0.0", "is zero"), ("11", "does not fall"),
                                         ("5.5 * 0.97 ** s", "is far from")])
def test_a_candidate_with_a_wrong_loss_cannot_win(job, loss, words):
    sweep = job(WRONG_LOSS.format(loss), micro_batch_size=[1, 2, 4], search_algo="grid")
    said = sweep.run().stdout
    assert f"mbs4 is faster but cannot win: its loss {words}" in said and "check_loss" in said
    assert winner(sweep) == 2
    assert "Loss at the same steps" in sweep.partune.run("report", "tuner.db").stdout

    sweep.partune.run("report", "tuner.db", "-o", "saved.json")
    compared = sweep.partune.run("compare", "saved.json", "tuner.db").stdout
    assert "mbs4" not in compared.split("\n\n")[0]
    sweep.partune.run("import", "tuner_history.csv", "-o", "imported.db")
    assert sweep.partune.run("report", "imported.db").stdout.startswith("Winner: dp1 mp1 pp1 mbs2")
    job(WRONG_LOSS.format(loss), micro_batch_size=[1, 2, 4], search_algo="grid", check_loss=False)
    sweep.run()
    assert winner(sweep) == 4


def test_a_plan_does_not_offer_what_the_sweep_rejected(job):
    sweep = job(WRONG_LOSS.format("11"), step_s=0.02, micro_batch_size=[1, 2, 4],
                search_algo="grid")
    sweep.run()
    rows = sweep.partune.json("plan", "tuner.json", "--nproc_per_node", 1, "--measured", "tuner.db",
                              "--json")["candidates"]
    assert [(row["config"]["micro_batch_size"], row["rank"], row["setback"])
            for row in rows if "setback" in row] == [(4, 3, "failed")]


def test_the_page_draws_the_loss_in_question(job, chromium):  # noqa: F811
    sweep = job(WRONG_LOSS.format("11"), micro_batch_size=[1, 2, 4], search_algo="grid")
    sweep.run()
    sweep.partune.run("report", "tuner.db", "-o", "report.html")
    chromium.open(sweep.folder / "report.html")
    curves = chromium.evaluate(
        "Chart.getChart('losses').data.datasets.map((each) => [each.label, each.data.length])")
    assert curves == [["dp1 mp1 pp1 mbs4", 40], ["dp1 mp1 pp1 mbs2", 40]]


def test_creeping_memory_is_projected_over_the_planned_training(job):
    body = "v = 1000 + 60 * m\nextra += f' peak_memory_mib: {70000 + 4 * s if m == 2 else 30000}'"
    sweep = job(body, max_mem_usage="80GiB")
    assert "would fill the device at step 2,980" in sweep.run().stdout
    assert winner(sweep) == 1
    job(body, max_mem_usage="80GiB", search_algo={"planned_steps": 2000}).run()
    assert winner(sweep) == 2


def test_a_series_that_no_trial_logs_earns_a_warning(job):
    sweep = job("v = 1000\nextra += ' MFU: 3'", task_limit=1, metric_cfg={
        "name": "ips", "OptimizationDirection": "Maximize", "series": ["MFU", "mfuu", "loss"]})
    said = sweep.run().stderr
    assert 'no trial has logged "mfuu"' in said and said.count("no trial has logged") == 1


def test_the_curves_are_recorded(job):
    sweep = job("v = 1000\nextra += f' grad_norm: 0.5 mfu: {s} max_memory_reserved: 2 GiB'",
                steps=9, task_limit=1,
                metric_cfg={"name": "ips", "OptimizationDirection": "Maximize", "series": ["mfu"]})
    sweep.run()
    assert sweep.query("SELECT name, count(*), max(value) FROM series GROUP BY name") == \
        [("grad_norm", 9, 0.5), ("loss", 9, 2.5), ("memory_reserved_mib", 9, 2048), ("mfu", 9, 9),
         ("relative_step_time", 9, pytest.approx(1, abs=0.01))]


def test_step_times_of_unlike_work_are_refused_until_the_file_says_what_a_step_is(job):
    body = "line = f'step {s} step_time: {0.6 + 0.4 * m}'"
    sweep = job(body, micro_batch_size=[1, 2, 4], metric_cfg=STEP_TIME)
    assert "metric_cfg.step" in sweep.run(expect=1).stderr
    measured = len(sweep.report()["trials"])
    for unit, best in (("micro_batch", 4), ("global_batch", 1)):
        job(body, micro_batch_size=[1, 2, 4], metric_cfg={**STEP_TIME, "step": unit}).run()
        assert winner(sweep) == best
    assert all(trial["counts"] for trial in sweep.report()["trials"][:measured])


def test_steps_are_known_to_be_micro_batches_by_their_total(job):
    sweep = job("line = f'step {s}/{4000 // m} step_time: {0.6 + 0.4 * m}'", metric_cfg=STEP_TIME)
    assert "counts micro batches" in sweep.run().stdout
    assert (winner(sweep), sweep.report()["best"]["score"]) == (2, pytest.approx(1.4 * 8))


def test_steps_are_known_to_be_micro_batches_by_a_fixed_accumulation(job):
    sweep = job("line = f'step {s} step_time: {0.6 + 0.4 * m}'", metric_cfg=STEP_TIME)
    sweep.script_args = ["--gradient_accumulation_steps", 4]
    assert "the global batch differs" in sweep.run().stderr
    assert winner(sweep) == 2


def test_without_a_metric_the_step_lines_are_timed(job):
    sweep = job("time.sleep(0.15 / m ** 2)\nline = f'step {s}'", steps=16, metric_cfg=None,
                search_algo="grid", run_cmd={"micro_batch_size": ["--mbs", ""],
                                             "gradient_accumulation_steps": ["--acc", ""]})
    assert "seconds per step" in sweep.run().stdout
    assert winner(sweep) == 2
    assert sweep.report()["best"]["score"] >= 0.03


@pytest.mark.parametrize("name, path, mode", [
    ("m.jsonl", "'m.jsonl'", "'a'"), ("m.jsonl", "'m.jsonl'", "'w' if s == 1 else 'a'"),
    ("{output_dir}/*.jsonl", "os.environ['PARTUNE_OUTPUT_DIR'] + '/a.jsonl'", "'a'"),
    ("{trial_dir}/a.jsonl", "os.environ['PARTUNE_OUTPUT_DIR'] + '/a.jsonl'", "'a'")])
def test_the_metric_is_read_from_a_file_that_the_trial_writes(job, name, path, mode):
    sweep = job(f"with open({path}, {mode}) as file:\n"
                "    print(json.dumps({'step': s, 'ips': 100 * (3 - m)}), file=file)\nline = ''",
                steps=9, search_algo="grid",
                metric_cfg={"name": "ips", "OptimizationDirection": "Maximize", "file": name})
    sweep.partune.write("m.jsonl", json.dumps({"step": 1, "ips": 9999}) + "\n")
    sweep.run()
    samples = sweep.query("SELECT count(*), min(value), max(value) FROM samples GROUP BY trial_id")
    assert samples == [(9, 200, 200), (9, 100, 100)]
    assert "Verified" in sweep.partune.run("reproduce", "tuner.db", "--verify").stdout


def test_a_metric_file_that_is_never_written_is_named(job):
    metric = {"name": "speed", "OptimizationDirection": "Maximize"}
    sweep = job("v = 1", metric_cfg={**metric, "file": "m.jsonl"})
    assert "the file that metric_cfg.file names" in sweep.run(expect=1).stderr
    job("v = 1", metric_cfg={**metric, "file": "{outdir}/m.jsonl"})
    assert "{output_dir}" in sweep.run(expect=2).stderr


def test_raising_min_steps_runs_the_shorter_trials_again(job):
    body = "v = 1000 if m == 1 else 500 if s <= 25 else 1500"
    sweep = job(body, step_s=0.08, search_algo="grid")
    sweep.run()
    assert winner(sweep) == 1
    job(body, step_s=0.08, search_algo="grid", min_steps=35).run()
    assert winner(sweep) == 2


def test_settings_that_are_never_echoed(job):
    echo = {"batch": {"regex": r"batch (\d+)", "expr": "mbs"},
            "degree": {"regex": r"degree (\d+)", "expr": "mp"}}
    sweep = job("v = 1000 * m", echo=echo)
    assert '"echo": null' in sweep.run(expect=1).stderr
    job("v = 1000 * m\nprint('batch', m)", echo=echo)
    assert "Warning    no log showed the value of degree," in sweep.run().stdout


def test_a_rival_that_was_lost_is_named(job):
    sweep = job("v = 1000 * m\nif m == 2: raise RuntimeError("
                "'unable to write to file </torch_4_2_3>: No space left on device (28)')")
    assert "mbs2 ended in error (shm_full)" in sweep.run().stdout
    assert winner(sweep) == 1


def test_a_trial_that_reached_its_limit_in_the_warm_up_gets_a_longer_one(job):
    sweep = job("v = 1000 * m / (9 if s == 1 else 1)\nif m == 2 and s == 2: time.sleep(4)",
                search_algo="grid", max_time_per_task=3)
    sweep.run()
    assert [trial["purpose"] for trial in sweep.report()["trials"]] == ["search", "search", "retry"]
    assert winner(sweep) == 2


WAITS_ONCE = ("v = 1000 * m\nif trial == 2 and s == 5:\n"
              "    open('pid', 'w').write(str(os.getpid()))\n"
              "    while not os.path.exists('go'): time.sleep(0.02)")


def await_worker(sweep):
    pid = sweep.folder / "pid"
    return int(wait_until(lambda: pid.exists() and pid.read_text(), "the second trial waits"))


def test_a_killed_keeper_costs_no_candidate(job):
    sweep = job(WAITS_ONCE, search_algo="grid")
    process = sweep.start()
    keeper = int(Path(f"/proc/{await_worker(sweep)}/stat").read_text().split()[3])
    os.kill(keeper, signal.SIGKILL)
    assert "keeper_killed" in process.communicate()[1]
    assert winner(sweep) == 2


def test_a_suspended_job_is_no_hang(job):
    sweep = job(WAITS_ONCE, search_algo="grid", second_try=False, max_time_per_task=8)
    process = sweep.start()
    worker = await_worker(sweep)
    for pid in (process.pid, worker):
        os.kill(pid, signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):  # for longer than a hang takes
        process.wait(11)
    for pid in (process.pid, worker):
        os.kill(pid, signal.SIGCONT)
    sweep.partune.write("go", "")
    process.communicate()
    assert [(trial["outcome"], trial["steps"]) for trial in sweep.report()["trials"]] == \
        2 * [("ok", 40)]


def test_a_verification_starts_the_workers_with_the_torchrun_flags_of_the_sweep(job):
    sweep = job("v = 1000 * m\nassert sys.argv[1] == '--local_rank=0'\n"
                "assert os.environ['ROLE_NAME'] == 'fit'")
    sweep.flags += ["--pass_local_rank", "--role", "fit"]
    sweep.run()
    assert "Verified" in sweep.partune.run("reproduce", "tuner.db", "--verify").stdout
