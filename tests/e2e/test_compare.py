"""`partune compare`, on sweeps that ran and on imported ones."""

import shutil

import pytest

from sweeps import TUNER

HEADER = "job_id,mp_degree,dp_degree,micro_batch_size,global_batch_size,exec_time,{},max_mem_usage"


def record(partune, name, scores, metric="samples_per_second"):
    """Imports a sweep with these scores by (mp, mbs); None is out of memory."""
    lines = [f"{job},{mp},{8 // mp},{mbs},64,60,{f'{score},900' if score else ',OOM'}"
             for job, ((mp, mbs), score) in enumerate(scores.items(), 1)]
    partune.write(f"{name}.csv", "\n".join([HEADER.format(metric), *lines]))
    partune.run("import", f"{name}.csv")
    return f"{name}.db"


def contrast(partune, *words):
    only, = partune.json("compare", *words, "--format", "json")["comparisons"]
    return only


@pytest.fixture
def pair(partune):
    return (record(partune, "old", {(1, 2): 100, (1, 1): 80, (2, 1): 50, (2, 4): None}),
            record(partune, "new", {(2, 4): 90, (1, 1): 80.4, (2, 1): 40, (1, 2): None}))


def test_a_report_and_a_history_stand_for_their_database(partune, pair):
    partune.run("report", "old.db", "-o", "old.json")
    expected = contrast(partune, *pair)
    assert contrast(partune, "old.json", "new.csv") == {**expected, "sweep": "new.csv"}
    partune.run("report", "old.db", "--top", 1, "-o", "part.json")
    assert "only some" in partune.run("compare", "part.json", "new.db", expect=2).stderr
    partune.write("other.json", {"a": 1})
    assert "is not a report" in partune.run("compare", "other.json", "new.db", expect=2).stderr
    refusal = partune.run("compare", "old.json", "new.db", "-o", "old.json", expect=2).stderr
    assert "overwrite" in refusal


def test_regressions(partune, pair):
    assert "-10.0%" in partune.run("compare", *pair, "--fail_on_regression", 5, expect=1).stderr
    partune.run("compare", *pair, "--fail-on-regression", 15)
    partune.run("compare", *reversed(pair), "--fail_on_regression", 0)
    lost = record(partune, "lost", {(1, 1): None})
    assert "no winner" in partune.run("compare", "old.db", lost, "--fail_on_regression", 50,
                                      expect=1).stderr
    quick, slow = (record(partune, name, {(1, 1): time}, "step_time")
                   for name, time in (("quick", 1), ("slow", 2)))
    partune.run("compare", quick, slow, "--fail_on_regression", 5, expect=1)
    partune.run("compare", slow, quick, "--fail_on_regression", 5)


def test_unlike_metrics(partune, pair):
    other = record(partune, "other", {(1, 1): 200, (1, 2): None}, "ips")
    assert "no scores are compared" in partune.run("compare", "old.db", other).stderr
    found = contrast(partune, "old.db", other)
    assert (found["winner_change"], found["matched"], len(found["newly_fail"])) == (None, [], 1)
    partune.run("compare", "old.db", other, "--fail_on_regression", 5, expect=2)
    assert contrast(partune, "old.db", other, "--same_metric")["winner_change"]["fraction"] == 1
    timed = record(partune, "timed", {(1, 1): 2}, "step_time")
    assert not contrast(partune, "old.db", timed, "--same_metric")["same_metric"]


def test_a_batch_folder_and_what_differs(sweep):
    sweep.configure(task_limit=1)
    sweep.run("--sweep_dir", "batch/n2", env={"NCCL_ALGO": "Ring"})
    sweep.configure(task_limit=1, model_cfg={**TUNER["model_cfg"], "num_layers": 8})
    sweep.run("--sweep_dir", "batch/n10", "--nproc_per_node", 4, env={"NCCL_ALGO": "Tree"})
    shutil.copy(sweep.folder / "batch/n2/tuner.db", sweep.folder / "batch/n2/tuner.archived-1.db")

    found = contrast(sweep.partune, "batch")
    assert found["sweep"] == "n10"
    assert {(each["name"], each["baseline"], each["value"]) for each in found["differences"]} == {
        ("gpus_per_node", "2", "4"), ("model_cfg.num_layers", "4", "8"),
        ("NCCL_ALGO", "Ring", "Tree")}
    assert "another model" in found["warnings"][0] and found["scaling_efficiency"] is None
    assert "two sweeps" in sweep.partune.run("compare", "batch/n2", expect=2).stderr


@pytest.mark.parametrize("rule, verdict, failure", [
    ({"when": {"mp": 1, "mbs": 4}, "do": "peer_gone"}, "worse", "comm_error"),
    ({"do": "crash"}, "no winner: gave up", "error"),
    ({"do": "oom"}, "no winner: all out of memory", "oom")])
def test_every_kind_of_new_failure_is_listed(sweep, partune, rule, verdict, failure):
    sweep.run()
    partune.run("report", "tuner.db", "-o", "before.json")
    sweep.behave(rule)
    sweep.run("--fresh", expect=None)
    found = contrast(partune, "before.json", "tuner.db")
    assert found["verdict"] == verdict
    assert {flip["failure"] for flip in found["newly_fail"]} == {failure}
    for form in ("text", "csv", "html"):
        assert verdict in partune.run("compare", "before.json", "tuner.db", "--format", form).stdout


def test_argument_files_differ_by_their_keys(sweep, partune):
    def run_with(rate, token):
        partune.write("args.json", {"optimizer": {"lr": rate}, "hub_token": token, "mbs": 1})
        partune.write("job.toml", f"[training]\nwarmup = {rate}  # steps\nseed = 1\n")
        sweep.run("--fresh")

    sweep.script_args = ["args.json", "job.toml"]
    sweep.configure(task_limit=1)
    run_with(1, "first-secret")
    partune.run("report", "tuner.db", "-o", "before.json")
    run_with(2, "second-secret")
    differences = contrast(partune, "before.json", "tuner.db")["differences"]
    assert [tuple(each.values()) for each in differences] \
        == [("file", "args.json: optimizer.lr", "1", "2"),
            ("file", "job.toml: training.warmup", "1", "2")]
    assert "secret" not in (partune.folder / "before.json").read_text()


def test_step_times_of_a_plain_script_are_compared_only_for_known_work(partune):
    partune.write("job.py", "import sys\n"
                  "batch = int(dict(zip(sys.argv, sys.argv[1:]))['--batch_size'])\n"
                  "for step in range(9):\n    print(f'step {step} step_time: {1 + batch / 16}')\n")

    def tuned(vary, batch):
        folder = f"{vary[0]}{batch}"
        partune.run("tune", "--sweep_dir", folder, "--metric", "step_time", "--vary", vary, "--",
                    "python3", "job.py", "--batch_size", batch, "--workers", 1)
        return f"{folder}/tune.db"

    found = contrast(partune, tuned("batch_size=16,64", 16), tuned("batch_size=16,64", 64))
    assert found["winner_change"]["fraction"] == pytest.approx(0)
    unlike = (tuned("workers=1,2", 16), tuned("workers=1,2", 64))
    assert contrast(partune, *unlike)["verdict"] == "steps may differ in work"
    assert "batch_size: 16 -> 64" in \
        partune.run("compare", *unlike, "--fail_on_regression", 3, expect=2).stderr
