"""Compiles one Jinja expression, and binds each name in it to a parameter, a variable or a fact of the trial."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, Literal

from jinja2 import Environment, Template, Undefined, nodes
from jinja2.visitor import NodeTransformer

from tunery.errors import InvalidArgumentError, hint
from tunery.values import as_text, canonical
from tunery_server.templates.jinja import hydra
from tunery_server.templates.jinja.sandbox import CALL_COST, FILTERS, METHODS, SANDBOX, WORK, Inactive, WorkCounter

FACTS = ("args", "config", "number", "output_dir", "overrides", "parameters", "port", "seed", "study")
LIST_FACTS = ({"args"}, {"overrides"})
_EXAMPLE = {
    "study": "study",
    "number": 1,
    "seed": 1,
    "output_dir": "/outputs",
    "config": "/outputs/config",
    "port": "20000",
}

ExpressionUse = Literal["output", "condition", "input"]
SampleValues = Mapping[str, list[Any]]
"""Each declared parameter, with all its values or, for a range, a few."""


@dataclass(frozen=True)
class Scope:
    """What names stand for while one trial's command is rendered."""

    parameters: Mapping[str, Any]
    trial: Mapping[str, Any]
    variables: dict[str, Any]
    work: WorkCounter

    @classmethod
    def of(cls, space: SampleValues, active: Mapping[str, Any], **facts: Any) -> "Scope":
        """A fact that is not given is made up."""
        active = dict(sorted(active.items()))
        args = [f"--{name}={as_text(value)}" for name, value in active.items()]
        trial = _EXAMPLE | facts | {"args": args, "overrides": hydra.overrides(active), "parameters": active}
        return cls({name: Inactive(name) for name in space} | active, trial, {}, WorkCounter())

    def inner(self) -> "Scope":
        return replace(self, variables=dict(self.variables))


@dataclass(frozen=True)
class Expression:
    program: Template
    parameters: frozenset[str]
    facts: frozenset[str]
    number: bool
    """Whether it gives a number in every trial."""
    decides: bool
    """Whether it does more than show one parameter or fact."""

    def evaluate(self, scope: Scope) -> Any:
        scope.work.spend(CALL_COST)
        token = WORK.set(scope.work)
        try:
            names = {"parameters": scope.parameters, "trial": scope.trial, "variables": scope.variables}
            return vars(self.program.make_module(names))["result"]
        finally:
            WORK.reset(token)


def compile_expression(
    node: nodes.Node,
    space: SampleValues,
    variables: Set[str],
    source: str,
    use: ExpressionUse,
    sandbox: Environment = SANDBOX,
) -> Expression:
    """In a condition, an inactive parameter is false. Elsewhere, evaluating it raises InactiveError."""
    binder = _Binder(space, variables, source)
    bound = binder.visit(node, use == "condition")
    tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), bound)])
    tree.set_lineno(1).set_environment(sandbox)
    program = sandbox.from_string(tree)
    parameters, facts = frozenset(binder.parameters), frozenset(binder.facts)
    return Expression(program, parameters, facts, binder.is_number(bound), use != "output" or not _lookup_in(bound))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None)


def _lookup(table: str, key: nodes.Node) -> nodes.Node:
    return _filtered(nodes.Getitem(nodes.Name(table, "load"), key, "load"), "_read")


def _lookup_in(node: nodes.Node) -> tuple[str, str] | None:
    """The table and the key, where a bound expression is no more than a `_lookup`."""
    match node:
        case nodes.Filter(name="_require" | "_read", node=nodes.Node() as inner):
            return _lookup_in(inner)
        case nodes.Getitem(node=nodes.Name(name=table), arg=nodes.Const(value=key)):
            return table, key
    return None


def _path(node: nodes.Node) -> list[Any] | None:
    """`a.b["c"]` as a list."""
    match node:
        case nodes.Name(name=name):
            return [name]
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            path = _path(owner)
            return path and [*path, key]
    return None


