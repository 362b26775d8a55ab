"""Runs the job's parse.py on each of cases.json, and notes what it refuses or reads otherwise."""

import importlib.machinery
import json
import os
import sys
import traceback
import types
from pathlib import Path


class Anything(type):
    """Serves as a class, a base, a decorator, a value and a type's argument."""

    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Anything(name, (), {})

    def __call__(cls, *args, **options):
        if cls.__bases__ != (object,):
            return object.__new__(cls)
        return args[0] if len(args) == 1 and callable(args[0]) else cls

    def __getitem__(cls, key):
        return cls


class AbsentModule(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Anything(name, (), {})


class StandIns:
    """For the libraries in the job's file `absent`, which parsing does not use."""

    names = Path("absent").read_text().split() if Path("absent").exists() else []

    def find_spec(self, name, path, target=None):
        if any(name == each or name.startswith(each + ".") for each in self.names):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return AbsentModule(spec.name)

    def exec_module(self, module):
        module.__version__ = "99.0"


def fault_in(case, parse):
    os.environ.update(case["variables"], WORLD_SIZE="8", RANK="0")
    sys.argv = case["argv"]
    sys.path[:0] = case["variables"]["PYTHONPATH"].split(":")
    try:
        settings = parse()
    except (Exception, SystemExit):
        return traceback.format_exc()[-600:]
    wrong = {name: value for name, value in settings.items()
             if value != case["config"].get(name, value)}
    return wrong and f"it reads {wrong}"


def main():
    sys.meta_path.insert(0, StandIns())
    from parse import parse
    for case in json.loads(Path("cases.json").read_text()):
        if os.fork() == 0:
            if fault := fault_in(case, parse):
                with open(os.environ["SPY_NOTES"], "a") as notes:
                    what = case["trial"] or f"the winner {case['config']}"
                    print(json.dumps(f"{what}: {fault}"), file=notes)
            os._exit(0)
        assert os.wait()[1] == 0


main()
