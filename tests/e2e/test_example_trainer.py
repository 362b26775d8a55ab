"""The example GPT on real gloo workers. PARTUNE_PYTHON chooses the interpreter, and so torch."""

import itertools
import json
import math
import os
import re
import socket
import statistics
import subprocess
from contextlib import ExitStack

import pytest

from support import DEADLINE_S, ROOT

PYTHON = os.environ.get("PARTUNE_PYTHON", "/usr/bin/python3")
EXAMPLE = ROOT / "configs" / "examples" / "gpt"
TRAIN = EXAMPLE / "train.py"
TUNER = json.loads((EXAMPLE / "tuner.json").read_text())
TRIAL_ARGS = [word for words in TUNER["run_cmd"]["search_stage"].values() for word in words]
CAP_MIB = int(TUNER["run_cmd"]["search_stage"]["memory_cap"][1])

# Trains once per command line in the same processes, since importing torch takes the longest.
TRAIN_EACH = """
import json, sys
import torch.distributed as dist
from mesh import Mesh, connect
from options import parse_options
from trainer import Trainer

device = connect()
for arguments in json.loads(sys.argv[1]):
    options = parse_options(dist.get_world_size(), arguments)
    trainer = Trainer(options, Mesh(options, device))
    losses = [trainer.train_step(step + 1) for step in range(options.max_steps)]
    moments = sum(state["exp_avg"].numel() for state in trainer._optimizer._adam.state.values())
    print(json.dumps({"losses": losses, "moments": moments}))
dist.barrier()
dist.destroy_process_group()
"""


def flags(**values):
    return [word for name, value in values.items() for word in (f"--{name}", str(value))]


