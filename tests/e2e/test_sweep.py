"""A sweep on one machine, from tuner file to winner."""

import csv
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from support import is_alive
from sweeps import GRID, TUNER, layout


def test_finds_the_winner_and_writes_every_file(sweep):
    result = sweep.run()
    report = sweep.report()
    assert sweep.launched() == GRID
    assert layout(report["best"]) == (1, 4)
    assert report["best"]["score"] == pytest.approx(2000)
    assert report["best"]["command"][-4:] == ["--mp", "1", "--mbs", "4"]
    assert [trial["peak_memory_mib"] for trial in report["trials"]][:2] == [500, 1000]
    assert all(Path(trial["log_dir"], "workerlog.1").is_file() for trial in report["trials"])
    assert Path(report["trials"][0]["log_dir"]).name.startswith("Job1_GBS16_DP1_MP2_PP1_")
    assert json.loads((sweep.folder / "tuner_best.json").read_text()) == report["best"]

    assert "Winner: dp2 mp1 pp1 mbs4" in result.stdout
    assert "41.4% ahead" in result.stdout
    assert len(re.findall(r"^Trial \d", result.stderr, re.MULTILINE)) == 6
    assert "\x1b" not in result.stderr
    assert not (sweep.folder / "best_cfg").exists()

    rows = list(csv.DictReader((sweep.folder / "tuner_history.csv").open()))
    assert [row["job_id"] for row in rows[:2]] == ["6", "5"]
    assert [rows[0][key] for key in ("ips", "max_mem_usage", "acc_steps")] == \
        ["2000.0", "4000", "2"]
    assert sweep.query("SELECT count(*) FROM samples WHERE trial_id = 1") == [(8,)]


def test_launches_the_winner_as_paddle_does(sweep):
    stages = {"search_stage": {"a": ["--steps", "6"]}, "run_best_stage": {"a": ["--final", "1"]}}
    sweep.configure(run_best=True, run_cmd={**TUNER["run_cmd"], **stages})
    sweep.run()
    *trials, final = sweep.launches()
    assert all(trial["settings"]["steps"] == 6 for trial in trials)
    assert final["argv"] == ["--mp", "1", "--mbs", "4", "--final", "1"]
    assert (sweep.folder / "best_cfg" / "workerlog.0").is_file()
    log = (sweep.folder / "tuner_auto_tuner.log").read_text()
    assert re.search(r' - auto_tuner - INFO - Launch best cfg: \{.*"max_mem_usage": 4000, ', log)
    assert "Launch 6 tasks by auto tuner" in log
    assert "Auto Tuner Schedule: [6/6], Pruned nums 0" in log


def test_passes_on_the_exit_code_of_the_final_run(sweep):
    sweep.configure(run_best=True, task_limit=1)
    sweep.behave({"when": {"trial": 2}, "do": "crash"})
    assert "Winner" in sweep.run(expect=1).stdout


def test_d17_minimises_however_that_is_spelt(sweep):
    sweep.configure(metric_cfg={"name": "ips", "OptimizationDirection": "minimise"})
    sweep.run()
    assert layout(sweep.report()["best"]) == (2, 1)


def test_an_oom_prunes_larger_batches(sweep):
    sweep.behave({"when": {"mp": 1, "mbs": 2}, "do": "oom", "rank": 0})
    sweep.run()
    report = sweep.report()
    assert (report["trials"][-1]["outcome"], report["trials"][-1]["rank"]) == ("oom", 0)
    assert [(layout(each), each["rule"]) for each in report["pruned"]] == [((1, 4), "H2b")]
    assert (sweep.folder / "tuner_history.csv").read_text().endswith(",,OOM,['Out of memory']\n")
    assert "has been pruned that" in (sweep.folder / "tuner_auto_tuner.log").read_text()


def test_d13_only_a_clean_run_can_win(sweep):
    sweep.behave({"when": {"mp": 1, "mbs": 4}, "do": "crash", "rank": 1},
                 {"when": {"mp": 1, "mbs": 2}, "do": "nan"})
    sweep.run()
    assert sweep.outcomes()[-2:] == [((1, 2), "nan"), ((1, 4), "error")]
    assert "the shapes do not match" in sweep.report()["trials"][-1]["evidence"]
    assert sweep.report()["best"]["score"] == pytest.approx(1000)


