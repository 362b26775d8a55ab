"""Random histories keep their results through import, report and compare."""

import csv
import io
import random

import pytest

KNOBS = ["flash", "two words", 'a "quoted", one', "naïve", "v1.5"]


def random_rows(seed):
    pick = random.Random(seed)
    layouts = [(mp, mbs, knob) for mp in (1, 2, 4, 8) for mbs in (1, 2, 4) for knob in KNOBS]
    chosen = pick.sample(layouts, pick.randint(2, 30))
    rows = []
    for job, (mp, mbs, knob) in zip(pick.sample(range(1, 500), len(chosen)), chosen):
        fits = not rows or pick.random() < 0.7
        rows.append({
            "job_id": job, "mp_degree": mp, "dp_degree": 8 // mp, "micro_batch_size": mbs,
            "kernel": knob, "acc_steps": 8 * mp // mbs, "global_batch_size": 64, "exec_time": 60,
            "ips": round(10 ** pick.uniform(-1, 7), 5) if fits else "",
            "max_mem_usage": pick.randrange(1, 80000) if fits else "OOM",
            "error_info": "" if fits else "['Out of memory']"})
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_import_report_and_compare_agree(partune, seed):
    rows = random_rows(seed)
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    partune.write("h.csv", text.getvalue())
    partune.run("import", "h.csv", "-o", "h.db")

    report = partune.json("report", "h.db", "--format", "json")
    assert {each["id"]: (each["config"]["kernel"], each["score"]) for each in report["trials"]} \
        == {row["job_id"]: (row["kernel"], row["ips"] or None) for row in rows}
    successes = [row for row in rows if row["ips"]]
    assert report["best"]["id"] == max(successes, key=lambda row: row["ips"])["job_id"]

    partune.write("h.json", report)
    compared = partune.json("compare", "h.db", "h.json", "h.csv", "--format", "json")
    for each in compared["comparisons"]:
        assert [match["change"]["fraction"] for match in each["matched"]] == len(successes) * [0]
        assert each["newly_fail"] == each["newly_fit"] == []
