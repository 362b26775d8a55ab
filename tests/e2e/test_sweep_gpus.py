"""Sweeps with stand-ins for the vendors' tools."""

import ctypes
import os

import pytest

from namespaces import require_namespaces, tool
from support import DEADLINE_S, ROOT
from sweeps import layout

STAND_IN = ROOT / "tests" / "launcher" / "stand_in" / "nvidia-smi"

# Takes memory on its card, as a neighbour does in the launches listed in crowded.json, and goes on
# once partune has had a look.
TRAINER = """
import json, os, sys, time
from pathlib import Path

def await_looks():
    looks = Path("looks").stat().st_size
    while Path("looks").stat().st_size < looks + 7:
        time.sleep(0.02)

idle = json.loads(Path("gpus.json").read_text())

def hold(*processes):
    busy = {"unlisted": idle.get("unlisted_in_jobs", 0)} if processes else {}
    Path("draft").write_text(json.dumps(
        {**idle, **busy, "processes": idle["processes"] + list(processes)}))
    Path("draft").replace("gpus.json")

mbs = int(sys.argv[-1])
with open("launches", "a") as launches:
    launches.write("x")
    crowded = launches.tell() in json.loads(Path("crowded.json").read_text())
await_looks()
hold([os.getpid(), 0, 10000 * mbs], *[[1, 0, 30000]] * crowded)
await_looks()
hold()
if crowded or 10000 * mbs + sum(mib for _, _, mib in idle["processes"]) > 81920:
    sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
print("max_memory_reserved_mib: 5000")
for step in range(1, 9):
    print(f"step {step} ips: {100 * mbs}")
"""


@pytest.fixture
def gpu_sweep(sweep):
    sweep.flags = []
    sweep.partune.write("train.py", TRAINER)
    sweep.partune.write("gpus.json", {"cards": 1, "processes": []})
    sweep.partune.write("crowded.json", [])
    use_tool(sweep, f'echo >> looks; exec "{STAND_IN}" "$@"')
    sweep.configure(micro_batch_size=[1, 2])
    return sweep


def use_tool(sweep, body, name="nvidia-smi"):
    sweep.partune.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)


def run(sweep, *flags, variable="CUDA_VISIBLE_DEVICES", env=(), **options):
    env = {"PATH": f"{sweep.folder}/bin:/usr/bin:/bin", "STAND_IN_GPUS": "gpus.json",
           variable: "0", **dict(env)}
    return sweep.run(*flags, env=env, **options)


def test_d14_buffer_goes_by_the_larger_of_log_and_device(gpu_sweep):
    gpu_sweep.configure(micro_batch_size=[1, 2], max_mem_usage=16000, buffer=1000)
    run(gpu_sweep)
    assert gpu_sweep.query("SELECT memory_kind, peak_memory_mib, log_memory_mib FROM results") == \
        [("device", 10000, 5000), ("device", 20000, 5000)]
    assert layout(gpu_sweep.report()["best"]) == (1, 1)


def test_d14_a_disturbed_trial_is_retried_once_and_prunes_nothing(gpu_sweep):
    gpu_sweep.partune.write("crowded.json", [1, 2])
    run(gpu_sweep)
    assert gpu_sweep.outcomes() == [((1, 1), "oom"), ((1, 1), "oom"), ((1, 2), "ok")]
    assert "disturbed" in gpu_sweep.report()["trials"][0]["flags"]


def test_a_steady_neighbour_is_named_and_its_ooms_prune_nothing(gpu_sweep):
    gpu_sweep.partune.write("gpus.json", {"cards": 1, "processes": [[1, 0, 65000]]})
    gpu_sweep.configure(micro_batch_size=[1, 2, 4])
    result = run(gpu_sweep)
    assert result.stderr.count("devices are in use: on GPU 0, python (pid 1) holds 65000 MiB") == 1
    assert gpu_sweep.outcomes() == [((1, 1), "ok"), ((1, 2), "oom"), ((1, 4), "oom")]
    assert "other processes used the devices in 3 of 3 trials" in result.stdout
    trial = gpu_sweep.report()["trials"][0]
    assert "shared_device" in trial["flags"] and "pid 1" in trial["device_load"]
    assert trial["peak_memory_mib"] == 10000


