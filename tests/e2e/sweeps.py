"""A small sweep over stand_in.py, for tests to vary."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support import wait_until

# On 2 workers, in grid order: (mp, mbs) = (2, 1) (2, 2) (2, 4) (1, 1) (1, 2) (1, 4).
TUNER = {
    "dp_degree": "auto", "mp_degree": "auto", "micro_batch_size": [1, 2, 4],
    "search_algo": {"name": "grid"}, "run_best": False, "enable_mp_prune": False,
    "model_cfg": {"global_batch_size": 16, "num_layers": 4},
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
    "run_cmd": {"mp_degree": ["--mp", ""], "micro_batch_size": ["--mbs", ""]},
}
GRID = [(2, 1), (2, 2), (2, 4), (1, 1), (1, 2), (1, 4)]


def layout(entry):
    return entry["config"]["mp_degree"], entry["config"]["micro_batch_size"]


class Sweep:
    def __init__(self, partune):
        self.partune = partune
        self.folder = partune.folder
        self.flags = ["--nproc_per_node", 2]
        self.script = "train.py"
        self.script_args = []
        shutil.copy(Path(__file__).with_name("stand_in.py"), self.folder / "train.py")
        self.configure()

    def configure(self, **keys):
        self.partune.write("tuner.json", {**TUNER, **keys})

    def behave(self, *rules):
        self.partune.write("behaviour.json", list(rules))

    def command(self, *flags):
        return ["launch", *self.flags, *flags, "--auto_tuner_json", "tuner.json", self.script,
                *self.script_args]

    def run(self, *flags, **options):
        return self.partune.run(*self.command(*flags), **options)

    def start(self, *flags, **options):
        return self.partune.start(*self.command(*flags), **options)

    def report(self):
        return self.partune.json("report", "tuner.db", "--format", "json")

    def outcomes(self):
        return [(layout(trial), trial["outcome"]) for trial in self.report()["trials"]]

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "tuner.db")) as database:
            return database.execute(sql).fetchall()

    def records(self, having):
        path = self.folder / "runs.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if having in record]

    def launches(self, rank=0):
        return [record for record in self.records("settings") if record["rank"] == rank]

    def launched(self):
        return [(run["settings"]["mp"], run["settings"]["mbs"]) for run in self.launches()]

    def await_waiting(self, workers=2):
        """Returns the process ids of the workers, once they wait for ever."""
        wait_until(lambda: len(self.records("waiting")) >= workers, "the workers are waiting")
        return [record["pid"] for record in self.records("waiting")]
