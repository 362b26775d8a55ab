"""`partune tune` on jobs of no known framework: the baseline, the gain, --vary and --require."""

import csv
import io
import json

import pytest

WORKERS = "--vary workers=2,4,8,16 --metric images/s"


def test_the_gain_the_changes_and_the_command(tuning):
    result = tuning.run(f"{WORKERS} -- A='b c' python3 train.py --workers=1 "
                        "--output_dir out")
    assert result.stdout.lstrip().startswith("8.00x faster than your command (")
    report = tuning.report()
    assert report["state"] == "finished"
    assert report["trials"][0]["purpose"] == "baseline"
    assert report["baseline"] == {"id": 1, "config": {"workers": 1}, "outcome": "ok",
                                  "score": pytest.approx(100)}
    best = report["best"]
    assert best["config"] == {"workers": 8}
    assert best["gain"]["low"] < 7 < best["gain"]["high"]
    assert best["gain"]["lead"] == pytest.approx(7)
    assert best["changes"] == [{"name": "--workers", "before": "1", "after": "8"}]
    assert best["user_command"] == "A='b c' python3 train.py --workers=8 --output_dir out"
    assert all(trial["predicted_memory_mib"] is None for trial in report["trials"])
    assert sum(trial["config"] == {"workers": 1} for trial in report["trials"]) == 2

    assert not (tuning.folder / "out").exists()
    assert all(run["env"]["A"] == "b c" and "RANK" not in run["env"] for run in tuning.runs())
    tuning.shell(best["user_command"])
    assert (tuning.folder / "out" / "model.pt").read_text() == "8"


@pytest.mark.parametrize("form", ["text", "md", "html", "csv"])
def test_every_format_leads_with_the_gain_and_shows_no_layout(tuning, form):
    tuning.run(f"{WORKERS} -- python3 train.py --workers 2")
    text = tuning.partune.run("report", "sweep/tune.db", "--format", form).stdout
    assert "mp1" not in text and "mp_degree" not in text
    if form == "csv":
        row = next(csv.DictReader(io.StringIO(text)))
        assert row["summary"].startswith("4.00x faster") and "--workers 2 -> 8" in row["changes"]
    else:
        assert text.index("4.00x faster than your command") < text.index("Winner")
        assert "python3 train.py --workers 8" in text


def test_a_json_report_keeps_the_baseline_and_the_requirements(tuning):
    tuning.run(f"{WORKERS} --require 'p99_ms <= 300' -- python3 train.py --workers 2")
    tuning.partune.run("report", "sweep/tune.db", "-o", "saved.json")
    text = tuning.partune.run("compare", "sweep/tune.db", "saved.json").stdout
    assert text.count("workers=4") >= 2


def test_the_baseline_wins_a_tie(tuning):
    result = tuning.run("--vary_env BOOST=1.001,0.5 --metric images/s -- python3 train.py")
    assert "Your settings are already the best found" in result.stdout
    best = tuning.report()["best"]
    assert (best["id"], best["gain"]["lead"], best["changes"]) == (1, 0, [])
    assert best["user_command"] == "python3 train.py"


def test_a_baseline_that_runs_out_of_memory(tuning):
    result = tuning.run(f"{WORKERS} -- OOM_AT=8 python3 train.py --workers 8")
    assert "Your settings ran out of memory" in result.stdout
    report = tuning.report()
    assert report["baseline"]["score"] is None and report["best"]["gain"] is None
    assert report["best"]["changes"][0]["before"] == "8"


def test_a_command_that_fails_costs_one_trial_and_can_be_mended(tuning):
    result = tuning.run(f"{WORKERS} -- python3 train.py", env={"BROKEN": "1"}, expect=1)
    assert "your own command failed" in result.stderr and "KeyError" in result.stderr
    assert len(tuning.runs()) == 1
    tuning.run(f"{WORKERS} -- python3 train.py")
    assert tuning.report()["baseline"]["score"] == pytest.approx(100)


