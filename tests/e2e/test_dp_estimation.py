"""dp_estimation: single replicas on a small cluster stand for the layouts of a large one."""

import csv
import json
import re

import pytest

from sweeps import TUNER
from test_nodes import make_nodes  # noqa: F401

CONVERSION = {"step_time": "step_time", "comm_bw": [100, 12.5], "model_size_b": 7.9, "amp": True,
              "need_unify": True}
OVERLAP = {"sharding_mp": ["--overlap", "1"]}


def keys(metric="ips", direction="Maximize", gpus=16, conversion=CONVERSION, overlap=None, **more):
    return {"mp_degree": [1, 2, 4, 8], "sharding_degree": "auto", "sharding_stage": "auto",
            "micro_batch_size": 1, "model_cfg": {"global_batch_size": 64, "num_layers": 4},
            "metric_cfg": {"name": metric, "OptimizationDirection": direction},
            "search_algo": {"name": "dp_estimation", "estimated_num_gpus": gpus,
                            "conversion": conversion, "sharding_overlap": overlap},
            "run_cmd": {**TUNER["run_cmd"], "global_batch_size": ["--batch", ""],
                        "pp_degree": ["--pp", ""], "sharding_degree": ["--sharding", ""]},
            "run_best": True, **more}


def rows(sweep, name="tuner_history.csv"):
    return list(csv.DictReader((sweep.folder / name).open()))


def column(table, name):
    return [float(row[name]) if row[name] else None for row in table]


def seen(runs, *variables):
    return [tuple(run["env"].get(name) for name in variables) for run in runs]


@pytest.fixture
def small(sweep):
    sweep.flags = ["--nproc_per_node", 4]
    sweep.configure(**keys())
    return sweep


