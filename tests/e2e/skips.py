"""The one way for a test to skip, and the hooks that hold CI to it.

With PARTUNE_CI set, a skip fails unless it names a source that this machine really lacks.
A GoogleTest words its reason as need() does, and .ci/list_skips.py judges it.
"""

import os
import re
import shutil
from enum import Enum
from pathlib import Path

import pytest

from support import SHARED


class Source(Enum):
    """Where a thing that a test needs comes from."""

    DEBIAN = "Debian 12's packages"
    CONDA_FORGE = "conda-forge, through micromamba"
    PYPI = "PyPI"
    ROOT = "being root"
    SHARED = "../shared"
    KERNEL = "the kernel's settings"  # not ours to change


def need(present, what, source):
    __tracebackhide__ = True  # the summary then points at the caller
    if not present:
        pytest.skip(f"needs {what} (from {source.value})")


def can_install_from_debian():
    """As scripts/install-packages decides it."""
    release = Path(os.environ.get("PARTUNE_OS_RELEASE", "/etc/os-release"))
    lines = set(release.read_text().splitlines()) if release.exists() else set()
    return {"ID=debian", 'VERSION_ID="12"'} <= lines and (os.geteuid() == 0 or shutil.which("sudo"))


def is_at_hand(source):
    return {Source.DEBIAN: can_install_from_debian(),
            Source.CONDA_FORGE: shutil.which("micromamba"),
            Source.PYPI: can_install_from_debian(),  # which brings venv and pip
            Source.ROOT: os.geteuid() == 0,
            Source.SHARED: SHARED.is_dir(),
            Source.KERNEL: False}[source]


def objection_to(reason):
    """Why a skip with this reason counts as a failure, or None."""
    if not os.environ.get("PARTUNE_CI"):
        return None
    for source in Source:
        if re.fullmatch(rf"needs .+ \(from {re.escape(source.value)}\)", reason):
            return "that can be had on this machine" if is_at_hand(source) else None
    return "it does not go through need() in tests/e2e/skips.py"


def fail_if_objected_to(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if objection := objection_to(reason):
            report.outcome = "failed"
            report.longrepr = f"{reason}: CI refuses this skip, since {objection}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_objected_to((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_objected_to((yield).get_result())
