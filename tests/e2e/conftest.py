"""Fixtures for the end-to-end tests, which run build/partune as a user would."""

import pytest

from slurm import slurm, slurm_cluster  # noqa: F401
from support import SHARED, Partune
from sweeps import Sweep


@pytest.fixture
def partune(tmp_path):
    """Runs partune in a scratch folder, and ends whatever the test leaves running."""
    runner = Partune(tmp_path)
    yield runner
    runner.close()


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the third-party data in ../shared")
    return SHARED


@pytest.fixture
def sweep(partune):
    return Sweep(partune)
