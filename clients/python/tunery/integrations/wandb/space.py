"""A sweep's `parameters`, nested or not, as a study's."""

import itertools
from dataclasses import dataclass
from typing import Any

from tunery.integrations.wandb.distributions import Parameter, read_parameter
from tunery.integrations.wandb.fields import SweepField

_LONGEST_NAME = 120


@dataclass(frozen=True)
class Leaf:
    """A key of `wandb.config` that holds one of the study's parameters."""

    name: str
    values: list[Any]
    """Empty for a range."""


Config = dict[str, "Leaf | Config"]


class SweepSpace:
    """A nested parameter is named `OUTER.INNER`. A name with a dot in it is, as in W&B, one plain key."""

    def __init__(self, field: SweepField, method: str) -> None:
        self._method = method
        self._top_names = set(field.mapping())
        self.parameters: dict[str, Parameter] = {}
        self.paths: dict[str, tuple[str, ...]] = {}
        """The keys in `wandb.config` of each parameter that is not simply under its own name."""
        self.config = self._read(field.becomes("parameters"), ())

    def _read(self, field: SweepField, path: tuple[str, ...]) -> Config:
        if not field.mapping():
            raise field.error("name at least one parameter here, as in `lr: {min: 0.001, max: 0.1}`")
        config: Config = {}
        for key in field.mapping():
            entry = field[key]
            if isinstance(entry.value, dict) and entry.has("parameters"):
                for other in entry.unknown_keys("parameters"):
                    raise entry[other].error("a group has only `parameters`; indent this under it, or remove it")
                config[key] = self._read(entry["parameters"], (*path, key))
            else:
                config[key] = self._add(entry, (*path, key))
        # The agent passes them in this order.
        return dict(sorted(config.items()))

    def _add(self, field: SweepField, path: tuple[str, ...]) -> Leaf:
        wanted = ".".join(path)
        legal = "".join(each if each.isprintable() and each not in " =" else "_" for each in wanted)[-_LONGEST_NAME:]
        taken = self.parameters.keys() | (self._top_names if path != (legal,) else ())
        names = itertools.chain([legal or "_"], (f"{legal}-{count}" for count in itertools.count(2)))
        name = next(each for each in names if each not in taken)
        if name != wanted:
            field.warn(f"it is named `{name}` here; the program still gets its own name")
        if path != (name,):
            self.paths[name] = path
        self.parameters[name] = read_parameter(field.becomes("parameters", name), self._method)
        return Leaf(name, self.parameters[name].get("values", []))
