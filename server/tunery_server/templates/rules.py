"""A study's `require` rules: expressions of the templates' language, with no braces around them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jinja2 import nodes

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.v1 import spec_pb2
from tunery.values import canonical
from tunery_server.templates.fragments import in_field
from tunery_server.templates.jinja.expressions import Expression, SampleValues, Scope, compile_expression
from tunery_server.templates.jinja.linear import linear_comparisons
from tunery_server.templates.jinja.logic import ThreeValuedLogic
from tunery_server.templates.jinja.parser import parse
from tunery_server.templates.jinja.sandbox import (
    CALL_COST,
    DECIMAL_SANDBOX,
    MAX_WORK,
    VALUE_ERRORS,
    Inactive,
    WorkCounter,
)
from tunery_server.templates.samples import sample_values, samples, with_ancestors

MAX_RULES = 100
MAX_LENGTH = 1000
_MAX_WORK = 50_000
_MAX_WORK_OF_ALL = 100_000
_EXAMPLE = "as in `layers * batch <= 128`"


class RequireRule:
    """Thread-safe."""

    def __init__(self, source: str, space: SampleValues) -> None:
        self.source = source
        tree = _parse(source, space)
        # Before it is compiled, which rewrites the tree.
        self.comparisons, self.is_linear = linear_comparisons(tree, space)
        self._logic = ThreeValuedLogic(tree, lambda node: _compile(node, source, space))
        self.parameters = {name for each in self._logic.expressions for name in each.parameters}
        self.facts = {name for each in self._logic.expressions for name in each.facts}
        self.cost = CALL_COST * len(self._logic.expressions)
        """The most work that it took at a point where it was checked, and at least a call's for each comparison."""
        if not self.parameters or self.facts - {"parameters"}:
            raise InvalidArgumentError(f"a rule speaks of parameters, and of nothing else, {_EXAMPLE}")

    def __call__(self, point: Mapping[str, Any]) -> bool:
        """Whether the point keeps the rule. One on which it cannot be worked out, as by dividing by 0, does not."""
        try:
            return bool(self.evaluate(point))
        except VALUE_ERRORS:
            return False

    def evaluate(self, point: Mapping[str, Any], work: WorkCounter | None = None) -> object:
        parameters = {name: point[name] if name in point else Inactive(name) for name in self.parameters}
        scope = Scope(parameters, {"parameters": point}, {}, work or WorkCounter(_MAX_WORK))
        return self._logic.evaluate(scope, unknown=True)


def read_rules(sources: Sequence[str], parameters: Mapping[str, spec_pb2.Parameter]) -> list[RequireRule]:
    if len(sources) > MAX_RULES:
        raise InvalidArgumentError(f"a study may have {MAX_RULES} rules at most", "require")
    space = sample_values(parameters) if sources else {}
    rules = []
    for index, source in enumerate(sources):
        with in_field(field_path("require", index)):
            rules.append(rule := RequireRule(source, space))
            read = parameters if rule.facts else with_ancestors(rule.parameters, parameters)
            _check_at(rule, samples(read, space, rule.parameters))
        if sum(each.cost for each in rules) > _MAX_WORK_OF_ALL:
            raise InvalidArgumentError("the rules take too much work together; write fewer or shorter ones", "require")
    return rules


def _parse(source: str, space: SampleValues) -> nodes.Node:
    if len(source) > MAX_LENGTH:
        raise InvalidArgumentError(f"a rule may have {MAX_LENGTH:,} characters at most")
    if "{{" in source or "{%" in source or "}}" in source:
        raise InvalidArgumentError(f"a rule names its parameters with no braces, {_EXAMPLE}")
    try:
        body = parse(f"{{{{ {source} }}}}", space)
    except InvalidArgumentError as error:
        if not error.problem.startswith("bad template"):
            raise
        raise InvalidArgumentError(
            f"this is not a rule; write it with == != < <= > >= in, and, or, not, + - * / // % **, {_EXAMPLE}"
        ) from None
    assert isinstance(body[0], nodes.Output)
    _check_words(body[0], space)
    return body[0].nodes[0]


def _compile(node: nodes.Node, source: str, space: SampleValues) -> Expression:
    try:
        return compile_expression(node, space, set(), source, "input", DECIMAL_SANDBOX)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(_reworded(error.problem, space)) from None


def _check_words(rule: nodes.Node, space: SampleValues) -> None:
    """A mistyped category would make a comparison come out the same for every point."""
    for comparison in rule.find_all(nodes.Compare):
        match comparison:
            case nodes.Compare(
                expr=nodes.Name(name=name), ops=[nodes.Operand(op="eq" | "ne" | "in" | "notin") as other]
            ):
                is_list = isinstance(other.expr, nodes.List | nodes.Tuple)
                items = other.expr.iter_child_nodes() if is_list else [other.expr] if other.op in ("eq", "ne") else []
                for item in items if name in space else ():
                    if isinstance(item, nodes.Const) and isinstance(item.value, str) and item.value not in space[name]:
                        advice = hint(canonical(item.value), map(canonical, space[name]))
                        raise InvalidArgumentError(f"`{name}` is never {canonical(item.value)}; {advice}")


def _reworded(problem: str, space: SampleValues) -> str:
    """Some advice for a template is wrong for a rule."""
    if unknown := re.match(r"`(.*?)` is not a parameter", problem):
        is_value = any(unknown[1] in values for values in space.values())
        advice = f'for the value, write "{unknown[1]}" in quotes' if is_value else hint(unknown[1], space)
        return f"{unknown[0]}; {advice}"
    return problem.replace("`{{ x | int }}`", "`(a - b) | abs` or `[a, b] | max`")


def _check_at(rule: RequireRule, points: Iterable[Mapping[str, Any]]) -> None:
    """Refuses a rule that is no condition, or mixes up its types, which would otherwise rule points out in silence."""
    spent = 0
    for point in points:
        if spent > MAX_WORK:
            break
        work = WorkCounter(_MAX_WORK)
        try:
            value = rule.evaluate(point, work)
        except ZeroDivisionError:
            continue
        except VALUE_ERRORS as error:
            shown = ", ".join(f"{name}={point[name]!r:.40}" for name in sorted(rule.parameters & point.keys())[:8])
            raise InvalidArgumentError(f"cannot be worked out with {shown}: {error!s:.200}") from None
        finally:
            rule.cost, spent = max(rule.cost, work.done), spent + work.done
        if not isinstance(value, bool):
            raise InvalidArgumentError(f"it gives {value!r:.40}, not true or false; compare something, {_EXAMPLE}")