class _Binder(NodeTransformer):
    """Names are bound here and not by Jinja, so `items`, `range` or `model.values` can name a parameter.

    `lenient` marks the places that can take an inactive parameter.
    """

    def __init__(self, space: SampleValues, variables: Set[str], source: str) -> None:
        self.space, self.variables, self.source = space, variables, source
        self.parameters: set[str] = set()
        self.facts: set[str] = set()

    def visit(self, node: nodes.Node, lenient: bool = False) -> Any:
        match node:
            case nodes.Name() | nodes.Getattr() | nodes.Getitem():
                reference = self._reference(node)
                return reference if lenient else _filtered(reference, "_require")
            case nodes.Call():
                return self._with_operand(node, self._callee(node))
            case nodes.Filter(name=name, node=nodes.Node() as operand):
                _check_known("filter", name, FILTERS.split())
                if name == "map" and node.args and isinstance(node.args[0], nodes.Const):
                    _check_known("filter", str(node.args[0].value), FILTERS.split())
                return self._with_operand(node, self.visit(operand, name in ("default", "d")))
            case nodes.Test(name=name):
                _check_known("test", name, [test for test in SANDBOX.tests if test.isalpha()])
                return self._with_operand(node, self.visit(node.node, lenient or name in ("defined", "undefined")))
            case nodes.CondExpr():
                otherwise = node.expr2 and self.visit(node.expr2, lenient)
                return nodes.CondExpr(self.visit(node.test, True), self.visit(node.expr1, lenient), otherwise)
            case nodes.Or():
                return nodes.Or(self.visit(node.left, True), self.visit(node.right, lenient))
            case nodes.And() | nodes.Not() | nodes.Compare() | nodes.Operand():
                return self.generic_visit(node, lenient)
            case nodes.Concat():
                return nodes.Concat([_filtered(self.visit(part), "string") for part in node.nodes])
        return self.generic_visit(node)

    def is_number(self, bound: nodes.Node | None) -> bool:
        if bound and (lookup := _lookup_in(bound)):
            table, key = lookup
            return all(map(is_number, self.space[key])) if table == "parameters" else lookup == ("trial", "number")
        match bound:
            case nodes.Const(value=value):
                return is_number(value)
            case nodes.BinExpr() | nodes.Neg() | nodes.Pos() | nodes.Filter(name="default" | "d" | "abs"):
                return all(map(self.is_number, bound.iter_child_nodes()))
            case nodes.CondExpr():
                return self.is_number(bound.expr1) and self.is_number(bound.expr2)
            case nodes.Filter(name="int" | "float" | "round" | "length" | "count"):
                return all(map(self.is_number, bound.iter_child_nodes(exclude=("node",))))
        return False

    def _with_operand(self, node: nodes.Call | nodes.Filter | nodes.Test, operand: nodes.Expr) -> nodes.Node:
        node.node = nodes.Const(None)
        self.generic_visit(node)
        node.node = operand
        return node

    def _callee(self, call: nodes.Call) -> nodes.Expr:
        if isinstance(call.node, nodes.Getattr):
            _check_known("method", call.node.attr, METHODS.split())
            match _path(call.node), call.args:
                case ["trial", "parameters", "get"], [nodes.Const(value=name), *_]:
                    self._parameter([name], list(self.space))
            return nodes.Getattr(self.visit(call.node.node), call.node.attr, "load")
        if _path(call.node) != ["range"]:
            raise InvalidArgumentError("the only function is `range`; for the rest use a filter, as in `{{ x | int }}`")
        return call.node

    def _reference(self, node: nodes.Name | nodes.Getattr | nodes.Getitem) -> nodes.Node:
        if path := _path(node):
            bound, rest = self._root(path)
            for key in rest:
                bound = nodes.Getitem(bound, nodes.Const(key), "load")
            return bound
        assert not isinstance(node, nodes.Name)
        key = nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else self.visit(node.arg)
        if _path(node.node) == ["trial", "parameters"]:
            self.parameters |= self.space.keys()
            return _lookup("parameters", key)
        return nodes.Getitem(self.visit(node.node), key, "load")

    def _root(self, path: list[Any]) -> tuple[nodes.Node, list[Any]]:
        """Binds the start of a path, and returns the keys that are left."""
        if path[0] in self.variables:
            return _lookup("variables", nodes.Const(path[0])), path[1:]
        if path[0] == "trial" and len(path) > 1 and path[1] in FACTS:
            if (name := f"trial.{path[1]}") in self.space and name != "trial.parameters":
                raise InvalidArgumentError(
                    f"`{name}` is built in, and is also a parameter; rename the parameter, "
                    f"or write trial.parameters[{canonical(name)}] for it"
                )
            if path[1] == "parameters" and len(path) > 2:
                return self._parameter(path[2:], list(self.space))
            if len(path) > 2 and isinstance(path[2], str):
                raise InvalidArgumentError(f"`trial.{path[1]}` has no `{path[2]}`; remove that")
            self.facts.add(path[1])
            return _lookup("trial", nodes.Const(path[1])), path[2:]
        facts = [f"trial.{fact}" for fact in FACTS]
        return self._parameter(path, [*self.space, *self.variables, *facts])

    def _parameter(self, path: list[Any], known: list[str]) -> tuple[nodes.Node, list[Any]]:
        for length in range(len(path), 0, -1):
            name, rest = ".".join(map(str, path[:length])), path[length:]
            if name not in self.space:
                continue
            if any(_holds(value, rest) for value in self.space[name]):
                self.parameters.add(name)
                return _lookup("parameters", nodes.Const(name)), rest
            known += [f"{name}.{key}" for value in self.space[name] if isinstance(value, dict) for key in value]
        name = ".".join(map(str, path))
        # Jinja reads a mistyped `num-layers` as a subtraction; show what the author typed.
        if typed := re.search(rf"(?<![\w.-]){re.escape(name)}(-[^\W\d]\w*)+", self.source):
            name = name if typed[0] in self.space else typed[0]
        raise InvalidArgumentError(f"`{name}` is not a parameter; {hint(name, known)}")


def _holds(value: Any, keys: list[Any]) -> bool:
    for key in keys:
        value = SANDBOX.getitem(value, key)
        if isinstance(value, Undefined) or callable(value):
            return False
    return True


def _check_known(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InvalidArgumentError(f"there is no {kind} `{name}`; {hint(name, known)}")
