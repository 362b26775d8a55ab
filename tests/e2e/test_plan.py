"""The search space, as `partune plan` shows it. D numbers are those of docs/from-paddle.md."""

import json

import pytest

from support import is_alive, wait_until
from tuner_files import configs_of, plan, run_plan, sweep, tuner_file

GRANULARITY = "recompute_granularity"


@pytest.mark.parametrize("spelling, values", [
    ("auto", [8, 4, 2, 1]), ("AUTO", [8, 4, 2, 1]), (4, [4]), ("4", [4]), (4.0, [4]), (True, [1]),
    ([2, 4], [4, 2]), (["2", 2], [2]), ({"min": 2, "max": 4}, [4, 2]), ({"min": 4}, [8, 4]),
    (None, [1]),
])
@pytest.mark.parametrize("key", ["mp_degree", "pp_degree", "sharding_degree"])
def test_d1_every_spelling_of_a_dimension_works(partune, key, spelling, values):
    assert plan(partune, key, **{key: spelling}) == values


@pytest.mark.parametrize("spelling, values", [
    ("AUTO", {1, 2}), (2, {2}), ({"min": 2, "max": 2}, {2})])
@pytest.mark.parametrize("key, others", [
    ("micro_batch_size", {}), ("vpp_degree", {"pp_degree": 4}),
    ("sharding_stage", {"sharding_degree": 8, "invalid_strategy": ["stage3"]})])
def test_d1_the_other_dimensions_take_those_spellings_too(partune, key, others, spelling, values):
    assert set(plan(partune, key, **others, **{key: spelling})) == values


def test_performance_mode_starts_from_the_other_end(partune):
    keys = {"micro_batch_size": "auto", "use_recompute": "auto"}
    assert plan(partune, *keys, **keys) == [(1, True), (1, False), (2, True), (2, False)]
    assert plan(partune, *keys, schedule_mode="performance", **keys) == \
        [(2, False), (2, True), (1, False), (1, True)]


def test_a_listed_value_outranks_a_heuristic_unless_the_file_asks_for_both(partune):
    assert plan(partune, "pp_degree", nodes=2, pp_degree="auto") == [2, 1]
    assert plan(partune, "pp_degree", nodes=2, pp_degree=[8]) == [8]
    assert plan(partune, "mp_degree", nodes=2, gpus=4, mp_degree=[8]) == [8]
    refused = run_plan(partune, "--nnodes", 2, expect=2, pp_degree=[8], enable_pp_prune=True)
    assert "S13 removed 1" in refused.stderr and "enable_pp_prune" in refused.stderr


def test_a_listed_value_that_cannot_be_used_gets_its_reason(partune):
    result = run_plan(partune, "--json", mp_degree=[2, 3], micro_batch_size=[1, 5])
    assert len(configs_of(result)) == 1
    first, second = result.stderr.split("partune: warning: ")[1:]
    assert "mp_degree lists 3" in first and "S3" in first
    assert "micro_batch_size lists 5" in second and "does not divide global_batch_size" in second


def test_without_candidates_it_says_which_rules_removed_them(partune):
    keys = {"model": {"global_batch_size": 3}}
    assert "S2 removed 1" in run_plan(partune, expect=2, **keys).stderr
    assert json.loads(run_plan(partune, "--json", **keys).stdout).items() >= \
        {"candidates": [], "ruled_out": {"S2": 1}}.items()


def test_d5_every_invalid_strategy_counts(partune):
    assert plan(partune, "mp_degree", mp_degree="auto", invalid_strategy=["mp8", "mp2"]) == [4, 1]


def test_d6_patterns_read_whole_numbers_and_keep_their_order(partune):
    assert plan(partune, "micro_batch_size", gpus=1, micro_batch_size="auto",
                schedule_prior=["mbs4", "mbs16"]) == [4, 16, 1, 2, 8]


@pytest.mark.parametrize("keys, rows", [
    ({"use_recompute": "auto"}, [(True, None), (False, None)]),
    ({"use_recompute": False}, [(False, None)]),
    ({"use_recompute": [0, 1], GRANULARITY: ["core_attn", "FULL_ATTN"]},
     [(False, "full"), (True, "core_attn"), (True, "full_attn")]),
    ({GRANULARITY: ["full", "core_attn"]}, [(True, "full"), (True, "core_attn")]),
    ({"need_baseline": True, "refined_recompute": []}, [(None, None)]),
])
def test_d7_recompute_works_with_any_granularity_or_none(partune, keys, rows):
    assert plan(partune, "use_recompute", GRANULARITY, **keys) == rows