def run_workers(folder, count, *args, expect=0, env=None):
    """Returns each rank's output, having checked its exit code."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    job = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "CUDA_VISIBLE_DEVICES": "",
           "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port),
           "WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), **(env or {})}
    logs = [folder / f"workerlog.{rank}" for rank in range(count)]
    with ExitStack() as stack:
        workers = []
        for rank, log in enumerate(logs):
            variables = {**job, "RANK": str(rank), "LOCAL_RANK": str(rank)}
            workers.append(stack.enter_context(subprocess.Popen(
                [PYTHON, *args], cwd=folder, env=variables,
                stdout=stack.enter_context(log.open("w")), stderr=subprocess.STDOUT)))
            stack.callback(workers[-1].kill)
        for worker, log in zip(workers, logs):
            assert worker.wait(3 * DEADLINE_S) == expect, log.read_text()
    return [log.read_text() for log in logs]


def train_each(folder, count, command_lines):
    output = run_workers(folder, count, "-c", TRAIN_EACH, json.dumps(command_lines),
                         env={"PYTHONPATH": str(EXAMPLE)})[0]
    results = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert len(results) == len(command_lines)
    return results


def numbers(label, output):
    return [float(text) for text in re.findall(rf"{label}:? ([\d.]+)", output)]


SMALL = flags(seq_length=8, max_steps=3)
LAYOUTS = [
    dict(dp_degree=dp, sharding_degree=sharding, mp_degree=mp, pp_degree=pp,
         micro_batch_size=micro_batch, use_recompute=recompute)
    for dp, sharding, mp, pp in itertools.product((1, 2, 4), repeat=4)
    if dp * sharding * mp * pp == 4
    # From a single micro batch, which is fewer than a pipeline has stages, to many.
    for micro_batch in (2 * mp, 16 // (dp * sharding))
    for recompute in (False, True)
]


@pytest.fixture(scope="module")
def one_worker(tmp_path_factory):
    return train_each(tmp_path_factory.mktemp("one"), 1, [SMALL + flags(micro_batch_size=16)])[0]


@pytest.fixture(scope="module")
def four_workers(tmp_path_factory):
    command_lines = [SMALL + flags(**layout) for layout in LAYOUTS]
    return list(zip(LAYOUTS, train_each(tmp_path_factory.mktemp("four"), 4, command_lines)))


def test_every_layout_gives_the_losses_of_one_worker(one_worker, four_workers):
    assert len(four_workers) == 40
    assert one_worker["losses"][-1] < one_worker["losses"][0] - 0.05
    for layout, result in four_workers:
        assert result["losses"] == pytest.approx(one_worker["losses"], abs=1e-5), layout


def test_sharding_divides_the_optimizer_state(one_worker, four_workers):
    for layout, result in four_workers:
        if layout["mp_degree"] == layout["pp_degree"] == 1:
            assert result["moments"] == one_worker["moments"] / layout["sharding_degree"], layout


def test_three_workers_give_the_losses_of_one(tmp_path):
    # The weights of this model do not divide by three, so the last shard is padded.
    model = SMALL + flags(num_layers=3, num_attention_heads=1, global_batch_size=6, vocab_size=33)
    [expected] = train_each(tmp_path, 1, [model])
    assert expected["moments"] % 3
    layouts = [flags(dp_degree=3), flags(sharding_degree=3), flags(pp_degree=3)]
    for result in train_each(tmp_path, 3, [model + layout for layout in layouts]):
        assert result["losses"] == pytest.approx(expected["losses"], abs=1e-5)


def test_a_greedy_candidate_runs_out_of_memory(tmp_path):
    outputs = run_workers(tmp_path, 4, TRAIN, *TRIAL_ARGS, *flags(micro_batch_size=4), expect=1)
    for output in outputs:
        assert "DefaultCPUAllocator: can't allocate memory" in output
        assert "tokens_per_sec" not in output and "Training completed" not in output


@pytest.mark.parametrize("layout", [
    flags(micro_batch_size=4, use_recompute=True),
    flags(micro_batch_size=8, mp_degree=4),
    flags(micro_batch_size=2, pp_degree=4),  # only because 1F1B keeps 4 of the 8 in flight
], ids=["recompute", "tensor", "pipeline"])
def test_a_candidate_that_saves_memory_fits_and_reports(tmp_path, layout):
    outputs = run_workers(tmp_path, 4, TRAIN, *TRIAL_ARGS, *layout,
                          *flags(max_steps=3, output_dir="new/out"))
    peaks_mib = [numbers("peak_memory_mib", output)[-1] for output in outputs]
    assert 0.5 * CAP_MIB < max(peaks_mib) < 0.9 * CAP_MIB
    assert all(output.splitlines()[-1] == "Training completed" for output in outputs)
    assert [len(numbers("tokens_per_sec", output)) for output in outputs] == [3, 0, 0, 0]

    model = TUNER["model_cfg"]
    for rate, step_s in zip(numbers("tokens_per_sec", outputs[0]),
                            numbers("step_time", outputs[0])):
        assert rate * step_s == pytest.approx(model["global_batch_size"] * model["seq_length"],
                                              rel=0.01)
    saved = json.loads((tmp_path / "new" / "out" / "losses_rank0.json").read_text())
    assert saved == pytest.approx(numbers("loss", outputs[0]), abs=1e-4)


def test_the_model_learns_the_data_when_started_by_hand(tmp_path):
    arguments = flags(seq_length=16, micro_batch_size=16, max_steps=300)
    output = subprocess.run([PYTHON, TRAIN, *arguments], cwd=tmp_path, env={"PATH": "/usr/bin"},
                            check=True, capture_output=True, text=True, timeout=DEADLINE_S).stdout
    # Doing better than the coin toss in the data would mean that the model sees the future.
    assert math.log(2) < statistics.mean(numbers("loss", output)[-50:]) < math.log(2) + 0.1


def test_the_tuner_file_describes_the_model(tmp_path):
    [usage] = run_workers(tmp_path, 1, TRAIN, "--help")
    defaults = dict(re.findall(r"--(\w+) VALUE\s+default: (\S+)", usage))
    model = dict(TUNER["model_cfg"])
    assert model.pop("intermediate_size") == 4 * model["hidden_size"]
    assert model == {name: int(defaults[name]) for name in model}


@pytest.mark.parametrize("arguments, message", [
    (flags(mp_degree=3), "the number of workers (4) must be divisible by --sharding_degree x"),
    (flags(dp_degree=2), "multiply to 2; they must multiply to the number of workers (4)"),
    (flags(micro_batch_size=8), "--global_batch_size (16) must be divisible by"),
    (flags(pp_degree=4, num_layers=6), "--num_layers (6) must be divisible by --pp_degree (4)"),
    (flags(mp_degree=0), "--mp_degree is 0; it must be at least 1"),
    (flags(use_recompute="maybe"), "'maybe' is neither True nor False"),
])
def test_an_impossible_layout_is_refused(tmp_path, arguments, message):
    [output] = run_workers(tmp_path, 1, TRAIN, *arguments, expect=2, env={"WORLD_SIZE": "4"})
    assert message in output
