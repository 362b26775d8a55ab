"""Small tuner files, and what `plan` and a sweep over recorder.py make of them."""

import json
import shutil
from pathlib import Path

import yaml

MODEL = {"global_batch_size": 16, "num_layers": 8, "hidden_size": 64, "num_attention_heads": 8}
METRIC = {"name": "ips", "OptimizationDirection": "Maximize"}


def tuner_file(model=None, **keys):
    own = {} if "framework" in keys else {"dp_degree": "auto", "metric_cfg": METRIC}
    return {**own, "model_cfg": {**MODEL, **(model or {})}, **keys}


def run_plan(partune, *flags, expect=0, **keys):
    partune.write("tuner.json", tuner_file(**keys))
    return partune.run("plan", "tuner.json", *flags, expect=expect)


def configs_of(result):
    return [candidate["config"] for candidate in json.loads(result.stdout)["candidates"]]


def plan(partune, *columns, gpus=8, nodes=1, **keys):
    """The candidates in order: their values of one column, or tuples of several."""
    result = run_plan(partune, "--json", "--nproc_per_node", gpus, "--nnodes", nodes, **keys)
    rows = [tuple(config[column] for column in columns) for config in configs_of(result)]
    return [row[0] for row in rows] if len(columns) == 1 else rows


class Run:
    """What one launch of recorder.py was given."""

    def __init__(self, record):
        self.argv, self.env, self.texts = record["argv"], record["env"], record["files"]

    def file(self, name):
        return (json.loads if name.endswith(".json") else yaml.safe_load)(self.texts[name])

    def value(self, flag):
        """The flag's only value; None if the flag is absent."""
        values = [joined if equals else self.argv[at + 1] for at, (name, equals, joined)
                  in enumerate(word.partition("=") for word in self.argv) if name == flag]
        assert len(values) <= 1, self.argv
        return values[0] if values else None


def sweep(partune, *script_args, workers=2, script="train.py", flags=(), env=None, expect=0,
          **keys):
    """Returns the sweep's result, with a Run for each launch in `runs`."""
    shutil.copy(Path(__file__).with_name("recorder.py"), partune.folder / "train.py")
    partune.write("tuner.json", tuner_file(**{"search_algo": {"name": "grid"}, "run_best": False,
                                              **keys}))
    record = partune.write("record.jsonl", "")
    result = partune.run("launch", "--fresh", "--nproc_per_node", workers, *flags,
                         "--auto_tuner_json", "tuner.json", script, *script_args,
                         env=env, expect=expect)
    result.runs = [Run(json.loads(line)) for line in record.read_text().splitlines()]
    return result
