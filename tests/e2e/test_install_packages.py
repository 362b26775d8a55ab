"""scripts/install-packages, among stand-ins for Debian's tools."""

import shutil
import subprocess

import pytest

from support import ROOT

DEBIAN_12 = 'ID=debian\nVERSION_ID="12"\n'


def install_packages(folder, os_release=DEBIAN_12, missing="", sudo=True, root=False, env=None):
    """Runs the script among stand-ins, and returns its result and the commands that it gave."""
    tools = folder / "bin"
    tools.mkdir()
    for name in ["bash", "dirname", "env", "grep"]:
        (tools / name).symlink_to(shutil.which(name))
    stand_ins = {"dpkg-query": f'for last; do :; done; [ $last = "{missing}" ] || echo installed',
                 "apt-get": 'echo "apt-get $*"', "id": f"echo {0 if root else 1000}",
                 **({"sudo": 'printf "sudo "; exec "$@"'} if sudo else {})}
    for name, body in stand_ins.items():
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    (folder / "os-release").write_text(os_release)
    result = subprocess.run(
        [ROOT / "scripts/install-packages", "build"], capture_output=True, text=True,
        env={"PATH": str(tools), "PARTUNE_OS_RELEASE": str(folder / "os-release"), **(env or {})})
    commands = [line for line in result.stderr.splitlines() if line.startswith(("sudo", "apt-get"))]
    return result, commands


@pytest.mark.parametrize("os_release", ['ID="rocky"\nVERSION_ID="8.9"\n',
                                        'ID=debian\nVERSION_ID="11"\n'])
def test_another_distribution_gets_a_list_and_goes_on(tmp_path, os_release):
    result, commands = install_packages(tmp_path, os_release, missing="cmake")
    assert (result.returncode, commands) == (0, [])
    assert "  libre2-dev\n" in result.stderr and "python3-torch" not in result.stderr


@pytest.mark.parametrize("situation", [
    {}, {"missing": "cmake", "env": {"PARTUNE_SYSTEM_PACKAGES": "no"}}])
def test_nothing_is_run_unless_a_package_is_needed(tmp_path, situation):
    result, _ = install_packages(tmp_path, **situation)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("root, start", [(True, "apt-get "), (False, "sudo apt-get ")])
def test_only_missing_packages_are_installed_and_root_needs_no_sudo(tmp_path, root, start):
    result, (update, install) = install_packages(tmp_path, missing="cmake", root=root)
    assert result.returncode == 0
    assert update.startswith(start + "update") and install.startswith(start + "install")
    assert install.endswith("--no-install-recommends cmake")


def test_a_user_without_sudo_is_told_what_to_do(tmp_path):
    result, commands = install_packages(tmp_path, missing="cmake", sudo=False)
    assert (result.returncode, commands) == (1, [])
    assert "--no-install-recommends cmake\n" in result.stderr and "conda" in result.stderr
