"""Published tuner files give the candidates that Paddle's own code lists for them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from tuner_files import sweep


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


@pytest.mark.parametrize("tuner_file, argument_file", [
    ("autoconfig/llama7b_pretrain.json", "autoconfig/llama7b_pretrain_params.json"),
    ("autoconfig/llama7b_sft.json", "autoconfig/llama7b_sft_params.json"),
    ("older/autoconfig/llama7b_lora.json", "autoconfig/llama7b_lora_params.json"),
    ("auto_config_llama2_7b/llama2_7b_pretrain_autoconfig.json",
     "auto_config_llama2_7b/pretrain-llama2_7b-auto_tuner.json"),
])
def test_a_sweep_edits_copies_of_the_published_argument_files(partune, corpus, tuner_file,
                                                              argument_file):
    shutil.copytree(corpus / ("older" if "older" in tuner_file else ""), partune.folder,
                    dirs_exist_ok=True, copy_function=shutil.copyfile)
    original = (partune.folder / argument_file).read_text()
    keys = {**json.loads((corpus / tuner_file).read_text()), "task_limit": 2, "run_best": True}
    *trials, final = sweep(partune, argument_file, workers=8,
                           env={"METRIC": keys["metric_cfg"]["name"]}, **keys).runs
    assert len(trials) == 2
    for run in [*trials, final]:
        copy = run.file(Path(argument_file).name)
        assert copy["tensor_parallel_degree"] == int(run.env["PARTUNE_MP_DEGREE"])
        assert copy["sharding"] == "stage" + run.env["PARTUNE_SHARDING_STAGE"]
        assert copy["output_dir"].endswith("/node_0") == (run is not final)
    assert (partune.folder / argument_file).read_text() == original
