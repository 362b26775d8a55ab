"""partune replay, plan's predictions, and guided search in a real sweep."""

import csv
import io
import itertools
import random
import statistics

import pytest

from sweeps import Sweep, layout

MODEL = {"num_layers": 32, "hidden_size": 4096, "intermediate_size": 11008, "vocab_size": 32000,
         "num_attention_heads": 32, "seq_length": 2048, "global_batch_size": 128}
DESCRIPTION = {"gpu_model": "A100", "gpu_memory_gb": 80, "num_gpus": 16, "gpus_per_node": 8,
               "model_cfg": MODEL}
RESULTS = ["status", "tokens_per_s_per_gpu", "step_time_s", "peak_memory_mb"]


def made_up_rows():
    rows = []
    for mp, pp, mbs, kernel in itertools.product([1, 2, 4], [1, 2, 4], [1, 2, 4], ["a", "b"]):
        gib = 48 / mp / pp + (40 if kernel == "a" else 14) * mbs / mp
        speed = 3000 * (0.8 if kernel == "a" else 1) / (1 + 0.06 * mp + 0.05 * pp + 0.1 / mbs)
        results = ["ok", speed, 16384 / speed, 1024 * gib] if gib < 76 else ["oom", "", "", ""]
        rows.append({"dp_degree": 1, "mp_degree": mp, "pp_degree": pp,
                     "sharding_degree": 16 // mp // pp, "micro_batch_size": mbs, "kernel": kernel,
                     **dict(zip(RESULTS, results))})
    return rows


