"""The tuner file's less common keys, each in a whole sweep."""

import csv
import json

from sweeps import TUNER, layout

ROWS = "mp_degree,micro_batch_size\n1,2\n2,4\n1,1\n"


def history(sweep):
    return list(csv.DictReader((sweep.folder / "tuner_history.csv").open()))


def test_a_custom_dimension_reaches_the_script_and_prunes_in_its_order(sweep):
    sweep.configure(mp_degree=1, micro_batch_size=1,
                    custom_search_dim={"kernel": {"value": ["a", "b", "c"], "prune": True}},
                    run_cmd={"kernel": ["--kernel", ""]})
    sweep.behave({"when": {"kernel": "a"}, "do": "oom", "rank": 0})
    sweep.run()
    assert [run["settings"]["kernel"] for run in sweep.launches()] == ["a", "b"]
    assert [(each["config"]["kernel"], each["rule"]) for each in sweep.report()["pruned"]
            if each["rule"].startswith("H")] == [("c", "H7")]
    assert history(sweep)[0]["kernel"] == "b"


def test_refined_recompute_stops_where_memory_runs_out(sweep):
    sweep.partune.write("args.json", {})
    sweep.script_args = ["args.json"]
    sweep.configure(mp_degree=1, pp_degree=2, micro_batch_size=1, use_recompute=True,
                    recompute_granularity="full", refined_recompute=["attn", "mlp"],
                    run_cmd={"refined_recompute": ["args.json", "kept"]})
    sweep.behave({"when": {"kept": {"attn": 2, "mlp": 0}}, "do": "oom", "rank": 0})
    sweep.run()
    assert [tuple(run["settings"]["kept"].values()) for run in sweep.launches()] == \
        [(0, 0), (1, 0), (2, 0)]
    assert [each["rule"] for each in sweep.report()["pruned"]].count("H6c") == 2
    assert sweep.report()["trials"][1]["log_dir"].endswith("_Attn1_Mlp0")


def test_d4_customize_launches_the_best_of_its_rows(sweep):
    sweep.partune.write("rows.csv", ROWS)
    sweep.configure(search_algo="customize", configs_csv="rows.csv", run_best=True)
    sweep.run()
    assert sweep.launched() == [(1, 2), (2, 4), (1, 1), (1, 2)]


def test_guided_keeps_to_the_rows_of_configs_csv(sweep):
    sweep.partune.write("rows.csv", ROWS)
    sweep.configure(search_algo={"name": "guided", "stop_rule": False}, configs_csv="rows.csv")
    sweep.run()
    assert set(sweep.launched()) == {(1, 2), (2, 4), (1, 1)}
    assert layout(sweep.report()["best"]) == (1, 2)


def test_the_estimators_figures_have_a_column_of_their_own(sweep):
    sweep.partune.write("tool.py", "import sys\n"
                        "print(700.9 * int(sys.argv[sys.argv.index('--micro_batch_size') + 1]))")
    sweep.configure(mp_degree=1, memory_estimation_tool="tool.py", max_mem_usage="2GiB")
    sweep.run()
    sweep.run()  # which must not take the column for a dimension
    assert [(row["estimated_memory_usage"], row["max_mem_usage"]) for row in history(sweep)] == \
        [("1401", "2000"), ("700", "1000")]
    columns = list(history(sweep)[0])
    assert columns[columns.index("acc_steps") - 1] == "estimated_memory_usage"


def test_an_echo_that_differs_from_the_candidate_stops_the_sweep(sweep):
    script = sweep.folder / "train.py"
    script.write_text("import sys\nprint('batch in use =', min(2, int(sys.argv[-1])))\n"
                      + script.read_text())
    sweep.configure(run_best=True, run_cmd=TUNER["run_cmd"], echo={
        "micro batch": {"regex": r"batch in use = (\d+)", "expr": "mbs"},
        "not searched": {"regex": r"loss (\S+)", "expr": "use_recompute"}})
    assert "did not run the settings that it was given" in sweep.run(expect=1).stderr
    assert sweep.outcomes() == [((2, 1), "ok"), ((2, 2), "ok"), ((2, 4), "invalid_config")]
    assert not (sweep.folder / "best_cfg").exists()


def test_a_plain_launch_gives_each_simulated_node_the_output_of_its_argument_file(sweep):
    original = '{"output_dir": "out", "lr": 3e-05}'
    sweep.partune.write("args.json", original)
    command = ["launch", "--simulate_nodes", 2, "--nproc_per_node", 1, "train.py", "args.json"]
    workers = sweep.partune.json(command[0], "--dry_run", *command[1:])["workers"]
    assert not (sweep.folder / "log").exists()
    sweep.partune.run(*command)
    for node, worker in enumerate(workers):
        assert (sweep.folder / "out" / f"node_{node}" / f"rank{node}").exists()
        assert json.loads((sweep.folder / worker["argv"][-1]).read_text())["lr"] == 3e-05
    assert (sweep.folder / "args.json").read_text() == original