def test_buffer_rules_out_the_fastest(sweep):
    sweep.configure(max_mem_usage=4500, buffer=500)
    sweep.run()
    assert layout(sweep.report()["best"]) == (1, 2)


def test_reaching_the_time_limit_with_samples_is_ok(sweep):
    sweep.configure(task_limit=1, max_time_per_task=5, early_stop=False, hang_detection=False)
    sweep.behave({"do": "complain_when_stopped"})
    sweep.run()
    trial = sweep.report()["trials"][0]
    assert (trial["outcome"], trial["score"]) == ("ok", pytest.approx(500))
    assert trial["duration_s"] >= 5


def test_hanging_after_completion_is_ok(sweep):
    sweep.configure(task_limit=1, max_time_per_task=5)
    sweep.behave({"do": "linger"})
    sweep.run()
    assert sweep.outcomes() == [((2, 1), "ok")]


def test_a_comm_error_is_retried_twice_and_prunes_nothing(sweep):
    sweep.behave({"when": {"mp": 2, "mbs": 2}, "do": "port_taken", "rank": 1})
    sweep.run()
    trials = sweep.report()["trials"]
    assert [trial["outcome"] for trial in trials] == ["ok"] + 3 * ["comm_error"] + 4 * ["ok"]
    assert [trial["purpose"] for trial in trials[1:4]] == ["search", "retry", "retry"]
    assert len({trial["log_dir"] for trial in trials}) == len(trials)


def test_stops_at_an_import_error_and_goes_on_once_it_is_fixed(sweep):
    sweep.behave({"do": "bad_import"})
    assert "No module named" in sweep.run(expect=1).stderr.split("partune: error:")[1]
    assert len(sweep.outcomes()) == 3
    sweep.behave()
    sweep.run()
    assert sorted(sweep.outcomes()[3:]) == [(each, "ok") for each in sorted(GRID)]


def test_a_misspelt_metric_lists_the_names_seen(sweep):
    sweep.configure(metric_cfg={"name": "isp", "OptimizationDirection": "Maximize"})
    assert re.search(r'"isp".*names seen were: .*ips', sweep.run(expect=1).stderr)
    assert len(sweep.outcomes()) == 3
    sweep.configure()
    sweep.run()


def test_an_error_shared_by_the_first_candidates_alone_stops_nothing(sweep):
    sweep.behave({"when": {"mp": 2}, "do": "crash"})
    sweep.run()
    assert len(sweep.outcomes()) == 6
    assert layout(sweep.report()["best"]) == (1, 4)


def test_the_check_for_a_general_failure_goes_to_the_far_end(sweep):
    sweep.configure(mp_degree=[1], micro_batch_size=[1, 2, 4, 8], schedule_mode="performance")
    sweep.behave(*({"when": {"mbs": mbs}, "do": "crash"} for mbs in (2, 4, 8)))
    sweep.run()
    assert [each for each, _ in sweep.outcomes()] == [(1, 8), (1, 4), (1, 1), (1, 2)]


def test_keep_going_tries_every_candidate(sweep):
    sweep.behave({"do": "crash"})
    sweep.run("--keep_going", expect=1)
    assert sweep.outcomes() == [(each, "error") for each in GRID]


def test_a_crash_behind_a_pipe_cannot_win(sweep):
    sweep.script = sweep.partune.write("train.sh", 'python3 train.py "$@" 2>&1 | tee -a log').name
    sweep.behave({"when": {"mp": 1, "mbs": 4}, "do": "crash"})
    sweep.run()
    assert sweep.outcomes()[-2:] == [((1, 2), "ok"), ((1, 4), "error")]


def test_a_winner_with_few_samples_is_flagged(sweep):
    sweep.script_args = ["--steps", "3"]
    sweep.configure(task_limit=1)
    assert "fewer than 5 steps" in sweep.run().stdout
    assert sweep.report()["best"]["flags"] == ["few_samples"]


