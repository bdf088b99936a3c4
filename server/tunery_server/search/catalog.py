"""Finds algorithms and stopping rules by name."""

from collections.abc import Collection

from tunery.errors import InvalidArgumentError, hint
from tunery.v1 import spec_pb2
from tunery_server.search.algorithm import Algorithm
from tunery_server.search.grid import Grid
from tunery_server.search.median import MedianStopper
from tunery_server.search.numeric import quote
from tunery_server.search.random_search import RandomSearch
from tunery_server.search.settings import Settings
from tunery_server.search.space import Space
from tunery_server.search.stopper import Stopper
from tunery_server.search.tpe import Tpe

_ALGORITHMS: dict[str, type[Algorithm]] = {"auto": Tpe, "grid": Grid, "random": RandomSearch, "tpe": Tpe}
_STOPPERS = {"median": MedianStopper, "none": None}


def make_algorithm(spec: spec_pb2.Algorithm, space: Space, objectives: int, seed: int) -> Algorithm:
    """Cheap. Raises `InvalidArgumentError` for a bad name or setting, or a space that the algorithm cannot search."""
    name = _find(spec.name or "auto", _ALGORITHMS, "algorithm", "algorithm.name")
    kind = _ALGORITHMS[name]
    return kind(space, objectives, seed, Settings("algorithm", name, kind.setting_names, spec.settings))


def make_stopper(spec: spec_pb2.EarlyStopping) -> Stopper | None:
    """None where trials are never stopped early. Raises `InvalidArgumentError` for a bad name or setting."""
    name = _find(spec.name or "none", _STOPPERS, "stopping rule", "early_stopping.name")
    if not spec.name and spec.settings:
        raise InvalidArgumentError("there are settings but no rule; add `name: median`", "early_stopping.name")
    kind = _STOPPERS[name]
    settings = Settings("early_stopping", name, kind.setting_names if kind else (), spec.settings)
    return kind(settings) if kind else None


def _find(name: str, names: Collection[str], what: str, field: str) -> str:
    if name.lower() not in names:
        raise InvalidArgumentError(f"there is no {what} {quote(name)}; {hint(name, names)}", field)
    return name.lower()
