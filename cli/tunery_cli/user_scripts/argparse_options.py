"""The options that a Python script declares with argparse. The script is read, and never imported or run."""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunery_cli.user_scripts.modules import parsed_modules

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True)
class ArgparseOption:
    file: Path
    line: int
    flags: list[str]
    keywords: dict[str | None, ast.expr]
    constants: Mapping[str, ast.expr]
    """What its module assigns to each name, once and at its top level."""

    def literal(self, keyword: str) -> object:
        """A keyword's value, where the source shows it with no more than arithmetic and the module's constants."""
        try:
            return _evaluate(self.keywords.get(keyword), self.constants)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None

    @property
    def has_bool_type(self) -> bool:
        """Whether its value goes through `bool`, for which every text but the empty one is true."""
        match self.keywords.get("action"):
            case None | ast.Constant(value="store" | "append" | "extend"):
                pass
            case _:
                return False
        match self.keywords.get("type"):
            case ast.Name(id="bool") | ast.Lambda(body=ast.Call(func=ast.Name(id="bool"), args=[ast.Name()])):
                return True
        return False


def read_options(script: Path, folder: Path) -> list[ArgparseOption]:
    """The script's own, and those of the modules that it imports from beside it or from `folder`."""
    return [option for file, tree in parsed_modules(script, folder) for option in _options_in(tree, file)]


def _options_in(tree: ast.Module, file: Path) -> Iterator[ArgparseOption]:
    calls = [(getattr(node.func, "attr", ""), node) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    defaults = {each.arg: each.value for method, call in calls if method == "set_defaults" for each in call.keywords}
    constants = _constants(tree)
    for call in (call for method, call in calls if method == "add_argument"):
        flags = [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
        keywords = {each.arg: each.value for each in call.keywords}
        own_name = next((flag[2:].replace("-", "_") for flag in flags if flag.startswith("--")), "")
        if (dest := getattr(keywords.get("dest"), "value", own_name)) in defaults:
            keywords["default"] = defaults[dest]
        yield ArgparseOption(file, call.lineno, flags, keywords, constants)


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    assigned = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
    constants = {}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if assigned[name] == 1:
                constants[name] = value
    return constants


def _evaluate(node: ast.expr | None, constants: Mapping[str, ast.expr]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in constants:
            return _evaluate(constants[name], {})
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_evaluate(item, constants) for item in items]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, constants)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            # As floats, so that no power takes for ever.
            numbers = [_evaluate(each, constants) for each in (left, right)]
            result = _ARITHMETIC[type(op)](*(float(number + 0) for number in numbers))
            is_whole = type(op) is not ast.Div and all(type(each) is int for each in numbers) and result % 1 == 0
            return int(result) if is_whole else float(result)
        case ast.Call(func=ast.Name(id="range"), args=[_, *_] as bounds):
            return range(*(_evaluate(bound, constants) for bound in bounds))
    raise ValueError("not a literal")
