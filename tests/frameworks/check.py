"""Checks partune against real frameworks, each in an environment of its own, and prints a table."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parsing import check_parsing
from training import HERE, Failure, check_training

ROOT = HERE.parents[1]
BINARY = Path(os.environ.get("PARTUNE_BINARY", ROOT / "build" / "partune"))
PACKAGES = {name: package for name, package, *_ in
            (line.split() for line in (HERE / "packages.txt").read_text().splitlines()
             if not line.startswith("#"))}


def version_in(prefix, name):
    package = PACKAGES[name]
    found = sorted(prefix.glob(f"lib/*/site-packages/{package.replace('-', '_')}-*.dist-info"))
    return f"{package} {found[-1].stem.split('-')[-1]}"


def check(name, wants_newest, scratch):
    """Returns the framework's version, whether it passed, and what was found."""
    install = subprocess.run(
        [ROOT / "scripts" / "install-framework", name, *["--newest"] * wants_newest],
        stdout=subprocess.PIPE, text=True)
    if install.returncode != 0:
        return "", False, "it could not be installed"
    prefix = Path(install.stdout.strip())
    way = check_parsing if (HERE / "jobs" / name / "parse.py").exists() else check_training
    try:
        return version_in(prefix, name), True, way(name, prefix, BINARY, scratch / name)
    except (Failure, subprocess.TimeoutExpired) as failure:
        return version_in(prefix, name), False, str(failure)


def main():
    parser = argparse.ArgumentParser(prog="./run frameworks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PACKAGES))
    parser.add_argument("--newest", action="store_true", help="in place of the pinned versions")
    given = parser.parse_args()
    for name in set(given.names) - set(PACKAGES):
        parser.error(f"there is no framework {name}; choose among {', '.join(PACKAGES)}")

    scratch = Path(tempfile.mkdtemp(prefix="partune-frameworks-"))
    failures = []
    print(f"{'Framework':16}{'Version':26}{'Result':8}{'Seconds':9}Found", flush=True)
    for name in given.names or PACKAGES:
        started_s = time.monotonic()
        version, has_passed, found = check(name, given.newest, scratch)
        print(f"{name:16}{version:26}{'ok' if has_passed else 'FAILED':8}"
              f"{time.monotonic() - started_s:<9.0f}{found.splitlines()[0]}", flush=True)
        if not has_passed:
            failures.append(f"\n{name}: {found}")
    if failures:
        sys.exit("".join(failures) + f"\nThe jobs and their logs are in {scratch}")
    shutil.rmtree(scratch)


main()