@pytest.mark.parametrize("vary, args, tuned", [
    ("--vary num_workers=1 --vary workers=4", "--num-workers 1 --workers 1",
     "--num-workers 1 --workers 4"),
    ("--vary workers=2..4", "+data.workers=1 lr=3", "+data.workers=4 lr=3"),
    ("--vary workers=1..8:x2", "lr=3", "lr=3 workers=8"),
    ("--vary amp=true,false", "--amp", "--amp"),
    ("--vary workers=4", "", "--workers 4"),
])
def test_a_setting_is_changed_where_it_stands(tuning, vary, args, tuned):
    tuning.run(f"{vary} --metric images/s -- python3 train.py {args}")
    assert tuning.report()["best"]["user_command"] == f"python3 train.py {tuned}"


def test_a_key_of_a_file_is_changed_in_a_copy(tuning):
    path = tuning.partune.write("job.json", {"loader": {"workers": 1}, "lr": 3e-5})
    before = path.read_text()
    tuning.run(f"{WORKERS} -- python3 train.py --config job.json")
    best = tuning.report()["best"]
    assert best["changes"] == [{"name": "job.json: loader.workers", "before": "1", "after": "8"}]
    assert "images/s: 800" in tuning.shell(best["user_command"]).stdout
    assert path.read_text() == before


def test_a_tuned_variable_is_in_the_command_and_a_secret_is_nowhere(tuning):
    result = tuning.run("--vary_env BOOST=2,3 --metric images/s -- "
                        "env BOOST=1 HF_TOKEN=hf_secret python3 train.py")
    assert tuning.report()["best"]["user_command"] == \
        'test "${HF_TOKEN:?}" && BOOST=3 HF_TOKEN="$HF_TOKEN" python3 train.py'
    assert "BOOST 1 -> 3" in result.stdout and "command needs HF_TOKEN" in result.stdout
    assert tuning.runs()[0]["env"]["HF_TOKEN"] == "hf_secret"
    assert b"hf_secret" not in (tuning.folder / "sweep" / "tune.db").read_bytes()


def test_a_smaller_batch_does_not_win_by_doing_less(tuning):
    tuning.run("--vary batch_size=16,64 --metric step_time -- python3 train.py --batch_size 32")
    best = tuning.report()["best"]
    assert best["config"] == {"batch_size": 64}
    assert best["gain"]["lead"] == pytest.approx(2 * 0.132 / 0.164 - 1, rel=0.01)


@pytest.mark.parametrize("flag, declaration", [("-b", ""), ("--max-tokens", ""),
                                               ("-n", "add_argument('-n', '--batch-size')")])
def test_other_names_for_the_size_of_a_step(tuning, flag, declaration):
    tuning.partune.write("fit.py", declaration)
    name = flag.lstrip("-")
    tuning.run(f"--vary {name}=16,64 --dry_run -- python3 fit.py {flag} 64")
    assert tuning.inferred()["metric_cfg"]["step"] == name


def test_a_switch_leaves_the_word_after_it_and_a_list_stays_whole(tuning):
    tuning.run("--vary amp=true,false --vary size=[1,2],[3,4] --dry_run -- "
               "python3 train.py --amp data/ --size [1,2]")
    inferred = tuning.inferred()
    assert inferred["run_cmd"]["amp"] == {"switch": "--amp"}
    assert inferred["custom_search_dim"]["size"] == ["[1,2]", "[3,4]"]


LOOP = """
import os, sys, time
k = int(sys.argv[2])
is_cold = not os.path.exists(".cache")
open(".cache", "w").close()
for step in range(1, 21):
    time.sleep({pause_s})
    print(f"step {{step}} loss {{{loss}:.4f}} images/s: {{{speed}}}", flush=True)
"""


def tune_loop(tuning, flags, pause_s="0", loss="3 * 0.98**step", speed="100 * k"):
    tuning.partune.write("loop.py", LOOP.format(pause_s=pause_s, loss=loss, speed=speed))
    return tuning.run(f"{flags} --metric images/s -- python3 loop.py --k 1").stdout


def test_the_baselines_loss_outweighs_a_majority(tuning):
    text = tune_loop(tuning, "--vary k=1..4", loss="(3 * 0.98**step if k == 1 else 6)")
    assert tuning.report()["best"]["config"] == {"k": 1} and "--allow loss" in text


def test_a_task_limit_keeps_a_trial_for_a_cold_baseline(tuning):
    tune_loop(tuning, "--vary k=1..6 --task_limit 4", speed="(50 if is_cold else 100 - k)")
    report = tuning.report()
    assert report["trials"][-1]["config"] == {"k": 1}
    assert report["best"]["config"] == {"k": 1} or report["best"]["gain"]["lead"] < 0.5


