"""Published tuner files give the candidates that Paddle's own code lists for them."""

import csv

import pytest


@pytest.fixture
def corpus(shared):
    return shared / "corpus" / "paddle-configs"


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_counts(partune, corpus):
    expected = read_rows(corpus / "expected-candidates.csv")
    assert expected
    for row in expected:
        nodes = int(row["nodes"])
        plan = partune.json("plan", corpus / row["config"], "--json", "--nnodes", nodes,
                            "--nproc_per_node", int(row["gpus"]) // nodes)
        # Paddle crashes on recompute without a granularity: 10 layouts, with it on and off.
        count = 20 if row["count"] == "error" else int(row["count"])
        assert len(plan["candidates"]) == count, row


@pytest.mark.parametrize("name", ["llama7b_lora", "llama7b_pretrain",
                                  "llama2_7b_pretrain_autoconfig"])
def test_order(partune, corpus, name):
    tuner_file, = corpus.glob(f"auto*/{name}.json")
    plan = partune.json("plan", tuner_file, "--json")
    listed = [{key: str(value) for key, value in candidate["config"].items()}
              for candidate in plan["candidates"]]
    assert listed == read_rows(corpus / f"candidates-{name}-8gpu-1node.csv")


def test_the_only_warning_is_for_the_published_misspelling(partune, corpus):
    for row in read_rows(corpus / "expected-candidates.csv"):
        warnings = partune.run("plan", corpus / row["config"]).stderr.splitlines()
        assert len(warnings) == ("llama2" in row["config"]), warnings
        assert all("did you mean use_sequence_parallel?" in line for line in warnings)
