"""NNI's search space, as parameters."""

import itertools
import math
from typing import Any

from tunery.errors import hint
from tunery.integrations.converted import Converted, Origin
from tunery.integrations.nni.section import number_of
from tunery.integrations.yaml11 import reread
from tunery.values import canonical

Path = tuple[str, ...]
When = dict[str, list[Any]]

_ARGUMENTS = {"randint": ("lower", "upper")} | {
    q + log + kind: arguments + ("q",) * len(q)
    for q in ("", "q")
    for log in ("", "log")
    for kind, arguments in {"uniform": ("low", "high"), "normal": ("mu", "sigma")}.items()
}
_ARCHITECTURES = ("mutable_layer", "layer_choice", "input_choice")
_LONGEST_NAME = 120


class NniSpace:
    """Adds the parameters to a study. A nested one is named `PARENT.OPTION.KEY`, and active under that option."""

    def __init__(self, data: Any, origin: Origin, converted: Converted) -> None:
        self._converted = converted
        self.parameters: dict[str, dict[str, Any]] = converted.study.setdefault("parameters", {})
        self.paths: dict[str, Path | None] = {}
        """Where the program finds each parameter that is not simply under its own name. None hides one from it."""
        self.origin = converted.origins["parameters",] = origin
        if not (data and isinstance(data, dict)):
            raise origin.error("a search space maps each parameter's name to its `_type` and `_value`")
        self._reserved = set(data)
        for key, node in data.items():
            if not _varies(node):
                raise origin.inside(key).error("a parameter needs `_type` and `_value`; for a constant, use a choice")
            self._read(node, origin.inside(key), key, (key,), {})

    def _read(self, node: Any, origin: Origin, name: str, path: Path, when: When) -> None:
        if not _varies(node):
            self._add({"type": "categorical", "values": [reread(node, origin, "NNI")]}, origin, name, path, when)
        elif isinstance(node, list):
            raise origin.error("a parameter cannot stand in a list; put it under a key, beside `_name`")
        elif not _is_parameter(node):
            for key, inner in node.items():
                self._read(inner, origin.inside(key), f"{name}.{key}", (*path, key), when)
        elif (kind := _kind(node, origin)) != "choice":
            self._add(_range(kind, node["_value"], origin.inside("_value")), origin, name, path, when)
        elif _varies(node["_value"]):
            self._read_nested(node["_value"], origin, name, path, when)
        else:
            given = reread(node["_value"], origin.inside("_value"), "NNI")
            values = list({canonical(value): value for value in given}.values())
            if len(values) < len(given):
                self._converted.warnings.append(f"`{name}` repeats a value, which is now as likely as any other")
            rises = all(type(v) in (int, float) for v in values) and all(a < b for a, b in itertools.pairwise(values))
            self._add({"type": "discrete" if rises else "categorical", "values": values}, origin, name, path, when)

    def _read_nested(self, options: list[Any], origin: Origin, name: str, path: Path, when: When) -> None:
        labels = [option.get("_name") if isinstance(option, dict) else None for option in options]
        are_named = all(isinstance(label, str | int) for label in labels) and len(set(labels)) == len(labels)
        if not are_named:
            labels = [f"{label if isinstance(label, str) else 'option'}-{at}" for at, label in enumerate(labels, 1)]
        own = (*path, "_name") if are_named else None
        parent = self._add({"type": "categorical", "values": labels}, origin, name, own, when)
        for index, (label, option) in enumerate(zip(labels, options, strict=True)):
            place, under = origin.inside("_value", index), {parent: [label]}
            if not are_named:
                self._read(option, place, f"{parent}.{label}", path, under)
            for key in option if are_named else ():
                if key != "_name":
                    self._read(option[key], place.inside(key), f"{parent}.{label}.{key}", (*path, key), under)

    def _add(self, parameter: dict[str, Any], origin: Origin, wanted: str, path: Path | None, when: When) -> str:
        legal = "".join(each if each.isprintable() and each not in " =" else "_" for each in wanted)[-_LONGEST_NAME:]
        is_own = legal == wanted and len(origin.keys) == len(self.origin.keys) + 1
        names = itertools.chain([legal or "_"], (f"{legal}-{count}" for count in itertools.count(2)))
        name = next(each for each in names if each not in self.parameters and (is_own or each not in self._reserved))
        if name != wanted:
            self._converted.warnings.append(f"`{wanted}` is named `{name}` here; the program still gets its own name")
        self.parameters[name] = parameter | ({"when": when} if when else {})
        self._converted.origins["parameters", name] = origin
        if path != (name,):
            self.paths[name] = path
        return name


def _is_parameter(node: dict[str, Any]) -> bool:
    return "_type" in node or "_value" in node


def _varies(node: Any) -> bool:
    if isinstance(node, dict):
        return _is_parameter(node) or any(map(_varies, node.values()))
    return isinstance(node, list) and any(map(_varies, node))


def _kind(node: dict[str, Any], origin: Origin) -> str:
    kind = node.get("_type")
    if kind in _ARCHITECTURES:
        raise origin.error(f"`{kind}` is neural architecture search (NAS), which has no ordinary search space")
    if not isinstance(kind, str) or "_value" not in node:
        raise origin.error("a parameter needs both `_type` and `_value`")
    if (kind := kind.lower()) not in ("choice", *_ARGUMENTS):
        raise origin.inside("_type").error(f"NNI has no such type; {hint(kind, ['choice', *_ARGUMENTS])}")
    if not (isinstance(node["_value"], list) and node["_value"]):
        raise origin.inside("_value").error("this must be a list of at least one value")
    return kind


def _range(kind: str, given: list[Any], origin: Origin) -> dict[str, Any]:
    # Before v1.0, `randint` took only its upper bound.
    given = [0, *given] if kind == "randint" and len(given) == 1 else reread(given, origin, "NNI")
    numbers = [number for value in given if (number := number_of(value)) is not None]
    if not len(given) == len(numbers) == len(_ARGUMENTS[kind]):
        raise origin.error(f"`{kind}` takes {len(_ARGUMENTS[kind])} finite numbers: [{', '.join(_ARGUMENTS[kind])}]")
    if kind == "randint":
        low, high = math.ceil(numbers[0]), math.ceil(numbers[1]) - 1
        if low > high:
            raise origin.error(f"`randint` leaves out its upper bound, so {numbers} holds no value; raise that bound")
        return {"type": "int", "min": low, "max": high}
    keys = ("mean", "std", "quantum") if "normal" in kind else ("min", "max", "quantum")
    return {"type": "float", **dict(zip(keys, numbers, strict=False))} | ({"scale": "log"} if "log" in kind else {})
