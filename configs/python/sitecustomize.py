"""Loads partune's probe once a trial has imported PyTorch, Paddle or argparse.

Python imports this as it starts. It hides any other sitecustomize, and so runs that one too.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

FOLDER = os.path.dirname(__file__)
WATCHERS = {"torch": "partune_torch", "paddle": "partune_paddle", "argparse": "partune_options"}


def run_hidden_sitecustomize() -> None:
    spec: Any = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != FOLDER])
    if spec is not None:
        module = type(sys)("sitecustomize")
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


class FrameworkFinder:
    is_finding = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.startswith("partune_"):  # the job may have replaced its search path
            return PathFinder.find_spec(name, [FOLDER])
        if name not in WATCHERS or self.is_finding:
            return None
        from importlib.util import find_spec
        self.is_finding = True
        try:
            spec: Any = find_spec(name)
        finally:
            self.is_finding = False
        if spec is not None and spec.origin is not None:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                __import__(WATCHERS[name]).watch(module)

            spec.loader.exec_module = load_and_watch
        return spec


if sys.version_info >= (3, 8):
    sys.meta_path.insert(0, FrameworkFinder())
run_hidden_sitecustomize()