def test_refined_operators_fill_up_from_the_left(partune):
    keys = {"pp_degree": [4], "use_recompute": True, "refined_recompute": ["attn", "mlp"]}
    order = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2)]
    assert plan(partune, "attn", "mlp", **keys) == order
    assert plan(partune, "attn", "mlp", schedule_mode="performance", **keys) == order[::-1]
    assert plan(partune, "attn", "mlp", **{**keys, "pp_degree": 1}) == [(0, 0)]


def test_custom_dimensions_multiply_the_grid_and_keep_their_types(partune):
    custom = {"fuse": {"value": [True, False], "prune": False}, "code": ["007", 0.5]}
    assert plan(partune, "fuse", "code", custom_search_dim=custom) == \
        [(True, "007"), (True, 0.5), (False, "007"), (False, 0.5)]


def test_cp_takes_gpus_and_ep_does_not(partune):
    assert plan(partune, "cp_degree", "dp_degree", cp_degree="auto", model={"seq_length": 8}) == \
        [(4, 2), (2, 4), (1, 8)]
    assert plan(partune, "ep_degree", "dp_degree", mp_degree=2, ep_degree="auto",
                model={"num_experts": 8}) == [(4, 4), (2, 4), (1, 4)]


def test_sequence_parallelism_needs_mp(partune):
    assert plan(partune, "mp_degree", "sequence_parallel", gpus=2, mp_degree="auto",
                sequence_parallel="auto") == [(2, True), (2, False), (1, False)]


def test_key_value_heads_limit_mp_and_layers_limit_pp(partune):
    model = {"num_key_value_heads": 2, "num_layers": 6}
    assert plan(partune, "mp_degree", mp_degree="auto", model=model) == [2, 1]
    assert plan(partune, "pp_degree", pp_degree="auto", model=model) == [2, 1]
    assert plan(partune, "pp_degree", pp_degree="auto", model=model,
                rules={"uneven_pipeline": True}) == [4, 2, 1]


def test_constraints_remove_candidates_and_are_named(partune):
    keys = {"mp_degree": "auto", "pp_degree": "auto",
            "constraints": ["mp_degree * pp_degree == 4", {"require": "pp < 4", "reason": "slow"}]}
    assert plan(partune, "mp_degree", "pp_degree", **keys) == [(4, 1), (2, 2)]
    assert "1  constraint_2: slow" in run_plan(partune, **keys).stdout


def test_the_sequence_length_falls_back_on_the_argument_file(partune):
    partune.write("args.json", {"max_seq_length": 6})
    assert plan(partune, "mp_degree", mp_degree="auto", use_sequence_parallel=True,
                run_cmd={"mp_degree": ["args.json", "tp"]}) == [2, 1]


ROWS = "mp_degree,dp_degree,micro_batch_size,use_recompute,kernel,note\n" \
       "1,2,4,True,007,x\n2,1,1,False,flash,\n1,2,3,False,flash,\n1,2,4,True,007,again\n"
LISTED = {"configs_csv": "rows.csv", "custom_search_dim": {"kernel": ["007", "flash"]}}


def test_d4_customize_runs_every_row_in_order_and_then_the_winner(partune):
    partune.write("rows.csv", ROWS)
    result = sweep(partune, search_algo={"name": "customize"}, run_best=True, **LISTED, run_cmd={
        "micro_batch_size": ["--mbs", ""], "mp_degree": ["--mp", ""], "kernel": ["--kernel", ""]})
    assert [(run.value("--mbs"), run.value("--kernel")) for run in result.runs[:-1]] == \
        [("4", "007"), ("1", "flash"), ("3", "flash")]
    assert "PARTUNE_TRIAL" not in result.runs[-1].env
    assert "rows.csv, line 4" in result.stderr and "will be tried as listed" in result.stderr


