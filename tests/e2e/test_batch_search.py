"""gbs, and sweeps whose trials differ in batch."""

import csv
import json

import pytest

from sweeps import TUNER, layout
from test_nodes import make_nodes  # noqa: F401

RUN_CMD = {**TUNER["run_cmd"], "global_batch_size": ["--batch", ""]}
AUTO = {"model_cfg": {"global_batch_size": "auto", "num_layers": 4}, "run_cmd": RUN_CMD}
DEGREES = {"mp_degree": "auto", "pp_degree": "auto", "sharding_degree": "auto"}
STEP_TIME = {"name": "step_time", "OptimizationDirection": "Minimize"}
TOO_LARGE = {"when": {"mbs": 16}, "do": "oom", "rank": 0}


def ran(node):
    runs = [run for run in node.records("settings") if run["env"]["LOCAL_RANK"] == "0"]
    return [tuple(run["settings"][key] for key in ("mp", "mbs", "batch")) for run in runs]


# On 2 workers the ladder stands on mp 2, since the file allows no pipeline.
LADDER = [(2, 1, 1), (2, 2, 2), (2, 4, 4), (2, 8, 8), (2, 16, 16)]
MAIN = [(2, 1, 8), (2, 2, 8), (2, 4, 8), (1, 1, 8), (1, 2, 8), (1, 4, 8)]


@pytest.fixture
def auto(sweep):
    sweep.configure(**AUTO)
    sweep.behave(TOO_LARGE)
    return sweep


@pytest.mark.parametrize("keys", [
    AUTO,
    {"model_cfg": {"num_layers": 4}, "run_cmd": RUN_CMD, "task_limit": 1},
    {"search_algo": {"name": "gbs"}, "run_cmd": RUN_CMD, "task_limit": 1},
])
def test_d3_the_batch_is_found_and_then_the_layout(auto, keys):
    auto.configure(**keys)
    result = auto.run()
    assert ran(auto)[:5] == LADDER
    assert {batch for _, _, batch in ran(auto)[5:]} == {8}
    assert "The global batch is 8" in result.stderr and "Winner" in result.stdout
    assert auto.query("SELECT DISTINCT global_batch_size FROM trials") == [(8,)]
    rows = csv.DictReader((auto.folder / "tuner_gbs_history.csv").open())
    assert sorted(int(row["global_batch_size"]) for row in rows) == [1, 2, 4, 8, 16]


def test_d3_the_batch_counts_the_sharding_degree(auto):
    auto.flags = ["--nproc_per_node", 8]
    auto.configure(**AUTO, **DEGREES)
    env = json.loads(auto.run("--dry_run").stdout)["workers"][0]["env"]
    names = ("SHARDING_DEGREE", "PP_DEGREE", "GLOBAL_BATCH_SIZE", "GRADIENT_ACCUMULATION_STEPS")
    assert [env["PARTUNE_" + name] for name in names] == ["2", "2", "4", "2"]


@pytest.mark.parametrize("nodes, keys, degrees", [
    (1, {}, (2, 2, 2)), (2, {}, (2, 2, 4)), (4, {}, (2, 4, 4)),
    (1, {"model_cfg": {"num_layers": 3}, "mp_degree": 1}, (8, 1, 1)),
])
def test_plan_shows_the_ladder_on_the_most_even_layout_allowed(auto, nodes, keys, degrees):
    auto.configure(**{**AUTO, **DEGREES, "enable_pp_prune": False, **keys})
    configs = [each["config"] for each in
               auto.partune.json("plan", "tuner.json", "--nnodes", nodes, "--json")["candidates"]]
    assert [config["micro_batch_size"] for config in configs] == [2 ** n for n in range(10)]
    assert {(each["sharding_degree"], each["mp_degree"], each["pp_degree"])
            for each in configs} == {degrees}
    assert "to be found" in auto.partune.run("plan", "tuner.json").stdout


def test_both_phases_resume(auto):
    auto.behave({"when": {"trial": 3}, "do": "wait"}, TOO_LARGE)
    process = auto.start()
    auto.await_waiting()
    process.terminate()
    assert process.wait() == 143
    auto.run()
    auto.run()
    assert ran(auto) == LADDER[:3] + LADDER[2:] + MAIN
    auto.run("--fresh")
    assert ran(auto)[-11:] == LADDER + MAIN


def test_without_a_batch_that_works_no_layout_is_tried(auto):
    auto.behave({"do": "oom", "rank": 0})
    assert "gbs found no batch" in auto.run(expect=1).stderr
    assert ran(auto) == LADDER[:1]


def test_a_file_edited_in_place_is_read_clean_by_the_main_sweep(auto):
    original = auto.partune.write("args.json", {"mp": 1}).read_text()
    auto.script_args = ["args.json"]
    run_cmd = {key: ["args.json", flag[2:]] for key, (flag, _) in RUN_CMD.items()}
    auto.configure(**{**AUTO, "run_cmd": run_cmd}, edit_in_place=True)
    auto.run()
    auto.run()
    assert ran(auto) == LADDER + MAIN
    assert (auto.folder / "args.json").read_text() == original


def test_d3_every_node_takes_on_the_batch_found(make_nodes):  # noqa: F811
    nodes = make_nodes()
    nodes.configure(**AUTO, run_best=True)
    nodes[1].behave({**TOO_LARGE, "rank": 1})
    nodes.run()
    assert ran(nodes[1]) == LADDER + MAIN + [(1, 4, 8)]
    assert ran(nodes[0])[-7:] == ran(nodes[1])[-7:]
    nodes.run()  # the follower now starts from the final run
    assert ran(nodes[1])[len(LADDER + MAIN):] == 2 * [(1, 4, 8)]


def test_a_step_time_is_ranked_for_equal_work_and_recorded_as_measured(auto):
    auto.configure(**AUTO, metric_cfg=STEP_TIME, task_limit=1)
    auto.run()
    report = auto.partune.json("report", "tuner_gbs.db", "--format", "json")
    assert [trial["score"] for trial in report["trials"][1:4]] == pytest.approx([1, 2 ** 0.5, 2])
    assert layout(report["best"]) == (2, 8)  # the longest step, but with the most samples
    assert "scaled to a batch" in report["notes"]["scaled"]
    best = next(csv.DictReader((auto.folder / "tuner_gbs_history.csv").open()))
    assert (best["global_batch_size"], best["step_time"]) == ("8", "2.0")


@pytest.mark.parametrize("metric, score", [(STEP_TIME, 8), (TUNER["metric_cfg"], 4)])
def test_trials_from_before_a_change_of_batch_compete_fairly(sweep, metric, score):
    def configure(batch, **keys):
        sweep.configure(run_cmd=RUN_CMD, metric_cfg=metric, **keys,
                        model_cfg={"global_batch_size": batch, "num_layers": 4, "seq_length": 10})
    configure(8, task_limit=3)
    sweep.run()
    configure(32)
    sweep.run("--allow_changes")
    best = sweep.report()["best"]
    assert (layout(best), best["score"]) == ((1, 4), pytest.approx(score))
    assert ("scaled" in sweep.report()["notes"]) == (metric is STEP_TIME)


def test_an_imported_history_with_several_batches(partune):
    partune.write("history.csv", "mp_degree,dp_degree,global_batch_size,step_time\n"
                                 "1,4,32,2.0\n2,2,32,3.0\n4,1,8,1.0\n")
    partune.run("import", "history.csv", "-o", "a.db", "--direction", "minimize")
    report = partune.json("report", "a.db", "--format", "json")
    assert (report["best"]["config"]["mp_degree"], report["best"]["score"]) == (1, 2)
