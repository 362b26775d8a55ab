"""Makes partune's wheel: as pip's build backend (PEP 517), or from an installed tree.

Usage: wheel_backend.py PREFIX FOLDER

The wheel holds no Python code. pip puts the binary into the environment's bin/, and the rest
under its share/. This uses only the standard library, so that pip needs no index to build it.
"""

import base64
import csv
import hashlib
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(partune VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"partune-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: partune
Version: {VERSION}
Summary: Finds the fastest way to spread a training job over a cluster, and launches it
License: Apache-2.0
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}""".encode()


def platform_tags(binary):
    """Only a static binary runs on other systems. An old pip knows only the second name."""
    headers = subprocess.check_output(["readelf", "--program-headers", binary])
    names = ["linux"] if b"INTERP" in headers else ["manylinux_2_17", "manylinux2014"]
    return [f"{name}_{platform.machine()}" for name in names]


def write_wheel(prefix, folder):
    """Returns the wheel's file name."""
    binary = prefix / "bin/partune"
    tags = platform_tags(binary)
    info = f"{NAME}.dist-info"
    contents = {f"{NAME}.data/scripts/partune": binary.read_bytes()}
    for path in sorted((prefix / "share").rglob("*")):
        if path.is_file():
            contents[f"{NAME}.data/data/{path.relative_to(prefix)}"] = path.read_bytes()
    for name in ["LICENSE", "NOTICE"]:
        contents[f"{info}/{name}"] = (ROOT / name).read_bytes()
    contents[f"{info}/METADATA"] = METADATA
    contents[f"{info}/WHEEL"] = (
        "Wheel-Version: 1.0\nGenerator: partune\nRoot-Is-Purelib: false\n"
        + "".join(f"Tag: py3-none-{tag}\n" for tag in tags)).encode()

    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for name, content in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        rows.writerow([name, f"sha256={digest}", len(content)])
    rows.writerow([f"{info}/RECORD", "", ""])
    contents[f"{info}/RECORD"] = record.getvalue().encode()

    file_name = f"{NAME}-py3-none-{'.'.join(tags)}.whl"
    with zipfile.ZipFile(Path(folder) / file_name, "w") as wheel:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)  # without a date, so that equal trees give equal wheels
            entry.external_attr = (0o100755 if ".data/scripts/" in name else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return file_name


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with tempfile.TemporaryDirectory() as prefix:
        # pip must not install system packages behind the user's back.
        environment = {**os.environ, "PARTUNE_SYSTEM_PACKAGES": "no", "DESTDIR": ""}
        if subprocess.call([ROOT / "run", "install", "--prefix", prefix], env=environment) != 0:
            packages = re.findall(r"(?m)^build (.+)", (ROOT / "scripts/packages.txt").read_text())
            sys.exit("partune could not be built. Install a wheel from `./run package`, or first "
                     f"the build's packages, which Debian 12 calls:\n  {' '.join(packages)}")
        return write_wheel(Path(prefix), wheel_directory)


def build_sdist(sdist_directory, config_settings=None):
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    file_name = f"{NAME}.tar.gz"
    with tarfile.open(Path(sdist_directory) / file_name, "w:gz") as archive:
        for name in tracked.split("\0")[:-1]:
            archive.add(ROOT / name, f"{NAME}/{name}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(METADATA)
        archive.addfile(entry, io.BytesIO(METADATA))
    return file_name


if __name__ == "__main__":
    print(Path(sys.argv[2]) / write_wheel(Path(sys.argv[1]), sys.argv[2]))