def write_sweep(partune, rows, name="sweep", **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    partune.write(f"{name}.json", DESCRIPTION)
    return partune.write(f"{name}.csv", text.getvalue())


def replay(partune, *args):
    return partune.json("replay", *args, "--json")[0]


@pytest.fixture
def table(partune):
    return write_sweep(partune, made_up_rows())


def test_guided_finds_the_best_row_and_stops(partune, table):
    result = replay(partune, table)
    speeds = [row["tokens_per_s_per_gpu"] or 0 for row in made_up_rows()]
    assert result["sweep"] == "sweep"
    assert result["winner_row"] in result["rows"]
    assert result["winner_share"] == pytest.approx(speeds[result["winner_row"]] / max(speeds))
    assert result["winner_share"] > 0.97
    assert len(set(result["rows"])) == len(result["rows"]) < len(speeds) / 3
    assert "Winner within 3% of the best: 1 of 1" in partune.run("replay", table).stdout


@pytest.mark.parametrize("algorithm", ["guided", "grid", "random"])
def test_untried_rows_make_no_difference(partune, table, algorithm):
    tried = replay(partune, table, "--search_algo", algorithm, "--trials", 8)["rows"]
    rows = made_up_rows()
    draw = random.Random(1)
    for number in set(range(len(rows))) - set(tried):
        rows[number].update(zip(RESULTS, ["ok", draw.uniform(1, 1e5), 1, draw.uniform(1, 8e4)]))
    changed = write_sweep(partune, rows, "changed")
    assert replay(partune, changed, "--search_algo", algorithm, "--trials", 8)["rows"] == tried


def test_trials_sets_the_stop_rule_aside_and_every_row_is_a_candidate(partune):
    rows = made_up_rows()[:20]
    table = write_sweep(partune, rows + [rows[3], {**rows[4], "pp_degree": 3, "status": "failed"}])
    assert sorted(replay(partune, table, "--trials", 99)["rows"]) == list(range(22))
    assert 21 not in replay(partune, table, "--trials", 99, "--live_rows")["rows"]


def test_parallel_trials_and_warm_starts_save_rounds(partune, table):
    alone = replay(partune, table)
    assert replay(partune, table, "--parallel_trials", 4)["rounds"] < alone["rounds"]

    def trials_to_3pct(*flags):
        return sum(replay(partune, table, "--seed", seed, *flags)["trials_to_3pct"]
                   for seed in range(5))

    assert trials_to_3pct("--warm_start", table) < trials_to_3pct()


def test_a_table_from_a_spreadsheet_reads_alike(partune, table):
    saved = write_sweep(partune, made_up_rows(), "saved", delimiter=";")
    saved.write_bytes(saved.read_text().replace(".", ",").encode("utf-8-sig"))
    assert replay(partune, saved)["rows"] == replay(partune, table)["rows"]


@pytest.mark.parametrize("change", [
    {"mode": "lora"}, {"model_cfg": {**MODEL, "head_dim": 8, "intermediate_size": 64}}])
def test_the_description_decides_what_is_expected_to_fit(partune, change):
    table = write_sweep(partune, [
        {"dp_degree": 16 // mp, "mp_degree": mp, "status": "ok", "tokens_per_s_per_gpu": 1000}
        for mp in [1, 4]])
    assert replay(partune, table)["rows"][0] == 1
    partune.write("sweep.json", {**DESCRIPTION, **change})
    assert replay(partune, table)["rows"][0] == 0


def test_a_column_of_precisions_is_understood(partune):
    table = write_sweep(partune, [
        {"sharding_degree": 8, "mp_degree": 2, "micro_batch_size": 2, "precision": precision,
         "status": "ok", "tokens_per_s_per_gpu": 1000}
        for precision in ["bf16", "fp16", "fp8_delayed", "tf32"]])
    partune.write("sweep.json", {**DESCRIPTION, "gpu_model": "H100"})
    assert {replay(partune, table, "--seed", seed)["rows"][0] for seed in range(3)} == {2}


def test_a_sweep_without_a_success_has_no_winner(partune):
    table = write_sweep(partune, [{**row, "status": "oom"} for row in made_up_rows()[:5]])
    result = replay(partune, table)
    assert (result["winner_row"], result["trials_to_3pct"], result["trials"]) == (None, None, 5)


def test_bad_input_is_named(partune, table):
    def error(*args):
        return partune.run("replay", *args, expect=2).stderr

    assert "--trials must be 1 or more" in error(table, "--trials", 0)
    assert "missing.csv" in error("missing.csv")
    odd = write_sweep(partune, [{**made_up_rows()[0], "status": "fine"}], "odd")
    assert "line 2: status must be ok, oom or failed" in error(odd)
    table.with_suffix(".json").unlink()
    assert "sweep.json" in error(table)


def test_guided_is_the_default_and_its_database_replays(partune):
    sweep = Sweep(partune)
    sweep.configure(search_algo=None, micro_batch_size=[1, 2, 4, 8])
    sweep.behave({"when": {"mbs": 8}, "do": "oom"})
    sweep.run()
    report = sweep.report()
    tried = list(dict.fromkeys(map(layout, report["trials"])))
    assert len({*tried, *map(layout, report["pruned"])}) == 8
    result = replay(partune, "tuner.db", "--search_algo", "random")
    assert tried[result["winner_row"]] == layout(report["best"])


def test_plan_ranks_by_predictions_and_keeps_grid_order(partune):
    tuner = {"dp_degree": "auto", "mp_degree": "auto", "sharding_degree": "auto",
             "micro_batch_size": "auto", "model_cfg": MODEL, "cluster": {"gpu_model": "H100"},
             "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"}}
    rows = partune.json("plan", partune.write("tuner.json", tuner), "--json")["candidates"]
    assert sorted(row["rank"] for row in rows) == list(range(1, len(rows) + 1))
    for row in rows:
        assert sum(row["memory_parts_mib"].values()) == pytest.approx(row["predicted_memory_mib"],
                                                                      abs=1)
        assert (row["fit_probability"] > 0.5) == (row["predicted_memory_mib"] < 0.9 * 81920)
    best = min(rows, key=lambda row: row["rank"])
    assert best is not rows[0]
    assert best["predicted_step_s"] == min(row["predicted_step_s"] for row in rows
                                           if row["fit_probability"] > 0.5)
    partune.write("tuner.json", {**tuner, "cluster": {"gpu_model": "abacus"}})
    assert "not in the table of accelerators" in partune.run("plan", "tuner.json").stderr


@pytest.mark.parametrize("family, to_3pct, to_stop, won", [("ultrascale", 4.5, 10, 18),
                                                           ("vtrainsingle", 3, 6, 19)])
def test_quality_on_published_sweeps(partune, shared, family, to_3pct, to_stop, won):
    results = partune.json("replay", *sorted(shared.glob(f"sweeps/{family}_*.csv")), "--json")
    assert statistics.mean(result["trials_to_3pct"] for result in results) <= to_3pct
    assert statistics.mean(result["trials"] for result in results) <= to_stop
    assert sum(result["winner_share"] >= 0.97 for result in results) >= won
