"""The environment that scripts/install-paddle makes, and one job under either launcher."""

import os
import subprocess
from pathlib import Path

from pytorch2 import CACHE
from skips import Source, need
from support import BINARY, DEADLINE_S, Partune

PREFIX = Path(os.environ.get("PARTUNE_PADDLE_ENV", CACHE / "partune" / "paddle"))
PYTHON = PREFIX / "bin" / "python"
PADDLE = (PYTHON, "-m", "paddle.distributed.launch")
OURS = (BINARY, "launch")


def need_paddle():
    need((PREFIX / "complete").exists(), "what scripts/install-paddle installs", Source.PYPI)


class Node:
    """A launcher that runs on a Machine, in a folder of its own, with Paddle's Python on PATH."""

    def __init__(self, machine, folder, launcher, words, env):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        variables = Partune(folder).environment({"TMPDIR": str(folder), **env})
        variables["PATH"] = f"{PREFIX}/bin:{variables['PATH']}"
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self._process = machine.start(*launcher, *words, cwd=folder, env=variables,
                                          stdout=stdout, stderr=stderr)

    def output(self):
        return (self.folder / "stdout").read_text() + (self.folder / "stderr").read_text()

    def wait(self):
        try:
            return self._process.wait(DEADLINE_S)
        except subprocess.TimeoutExpired:
            self._process.terminate()  # Paddle's workers would outlive a kill
            self._process.wait(DEADLINE_S)
            raise AssertionError(f"the launcher did not end:\n{self.output()}") from None
