"""A database of each released format, as that release wrote it, opens whole."""

import shutil

import pytest

from support import ROOT
from sweeps import GRID, layout

DATABASES = sorted((ROOT / "tests" / "data" / "databases").glob("format-*.db"))
RECORDED = [((2, 1), "ok"), ((2, 2), "comm_error"), ((2, 2), "comm_error"), ((2, 2), "ok"),
            ((2, 4), "oom"), ((1, 1), "ok")]


@pytest.fixture(params=DATABASES, ids=lambda path: path.stem)
def old(request, sweep):
    shutil.copy(request.param, sweep.folder / "tuner.db")
    return sweep


def test_it_is_reported_whole_and_left_unchanged(old):
    before = (old.folder / "tuner.db").read_bytes()
    report = old.report()
    assert old.outcomes() == RECORDED
    assert (layout(report["best"]), report["best"]["score"]) == ((1, 1), pytest.approx(1000))
    assert [(layout(each), each["rule"]) for each in report["pruned"]] == \
        [(each, "task_limit") for each in GRID[4:]]
    script = old.partune.run("reproduce", "tuner.db", "--print").stdout
    assert "3e-05" in script and "NCCL_ALGO" in script
    assert (old.folder / "tuner.db").read_bytes() == before


def test_it_is_resumed(old):
    old.run("--allow_changes")
    assert old.outcomes() == RECORDED + [(each, "ok") for each in GRID[4:]]
    assert old.query("SELECT count(*) FROM samples WHERE trial_id = 1") == [(8,)]


def test_there_is_one_of_the_format_written_today(sweep):
    sweep.configure(task_limit=1)
    sweep.run()
    (version,), = sweep.query("PRAGMA user_version")
    assert f"format-{version}" in [path.stem for path in DATABASES]