def test_a_gain_over_one_run_is_called_unconfirmed(tuning):
    assert "(unconfirmed" in tune_loop(tuning, "--vary k=1,2 --task_limit 2").split("Winner")[0]


def test_a_rate_that_the_clock_contradicts_earns_a_warning(tuning):
    text = tune_loop(tuning, "--vary k=1,2", pause_s="0.02 * k**3")
    assert "by partune's clock its steps take" in text


def test_plan_predicts_nothing_without_a_model(tuning):
    tuning.run(f"{WORKERS} --dry_run -- python3 train.py --workers 2")
    text = tuning.partune.run("plan", "sweep/tune.json").stdout
    assert "workers=16" in text and "GiB" not in text
    assert tuning.partune.json("plan", "sweep/tune.json", "--json")["candidates"][0].keys() == \
        {"config"}


def test_a_requirement_bars_the_fastest_and_can_be_changed(tuning):
    command = "-- python3 train.py --workers 2"
    tuning.run(f"{WORKERS} --require 'p99_ms <= 300' {command}")
    report = tuning.report()
    assert report["best"]["config"] == {"workers": 4}
    barred = [trial for trial in report["trials"] if trial["config"]["workers"] > 4]
    assert barred and all("breaks p99_ms <= 300" in trial["remarks"][0] for trial in barred)

    result = tuning.run(f"{WORKERS} --require 'p99_ms < 100' {command}", expect=1)
    assert "no trial met the requirements" in result.stderr
    assert tuning.report()["best"] is None
    assert tuning.report()["trials"][0]["figures"] == {"p99_ms": {"low": 100, "high": 100}}


def test_the_search_learns_where_a_requirement_breaks(tuning):
    tuning.run("--vary workers=1..8 --vary_env BOOST=1..6 --metric images/s "
               "--require 'p99_ms <= 160' -- BOOST=1 python3 train.py --workers 1")
    report = tuning.report()
    assert report["best"]["config"] == {"workers": 3, "BOOST": 6}
    broken = [trial for trial in report["trials"] if trial["config"]["workers"] > 3]
    assert len(broken) <= 10  # of 30


def test_a_figure_that_is_never_logged_stops_the_sweep(tuning):
    result = tuning.run(f"{WORKERS} --require 'p95_ms <= 300' -- python3 train.py", expect=1)
    assert "never logged p95_ms" in result.stderr and len(tuning.runs()) == 1


def test_the_same_command_resumes_and_keeps_edits(tuning):
    line = f"{WORKERS} -- python3 train.py --workers 1"
    assert "--workers 1" in tuning.run(f"--dry_run {line}").stdout
    assert not (tuning.folder / "runs.jsonl").exists()
    inferred = tuning.inferred()
    inferred["custom_search_dim"]["workers"] = "2..4:2"
    tuning.partune.write("sweep/tune.json", inferred)
    tuning.run(line)
    assert tuning.report()["best"]["config"] == {"workers": 4}
    count = len(tuning.runs())
    assert "Using your edits" in tuning.run(line).stderr
    assert len(tuning.runs()) == count

    assert "has your edits" in tuning.run(line.replace(",16", ""), expect=2).stderr
    tuning.run("--fresh " + line.replace(",16", ""))
    [kept] = (tuning.folder / "sweep").glob("tune.edited-*.json")
    assert json.loads(kept.read_text()) == inferred


def test_resuming_reads_the_history_file_without_a_warning(tuning):
    tuning.run(f"{WORKERS} -- python3 train.py --workers 2")
    again = tuning.run(f"{WORKERS} -- python3 train.py --workers 2")
    assert "describes no trial" not in again.stderr


def test_the_winner_is_launched_only_when_asked(tuning):
    line = f"{WORKERS} -- python3 train.py --output_dir out"
    tuning.run(line)
    assert not (tuning.folder / "out").exists()
    tuning.run(f"--launch {line}")
    assert (tuning.folder / "out" / "model.pt").read_text() == "8"
    tuning.partune.run("reproduce", "sweep/tune.db", "--overwrite")
    assert "RANK" not in tuning.runs()[-1]["env"]


