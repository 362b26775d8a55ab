"""The environment that scripts/install-paddle makes."""

import os
from pathlib import Path

from pytorch2 import CACHE
from skips import Source, need

PREFIX = Path(os.environ.get("PARTUNE_PADDLE_ENV", CACHE / "partune" / "paddle"))


def need_paddle():
    need((PREFIX / "complete").exists(), "what scripts/install-paddle installs", Source.PYPI)
