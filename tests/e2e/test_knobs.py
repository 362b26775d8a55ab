"""`partune tune` with no flags on a hand-written PyTorch loop: its knobs and its price."""

import csv
import re

import pytest

from namespaces import free_port
from support import BINARY

# Its time is in sleeps, so that the gains do not depend on the host.
LOOP = """
import argparse, json, os, sys, time, torch

parser = argparse.ArgumentParser()
parser.add_argument("--bs", type=int, default=2)
parser.add_argument("--grad-accum", type=int, default=4)
parser.add_argument("--val-batch-size", type=int, default=2)
parser.add_argument("--grad-ckpt", type=int, default=0)
parser.add_argument("--channels-last", action="store_true")
parser.add_argument("--ignores-accum", action="store_true")
parser.add_argument("--steps", type=int, default=60)
args = parser.parse_args()
with open("runs.jsonl", "a") as runs:
    print(json.dumps(vars(args)), file=runs)
if args.channels_last:
    sys.exit("RuntimeError: required rank 4 tensor to use channels_last format")

torch.manual_seed(0)
model, data = torch.nn.Linear(4, 1), torch.randn(8 * args.steps, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
passes = 4 if args.ignores_accum else args.grad_accum
for index, batch in enumerate(torch.utils.data.DataLoader(data, args.bs), 1):
    (model(batch).pow(2).mean() / passes).backward()
    time.sleep(0.005 * (1 + args.grad_ckpt))
    if index % passes == 0:
        optimizer.step()
        optimizer.zero_grad()
"""


@pytest.fixture
def loop(tuning):
    tuning.partune.write("train.py", LOOP)
    return tuning


def test_settings_that_only_the_parser_shows_are_searched_with_the_batch_kept(loop):
    result = loop.run("--price 2 --runs 9999 -- python3 train.py --grad-ckpt 1", timeout_s=600)
    best = loop.report()["best"]
    words = best["user_command"].split()
    assert "--channels-last" not in words and best["gain"]["lead"] > 2
    assert [words[words.index(flag) + 1] for flag in ("--bs", "--grad-accum", "--grad-ckpt")] == [
        "8", "1", "0"]
    assert all(run["bs"] * run["grad_accum"] == 8 and run["val_batch_size"] == 2
               for run in loop.runs())

    assert re.search(r"Change +--bs 2 -> 8", result.stdout)  # the parser's default
    assert re.search(r"likely to take about .* worker-hours \([\d.]+ at 2 each\)", result.stderr)
    assert re.search(r"the search pays for itself .*after [\d,]+ ", result.stdout)
    rows = list(csv.reader(loop.partune.run("report", "sweep/tune.db", "--format", "csv")
                           .stdout.splitlines()))
    assert {len(row) for row in rows} == {len(rows[0])}