def test_fails_when_nothing_fits(sweep):
    sweep.behave({"do": "oom"})
    assert "no trial succeeded" in sweep.run(expect=1).stderr
    assert sweep.report()["best"] is None


def test_every_candidate_left_by_a_limit_says_so(sweep):
    sweep.configure(task_limit=2)
    sweep.run()
    assert [(layout(each), each["rule"]) for each in sweep.report()["pruned"]] == \
        [(each, "task_limit") for each in GRID[2:]]


def test_candidates_that_the_script_cannot_tell_apart_run_once(sweep):
    sweep.configure(run_cmd={"mp_degree": ["--mp", ""]})
    result = sweep.run()
    assert "micro_batch_size" in result.stderr
    assert len(sweep.launched()) == 2
    text = sweep.partune.run("report", "tuner.db").stdout
    assert re.search("not applied.*micro_batch_size", text)
    assert {each["rule"] for each in sweep.report()["pruned"]} == {"same_command"}


def test_trials_get_copies_and_their_own_output_on_each_simulated_node(sweep):
    original = '{"output_dir": "out",\n  "lr": 3e-05}'
    sweep.partune.write("args.json", original)
    sweep.flags += ["--simulate_nodes", 2]
    sweep.script_args = ["./args.json"]
    sweep.configure(run_best=True, task_limit=2, run_cmd={
        "mp_degree": ["args.json", "mp"], "micro_batch_size": ["args.json", "mbs"]})
    sweep.run()
    assert (sweep.folder / "args.json").read_text() == original
    names = [Path(trial["log_dir"]).name for trial in sweep.report()["trials"]]
    assert [run["settings"]["output_dir"] for run in sweep.launches(rank=2)] == \
        [f"out/{name}/node_1" for name in names] + ["out/node_1"]
    assert all("3e-05" in content for content, in sweep.query("SELECT content FROM launch_files"))


def test_keeps_the_environment_that_matters_and_no_secret(sweep):
    sweep.configure(task_limit=1)
    secrets = {"HF_TOKEN": "s3cret-1", "NCCL_API_KEY": "s3cret-2", "DS_URL": "http://a:s3cret@b/"}
    sweep.run(env={"NCCL_ALGO": "Ring", **secrets})
    assert ("NCCL_ALGO", "Ring") in sweep.query("SELECT name, value FROM run_facts")
    assert b"s3cret" not in (sweep.folder / "tuner.db").read_bytes()


def test_d8_leaves_no_process_and_touches_no_other(sweep):
    sweep.behave({"when": {"trial": 1}, "do": "daemon"}, {"when": {"trial": 2}, "do": "wait"})
    with subprocess.Popen(["sleep", "3600"]) as bystander:
        try:
            process = sweep.start("--stop_grace", 0.2)
            sweep.await_waiting()
            assert [is_alive(each["child"]) for each in sweep.records("child")] == [False, False]
            process.terminate()
            process.wait()
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_shows_a_progress_bar_on_a_terminal(sweep):
    sweep.configure(task_limit=3)
    ours, theirs = pty.openpty()
    sweep.run(stderr=theirs)
    os.set_blocking(ours, False)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"\r\x1b\[K\[#+-+\] 1/3, about .* left", shown)


def test_a_dry_run_shows_the_first_trial_and_writes_nothing(sweep):
    before = set(sweep.folder.iterdir())
    workers = json.loads(sweep.run("--dry_run").stdout)["workers"]
    assert [worker["argv"][-4:] for worker in workers] == 2 * [["--mp", "2", "--mbs", "1"]]
    assert set(sweep.folder.iterdir()) == before


@pytest.mark.parametrize("flags, words", [
    (["--search_algo", "gird"], "grid"),
    (["--warm_start", "absent.db"], "absent.db"),
    (["--retry", "7"], "--retry 7"),
    (["--sweep_dir", "train.py/below"], "--sweep_dir"),
])
def test_bad_flags_are_refused_before_any_trial(sweep, flags, words):
    assert words in sweep.run(*flags, expect=2).stderr
    assert sweep.launched() == []
