"""Fixtures for the end-to-end tests, which run build/partune as a user would."""

import pytest

from confined import Restricted
from skips import Source, need
from skips import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401
from slurm import slurm, slurm_cluster  # noqa: F401
from support import SHARED, Partune
from sweeps import Sweep
from tuning import Tuning


@pytest.fixture
def partune(tmp_path):
    """Runs partune in a scratch folder, and ends whatever the test leaves running."""
    runner = Partune(tmp_path)
    yield runner
    runner.close()


@pytest.fixture
def restricted():
    runner = Restricted()
    yield runner
    runner.close()


@pytest.fixture
def shared():
    need(SHARED.is_dir(), "third-party data", Source.SHARED)
    return SHARED


@pytest.fixture
def sweep(partune):
    return Sweep(partune)


@pytest.fixture
def tuning(partune):
    return Tuning(partune)
