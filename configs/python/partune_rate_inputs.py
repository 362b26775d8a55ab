"""Follows a learning rate that a script sets itself back to the counters that it goes by.

A rate may stand still for longer than any trial. The source shows which names it is computed from,
and the running job shows how far each of them moves in a step.
"""

from __future__ import annotations

import ast
import collections
from typing import Any, Tuple

from partune_origins import name_of, own_trees

Key = Tuple[str, str]  # a scope, and a name in it
RATE = ("", "the rate")


class RateInputs:
    """Which names decide each name's value, or the time of its change."""

    def __init__(self, schedulers: set[str], divisors: set[str]) -> None:
        """The names of the job's schedulers, and of the numbers that equal its passes in a step."""
        self.schedulers, self.divisors = schedulers, divisors
        self.sources: dict[Key, set[Key]] = collections.defaultdict(set)
        self.counted: set[Key] = set()  # that the script adds to
        self.is_set_by_hand = False
        self.function = ""  # that is being read
        self.locals: set[str] = set()
        for tree in own_trees():
            self.read(tree, set(), set())

    def key_of(self, node: Any) -> Key:
        if isinstance(node, ast.Name):
            return self.function if node.id in self.locals else "", node.id
        return type(node).__name__, name_of(node)

    def keys_in(self, node: Any) -> set[Key]:
        """A counter no longer counts passes once it is set against the accumulation or a length."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Div, ast.FloorDiv, ast.Mod)):
            if name_of(node.right) in self.divisors or mentions(node.right, {"len"}):
                return set()
        if isinstance(node, ast.Compare) and mentions(node.comparators[-1], {"len"}):
            return set()
        if name_of(node):
            return {self.key_of(node)}
        keys = {("result", name_of(node.func))} if isinstance(node, ast.Call) else set()
        return keys.union(*map(self.keys_in, ast.iter_child_nodes(node)))

    def read(self, node: Any, guards: set[Key], groups: set[str]) -> None:
        """`guards` decide whether the node runs, and `groups` name an optimizer's groups."""
        outer = self.function, self.locals
        if isinstance(node, ast.FunctionDef):
            self.function, self.locals = node.name, locals_of(node)
            guards = {("call", node.name)}
        elif isinstance(node, ast.If):
            guards = guards | self.keys_in(node.test)
        elif isinstance(node, ast.For) and mentions(node.iter, {"param_groups"}):
            groups = groups | {name for _, name in self.keys_in(node.target)}
        elif isinstance(node, ast.Return) and node.value:
            self.sources["result", self.function] |= self.keys_in(node.value) | guards
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                self.read_store(target, node.value, guards, groups)
        elif isinstance(node, ast.AugAssign):
            self.read_store(node.target, node.value, guards, groups)
            self.counted |= {self.key_of(node.target)} if isinstance(node.op, ast.Add) else set()
        elif isinstance(node, ast.Call):
            self.read_call(node, guards)
        for child in ast.iter_child_nodes(node):
            self.read(child, guards, groups)
        self.function, self.locals = outer

    def read_store(self, target: Any, value: Any, guards: set[Key], groups: set[str]) -> None:
        is_rate = name_of(target) == "lr" and mentions(target, {"param_groups", *groups})
        self.is_set_by_hand |= is_rate
        if is_rate or not mentions(value, {"param_groups", *groups}):  # which only reads the rate
            self.sources[RATE if is_rate else self.key_of(target)] |= self.keys_in(value) | guards

    def read_call(self, call: ast.Call, guards: set[Key]) -> None:
        arguments = [*call.args, *(each.value for each in call.keywords)]
        inputs = guards.union(*map(self.keys_in, arguments))
        function = name_of(call.func)
        self.sources["call", function] |= inputs
        self.is_set_by_hand |= function == "set_lr"
        if function == "set_lr" or (function.startswith("step") and name_of(
                getattr(call.func, "value", None)) in self.schedulers):
            self.sources[RATE] |= inputs

    def count_passes(self, moves: dict[str, set[int]], passes: int) -> bool | None:
        """Whether one of them moves by a step's passes; None if that cannot be told."""
        keys, is_clear = [RATE], self.is_set_by_hand
        for key in keys:
            if passes in moves.get(key[1], ()):
                return True
            is_clear &= key[1] in moves or key not in self.counted
            if not any(moves.get(key[1], ())):  # or it counts something else, such as steps
                keys += self.sources[key].difference(keys)
        return False if is_clear else None


def mentions(node: Any, names: set[str]) -> bool:
    return any(name_of(each) in names for each in ast.walk(node))


def locals_of(function: ast.FunctionDef) -> set[str]:
    nodes = list(ast.walk(function))
    names = {each.arg for each in nodes if isinstance(each, ast.arg)} | {
        each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return names.difference(*(each.names for each in nodes
                              if isinstance(each, (ast.Global, ast.Nonlocal))))
