"""Follows a job's micro batch, accumulation, loader workers and recompute back through its source.

`DataLoader(data, args.rows)` makes `rows` an origin of the micro batch. An origin only proposes:
tuner/command/knobs.cc takes a setting of that name if it has the measured value, and a trial must
then show that the job follows it.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import inspect
import re
import sys
import sysconfig
from typing import Any

# The frameworks' own words for these. One with brackets is called under a condition or in a loop.
ENDS = {
    "batch": r"batch_size|per_device_train_batch_size|train_micro_batch_size_per_gpu",
    "accumulation": r"gradient_accumulation_steps|accumulate_grad_batches|(step|backward)\(\)",
    "workers": r"(dataloader_)?num_workers",
    "recompute": r"\w*(grad|gradient|activation)_checkpointing\w*(\(\))?"
                 r"|(checkpoint(_sequential|_wrapper)?|recompute)\(\)",
}
MOST_BYTES = 300_000  # which take about 0.2 s
MOST_HOPS = 3
MOST_NAMES = 24


def find(data_package: Any) -> dict[str, list[str]]:
    """For each of the four, the names that it is computed from, the nearest first.

    `workers_key` has the dotted keys of those that are read as `cfg.DATA.WORKERS` is. The
    package is the framework's, with its loaders and samplers.
    """
    trees = own_trees()
    flows = Flows(trees, data_package)
    for tree in trees:
        flows.read(tree, [])
    found = {role: flows.origins_of(pattern) for role, pattern in ENDS.items()}
    found["workers_key"] = [flows.keys[name] for name in found["workers"] if name in flows.keys]
    return found


@functools.lru_cache(maxsize=None)
def own_trees() -> list[ast.Module]:
    """The script, and those of its own modules that come nearest to the matter."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    # A lazy module would import something for a plain getattr.
    paths = {object.__getattribute__(each, "__dict__").get("__file__")
             for each in list(sys.modules.values()) if isinstance(each, type(sys))}
    libraries = (sysconfig.get_paths()["stdlib"], __file__.rpartition("/")[0])
    texts = []
    for path in paths:
        if isinstance(path, str) and path.endswith(".py") and (
                path == script or not ("-packages" in path or path.startswith(libraries))):
            try:
                with open(path, "rb") as file:
                    text = file.read()
            except OSError:
                continue
            mentions = sum(map(text.count, (b"DataLoader(", b"backward(", b"checkpoint")))
            texts.append((path != script, -mentions / (len(text) + 1), text))
    bytes_left, trees = MOST_BYTES, []
    for _, _, text in sorted(texts):
        if len(text) <= bytes_left:
            bytes_left -= len(text)
            trees.append(ast.parse(text))
    return trees


def name_of(node: Any) -> str:
    """`rows` for rows, args.rows, config["rows"] and "rows"."""
    if isinstance(node, ast.Subscript):
        key = node.slice
        return name_of(getattr(key, "value", key) if sys.version_info < (3, 9) else key)
    name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "value", None)
    return name if isinstance(name, str) and name.isidentifier() else ""


def names_in(node: Any) -> list[str]:
    """Those of its values, and not of the objects that hold them or of the functions it calls."""
    if isinstance(node, ast.Call):
        return [name for each in node.args for name in names_in(each)]
    if name := name_of(node):
        return [name]
    return [name for each in ast.iter_child_nodes(node) for name in names_in(each)]


def path_of(node: Any) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*path_of(node.value), node.attr]
    return [] if name_of(node) == "self" else [name_of(node)]


class Flows:
    """Which names each name is computed from, without regard to scopes."""

    def __init__(self, trees: list[ast.Module], data_package: Any) -> None:
        self.sources: dict[str, list[str]] = collections.defaultdict(list)
        self.keys: dict[str, str] = {}  # by their last parts
        self.parameters: dict[str, list[str]] = {}  # by function or class
        for name, member in vars(data_package).items():
            with contextlib.suppress(TypeError, ValueError):  # it has no signature
                self.parameters[name] = list(inspect.signature(member).parameters)
        for node in (each for tree in trees for each in getattr(tree, "body", ())):
            is_class = isinstance(node, ast.ClassDef)
            for each in node.body if is_class else [node]:
                if isinstance(each, ast.FunctionDef):
                    name = node.name if each.name == "__init__" else each.name
                    self.parameters[name] = [one.arg for one in each.args.args[is_class:]]

    def read(self, node: ast.AST, guards: list[str]) -> None:
        """`guards` are the names in the nearest condition or loop around the node."""
        pairs: list[tuple[Any, Any]] = []
        if isinstance(node, (ast.If, ast.IfExp)):
            guards = names_in(node.test)
        elif isinstance(node, ast.For):
            guards = names_in(node.iter)
        elif isinstance(node, ast.FunctionDef):
            guards = []
        elif isinstance(node, ast.Assign):
            pairs = [(name_of(each), node.value) for each in node.targets]
            for each in node.targets:
                pairs += zip(map(name_of, getattr(each, "elts", ())),
                             getattr(node.value, "elts", ()))
        elif isinstance(node, ast.AnnAssign) and node.value:
            pairs = [(name_of(node.target), node.value)]
        elif isinstance(node, ast.Attribute) and len(path := path_of(node)) > 2:
            self.keys.setdefault(node.attr, ".".join(path[1:]))
        elif isinstance(node, ast.Dict):
            pairs = list(zip(map(name_of, node.keys), node.values))
        elif isinstance(node, ast.Call):
            function = name_of(node.func)
            self.sources[function + "()"] += guards
            # An unknown one may be a setter, and so names its first argument itself.
            pairs = [*zip(self.parameters.get(function, [function]), node.args),
                     *((each.arg, each.value) for each in node.keywords)]
        for name, value in pairs:
            if name:
                is_switch = isinstance(getattr(value, "value", None), bool)
                self.sources[name] += guards if is_switch else names_in(value)
        for child in ast.iter_child_nodes(node):
            self.read(child, guards)

    def origins_of(self, pattern: str) -> list[str]:
        nearest = [name for name in self.sources if re.fullmatch(pattern, name)]
        origins: dict[str, None] = {}
        for _ in range(MOST_HOPS):
            nearest = [each for name in nearest for each in self.sources.get(name, ())
                       if each not in origins]
            origins.update(dict.fromkeys(nearest))
            nearest = list(dict.fromkeys(nearest))
        return list(origins)[:MOST_NAMES]
