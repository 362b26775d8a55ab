"""What a report says of unfinished sweeps, of losers and of candidates that were not run."""

import csv
import io
import re

import pytest

from sweeps import TUNER, layout

MODEL = {"global_batch_size": 16, "num_layers": 4, "hidden_size": 1024, "num_attention_heads": 16,
         "vocab_size": 32000, "seq_length": 1024}


def report(sweep, form, *flags):
    return sweep.partune.run("report", "tuner.db", "--format", form, *flags).stdout


def csv_rows(sweep, *flags):
    return list(csv.DictReader(io.StringIO(report(sweep, "csv", *flags))))


def test_a_running_sweep_differs_from_a_killed_one(sweep):
    sweep.behave({"when": {"trial": 4}, "do": "wait"})
    process = sweep.start()
    sweep.await_waiting()
    for form in ("text", "md"):
        text = report(sweep, form)
        assert text.index("This sweep is still running") < text.index("Best so far: ")
        assert re.search(r"written on \d{4}-.* Trial 4 had been running for", text)
        assert "Winner" not in text and "Failed or not ranked" not in text
    live = sweep.report()
    assert (live["state"], live["trials"][3]["outcome"]) == ("running", "running")
    assert live["written"] and live["trials"][3]["duration_s"] > 0
    row, = csv_rows(sweep, "--where", "outcome=running")
    assert (row["id"], row["sweep_state"]) == ("4", "running")
    sweep.partune.write("live.json", live)
    assert "it is still running" in sweep.partune.run("compare", "tuner.db", "live.json").stdout
    for names in (["tuner.db"], ["tuner.db", "tuner.db.lock"]):
        for name in names:
            sweep.partune.write("copy/" + name, (sweep.folder / name).read_bytes())
        copied = sweep.partune.run("report", "copy/tuner.db").stdout
        assert copied.startswith("This sweep had not finished when its record was copied")

    process.kill()
    process.wait()
    assert report(sweep, "text").startswith("This sweep was killed before it finished")
    assert sweep.report()["trials"][3]["outcome"] == "interrupted"


def test_during_the_first_trial_nothing_has_failed(sweep):
    sweep.behave({"do": "wait"})
    sweep.start()
    sweep.await_waiting()
    assert "No trial has finished yet." in report(sweep, "text")


def test_a_limit_is_announced_until_it_is_raised(sweep):
    notice = "stopped early because of task_limit, with 4 candidates untried"
    sweep.configure(task_limit=2)
    assert notice in sweep.run().stdout
    for form in ("text", "md", "html", "json"):
        assert notice in report(sweep, form)
    assert notice in sweep.partune.run("status", "tuner.db").stdout
    assert csv_rows(sweep)[0]["sweep_ending"] == "task_limit (2) was reached"
    sweep.configure(task_limit=6)
    assert "stopped early" not in sweep.run().stdout


def test_every_rule_has_its_reason_and_every_candidate_can_be_found(sweep):
    sweep.configure(task_limit=2, sharding_stage=[1, 2], use_recompute=[False],
                    recompute_granularity=["full", "core_attn"])
    sweep.run()
    rules = sweep.report()["rules"]
    assert {"S9", "S10", "task_limit"} <= set(rules)
    assert all(len(rule["reason"].split()) > 3 for rule in rules.values())
    assert rules["S9"]["reason"] in report(sweep, "text")
    unreached = csv_rows(sweep, "--not_run", "--where", "rule=task_limit")
    assert len(unreached) == rules["task_limit"]["count"] == 4
    assert re.search(r"was not run\n(.*\n)+ +dp2 mp1 pp1 mbs4 +task_limit",
                     report(sweep, "text", "--where", "mbs=4"))


def test_the_copied_command_keeps_its_trial_when_the_sweep_goes_on(sweep):
    sweep.configure(task_limit=2)
    sweep.run()
    words = sweep.report()["best"]["reproduce_command"].split()[1:]
    sweep.configure()
    sweep.run()
    sweep.partune.run(*words, cwd="/")
    assert sweep.launched()[-1] == (2, 2) != layout(sweep.report()["best"])
    sweep.configure(mp_degree=1)
    sweep.run("--fresh")
    assert "is now another configuration" in sweep.partune.run(*words, expect=2).stderr


