"""`partune report` in each format, on 1,000 and on 10,000 trials of 20 steps each."""

import importlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build" / "partune"
REPEATS = 5


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(database: Path, form: str) -> tuple[float, float, int]:
    """The median CPU and wall seconds, and the bytes written."""
    cpu_s, wall_s = [], []
    for _ in range(REPEATS):
        cpu_before_s, wall_before_s = children_cpu_s(), time.perf_counter()
        output = subprocess.run([BINARY, "report", database, "--format", form], check=True,
                                capture_output=True).stdout
        cpu_s.append(children_cpu_s() - cpu_before_s)
        wall_s.append(time.perf_counter() - wall_before_s)
    return statistics.median(cpu_s), statistics.median(wall_s), len(output)


def main() -> None:
    sys.path.append(str(ROOT / "tests" / "e2e"))
    make_large_sweep = importlib.import_module("large_sweep").make_large_sweep
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small = make_large_sweep(Path(first), 1000)
        large = make_large_sweep(Path(second), 10000)
        print("A report on 10,000 trials")
        for form in ("text", "md", "csv", "json", "html"):
            cpu_s, wall_s, size = measure(large, form)
            print(f"  {form:<5} {cpu_s:.2f} s of CPU, {wall_s:.2f} s in all, {size / 1e6:.1f} MB; "
                  f"{cpu_s / measure(small, form)[0]:.1f}x the CPU of 1,000 trials")


if __name__ == "__main__":
    main()
