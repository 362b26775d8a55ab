"""A database of thousands of made-up trials, written in a moment."""

import itertools
import random
import sqlite3
import subprocess
from contextlib import closing

from support import BINARY

HEADER = ("job_id,mp_degree,sharding_degree,pp_degree,dp_degree,sharding_stage,micro_batch_size,"
          "use_recompute,bucket_mib,global_batch_size,exec_time,tokens_per_sec,max_mem_usage,"
          "error_info")


def make_large_sweep(folder, trial_count, steps=20):
    noise = random.Random(1)
    space = itertools.product(range(1, 1000), (1, 2, 4, 8), (1, 2, 4), (1, 2), (1, 2, 4, 8),
                              (False, True))
    lines = [HEADER]
    for job, (bucket, mp, pp, shards, mbs, recompute) in zip(range(1, trial_count + 1), space):
        memory = round(noise.gauss(1, 0.03) * (9e4 / shards + 3e4 * mbs / (1 + 3 * recompute))
                       / (mp * pp) ** 0.7)
        score = noise.gauss(9e4, 2e3) * mbs ** 0.2 / (mp * pp) ** 0.2 / (1 + 0.3 * recompute)
        result = f"{score:.1f},{memory}," if memory < 80000 else ",OOM,['Out of memory']"
        lines.append(f"{job},{mp},{shards},{pp},{64 // (mp * pp * shards)},1,{mbs},{recompute},"
                     f"{bucket},512,{noise.uniform(30, 90):.2f},{result}")
    (folder / "large.csv").write_text("\n".join(lines))
    subprocess.run([BINARY, "import", "large.csv"], cwd=folder, check=True, capture_output=True)
    with closing(sqlite3.connect(folder / "large.db")) as database, database:
        database.execute("""
            WITH RECURSIVE steps(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps WHERE n < ?)
            INSERT INTO samples
            SELECT trial_id, n - 1, n, 0, round(score * (1 - 0.5 / n / n), 1), n, n > 3
            FROM results, steps WHERE outcome = 'ok'""", [steps])
    return folder / "large.db"
