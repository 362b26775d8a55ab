"""The launcher beside a bare fork/exec loop, mpirun, torchrun and Paddle's launcher, and the cost
of a rendezvous.

Launchers that are not installed are left out. PARTUNE_TORCHRUN names another torchrun, and
PARTUNE_BEFORE an older partune, which gets a row of its own.
"""

import os
import resource
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import real_paddle  # noqa: E402

BINARY = str(Path(__file__).resolve().parents[2] / "build" / "partune")
BEFORE = os.environ.get("PARTUNE_BEFORE") and os.path.abspath(os.environ["PARTUNE_BEFORE"])
WORKERS = 8
IDLE_S = 4
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL,
         "env": {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "", "HOME": "."}}
BARE_LOOP = f"""
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char** argv) {{
  for (int worker = 0; worker < {WORKERS}; ++worker) {{
    if (fork() == 0) _exit(execv(argv[1], argv + 1));
  }}
  while (wait(0) > 0) continue;
}}
"""
SLEEPER = "echo $$ > pid.${RANK:-$OMPI_COMM_WORLD_RANK$PADDLE_TRAINER_ID}; exec sleep 1000"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def paddle_launcher(workers: int) -> list[str]:
    # It takes an empty list of GPUs for one GPU.
    return ["env", "-u", "CUDA_VISIBLE_DEVICES", *map(str, real_paddle.PADDLE), "--host=127.0.0.1",
            f"--nproc_per_node={workers}"]


def launchers() -> dict[str, list[str]]:
    subprocess.run(["cc", "-O2", "-x", "c", "-o", "bare", "-"], input=BARE_LOOP, text=True,
                   check=True)
    commands = {
        "bare loop": ["./bare"],
        "partune": [BINARY, "launch", f"--nproc_per_node={WORKERS}"],
        **({"before": [BEFORE, "launch", f"--nproc_per_node={WORKERS}"]} if BEFORE else {}),
        "mpirun": ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca",
                   "oob_tcp_if_include", "lo", "-n", str(WORKERS)],
        "torchrun": [os.environ.get("PARTUNE_TORCHRUN", "torchrun"), f"--nproc_per_node={WORKERS}",
                     "--master_addr=127.0.0.1", f"--master_port={free_port()}", "--no_python"],
        "paddle": paddle_launcher(WORKERS)}
    # Debian's torchrun cannot parse its own defaults for these two under Python 3.11.
    commands["torchrun"] += ["--redirects=1", "--tee=1", "--log_dir=torchrun"]
    for name, command in list(commands.items()):
        if not shutil.which(command[0]) or subprocess.run([*command, "/bin/true"],
                                                          **QUIET).returncode != 0:
            print(f"{name}: missing or not working; left out")
            del commands[name]
    return commands


def start_times_ms(commands: dict[str, list[str]]) -> dict[str, float]:
    """Medians, over turns taken in rotation so that load hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(60):
        for name, command in commands.items():
            if turn % {"torchrun": 30, "paddle": 12, "mpirun": 6}.get(name, 1) == 0:
                started = time.perf_counter()
                subprocess.run([*command, "/bin/true"], check=True, **QUIET)
                times[name].append(1e3 * (time.perf_counter() - started))
    return {name: statistics.median(each) for name, each in times.items()}


def cpu_s(pids: set[int]) -> float:
    return sum(int(stat.read_text().split()[0]) for pid in pids
               for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def field(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def supervise(command: list[str], idle_s: float) -> tuple[float, float, float]:
    """The launcher's own peak MiB and percent of a core, and ms from a crash to its exit."""
    for old in Path().glob("pid.*"):
        old.unlink()
    Path("sleeper").write_text(SLEEPER)
    with subprocess.Popen([*command, "/bin/sh", "sleeper"], **QUIET) as launcher:
        try:
            return observe(launcher, idle_s)
        finally:
            launcher.terminate()


def observe(launcher: subprocess.Popen, idle_s: float) -> tuple[float, float, float]:
    while sum(path.stat().st_size > 0 for path in Path().glob("pid.*")) < WORKERS:
        assert launcher.poll() is None
        time.sleep(0.01)
    worker = int(Path("pid.0").read_text())
    own = {launcher.pid, field(worker, "PPid")}
    time.sleep(0.1)
    before_s = cpu_s(own)
    time.sleep(idle_s)
    percent = 100 * (cpu_s(own) - before_s) / idle_s
    peak_mib = sum(field(pid, "VmHWM") for pid in own) / 1024
    crashed = time.perf_counter()
    os.kill(worker, signal.SIGKILL)
    launcher.wait()
    return peak_mib, percent, 1e3 * (time.perf_counter() - crashed)


def compare_launchers(commands: dict[str, list[str]]) -> None:
    times = start_times_ms(commands)
    print(f"{WORKERS} workers   start to exit        peak memory   idle CPU   crash to exit")
    for name, command in commands.items():
        line = f"{name:<10}{times[name]:8.1f} ms {times[name] / times['bare loop']:7.2f}x"
        if name != "bare loop":
            runs = [supervise(command, IDLE_S)]
            if name in ("partune", "before"):
                runs += [supervise(command, 0.01) for _ in range(8)]
            line += (f"{runs[0][0]:10.1f} MiB{runs[0][1]:9.3f} %"
                     f"{statistics.median(run[2] for run in runs):12.1f} ms")
        print(line, flush=True)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_cpu_time_with_paddle() -> None:
    """Of whole launches, with their two workers."""
    Path("empty.py").touch()
    commands = {
        "partune": [BINARY, "launch", "--python", str(real_paddle.PYTHON), "--nproc_per_node=2"],
        "paddle": paddle_launcher(2)}
    for script in ("/bin/true", "empty.py"):
        times_ms: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(7):
            for name, command in commands.items():
                before_s = children_cpu_s()
                subprocess.run([*command, script], check=True, **QUIET)
                times_ms[name].append(1e3 * (children_cpu_s() - before_s))
        ours, paddles = map(statistics.median, times_ms.values())
        print(f"CPU time for 2 workers of {script}: partune {ours:.1f} ms, paddle {paddles:.0f} ms "
              f"({paddles / ours:.0f}x)", flush=True)


def rendezvous(nodes: int) -> None:
    """Whole launches of one trivial worker each, from the first start to the last end."""
    command = [BINARY, "launch", f"--master=127.0.0.1:{free_port()}", f"--nnodes={nodes}"]
    before_s = children_cpu_s()
    started = time.perf_counter()
    running = [subprocess.Popen([*command, f"--log_dir=node{node}", "/bin/true"], **QUIET)
               for node in range(nodes)]
    assert [launcher.wait() for launcher in running] == [0] * nodes
    wall_s = time.perf_counter() - started
    used_s = children_cpu_s() - before_s
    print(f"rendezvous of {nodes:3}: {wall_s:5.2f} s; a node costs {1e3 * wall_s / nodes:.1f} ms, "
          f"and {1e3 * used_s / nodes:.1f} ms of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        commands = launchers()
        compare_launchers(commands)
        if "paddle" in commands:
            compare_cpu_time_with_paddle()
        for nodes in (32, 256):
            rendezvous(nodes)
        print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