def test_d2_replicas_run_on_the_first_devices_and_are_extrapolated(small):
    result = small.run(env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
    assert seen(small.launches(), "WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "PARTUNE_GLOBAL_BATCH_SIZE",
                "FLAGS_shard_bypass_dygraph_optimizer") == \
        [("4", "4,5,6,7", "16", "1"), ("2", "4,5", "8", "1"), ("1", "4", "4", "1")]
    assert not (small.folder / "best_cfg").exists()
    assert small.query("SELECT devices, global_batch_size FROM trials WHERE id = 2") == [("4,5", 8)]

    table = rows(small)
    speeds, steps_s = [1, 2 ** 0.5, 2], [4, 4 * 2 ** 0.5, 8]
    assert column(table, "num_gpus") == [1, 2, 4]  # the fastest for one GPU first
    assert column(table, "estimated_dp_degree") == [16, 8, 4]
    assert column(table, "ips") == pytest.approx(speeds, abs=1e-5)
    assert column(table, "additional_metric_key") == pytest.approx(steps_s, abs=1e-5)
    assert column(table, "unified_ips") == [1, 0.71, 0.5]
    for bandwidth in CONVERSION["comm_bw"]:
        expected = [m * t / (t + 7 * 6 / bandwidth) for m, t in zip(speeds, steps_s)]
        assert column(table, f"bw_{bandwidth}_ips") == pytest.approx(expected, abs=1e-5)
        assert column(table, f"unified_bw_{bandwidth}_ips") == \
            pytest.approx([each / gpus for each, gpus in zip(expected, (1, 2, 4))], abs=0.005)
    assert rows(small, "tuner_history_enhanced.csv") == table

    report = small.report()
    assert [trial["score"] for trial in report["trials"]] == pytest.approx(speeds[::-1])
    assert report["ruled_out"]["replica_too_large"] == 1
    assert re.search(r"(?s)Layouts for 16 GPUs.*predictions.*dp16 mp1 .* 14\.4.*dp8 mp2",
                     result.stdout)


@pytest.mark.parametrize("metric, direction, best", [
    ("ips", "Maximize", 1), ("own_speed", "Maximize", 1), ("step_time", "Minimize", 4)])
def test_sizes_are_ranked_fairly_whatever_the_metric_covers(small, metric, direction, best):
    small.configure(**keys(metric, direction, conversion={"step_time": "step_time"}))
    small.run()
    winner = small.report()["best"]
    assert (winner["config"]["mp_degree"], winner["score"]) == (1, pytest.approx(best))
    assert ("scaled" in small.report()["notes"]) == (metric == "ips")
    if metric == "step_time":
        assert column(rows(small), "bw_100_step_time")[0] == pytest.approx(4.28)


def test_d2_pairs_differ_in_their_overlap_settings_and_scale_the_estimates(small):
    small.configure(**keys(overlap=OVERLAP))
    result = small.run()
    off, on = small.launches()[3:]
    assert ("overlap" in off["settings"], on["settings"]["overlap"]) == (False, 1)
    assert seen([off, on], "WORLD_SIZE", "PARTUNE_SHARDING_DEGREE", "PARTUNE_GLOBAL_BATCH_SIZE",
                "FLAGS_shard_bypass_dygraph_optimizer") == 2 * [("4", "2", "16", "0")]
    assert on["env"]["PARTUNE_TRIAL"].endswith("_Overlap_True")

    table = rows(small)
    assert [row["sharding_overlap"] for row in table] == ["", "", "", "False", "True"]
    assert column(table, "overlap_bw_100_ips") == \
        [None, pytest.approx(column(table, "bw_100_ips")[1] / 0.8, abs=1e-4), None, None, None]
    assert [row["job_id"] for row in rows(small, "tuner_history_enhanced.csv")] == ["3", "2", "1"]
    assert "+25.0%" in result.stdout

    before = (small.folder / "tuner_history.csv").read_text()
    small.run()
    assert len(small.launches()) == 5
    assert (small.folder / "tuner_history.csv").read_text() == before


def test_d2_a_json_file_gets_one_value_for_on_and_another_for_off(small):
    small.partune.write("args.json", {"overlap": 7})
    small.script_args = ["args.json"]
    small.configure(**keys(mp_degree=2, overlap={"sharding_mp": ["args.json", "overlap", 1, 0]}))
    small.run()
    assert [run["settings"]["overlap"] for run in small.launches()] == [7, 0, 1]


def test_a_replica_that_fails_takes_its_pair_with_it(small):
    small.configure(**keys(overlap=OVERLAP))
    small.behave({"when": {"mp": 2}, "do": "oom", "rank": 0})
    small.run()
    assert len(small.launches()) == 3
    assert [each["rule"] for each in small.report()["pruned"]].count("H5") == 2
    assert column(rows(small, "tuner_history_enhanced.csv"), "mp_degree") == [1, 4]


@pytest.mark.parametrize("conversion, words", [
    ({}, "without search_algo.conversion.step_time"), ({"step_time": "lap"}, 'no log shows "lap"')])
def test_without_a_step_time_nothing_is_extrapolated(small, conversion, words):
    small.configure(**keys(conversion=conversion, mp_degree=2))
    assert words in small.run().stdout
    assert not rows(small)[0].get("bw_100_ips")


def test_simulated_nodes_and_reproducing(small):
    small.flags = ["--nproc_per_node", 2, "--simulate_nodes", 2]
    small.run()
    small.partune.run("reproduce", "tuner.db", "--trial", 2, "--verify")
    assert seen(small.launches(), "WORLD_SIZE", "GROUP_WORLD_SIZE") == \
        [("4", "2"), ("2", "1"), ("1", "1"), ("2", "1")]


def test_d2_idle_nodes_hold_nothing_up(make_nodes):  # noqa: F811
    nodes = make_nodes(3)
    nodes.configure(**keys(gpus=12, mp_degree=[1, 2, 3, 4], overlap=OVERLAP,
                           model_cfg={"global_batch_size": 48, "num_layers": 4}))
    for node in nodes:
        node.flags += ["--nproc_per_node", 2]
    nodes.run()
    names = ("PARTUNE_MP_DEGREE", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    sizes = [[tuple(int(run["env"][name]) for name in names) for run in node.records("settings")
              if run["env"]["LOCAL_RANK"] == "0"] for node in nodes]
    pairs = 2 * [(3, 6, 2)] + 2 * [(2, 6, 2)]
    assert sizes == [[(4, 4, 2), (3, 3, 1), (2, 2, 2), (1, 1, 1), *pairs],
                     [(4, 4, 2), (3, 3, 1), *pairs], [(3, 3, 1), *pairs]]
    table = rows(nodes[0], "tuner_history_enhanced.csv")
    assert column(table, "nodes") == [1, 1, 3, 2]
    # Only the last rank prints it.
    assert column(table, "additional_metric_key") == \
        pytest.approx([4 * mp ** 0.5 for mp in (1, 2, 3, 4)])


def test_plan_and_dry_run_show_the_replicas(small):
    plan = small.partune.json("plan", "tuner.json", "--nproc_per_node", 4, "--json")
    assert [(each["config"]["mp_degree"], each["config"]["sharding_degree"])
            for each in plan["candidates"]] == [(4, 1), (2, 1), (1, 1)]
    small.configure(**keys(mp_degree=2))
    assert len(json.loads(small.run("--dry_run").stdout)["workers"]) == 2
    small.flags += ["--nnodes", 2, "--master", "127.0.0.1:1", "--rank", 1, "--host", "127.0.0.1"]
    result = small.run("--dry_run")
    assert "idle" in result.stderr
    assert seen(json.loads(result.stdout)["workers"], "WORLD_SIZE") == 2 * [("2",)]


@pytest.mark.parametrize("changes, words", [
    ({"gpus": 18}, "multiple of 4"), ({"mp_degree": 8}, "one replica does not fit")])
def test_a_target_that_cannot_be_measured_here_is_refused(small, changes, words):
    small.configure(**keys(**changes))
    assert words in small.run(expect=2).stderr
