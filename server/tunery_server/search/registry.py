"""Finds algorithms and stopping rules by name: the built-in ones, and those of installed packages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import TypeVar

from tunery.errors import InvalidArgumentError, hint
from tunery.v1 import spec_pb2
from tunery_server.search.algorithm import Algorithm, AlgorithmError, Task
from tunery_server.search.algorithms import auto
from tunery_server.search.algorithms.bohb import Bohb
from tunery_server.search.algorithms.cmaes import Cmaes
from tunery_server.search.algorithms.gp.algorithm import Gp
from tunery_server.search.algorithms.grid import Grid
from tunery_server.search.algorithms.hyperband import Hyperband
from tunery_server.search.algorithms.nsga2 import Nsga2
from tunery_server.search.algorithms.pbt import Pbt
from tunery_server.search.algorithms.random_search import RandomSearch
from tunery_server.search.algorithms.service import Service
from tunery_server.search.algorithms.sobol import Sobol
from tunery_server.search.algorithms.tpe import Tpe
from tunery_server.search.history import Observation
from tunery_server.search.settings import Settings
from tunery_server.search.space.numeric import quote
from tunery_server.search.stopper import Stopper
from tunery_server.search.stoppers.asha import Asha
from tunery_server.search.stoppers.auto import Auto
from tunery_server.search.stoppers.median import Median
from tunery_server.search.stoppers.patience import Patience
from tunery_server.search.stoppers.threshold import Threshold

T = TypeVar("T")

ALGORITHM_GROUP = "tunery.algorithms"
STOPPER_GROUP = "tunery.stoppers"

_KINDS: list[type[Algorithm]] = [Bohb, Cmaes, Gp, Grid, Hyperband, Nsga2, Pbt, RandomSearch, Sobol, Tpe]
_ALGORITHMS = {kind.name: kind for kind in _KINDS}
_STOPPERS: dict[str, type[Stopper]] = {
    "asha": Asha,
    "auto": Auto,
    "median": Median,
    "patience": Patience,
    "threshold": Threshold,
}


class Missing(Algorithm):
    """In place of a stored study's plug-in that this manager cannot use. The study can still be read and changed."""

    def __init__(self, task: Task, name: str, problem: str) -> None:
        super().__init__(task, Settings("algorithm", name, (), {}))
        self.name, self._problem = name, problem

    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> None:
        raise AlgorithmError(self._problem)


def is_own_algorithm(name: str) -> bool:
    return name.lower() in {"", "auto", *_ALGORITHMS}


def is_own_stopper(name: str) -> bool:
    return name.lower() in {"", "none", *_STOPPERS}


def make_algorithm(spec: spec_pb2.Algorithm, task: Task) -> Algorithm:
    """Cheap. Raises `InvalidArgumentError` for a bad name or setting, or a task that the algorithm cannot take."""
    if spec.service:
        return Service(task, spec)
    if spec.HasField("timeout"):
        raise InvalidArgumentError("is for a `service`, which is not given; remove it", "algorithm.timeout")
    name, reason = spec.name.lower() or "auto", ""
    if name == "auto":
        settings = Settings("algorithm", name, Gp.setting_names, spec.settings)
        kind, reason = auto.choose(task, settings)
    else:
        kind = _find(name, _ALGORITHMS, "auto", ALGORITHM_GROUP, Algorithm, "algorithm")  # type: ignore[type-abstract]
        settings = Settings("algorithm", name, kind.setting_names, spec.settings)
    with _plug_in_errors(name, "algorithm"):
        algorithm = kind(task, settings)
        algorithm.name, algorithm.reason = kind.name if reason else name, reason
        _check_initialised(algorithm, "task")
        # A plug-in whose `explain` does not return two strings is refused now, and not when the study is read.
        _, _ = map(str.strip, algorithm.explain(0))
    return algorithm


def make_stopper(spec: spec_pb2.EarlyStopping, objectives: Sequence[str]) -> Stopper | None:
    """None where trials are never stopped early. Raises `InvalidArgumentError` for a bad name or setting."""
    name = spec.name.lower() or "none"
    if not spec.name and spec.settings:
        raise InvalidArgumentError("there are settings but no rule; add `name: median`", "early_stopping.name")
    if name == "none":
        Settings("early_stopping", name, (), spec.settings)
        return None
    kind = _find(name, _STOPPERS, "none", STOPPER_GROUP, Stopper, "early_stopping")  # type: ignore[type-abstract]
    with _plug_in_errors(name, "early_stopping"):
        stopper = kind(objectives, Settings("early_stopping", name, kind.setting_names, spec.settings))
        _check_initialised(stopper, "objectives")
    return stopper


def _check_initialised(plug_in: object, attribute: str) -> None:
    if not hasattr(plug_in, attribute):
        raise TypeError("its constructor must call `super().__init__`")


def _find(name: str, built_in: Mapping[str, type[T]], default: str, group: str, base: type[T], section: str) -> type[T]:
    if name in built_in:
        return built_in[name]
    installed = {entry.name.lower(): entry for entry in entry_points(group=group)}
    if name not in installed:
        what = "algorithm" if base is Algorithm else "stopping rule"
        advice = hint(name, {default, *built_in, *installed})
        if name in _ALGORITHMS.keys() | _STOPPERS.keys():
            advice = f"it belongs under `{'early_stopping' if base is Algorithm else 'algorithm'}`"
        raise InvalidArgumentError(f"there is no {what} {quote(name)}; {advice}", f"{section}.name")
    with _plug_in_errors(name, section):
        kind = installed[name].load()
    if not (isinstance(kind, type) and issubclass(kind, base)):
        problem = f"the plug-in `{name}` names {installed[name].value}, which is not a subclass of {base.__name__}"
        raise InvalidArgumentError(problem, f"{section}.name")
    return kind


@contextmanager
def _plug_in_errors(name: str, section: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError:
        raise
    except Exception as error:
        problem = f"`{name}` cannot be loaded: {type(error).__name__}: {error}"
        raise InvalidArgumentError(problem, f"{section}.name") from error
