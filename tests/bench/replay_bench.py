"""The replays behind the manual's figures, on the recorded sweeps in ../shared/sweeps.

Usage: replay_bench.py [SEEDS [FIRST_SEED]]. The variants are replayed with the first seed only.
"""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SWEEPS = ROOT.parent / "shared" / "sweeps"

Replay = dict[str, Any]


def replay(*args: object) -> list[Replay]:
    command = [str(word) for word in (ROOT / "build" / "partune", "replay", "--json", *args)]
    return list(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def show(label: str, replays: list[Replay]) -> None:
    def mean(key: str) -> float:
        return statistics.fmean(each[key] or each["row_count"] for each in replays)

    won = sum(each["winner_share"] >= 0.97 for each in replays)
    print(f"  {label:<28} to 3%: {mean('trials_to_3pct'):4.2f} ({mean('rounds_to_3pct'):3.1f} "
          f"rounds); to the stop: {mean('trials'):4.1f} ({mean('rounds'):3.1f} rounds); "
          f"won {won} of {len(replays)}", flush=True)


def neighbour(sweep: Path) -> Path:
    """The same model on half as many GPUs, or else on twice as many."""
    def scaled(factor: float) -> Path:
        name = re.sub(r"(\d+)gpu", lambda count: f"{int(int(count[1]) * factor)}gpu", sweep.name)
        return sweep.with_name(name)

    return scaled(0.5) if scaled(0.5).exists() else scaled(2)


def main() -> None:
    if not SWEEPS.is_dir():
        print(f"Replays skipped: they need the third-party data in {SWEEPS}")
        return
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for family in ("ultrascale", "vtrainsingle", "small/", "knobs/aws", "knobs/titanenv"):
        sweeps = sorted(SWEEPS.glob(f"{family}*.csv"))
        print(f"Replays of {family}")
        by_seed = [replay(*sweeps, "--seed", seed) for seed in range(first, first + count)]
        show(f"seed {first}", by_seed[0])
        if count > 1:
            show(f"{count} seeds", [each for replays in by_seed for each in replays])
        if "/" in family:  # its rows were chosen by hand, so the variants say nothing
            continue
        for label, flags in (("rows of a live sweep", ["--live_rows"]),
                             ("4 trials at a time", ["--parallel_trials", "4"])):
            show(label, replay(*sweeps, "--seed", first, *flags))
        if family == "ultrascale":
            show("warm from a neighbour",
                 [replay(sweep, "--seed", first, "--warm_start", neighbour(sweep))[0]
                  for sweep in sweeps])


if __name__ == "__main__":
    main()