@pytest.mark.parametrize("line, message", [
    ("python3 train.py", "write your command after --"),
    ("--vary_only -- python3 train.py", "--vary NAME=A,B"),
    ("--vary workers -- python3 train.py", "write a name and its values"),
    ("--vary workers=8..1 -- python3 train.py", "a range such as 1..8"),
    ("--vary workers=2 --metric quality -- python3 train.py", "--direction maximize"),
    ("--vary workers=2 --require p99_ms -- python3 train.py", "--require 'p99_ms <= 300'"),
    ("--vary workers=2 -- python3 train.py a.workers=1 b.workers=1", "Give the whole name"),
    ("--vary amp=2,3 -- python3 train.py --amp", "is a switch"),
    ("--vary micro_batch=2,4 -- python3 train.py --micro_batch 1", "--step micro_batch"),
    ("--vary workers=2 -- python3 absent.py", "there is no script absent.py"),
    ("--vary workers=2 -- absent", "there is no script or program absent"),
    ("--framework megatrn -- python3 train.py", "did you mean megatron"),
    ("--framework megatron -- python3 train.py", "micro_batch_size=N --model CONFIG.json"),
])
def test_what_is_missing_is_asked_for_before_any_trial(tuning, line, message):
    assert message in tuning.run(line, expect=2).stderr
    assert not (tuning.folder / "runs.jsonl").exists()


def test_a_tuner_file_gets_a_baseline_that_the_rules_would_not_list(sweep):
    sweep.configure(baseline=True, micro_batch_size=[2, 4])
    sweep.script_args = ["--mp", "2", "--mbs", "1"]
    assert "4.00x faster than your command" in sweep.run().stdout
    assert sweep.launches()[0]["argv"] == sweep.script_args
    best = sweep.report()["best"]
    assert best["user_command"].startswith("partune launch --nproc_per_node 2 train.py --mp")
    assert [(change["name"], change["after"]) for change in best["changes"]] == \
        [("--mp", "1"), ("--mbs", "4")]


def test_a_stated_baseline_that_needs_more_workers_earns_a_warning(sweep):
    sweep.configure(baseline={"mp_degree": 4})
    assert "take 4 workers, but the job has 2" in sweep.run("--dry_run").stderr


def test_the_time_saved_is_for_the_planned_steps(tuning):
    tuning.partune.write("slow.py", "import sys, time\nfor step in range(1, 13):\n"
                         "    time.sleep(0.2 / int(sys.argv[2]))\n    print('step', step)\n")
    result = tuning.run("--vary n=4 --planned_steps 50000 -- python3 slow.py --n 1")
    assert "; 50,000 steps take " in result.stdout
    report = tuning.report()
    step_s = report["baseline"]["score"] - report["best"]["score"]
    assert report["best"]["time_saved_s"] == pytest.approx(50000 * step_s, rel=0.3)


def test_a_wrapper_that_ignores_its_arguments_is_refused(sweep):
    sweep.partune.write("wrapper.sh", "python3 train.py --mp 1\n")
    sweep.script = "wrapper.sh"
    assert "never uses its arguments" in sweep.run(expect=2).stderr


def test_a_batch_beyond_the_data_counts_for_no_more_than_the_data(tuning):
    tuning.partune.write("loop.py", """
import sys
batch = int(sys.argv[2])
steps = -(-96 // batch)
for count in range(30):
    print(f"epoch {count // steps} step {count % steps + 1}/{steps} step_time", min(batch, 96) + 96)
""")
    tuning.run("--metric step_time --vary batch_size=32,1024 -- python3 loop.py --batch_size 32")
    assert tuning.report()["best"]["gain"]["lead"] == pytest.approx(3 * 128 / 192 - 1)


def test_a_smaller_number_that_shortens_an_uncounted_step_is_doubted(tuning):
    tuning.partune.write("loop.py", """
import sys
for step in range(1, 31):
    print(f"step {step} step_time {1 + int(sys.argv[2])}")
""")
    line = "--fresh --metric step_time --vary rounds=1,4 {} -- python3 loop.py --rounds 4"
    assert "If a smaller rounds means less work" in tuning.run(line.format("")).stdout
    assert "less work" not in tuning.run(line.format("--step global_batch")).stdout