def test_memory_that_is_never_listed_costs_one_retry(gpu_sweep):
    gpu_sweep.partune.write("gpus.json", {"cards": 1, "processes": [], "unlisted_in_jobs": 6000})
    result = run(gpu_sweep)
    assert gpu_sweep.outcomes() == [((1, 1), "ok"), ((1, 1), "ok"), ((1, 2), "ok")]
    assert "other processes" not in result.stdout


def test_a_plain_program_is_charged_for_the_cards_that_it_takes(gpu_sweep):
    partune = gpu_sweep.partune
    partune.write("gpus.json", {"cards": 4, "processes": [[1, 3, 65000]]})
    partune.write("train.py", TRAINER.replace(
        "[os.getpid(), 0, 10000 * mbs]", "*[[os.getpid(), card, 900 * card] for card in (1, 2)]"))
    result = partune.run(
        "tune", "--metric", "ips", "--vary", "size=1,2", "--task_limit", "1", "--", "python3",
        "train.py", "--size", "1", env={"PATH": f"{partune.folder}/bin:/usr/bin:/bin",
                                        "STAND_IN_GPUS": "gpus.json",
                                        "CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    assert "in use" not in result.stderr
    report = partune.json("report", "partune-sweep/tune.db", "--format", "json")
    seconds = sum(trial["duration_s"] for trial in report["trials"])
    assert report["sweep"]["gpu_hours"] == pytest.approx(2 * seconds / 3600, rel=0.01)


def test_throttling_is_reported(gpu_sweep):
    gpu_sweep.partune.write("gpus.json", {"cards": 1, "processes": [], "differences": {"0": {
        "clocks_throttle_reasons.active": "0x0000000000000020", "clocks.sm": 700,
        "clocks.max.sm": 1980}}})
    gpu_sweep.configure(micro_batch_size=[1])
    assert "GPU 0 was slowed by heat" in run(gpu_sweep).stdout
    assert gpu_sweep.report()["trials"][0]["throttling"].endswith("to 700 of 1980 MHz")


def test_a_slow_tool_is_awaited_and_identifies_the_cards_once(gpu_sweep):
    use_tool(gpu_sweep, f"""
        case "$1" in *name,driver*) echo >> identified; sleep 6;; esac
        echo >> looks; exec "{STAND_IN}" "$@" """)
    assert "nvidia-smi is slow to answer" in run(gpu_sweep).stderr
    assert (gpu_sweep.folder / "identified").read_text() == "\n"
    assert "Stand-in GPU" in str(gpu_sweep.report())


def test_workers_start_after_the_first_reading(sweep):
    sweep.flags = []
    sweep.configure(task_limit=1)
    sweep.partune.write("gpus.json", {"cards": 1, "processes": []})
    use_tool(sweep, f"""
        case "$1" in *apps*) sleep 1; [ -e runs.jsonl ] || touch read_before;; esac
        exec "{STAND_IN}" "$@" """)
    run(sweep)
    assert (sweep.folder / "read_before").exists()


# From a batch of 2 on, it makes the stand-in for /proc/meminfo show a host that is running low.
GLUTTON = """
import sys, time
if sys.argv[-1] != "1":
    with open("meminfo", "r+") as meminfo:
        meminfo.write("MemAvailable: 000100 kB")
    time.sleep(1000)
for step in range(1, 9):
    print(f"step {step} ips: 100")
"""


@pytest.mark.parametrize("gpu, available_kb, cause, flags", [
    ("0", 900000, "gpu_oom", []), ("", 4000, "host_oom", []),
    ("", 900000, "host_oom", ["disturbed"])], ids=["unified", "cpu", "somebody_else"])
def test_a_trial_that_runs_the_host_low_is_stopped(sweep, gpu, available_kb, cause, flags):
    require_namespaces()
    sweep.flags = []
    sweep.configure(micro_batch_size=[1, 2], max_time_per_task=3)
    sweep.partune.write("train.py", GLUTTON)
    sweep.partune.write("meminfo", f"MemAvailable: {available_kb:06} kB\nMemTotal: 1000000 kB\n")
    sweep.partune.write("gpus.json", {"cards": 1, "processes": [], "differences": {
        "0": {"name": "NVIDIA GB10", "memory.total": "[N/A]"}}})
    use_tool(sweep, f'exec "{STAND_IN}" "$@"')
    binary, sweep.partune.binary = sweep.partune.binary, sweep.partune.write("bin/partune", f"""\
#!/bin/sh
exec {tool("unshare")} --mount sh -c 'mount --bind meminfo /proc/meminfo && exec "$@"' sh \\
  "{sweep.partune.binary}" "$@"
""")
    sweep.partune.binary.chmod(0o755)
    run(sweep, env={"CUDA_VISIBLE_DEVICES": gpu})
    sweep.partune.binary = binary
    trial = sweep.report()["trials"][1]
    assert (trial["outcome"], trial["cause"], trial["flags"]) == ("oom", cause, flags)
    assert "below the reserve" in trial["evidence"]


def test_a_worker_that_outlives_the_kill_ends_the_sweep(sweep):
    sweep.configure(max_time_per_task=5)
    sweep.behave({"when": {"trial": 1}, "do": "wait"})
    started = sweep.start("--unconfined", "--stop_grace", 0, env={"PARTUNE_DRIVER_WAIT": "1"})
    # One that its debugger does not collect looks to its parent like one stuck in a driver.
    worker, ptrace_seize = sweep.await_waiting()[0], 0x4206
    assert ctypes.CDLL(None).ptrace(ptrace_seize, worker, 0, 0) == 0
    stdout, stderr = started.communicate(timeout=DEADLINE_S)
    os.waitpid(worker, 0)
    assert started.returncode == 1
    assert f"(pid {worker}), probably stuck" in stdout + stderr
    assert len(sweep.outcomes()) == 1


@pytest.mark.parametrize("edit, named", [("s/Stand-in/Other/", "GPU model"),
                                         ("s/550/560/", "GPU driver: 550.54 -> 560.54")])
def test_d15_other_hardware_is_refused(gpu_sweep, edit, named):
    gpu_sweep.configure(task_limit=1)
    run(gpu_sweep)
    use_tool(gpu_sweep, f'"{STAND_IN}" "$@" | sed {edit}')
    assert named in run(gpu_sweep, expect=2).stderr


def test_a_tool_that_fails_later_does_not_bar_resuming(gpu_sweep):
    gpu_sweep.configure(task_limit=1)
    run(gpu_sweep)
    use_tool(gpu_sweep, "exit 9")
    run(gpu_sweep)
    assert len(gpu_sweep.outcomes()) == 1


def test_unlike_cards_earn_advice_and_not_the_wrong_capacity(sweep):
    sweep.flags = []
    sweep.configure(task_limit=1)
    sweep.partune.write("gpus.json", {"cards": 2, "processes": [], "differences": {
        "0": {"name": "Small", "memory.total": 512}}})
    use_tool(sweep, f'exec "{STAND_IN}" "$@"')
    result = run(sweep)
    assert result.stderr.count("CUDA_DEVICE_ORDER=PCI_BUS_ID") == 1
    assert "Small" not in result.stdout + result.stderr + str(sweep.report())


def test_a_sweep_on_ascend_reads_npu_smi(gpu_sweep):
    use_tool(gpu_sweep, f'echo >> looks; exec "{STAND_IN.parent}/npu-smi" "$@"', "npu-smi")
    gpu_sweep.configure(micro_batch_size=[1])
    run(gpu_sweep, variable="ASCEND_RT_VISIBLE_DEVICES")
    assert gpu_sweep.query("SELECT memory_kind, peak_memory_mib FROM results") == \
        [("device", 10000)]
    assert "Ascend 910B3" in str(gpu_sweep.report())


@pytest.mark.parametrize("body", [
    "exit 127", "exec sleep 1000", "echo '[N/A], [N/A], [N/A], [N/A]'", "head -c 99k /dev/urandom"])
def test_a_broken_tool_costs_only_its_readings(sweep, body):
    sweep.flags = []
    sweep.configure(task_limit=2)
    use_tool(sweep, body)
    assert run(sweep, env={"PARTUNE_DRIVER_WAIT": "1"}).stderr.count("gave no reading") == 1
    assert [(trial["outcome"], trial["peak_memory_mib"]) for trial in sweep.report()["trials"]] == \
        [("ok", 1000), ("ok", 2000)]