def test_every_node_sets_the_knobs_that_node_0_chooses(loop):
    master = f"127.0.0.1:{free_port()}"
    nodes = [loop.partune.start(
        "tune", "--sweep_dir", "sweep", "--task_limit", "6", "--", BINARY, "launch", "--master",
        master, "--nnodes", "2", "--rank", rank, "--nproc_per_node", "1", "--host", "127.0.0.1",
        "train.py", "--grad-ckpt", "1") for rank in "01"]
    messages = [node.communicate(timeout=300)[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], messages
    runs = loop.runs()
    assert runs[0::2] == runs[1::2]
    assert any(run["bs"] > 2 and run["grad_ckpt"] == 0 for run in runs)


def test_a_name_that_misleads_costs_trials_but_cannot_win(loop):
    loop.run("--task_limit 4 -- python3 train.py --ignores-accum --steps 200", timeout_s=600)
    assert any(run["bs"] != 2 for run in loop.runs())
    assert loop.report()["best"]["user_command"] == "python3 train.py --ignores-accum --steps 200"


def test_a_job_that_starts_its_own_workers_keeps_its_batch_for_them_all(tuning):
    tuning.partune.write("train.py", """
import argparse, os, time, torch

def train(rank, args, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model, data = torch.nn.Linear(4, 1), torch.randn(400, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    passes = args.global_batch_size // (2 * args.micro_batch_size)
    for index, batch in enumerate(torch.utils.data.DataLoader(data, args.micro_batch_size), 1):
        (model(batch).pow(2).mean() / passes).backward()
        time.sleep(0.01)
        if index % passes == 0:
            optimizer.step()
            optimizer.zero_grad()

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--micro_batch_size", type=int, default=1)
    parser.add_argument("--global_batch_size", type=int, default=8)
    store = os.path.abspath(f"store{os.getpid()}")
    torch.multiprocessing.spawn(train, (parser.parse_args(), store), 2)
""")
    tuning.run("--task_limit 5 -- python3 train.py", timeout_s=600)
    report = tuning.report()
    assert {trial["outcome"] for trial in report["trials"]} == {"ok"}
    assert report["best"]["user_command"] == "python3 train.py --micro_batch_size 4"


def test_loader_workers_that_cost_more_in_each_epoch_than_they_save_cannot_win(tuning):
    tuning.partune.write("train.py", """
import sys, time, torch
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 200
    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.ones(4)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(Rows(), 1, num_workers=int(sys.argv[-1]),
                                     worker_init_fn=lambda _: time.sleep(4))
for epoch in range(50):
    for batch in loader:
        model(batch).mean().backward()
        time.sleep(0.01)
        optimizer.step()
""")
    tuning.run("--task_limit 2 --vary workers=0,2 -- python3 train.py --workers 0")
    own, other = tuning.report()["trials"]
    assert other["score"] < 0.9 * own["score"]


# Its names say nothing, and several settings have the values of those that matter.
UNUSUAL = """
import argparse, json, time, torch, torch.utils.checkpoint

parser = argparse.ArgumentParser()
for flag, default in [("--heads", 2), ("--rows", 2), ("--depth", 4), ("--update_every", 4),
                      ("--seed", 0), ("--readers", 0), ("--lean_layers", 2), ("--tidy", 1)]:
    parser.add_argument(flag, type=int, default=default)
args = parser.parse_args()
with open("runs.jsonl", "a") as runs:
    print(json.dumps(vars(args)), file=runs)

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 8000
    def __getitem__(self, index):
        time.sleep(0.004)
        return torch.full([4], index % 7.0)

class Slow(torch.nn.Linear):
    def forward(self, rows):
        time.sleep(0.004)
        return super().forward(rows)

class Model(torch.nn.Module):
    def __init__(self, width, saved):
        super().__init__()
        self.layer, self.kept_out = Slow(width, 1), saved
    def forward(self, rows):
        if self.kept_out > 0:
            return torch.utils.checkpoint.checkpoint(self.layer, rows, use_reentrant=False)
        return self.layer(rows)

def load(size, helpers):
    return torch.utils.data.DataLoader(Rows(), size, num_workers=helpers)

model = Model(4, args.lean_layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for index, batch in enumerate(load(args.rows, args.readers), 1):
    (model(batch).pow(2).mean() / args.update_every).backward()
    if index % args.update_every == 0:
        optimizer.step()
        optimizer.zero_grad()
"""


def test_settings_with_unusual_names_are_found_through_the_source(tuning):
    tuning.partune.write("train.py", UNUSUAL)
    tuning.run("--task_limit 4 -- python3 train.py", timeout_s=600)
    best = tuning.report()["best"]["config"]
    assert (best["rows"], best["lean_layers"]) == (8, 0) and best["readers"] >= 2
    assert {(run["heads"], run["depth"], run["seed"], run["tidy"],
             run["rows"] * run["update_every"]) for run in tuning.runs()} == {(2, 4, 0, 1, 8)}


def test_a_traced_setting_that_does_something_else_is_neither_chosen_nor_offered(tuning):
    tuning.partune.write("train.py", UNUSUAL.replace("self.kept_out > 0", "args.tidy or True")
                         .replace("load(args.rows, args.readers)", "load(8, 4)")
                         .replace("args.update_every", "1")
                         .replace("optimizer.step()", "optimizer.step(time.sleep(args.tidy / 30))"))
    result = tuning.run("--task_limit 3 -- python3 train.py", timeout_s=600)
    assert "tidy was taken for a setting of" in result.stdout
    best = tuning.report()["best"]
    assert best["user_command"] == "python3 train.py" and not best["offers"]


def test_loader_workers_whose_default_is_in_the_code_are_added_to_the_config(tuning):
    tuning.partune.write("job.yaml", "LR: 0.1\n")
    tuning.partune.write("train.py", """
import argparse, time, torch, types, yaml
parser = argparse.ArgumentParser()
parser.add_argument("--config")
given = yaml.safe_load(open(parser.parse_args().config))
cfg = types.SimpleNamespace(IO=types.SimpleNamespace(**given.get("IO", {"THREADS": 0})))
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 8000
    def __getitem__(self, index):
        time.sleep(0.03)
        return torch.ones(4)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=given["LR"])
for batch in torch.utils.data.DataLoader(Rows(), 1, num_workers=cfg.IO.THREADS):
    model(batch).mean().backward()
    optimizer.step()
""")
    result = tuning.run("--task_limit 2 -- python3 train.py --config job.yaml")
    assert re.search(r"Change +job.yaml: IO.THREADS none -> [24]", result.stdout)
    assert (tuning.folder / "job.yaml").read_text() == "LR: 0.1\n"


def test_a_micro_batch_from_which_the_script_derives_its_accumulation_is_found(tuning):
    tuning.partune.write("train.py", UNUSUAL.replace("args.update_every", "(16 // args.rows)")
                         .replace('"--rows", 2', '"--rows", 4'))
    tuning.run("--task_limit 2 -- python3 train.py", timeout_s=600)
    assert tuning.report()["best"]["config"]["rows"] == 16


def test_workers_that_would_lose_the_data_sets_cache_are_only_offered(tuning):
    tuning.partune.write("train.py", UNUSUAL.replace(
        "    def __getitem__", "    @__import__('functools').lru_cache(None)\n    def __getitem__"))
    result = tuning.run("--task_limit 2 --vary readers=0,4 -- python3 train.py --readers 0")
    assert tuning.report()["best"]["user_command"] == "python3 train.py --readers 0"
    assert "may end with the first epoch. To let it win, pass --allow cache" in result.stdout


EPOCHS = """
import multiprocessing.util, sys, time, torch
class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(16):
            time.sleep(0.01)
            yield torch.ones(4)
def start(_):
    multiprocessing.util.Finalize(None, time.sleep, (1,), exitpriority=0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(Rows(), 1, num_workers=int(sys.argv[-1]), worker_init_fn=start)
for epoch in range(50):
    for batch in loader:
        model(batch).mean().backward()
        time.sleep(0.01)
        optimizer.step()
"""


def test_the_workers_of_a_stream_are_charged_for_their_exit_in_each_epoch(tuning):
    tuning.partune.write("train.py", EPOCHS)
    tuning.run("--task_limit 2 --vary workers=0,2 -- python3 train.py --workers 0")
    own, other = tuning.report()["trials"]
    assert other["score"] < 0.9 * own["score"]


def test_the_workers_of_an_evaluation_are_charged_too(tuning):
    tuning.partune.write("train.py", """
import sys, time, torch
def loader(rows, start_s):
    return torch.utils.data.DataLoader(torch.ones(rows, 4), 1, num_workers=int(sys.argv[-1]),
                                       worker_init_fn=lambda _: time.sleep(start_s))
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
training, validation = loader(12, 0), loader(2, 1)
for epoch in range(50):
    for batch in training:
        model.train()(batch).mean().backward()
        time.sleep(0.04)
        optimizer.step()
    for batch in validation:
        model.eval()(batch)
""")
    tuning.run("--task_limit 2 --vary workers=0,1 -- python3 train.py --workers 0")
    own, other = tuning.report()["trials"]
    assert other["score"] < 0.6 * own["score"]


def test_fewer_loader_workers_are_tried_where_starting_them_is_the_wait(tuning):
    tuning.partune.write("train.py", EPOCHS.replace("IterableDataset", "Dataset").replace("""
    def __iter__(self):
        for _ in range(16):
            time.sleep(0.01)
            yield torch.ones(4)""", """
    def __len__(self):
        return 16
    def __getitem__(self, index):
        return torch.ones(4)"""))
    tuning.run("--task_limit 2 -- python3 train.py --workers 2")
    assert tuning.report()["best"]["user_command"] == "python3 train.py --workers 0"


def test_a_second_model_with_its_own_optimizer_belongs_to_the_same_step(loop):
    loop.partune.write("train.py", LOOP[:LOOP.index("passes = ")] + """
critic = torch.nn.Linear(4, 1)
pairs = [(model, optimizer), (critic, torch.optim.SGD(critic.parameters(), lr=0.01))]
for index, batch in enumerate(torch.utils.data.DataLoader(data, args.bs), 1):
    for each, its_optimizer in pairs:
        (each(batch).pow(2).mean() / args.grad_accum).backward()
        time.sleep(0.01)
        if index % args.grad_accum == 0:
            its_optimizer.step()
            its_optimizer.zero_grad()
""")
    loop.run("--task_limit 4 -- python3 train.py")
    best = loop.report()["best"]
    assert "--bs 8" in best["user_command"] and best["score"] <= 8 / 0.02


def test_knobs_that_all_fail_leave_the_users_settings_as_the_winner(loop):
    result = loop.run("--task_limit 2 -- python3 train.py --bs 8 --grad-accum 1")
    assert [trial["outcome"] for trial in loop.report()["trials"]] == ["ok", "error"]
    assert "Winner: your settings" in result.stdout and "ended in error" in result.stdout


def test_a_total_in_tokens_is_not_split_as_if_it_were_samples(loop):
    loop.partune.write("train.py", LOOP.replace('"--grad-accum", type=int, default=4',
                                                '"--total_batch_size", type=int')
                       .replace("args.grad_accum", "args.total_batch_size // (1024 * args.bs)"))
    loop.run("--task_limit 4 -- python3 train.py --total_batch_size 8192")
    assert max(run["bs"] for run in loop.runs()) == 8


def test_tied_settings_change_together(tuning):
    tuning.run("--vary workers:batch_size=4:16,8:8 --metric images/s -- "
               "python3 train.py --workers 2 --batch_size 32")
    assert {" ".join(run["argv"][1::2]) for run in tuning.runs()} == {"2 32", "4 16", "8 8"}
    assert tuning.report()["best"]["user_command"] == "python3 train.py --workers 8 --batch_size 8"


@pytest.mark.parametrize("flags, message", [
    ("--vary workers:batch_size=4:16,8", '"8" must be 2 values with colons between them'),
    ("--max_search_time soon", "--max_search_time must be seconds, or a time such as 90s"),
    ("--max_gpu_hours 0", "--max_gpu_hours must be above 0"),
    ("--runs 0", "--runs must be 1 or more"),
])
def test_bad_values_are_refused_before_any_trial(tuning, flags, message):
    assert message in tuning.run(f"{flags} -- python3 train.py --workers 2", expect=2).stderr
    assert not (tuning.folder / "runs.jsonl").exists()


def test_a_limit_in_gpu_hours_ends_the_search_and_every_summary_says_so(tuning):
    result = tuning.run("--max_search_time 1h30m --max_gpu_hours 1e-9 --vary workers=2,4 "
                        "--metric images/s -- python3 train.py")
    assert tuning.inferred()["max_search_time"] == 5400
    assert len(tuning.runs()) == 1
    for text in (result.stdout, tuning.partune.run("status", "sweep/tune.db").stdout):
        assert "stopped early because of max_gpu_hours" in " ".join(text.split())


def test_swifts_megatron_command_keeps_its_spelling(tuning):
    tuning.partune.write("model/config.json", {
        "model_type": "llama", "num_hidden_layers": 4, "hidden_size": 256, "vocab_size": 1000,
        "num_attention_heads": 4, "intermediate_size": 1024})
    tuning.partune.write("swift/cli/_megatron/pt.py", "")
    tuning.run("--dry_run -- torchrun --nproc_per_node 2 swift/cli/_megatron/pt.py --model model "
               "--max_length 256 --pipeline_model_parallel_size 2 --train_iters 90")
    inferred = tuning.inferred()
    assert inferred["framework"] == "swift_megatron"
    assert inferred["model_cfg"]["global_batch_size"] == 16
    assert (inferred["baseline"]["pp_degree"], inferred["baseline"]["use_recompute"]) == (2, True)


@pytest.mark.parametrize("flags, framework", [
    ("--batch_size 8", None),
    ("--batch_size 8 --accumulate_grad_batches 2 --devices 2", None),
    ("--batch_size 8 --accumulate_grad_batches 2", "lightning"),
])
def test_lightnings_preset_steps_aside_where_it_would_refuse(tuning, flags, framework):
    tuning.partune.write("train.py", "import lightning")
    tuning.run(f"--dry_run -- python3 train.py {flags}")
    assert tuning.inferred().get("framework") == framework