def test_a_faster_candidate_that_leaves_no_buffer_is_named(sweep):
    sweep.configure(max_mem_usage=4500, buffer=1000)
    line = "dp2 mp1 pp1 mbs4 scored 41.4% better, but it used 4000 MiB"
    assert line in sweep.run().stdout and line in report(sweep, "html")
    best = sweep.report()["best"]
    assert best["faster_losers"][0].startswith(line) and best["runner_up"]["score"] < best["score"]
    assert "buffer" in next(row for row in csv_rows(sweep) if row["id"] == "6")["remarks"]


def test_a_crash_on_a_repeat_is_not_blamed_on_memory(sweep):
    sweep.configure(search_algo={"name": "grid", "run_off": True})
    sweep.behave({"when": {"trial": 6}, "do": "train"},
                 {"when": {"mp": 1, "mbs": 4}, "do": "crash"})
    assert re.search(r"mbs4 scored 41.4% better, but it ended in error when it was run again "
                     r"\(trial \d+\)", sweep.run().stdout)


def test_dp_estimation_names_its_target(sweep):
    sweep.configure(search_algo={"name": "dp_estimation", "estimated_num_gpus": 16},
                    micro_batch_size=1)
    sweep.run()
    for form in ("text", "md", "html"):
        assert "Layouts for 16 GPUs" in report(sweep, form)
        assert "On the target, this one becomes dp16 mp1" in report(sweep, form)
    found = sweep.report()
    assert (found["sweep"]["target_gpus"], found["best"]["user_command"]) == (16, None)
    assert {trial["estimates"]["estimated_dp_degree"] for trial in found["trials"]} == {8, 16}

    sweep.partune.run("report", "tuner.db", "-o", "estimate.json")
    sweep.configure(micro_batch_size=1)
    sweep.run("--fresh")
    compared = sweep.partune.run("compare", "tuner.db", "estimate.json").stdout
    assert "another kind of sweep" in compared


def test_the_estimated_split_adds_up_to_what_was_measured(sweep):
    sweep.script_args = ["--mp", 2, "--pp", 1, "--mbs", 1]
    sweep.configure(model_cfg=MODEL, pp_degree="auto",
                    baseline={"mp_degree": 2, "micro_batch_size": 1},
                    run_cmd={**TUNER["run_cmd"], "pp_degree": ["--pp", ""]},
                    metric_cfg={"name": "samples/s", "regex": r"ips: ([\d.]+)",
                                "OptimizationDirection": "Maximize"})
    sweep.run()
    split = sweep.report()["estimated_split"]
    totals = {role: (sum(each["step_s"].values()), sum(each["memory_mib"].values()))
              for role, each in split.items()}
    assert totals["winner"] == pytest.approx((16 / 2000, 4000), rel=1e-3)
    assert totals["baseline"] == pytest.approx((16 / 500, 500), rel=1e-3)
    assert totals["runner_up"][0] == pytest.approx(16 / 1414.2, rel=1e-3)
    assert split["winner"]["step_s"]["bubble"] == 0 < split["baseline"]["step_s"]["communication"]
    for form in ("text", "md", "html"):
        assert "Where the time and memory go (an estimate)" in report(sweep, form)


def test_the_page_does_not_grow_with_the_candidates_not_run(sweep):
    def size_with(count):
        sweep.configure(custom_search_dim={"k": list(range(1000, 1000 + count))}, task_limit=1,
                        run_cmd={**TUNER["run_cmd"], "k": ["--k", ""]})
        sweep.run("--fresh")
        assert sweep.partune.json("status", "tuner.db", "--json")["pruned"] == 6 * count - 1
        return len(report(sweep, "html"))

    assert size_with(3000) < 1.01 * size_with(300)
    assert "k=3999" in report(sweep, "html", "--where", "k=3999")