def test_configs_csv_restricts_guided_to_its_legal_rows(partune):
    partune.write("rows.csv", ROWS.replace(",", ";").replace("True", "TRUE").encode("utf-8-sig"))
    assert plan(partune, "micro_batch_size", gpus=2, mp_degree="auto", **LISTED) == [4, 1]


@pytest.mark.parametrize("row, words", [
    (",2,4,True,007,x", 'line 6: mp_degree must be a number, not ""'),
    ("1,2,4,True,#REF!,x", "line 6: kernel must be among the values in custom_search_dim"),
])
def test_a_doubtful_cell_in_configs_csv_is_refused(partune, row, words):
    partune.write("rows.csv", ROWS + row)
    assert words in run_plan(partune, expect=2, **LISTED).stderr


ESTIMATOR = """import sys
args = dict(zip(sys.argv[1::2], sys.argv[2::2]))
assert args["--use_recompute"] == "None" and args["--hidden_size"] == "64", args
print(30000.7 * int(args["--micro_batch_size"]))
"""


@pytest.mark.parametrize("capacity", [80, 81920, "80GiB"])
def test_d14_the_estimator_takes_the_capacity_in_either_unit(partune, capacity):
    partune.write("my tool's.py", ESTIMATOR)
    result = run_plan(partune, "--json", "--nproc_per_node", 4, micro_batch_size="auto",
                      memory_estimation_tool="my tool's.py", max_mem_usage=capacity, buffer=2048)
    assert [config["micro_batch_size"] for config in configs_of(result)] == [1, 2]
    assert json.loads(result.stdout)["ruled_out"]["S11"] == 1


@pytest.mark.parametrize("tool, words", [
    ("print('lots')", 'printed "lots"'), ("raise SystemExit(3)", "exited with 3"),
    (None, "does not exist"),
])
def test_a_broken_estimator_is_reported(partune, tool, words):
    if tool:
        partune.write("tool.py", tool)
    result = run_plan(partune, expect=2, memory_estimation_tool="tool.py", max_mem_usage=80)
    assert words in result.stderr


def test_an_estimator_that_never_answers_is_stopped(partune):
    partune.write("tool.py", "import os, time\nopen('pid', 'w').write(str(os.getpid()))\n"
                             "time.sleep(3600)")
    result = run_plan(partune, expect=2, memory_estimation_tool="tool.py", max_mem_usage=80,
                      max_time_per_task=1)
    assert "memory_estimation_tool gave no answer in 10 s" in result.stderr
    assert not is_alive(int((partune.folder / "pid").read_text()))


def test_a_signal_ends_the_wait_for_an_estimator(partune):
    partune.write("tool.py", "import time\nopen('started', 'w')\ntime.sleep(3600)")
    partune.write("tuner.json", tuner_file(memory_estimation_tool="tool.py", max_mem_usage=80))
    process = partune.start("plan", "tuner.json")
    wait_until((partune.folder / "started").exists, "the tool runs")
    process.terminate()
    assert process.wait(60) == 143


def test_an_estimator_may_warn_on_stderr(partune):
    partune.write("tool.py", "import sys\nprint('old driver', file=sys.stderr)\nprint(100)")
    result = run_plan(partune, memory_estimation_tool="tool.py", max_mem_usage=80)
    assert "old driver" in result.stderr


def test_long_lists_of_degrees_cost_only_what_fits(partune):
    values = list(range(1, 4001))
    rows = plan(partune, "mp_degree", gpus=2, pp_degree=values, sharding_degree=values,
                mp_degree=values, cp_degree=values,
                model={"hidden_size": 0, "num_attention_heads": 0})
    assert rows == [2, 1, 1, 1, 1]


def test_d19_a_space_too_large_to_compare_pairwise_is_listed(partune):
    """Comparing each of these with every earlier one would take 10^10 steps."""
    knobs = {name: list(range(400)) for name in ("left", "right")}
    partune.write("tuner.json", tuner_file(custom_search_dim=knobs, sharding_stage="auto"))
    assert partune.run("plan", "tuner.json").stdout.startswith("160000 candidates")


def test_too_many_candidates_are_refused(partune):
    custom = {f"knob{index}": list(range(100)) for index in range(12)}
    assert "over 2000000 candidates" in run_plan(partune, expect=2, custom_search_dim=custom).stderr
