"""`partune metrics` on the log corpus, and on files as people have them."""

import gzip
import json
import statistics

import pytest

from support import ROOT

LOGS = ROOT / "tests" / "data" / "logs"
EXPECTED = json.loads((LOGS / "expected.json").read_text())
OTHER_METRICS = [(log, name) for log, case in EXPECTED.items() for name in case["other_metrics"]]


def read(partune, log, name, *flags):
    return partune.json("metrics", log, "--name", name, "--json", *flags)


@pytest.mark.parametrize("log", EXPECTED)
@pytest.mark.parametrize("exit_code_known", [True, False])
def test_corpus_reads_as_expected(partune, log, exit_code_known):
    case = EXPECTED[log]
    flags = ["--exit_code", case["exit_code"]] if exit_code_known else []
    found = read(partune, LOGS / log, case["metric"], *flags)
    assert found["values"] == pytest.approx(case["values"], rel=1e-5)
    assert (found["outcome"], found["cause"]) == (case["outcome"], case["cause"])
    assert found["peak_memory_mib"] == pytest.approx(case["peak_memory_mib"], rel=1e-5)
    assert case["evidence"] in found["evidence"] if case["evidence"] else not found["evidence"]
    assert (found["score"] is not None) == (case["outcome"] == "ok" and bool(case["values"]))
    assert found["steps"] in (case["steps"], [None] * len(case["steps"]))


@pytest.mark.parametrize("log, name", OTHER_METRICS)
def test_other_metrics_of_the_corpus(partune, log, name):
    found = read(partune, LOGS / log, name)
    assert found["values"] == pytest.approx(EXPECTED[log]["other_metrics"][name], rel=1e-5)


@pytest.mark.parametrize("log", [log for log, case in EXPECTED.items()
                                 if case["outcome"] == "ok" and 0 < case["warmup_values"] <= 2])
def test_score_leaves_out_the_warm_up(partune, log):
    case = EXPECTED[log]
    steady = statistics.mean(case["values"][case["warmup_values"]:])
    assert read(partune, LOGS / log, case["metric"])["score"] == pytest.approx(steady, rel=0.002)


@pytest.mark.parametrize("log, name, steady", [
    ("deepspeed_zero3_ok.log", "RunningAvgSamplesPerSec", 19.88),  # its CurrSamplesPerSec
    ("hf_v5_allocator_warning_ok.log", "train_tokens_per_second", 14 * 32768 / (44.17 - 10.46)),
    ("hf_tqdm_ok.log", "it/s", 16 / (17.8054 - 5.33 - 1.148)),  # from its train_runtime
    ("hf_tqdm_ok.log", "s/it", (17.8054 - 5.33 - 1.148) / 16),
    ("lightning_ok.log", "it/s", 12 / (14 / 2.43 - 2 * 1.26)),
])
def test_averages_are_differenced(partune, log, name, steady):
    assert read(partune, LOGS / log, name)["score"] == pytest.approx(steady, rel=0.015)


def test_a_misspelt_name_lists_those_seen(partune):
    found = read(partune, LOGS / "paddlenlp_ok.log", "interval_sample_per_second")
    assert (found["outcome"], found["values"], found["score"]) == ("ok", [], None)
    assert found["names_seen"][0] == "interval_samples_per_second"
    assert "interval_runtime" in found["names_seen"]


def test_regex_reads_what_no_name_can(partune):
    log = partune.write("a.log", "".join(f"step {n} took about 1,25{n} ms\n" for n in range(6)))
    found = partune.json("metrics", log, "--regex", r"about ([\d,]+) ms", "--json")
    assert found["values"] == list(range(1250, 1256))


def test_text_output(partune):
    text = partune.run("metrics", LOGS / "torchtitan_ok.log", "--name", "tps").stdout
    assert "(808) (5633) 6680" in text and "74199 MiB reserved" in text


def test_standard_input(partune):
    with open(LOGS / "jsonl_ok.log") as log:
        found = partune.json("metrics", "-", "--name", "step_time", "--json", stdin=log)
    assert len(found["values"]) == 16


@pytest.mark.parametrize("encoding, newline", [
    ("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")])
def test_a_log_saved_by_an_editor(partune, encoding, newline):
    text = (LOGS / "pytorch_intel_xpu_oom.log").read_text().replace("\n", newline)
    found = read(partune, partune.write("a.log", text.encode(encoding)), "samples/s")
    assert found == read(partune, LOGS / "pytorch_intel_xpu_oom.log", "samples/s")


def test_evidence_cannot_steer_the_terminal(partune):
    log = partune.write("a.log", b"ValueError: \x1b]0;title\x07 \xff\xc2\x9b2J\n")
    text = partune.run("metrics", log, "--name", "ips", "--exit_code", 1).stdout
    assert "ValueError" in text and not set(text) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("args, message", [
    (["missing.log", "--name", "ips"], "cannot read missing.log"),
    ([".", "--name", "ips"], "Is a directory"),
    (["a.log.gz", "--name", "ips"], "is compressed"),
    (["a.log", "--name", "ips", "--average", "0"], "since_start or a number"),
    (["a.log"], "--name or --regex"),
    (["a.log", "--regex", "ips: ("], "not a regular expression"),
    (["a.log", "--regex", "ips: [0-9]+"], "exactly one"),
    (["a.log", "--name", "ips", "--exit_code", "4294967296"], "0 to 255"),
])
def test_bad_input(partune, args, message):
    partune.write("a.log", "ips: 3\n")
    partune.write("a.log.gz", gzip.compress(b"ips: 3\n"))
    assert message in partune.run("metrics", *args, expect=2).stderr
