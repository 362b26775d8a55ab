"""Which Python the workers run in, and what its build of Paddle means for the devices."""

import sys

import pytest

from launching import assert_has, envs, plan
from support import ROOT

# A stand-in; test_paddle_jobs.py trains with the real CPU build.
PADDLE = """
import types
def is_compiled_with_cuda(): return {build!r} == "cuda"
def is_compiled_with_rocm(): return {build!r} == "rocm"
def is_compiled_with_xpu(): return False
device = types.SimpleNamespace(get_all_custom_device_type=list)
"""


def make_python(partune, path, *packages, build="cpu"):
    """One that has only these packages."""
    folder = partune.folder / f"{path}.packages"
    for package in packages:
        partune.write(folder / package / "__init__.py", PADDLE.format(build=build))
    partune.write(path, f'#!/bin/sh\necho >> {partune.folder}/starts\n'
                        f'PYTHONPATH={folder} exec {sys.executable} -S "$@"\n').chmod(0o755)
    return {"PATH": f"{partune.folder}/bin:/usr/bin:/bin"}


@pytest.mark.parametrize("in_python, in_python3, script, flags, chosen", [
    (["paddle"], [], "", [], "python"),
    ([], ["paddle"], "import paddle", [], "python3"),
    (["paddle"], ["paddle"], "from paddlenlp import trainer", [], "python"),
    (["paddle"], ["torch"], "import os, torch", [], "python3"),
    (["paddle", "torch"], ["torch"], "", ["--standalone"], "python3"),
    (["torch"], [], "", [], "python"),
    ([], [], "import paddle", [], "python3"),
    (["paddle"], [], "import paddle", ["--python=python3"], "python3")])
def test_workers_get_the_python_that_has_their_framework(partune, in_python, in_python3, script,
                                                         flags, chosen):
    make_python(partune, "bin/python", *in_python)
    env = make_python(partune, "bin/python3", *in_python3)
    partune.write("paddle/__init__.py", "")  # which a script in another folder cannot import
    partune.write("tools/train.py", script)
    assert plan(partune, *flags, "tools/train.py", env=env)[0]["argv"][0] == chosen


def test_fleetrun_names_the_python_of_paddles_jobs_only(partune):
    make_python(partune, "opt/python3.10", "paddle")
    env = make_python(partune, "bin/python3")
    partune.write("bin/fleetrun", f"#!{partune.folder}/opt/python3.10\n").chmod(0o755)
    partune.write("train.py", "import paddle; print('trained')")
    assert partune.run("launch", "train.py", env=env).stdout == "trained\n"
    partune.write("train.py", "import jax")
    assert plan(partune, "train.py", env=env)[0]["argv"][0] == "python3"


def test_one_python_under_two_names_is_not_asked(partune):
    env = make_python(partune, "bin/python3", "paddle")
    (partune.folder / "bin/python").symlink_to("python3")
    assert plan(partune, "train.py", env=env)[0]["argv"][0] == "python3"
    assert not (partune.folder / "starts").exists()


@pytest.mark.parametrize("command", [["train.py"], ["-m", "paddle.train"]])
def test_a_missing_module_names_the_python_that_was_used(partune, command):
    env = make_python(partune, "bin/python3")
    partune.write("train.py", "import paddle")
    advice = (f"ran {partune.folder}/bin/python3. If another Python has that module, name it with "
              "--python")
    assert advice in partune.run("launch", *command, env=env, expect=1).stderr
    partune.write("train.py", "1 / 0")
    assert "--python" not in partune.run("launch", "train.py", env=env, expect=1).stderr


@pytest.mark.parametrize("packages, build, script, flags, workers, backend", [
    (["paddle"], "cpu", "", [], 1, "gloo"),
    (["paddle"], "cpu", "", ["--nproc_per_node=4"], 4, "gloo"),
    (["paddle"], "cpu", "import paddle", ["--gpus=0,1"], 2, "gloo"),
    (["paddle"], "cpu", "", ["--gpus=0,1"], 2, None),
    (["paddle"], "cpu", "", ["--legacy=true"], 1, "gloo"),
    (["paddle", "torch"], "cpu", "import paddle", [], 1, "gloo"),
    (["paddle", "torch"], "cpu", "", [], 3, "gloo"),
    (["paddle", "torch"], "cpu", "import torch", [], 3, None),
    (["paddle"], "cuda", "import paddle", [], 3, None),
    (["paddle"], "rocm", "import paddle", [], 3, None)])
def test_a_cpu_build_of_paddle_gets_no_gpus(partune, packages, build, script, flags, workers,
                                            backend):
    path = make_python(partune, "bin/python3", *packages, build=build)["PATH"]
    partune.write("train.py", script)
    cards = partune.write("gpus.json", {"cards": 3, "processes": []})
    found = envs(partune, *flags, env={"PATH": f"{ROOT}/tests/launcher/stand_in:{path}",
                                       "STAND_IN_GPUS": str(cards)})
    assert len(found) == workers
    assert_has(found[0], PADDLE_DISTRI_BACKEND=backend)
