"""The ways to install, each from a fresh clone and used outside it."""

import shutil
import subprocess
import sys
import tarfile

import pytest

from support import ROOT, is_alive, wait_until
from sweeps import GRID, layout

BUILD_TIMEOUT_S = 3600  # for a cold ccache


def output_of(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True,
                            text=True, timeout=BUILD_TIMEOUT_S)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def clone_working_tree(folder):
    """Through a repository of its own, so that uncommitted work is tested too."""
    origin = folder / "origin"
    output_of("git", "init", origin)
    git = ["git", "--git-dir", origin / ".git", "--work-tree", ROOT, "-c", "user.name=test",
           "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    output_of(*git, "add", "--all", cwd=ROOT)
    output_of(*git, "commit", "--message", "Everything", cwd=ROOT)
    output_of("git", "clone", origin.as_uri(), folder / "clone")
    return folder / "clone"


def pip_install(target, venv):
    """Offline, into a fresh virtual environment."""
    output_of(sys.executable, "-m", "venv", venv)
    output_of(venv / "bin/pip", "--isolated", "install", "--no-index", "--no-cache-dir", target)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The prefixes by name, moved from where they were made. The clone is gone by then."""
    folder = tmp_path_factory.mktemp("installed")
    clone = clone_working_tree(folder)
    output_of(clone / "run", "install", "--prefix", "a prefix", cwd=folder)
    packages = output_of(clone / "run", "package").splitlines()
    tarball, wheel, deb = (clone / line for line in packages)
    pip_install(wheel, folder / "wheel")
    # The backend that a git URL gets, but on a tree that is built already.
    pip_install(clone, folder / "pip")
    output_of(sys.executable, "-c", "import wheel_backend as b; b.build_sdist('../..')",
              cwd=clone / "packaging")
    output_of("tar", "--extract", "--file", tarball, "--directory", folder)
    (folder / tarball.name.removesuffix(".tar.gz")).rename(folder / "moved")
    output_of("dpkg-deb", "--raw-extract", deb, folder / "deb")
    shutil.rmtree(clone)
    return {"clone": folder / "a prefix", "tarball": folder / "moved", "deb": folder / "deb/usr",
            "wheel": folder / "wheel", "pip": folder / "pip"}


@pytest.fixture(params=["clone", "tarball", "deb", "wheel", "pip"])
def prefix(request, installed, partune):
    partune.binary = installed[request.param] / "bin/partune"
    return installed[request.param]


@pytest.fixture
def tarball(installed, partune):
    partune.binary = installed["tarball"] / "bin/partune"
    return installed["tarball"]


def test_a_sweep_runs_and_is_reported(prefix, partune, sweep):
    sweep.run()
    assert sweep.outcomes() == [(config, "ok") for config in GRID]
    report = sweep.report()
    assert layout(report["best"]) == layout(max(report["trials"], key=lambda t: t["score"]))
    assert "Chart.js v" in partune.run("report", "tuner.db", "--format", "html").stdout


def test_the_data_and_documents_come_along(prefix, partune):
    for folder in ["presets", "examples/gpt"]:
        wanted = {path.name for path in (ROOT / "configs" / folder).iterdir()
                  if not path.name.startswith((".", "__"))}
        found = {path.name for path in (prefix / "share/partune" / folder).iterdir()}
        assert found - {"__pycache__"} == wanted  # pip compiles the examples
    for pattern in ["man/man1/partune.1*", "bash-completion/completions/partune", "zsh/*/_partune",
                    "doc/partune/LICENSE", "doc/partune/NOTICE", "doc/partune/install.md"]:
        assert list((prefix / "share").glob(pattern)), pattern
    example = prefix / "share/partune/examples/gpt/tuner.json"
    assert partune.json("plan", example, "--nproc_per_node", 4, "--json")["candidates"]


def test_the_deb_is_sound_and_depends_on_nothing(installed, partune):
    root = installed["deb"].parent
    control = (root / "DEBIAN/control").read_text()
    assert f"Version: {partune.run('--version').stdout.split()[1]}\n" in control
    assert "Depends" not in control
    assert "usr/bin/partune: OK" in output_of("md5sum", "--check", "DEBIAN/md5sums", cwd=root)


def test_the_wheel_is_for_any_linux_and_uninstalls_whole(installed, tmp_path):
    (description,) = installed["wheel"].glob("lib/*/site-packages/partune-*.dist-info/WHEEL")
    assert "Tag: py3-none-manylinux2014_" in description.read_text()
    copy = shutil.copytree(installed["wheel"], tmp_path / "copy", symlinks=True)
    output_of(copy / "bin/python", "-m", "pip", "uninstall", "--yes", "partune")
    assert [path for path in copy.rglob("*") if path.is_file() and "partune" in path.name] == []


def test_the_source_archive_has_what_pip_builds_from(installed):
    (archive,) = installed["wheel"].parent.glob("partune-*.tar.gz")
    with tarfile.open(archive) as opened:
        modes = {each.name.split("/", 1)[1]: each.mode for each in opened}
    assert {"PKG-INFO", "pyproject.toml", "packaging/wheel_backend.py"} <= modes.keys()
    assert modes["run"] & 0o100


def test_the_binary_loads_no_library(tarball):
    headers = output_of("readelf", "--program-headers", "--dynamic", tarball / "bin/partune")
    assert "LOAD" in headers and "INTERP" not in headers and "NEEDED" not in headers


def test_workers_see_nothing_of_the_installation(tarball, partune):
    environment = partune.run("launch", "--nproc_per_node", 1, "/usr/bin/env").stdout
    assert "RANK=0" in environment
    assert "\nLD_" not in environment and str(tarball) not in environment


def test_workers_end_with_a_killed_launcher(tarball, sweep):
    sweep.behave({"when": {}, "do": "wait"})
    launcher = sweep.start()
    workers = sweep.await_waiting()
    launcher.kill()
    wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")


def test_names_are_looked_up_by_the_system(tarball, partune):
    partune.write("bin/getent", "#!/bin/sh\n[ \"$3\" = head.invalid ] || exit 2\n"
                  "echo '192.0.2.7       STREAM head.invalid'\necho '192.0.2.7       DGRAM'\n"
                  ).chmod(0o755)
    path = {"PATH": f"{partune.folder}/bin:/usr/bin:/bin"}
    for name, address in [("head.invalid", "192.0.2.7"), ("localhost", "127.0.0.1")]:
        # A node finds its place in the list by address. The stand-in does not know localhost.
        plan = partune.run("launch", "--dry_run", "--ips", f"192.0.2.1,{name}", "--host", address,
                           "--nproc_per_node", 1, "/bin/true", env=path).stdout
        assert '"RANK": "1"' in plan


@pytest.mark.parametrize("args", [[], ["--prefix"], ["/opt"], ["--prefix", "/dev/null/x"]])
def test_a_bad_prefix_is_refused_before_building(args):
    result = subprocess.run([ROOT / "run", "install", *args], capture_output=True, text=True)
    assert result.returncode == 2 and "~/.local" in result.stderr
