"""A user's folder, and partune as that user runs it in a default container on an old kernel."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import BINARY, Partune

NOBODY = 65534

TRAINER = """
import os, sys
def option(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default
def note(*facts):
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(" ".join(map(str, facts)) + "\\n")
workers = int(option("--workers", 1))
{before}
for step in range(1, 13):
    print(f"step {{step}} | images/s: {{100 * workers}}", flush=True)
{after}
"""
VARY = ["--vary", "workers=1,2", "--metric", "images/s"]


def trainer(before="", after=""):
    return TRAINER.format(before=before, after=after)


class Restricted(Partune):
    """Its folder is `work` in a scratch home, which also holds the stand-ins' notes."""

    def __init__(self, user_id=NOBODY if os.geteuid() == 0 else None):
        self.home = Path(tempfile.mkdtemp()).resolve()
        super().__init__(self.home / "work")
        self.folder.mkdir()
        (self.home / "tmp").mkdir()
        self.user_id = user_id
        self.refused = []
        self.writable = [self.home / "notes"]
        self.binary = shutil.copy(BINARY, self.home)  # where that user can reach it
        shutil.copy(Path(__file__).with_name("restricted.py"), self.home)

    def environment(self, extra=None):
        return super().environment({"HOME": str(self.home), "TMPDIR": str(self.home / "tmp"),
                                    "NOTES": str(self.home / "notes"), **(extra or {})})

    def command(self, args):
        as_user = [] if self.user_id is None else ["--as", str(self.user_id)]
        if as_user:
            subprocess.run(["chown", "-Rh", f"{self.user_id}:{self.user_id}", self.home])
        refusals = [word for call in self.refused for word in ("--refuse", call)]
        return [sys.executable, self.home / "restricted.py", *as_user, *refusals,
                *super().command(args)]

    def tune(self, *args, **options):
        return self.run("tune", *VARY, *args, **options)

    def notes(self):
        path = self.home / "notes"
        return path.read_text().splitlines() if path.exists() else []

    def users_files(self, *but):
        """All that is not the sweep's own, with modes, times and bytes."""
        def describe(path):
            status = path.lstat()
            is_file = path.is_file() and not path.is_symlink()
            return status.st_mode, is_file and (status.st_mtime_ns, path.read_bytes())
        return {path: describe(path) for top in (self.folder, self.home / "tmp")
                for path in top.rglob("*")
                if not str(path.relative_to(top)).startswith(("partune-sweep", *but))}

    def close(self):
        super().close()
        shutil.rmtree(self.home, ignore_errors=True)
