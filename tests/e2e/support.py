"""Helpers shared by the end-to-end tests."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BINARY = Path(os.environ.get("PARTUNE_BINARY", ROOT / "build" / "partune"))
DEADLINE_S = 120


def wait_until(condition, what, timeout_s=DEADLINE_S):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Partune:
    def __init__(self, folder):
        self.folder = folder
        self.binary = BINARY
        self.writable = [folder]  # so that stand-ins can leave notes, and misdeeds show
        self._started = []

    def environment(self, extra=None):
        """Only what a job needs, so that the machine's own variables steer no test."""
        return {"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "LANG": "C.UTF-8",
                "PARTUNE_WRITABLE": ":".join(map(str, self.writable)), **(extra or {})}

    def command(self, args):
        return [self.binary, *map(str, args)]

    def start(self, *args, env=None, **popen_options):
        options = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "text": True, "errors": "replace", **popen_options}
        process = subprocess.Popen(self.command(args), env=self.environment(env), **options)
        self._started.append(process)
        return process

    def run(self, *args, expect=0, timeout_s=DEADLINE_S, **options):
        """Runs to the end and checks the exit code, unless expect is None."""
        process = self.start(*args, **options)
        stdout, stderr = process.communicate(timeout=timeout_s)
        assert expect in (None, process.returncode), \
            f"exit {process.returncode}, not {expect}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self.run(*args, **options).stdout)

    def write(self, name, content):
        """Writes text, bytes or a JSON value into the scratch folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content, indent=2)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
