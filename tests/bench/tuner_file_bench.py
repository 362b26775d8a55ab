"""Time and peak memory of `partune plan`: at growing sizes, and on files past each limit."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

BINARY = Path(__file__).resolve().parents[2] / "build" / "partune"
STANDARD = ["dp_degree", "mp_degree", "pp_degree", "vpp_degree", "sharding_degree",
            "sharding_stage", "micro_batch_size", "use_recompute", "recompute_granularity"]


def tuner_file(**keys):
    return json.dumps({
        **dict.fromkeys(STANDARD, "auto"), "search_algo": "grid",
        "model_cfg": {"global_batch_size": 4096, "num_layers": 80, "hidden_size": 8192,
                      "num_attention_heads": 64, "vocab_size": 32000},
        "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"}, **keys})


def with_knob(values):
    return tuner_file(custom_search_dim={"knob": list(range(values))})


def cases():
    """Yields a name, the files with the tuner file first, and the exit code to expect."""
    for values in (1, 12, 120):
        yield f"{8568 * values:,} candidates", {"t.json": with_knob(values)}, 0
    yield "too many candidates", {"t.json": with_knob(4000)}, 2
    yield "JSON: too large", {"t.json": " " * (8 << 20)}, 2
    yield "JSON: too deep", {"t.json": "[" * (1 << 20)}, 2
    yield "JSON: too many values", {"t.json": "[" + "1," * (1 << 20)}, 2
    yield "YAML: too deep", {"t.yaml": "- " * (1 << 20)}, 2
    yield "YAML: too many brackets", {"t.yaml": "[" * (1 << 20)}, 2
    yield "YAML: too many values", {"t.yaml": "- 1\n" * (1 << 19)}, 2
    yield "YAML: aliases", {"t.yaml": "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))}, 2
    listed = {"t.json": tuner_file(search_algo="customize", configs_csv="t.csv")}
    yield "CSV: too wide", {**listed, "t.csv": "mp_degree\n" + "1," * (1 << 20)}, 2
    yield "CSV: too many rows", {**listed, "t.csv": "mp_degree\n" + "1\n" * (4 << 20)}, 2


def measure(files, exit_code):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_text(content)
        process = subprocess.Popen([BINARY, "plan", next(iter(files)), "--nnodes", "64", "--json"],
                                   cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == exit_code
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    print(f"{'partune plan, 512 GPUs':<28}{'CPU s':>8}{'peak MiB':>10}")
    for name, files, exit_code in cases():
        cpu_s, peak_mib = measure(files, exit_code)
        print(f"{name:<28}{cpu_s:>8.2f}{peak_mib:>10.0f}")
