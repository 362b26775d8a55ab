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

    def __init__(self, values: dict[str, list[Any]], schedulers: set[str], passes: int) -> None:
        """`values` are the job's plain ones, by name. A step has that many passes."""
        self.values, self.schedulers, self.passes = values, schedulers, passes
        self.sources: dict[Key, set[Key]] = collections.defaultdict(set)
        self.counted: set[Key] = set()  # that the script adds to
        self.is_set_by_hand = False
        self.function = ""  # that is being read
        self.locals: set[str] = set()
        self.parameters: dict[str, list[list[str]]] = collections.defaultdict(list)
        self.switched: set[str] = set()  # that the script may change as it runs
        self.lengths = {"len"}  # and the names of what is computed from one
        nodes = [each for tree in own_trees() for each in ast.walk(tree)]
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                self.parameters[node.name].append(
                    [each.arg for each in node.args.args if each.arg not in ("self", "cls")])
        for name, value in (each for node in nodes for each in self.bindings_in(node)):
            if name and mentions(value, {"len"}):
                self.lengths.add(name)
        for node in nodes:
            if isinstance(node, ast.Assign) and not isinstance(
                    node.value, (ast.Name, ast.Attribute, ast.Subscript)):
                self.switched.update(map(name_of, node.targets))
        for tree in own_trees():
            self.read(tree, set(), set())

    def bindings_in(self, node: Any) -> list[tuple[str, Any]]:
        """The names that an assignment or a call of the script's own function gives values."""
        if isinstance(node, ast.Assign):
            return [(name_of(each), node.value) for each in node.targets]
        if not isinstance(node, ast.Call):
            return []
        return [pair for parameters in self.parameters.get(name_of(node.func), ()) for pair in (
            *zip(parameters, node.args), *((each.arg or "", each.value) for each in node.keywords))]

    def parts_that_run(self, node: Any) -> list[Any]:
        """Without a branch that a setting rules out, as `by_epoch` or `policy == "step"` may."""
        if isinstance(node, (ast.If, ast.IfExp)):
            test: Any = node.test
            is_equality = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
            name = name_of(test.left if is_equality else test)
            wanted = getattr(test.comparators[0], "value", None) if is_equality else True
            values = set(self.values.get(name, ()))
            if (len(values) == 1 and name not in self.switched and type(wanted) in (bool, str)
                    and type(*values) is type(wanted)):
                branch: Any = node.body if wanted in values else node.orelse
                return branch if isinstance(branch, list) else [branch]
        return list(ast.iter_child_nodes(node))

    def key_of(self, node: Any) -> Key:
        if isinstance(node, ast.Name):
            return self.function if node.id in self.locals else "", node.id
        return type(node).__name__, name_of(node)

    def keys_in(self, node: Any) -> set[Key]:
        """A counter no longer counts passes once it is set against the accumulation or a length."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Div, ast.FloorDiv, ast.Mod)):
            is_accumulation = self.passes in self.values.get(name_of(node.right), ())
            if is_accumulation or mentions(node.right, self.lengths):
                return set()
        if isinstance(node, ast.Compare) and mentions(node.comparators[-1], self.lengths):
            return set()
        if isinstance(node, ast.Call) and name_of(node.func) in self.parameters:
            return {("Attribute", name_of(node.func))}  # under which its result stands
        if name_of(node):
            return {self.key_of(node)}
        return set().union(*map(self.keys_in, self.parts_that_run(node)))

    def read(self, node: Any, guards: set[Key], groups: set[str]) -> None:
        """`guards` decide whether the node runs, and `groups` name an optimizer's groups."""
        outer = self.function, self.locals
        if isinstance(node, ast.FunctionDef):
            self.function, self.locals = node.name, locals_of(node)
            guards = {("call", node.name + "()")}
        elif isinstance(node, ast.If):
            guards = guards | self.keys_in(node.test)
        elif isinstance(node, ast.For) and mentions(node.iter, {"param_groups"}):
            groups = groups | {name for _, name in self.keys_in(node.target)}
        elif isinstance(node, ast.Return) and node.value:  # of a property too
            self.sources["Attribute", self.function] |= self.keys_in(node.value) | {
                each for each in guards if each[0] != "call"}
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                self.read_store(target, node.value, guards, groups)
        elif isinstance(node, ast.AugAssign):
            self.read_store(node.target, node.value, guards, groups)
            self.counted |= {self.key_of(node.target)} if isinstance(node.op, ast.Add) else set()
        elif isinstance(node, ast.Call):
            self.read_call(node, guards, groups)
        for child in self.parts_that_run(node):
            self.read(child, guards, groups)
        self.function, self.locals = outer

    def read_store(self, target: Any, value: Any, guards: set[Key], groups: set[str]) -> None:
        is_rate = name_of(target) == "lr" and mentions(target, {"param_groups", *groups})
        self.is_set_by_hand |= is_rate
        if is_rate or not mentions(value, {"param_groups", *groups}):  # which only reads the rate
            self.sources[RATE if is_rate else self.key_of(target)] |= self.keys_in(value) | guards

    def read_call(self, call: ast.Call, guards: set[Key], groups: set[str]) -> None:
        function = name_of(call.func)
        self.sources["call", function + "()"] |= guards
        for name, value in self.bindings_in(call):
            self.sources[function, name] |= self.keys_in(value)
        # Paddle's, or one such as group.update(lr=rate) and group["lr"].fill_(rate).
        is_setter = function == "set_lr" or (
            function != "get" and bool(call.args or call.keywords) and mentions(call.func, groups)
            and (mentions(call, {"lr"}) or any(each.arg == "lr" for each in call.keywords)))
        self.is_set_by_hand |= is_setter
        if is_setter or (function.startswith("step") and name_of(
                getattr(call.func, "value", None)) in self.schedulers):
            self.sources[RATE].update(guards, *map(self.keys_in, [*call.args, *call.keywords]))

    def counter_of_passes(self, moves: dict[str, set[int]]) -> str | None:
        """The name of one that moves by a step's passes, or "". None if that cannot be told."""
        keys, is_clear = [RATE], self.is_set_by_hand and not self.schedulers
        for key in keys:
            scope, name = key
            if self.passes in moves.get(name, ()):
                return name
            is_passed_in = any(name in each for each in self.parameters.get(scope, ()))
            is_clear &= name in moves or not (
                key in self.counted or is_passed_in and key not in self.sources)
            if not any(moves.get(name, ())):  # or it counts something else, such as steps
                keys += sorted(self.sources[key].difference(keys))
        return "" if is_clear else None


def mentions(node: Any, names: set[str]) -> bool:
    return any(name_of(each) in names for each in ast.walk(node))


def locals_of(function: ast.FunctionDef) -> set[str]:
    nodes = list(ast.walk(function))
    names = {each.arg for each in nodes if isinstance(each, ast.arg)} | {
        each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return names.difference(*(each.names for each in nodes
                              if isinstance(each, (ast.Global, ast.Nonlocal))))
