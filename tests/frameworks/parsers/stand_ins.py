"""Empty modules for the libraries that a framework imports, and its parser does not use."""

import importlib.machinery
import sys
import types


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
    def __init__(self, names):
        self.names = names

    def find_spec(self, name, path, target=None):
        if any(name == each or name.startswith(each + ".") for each in self.names):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return AbsentModule(spec.name)

    def exec_module(self, module):
        module.__version__ = "99.0"


def stand_in_for(names):
    sys.meta_path.insert(0, StandIns(names.split()))
