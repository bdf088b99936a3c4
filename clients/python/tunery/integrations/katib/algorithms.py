"""Katib's suggestion and early-stopping services, and their settings."""

from fractions import Fraction
from typing import Any, NamedTuple

from tunery.errors import hint
from tunery.integrations.fields import Field
from tunery.integrations.katib.space import ARCHITECTURE_SEARCH, own_name, thin_out

_NAMES = {
    "random": "random",
    "grid": "grid",
    "tpe": "tpe",
    "multivariate-tpe": "tpe",
    "bayesianoptimization": "gp",
    "cmaes": "cmaes",
    "sobol": "sobol",
    "hyperband": "hyperband",
    "pbt": "pbt",
}
_FORMER_NAMES = {
    "hyperopt-random": "random",
    "hyperopt-tpe": "tpe",
    "skopt-bayesian-optimization": "gp",
    "chocolate-grid": "grid",
    "chocolate-random": "random",
    "chocolate-quasirandom": "sobol",
    "chocolate-bayesian-optimization": "gp",
    "chocolate-mocmaes": "cmaes",
}
_ARCHITECTURES = ("enas", "darts", "nasrl", "nasenvelopenet")
_STARTUP = ("n_startup_trials", "n_initial_points", "burn_in")

Settings = dict[str, Field]
"""A reader takes out those that it has carried over."""


class SearchSize(NamedTuple):
    """Of a search that ends by itself in Katib: its trials, and the most that it offers at once."""

    trials: int = 0
    at_once: int = 0


def refuse_architecture_search(spec: Field, name: Field) -> None:
    if spec["nasConfig"].value:
        raise spec["nasConfig"].error(ARCHITECTURE_SEARCH)
    if name.text().lower() in _ARCHITECTURES:
        raise name.error(ARCHITECTURE_SEARCH)


def read_algorithm(name: Field, settings: Settings, *, counted_grid: bool = False) -> SearchSize:
    """Needs the study's parameters, and may change them."""
    study, given = name.out.study, name.becomes("algorithm").required().text().strip().lower()
    if not (own := (_NAMES | _FORMER_NAMES).get(given)):
        raise name.error(f"`{given[:100]}` is none of Katib's own algorithms; {hint(given, _NAMES)}")
    if own != given:
        name.warn(f"`{given}` becomes `{own}`")
    algorithm: dict[str, Any] = {"name": own, "settings": {}}
    search_size = SearchSize()
    if seed := settings.pop("random_state", None):
        algorithm["seed"] = seed.whole()
    if own in ("tpe", "gp"):
        for key in _STARTUP:
            _carry(settings, key, algorithm, "startup_trials", 0, 500)
    elif own == "pbt":
        _carry(settings, "n_population", algorithm, "population", 2, 100)
        _carry(settings, "truncation_threshold", algorithm, "quantile", 0.01, 0.5)
        _carry(settings, "resample_probability", algorithm, "resample", 0, 1)
    elif own == "hyperband":
        search_size = _hyperband(name, settings, algorithm)
    elif own == "grid" and counted_grid:
        counts = {own_name(key): settings.pop(key) for key in list(settings) if own_name(key) in study["parameters"]}
        size = thin_out(study["parameters"], counts, settings.pop("DefaultGrid", None))
        name.warn(f"each parameter becomes the list of its points in Katib's grid of {size}")
        search_size = SearchSize(size, size)
    _drop(settings, own)
    study["algorithm"] = _shortest(algorithm)
    return search_size


def warn_of_sampling(name: Field) -> None:
    """Where a service of an Experiment draws otherwise than the space says, the study keeps to the space."""
    given = name.text().strip().lower()
    for key, parameter in name.out.study["parameters"].items():
        if given == "bayesianoptimization" and parameter["type"] == "float" and "scale" not in parameter:
            name.warn(f"Katib searches `{key}` on a log scale; for that here, write `distribution: logUniform`")
        step = parameter.get("step")
        if given in ("random", "tpe") and step and Fraction(str(parameter["min"])) % Fraction(str(step)):
            name.warn(f"the steps of `{key}` count from its `min`, where Katib takes multiples of {step}")


def read_early_stopping(name: Field, settings: Settings) -> None:
    if not name.given:
        return
    if name.becomes("early_stopping").word(("medianstop", "medianstopping", "median", "none")) == "none":
        return
    name.warn("becomes `median`, which compares with other trials at the same step, running ones too")
    rule: dict[str, Any] = {"name": "median", "settings": {"min_reports": 4}}
    for key in ("min_trials_required", "BurnInPeriod"):
        _carry(settings, key, rule, "min_trials", 1, 100)
    for key in ("start_step", "LeastStep"):
        _carry(settings, key, rule, "min_reports", 1, 10**9)
    _drop(settings, "median")
    name.out.study["early_stopping"] = rule


def _hyperband(name: Field, settings: Settings, algorithm: dict[str, Any]) -> SearchSize:
    """Katib sets the resource from `r_l` alone, whatever range the parameter has."""
    space = name.out.study["parameters"]
    resource, most, eta = (
        next((settings.pop(key) for key in keys if key in settings), None)
        for keys in (("resource_name", "ResourceName", "resourceName"), ("r_l", "R"), ("eta", "Eta"))
    )
    if not (resource and most):
        raise name.error("hyperband needs the settings `r_l` and `resource_name` (in a StudyJob, `ResourceName`)")
    if (key := own_name(resource.text())) not in space:
        raise resource.error(f"there is no such parameter; {hint(key, space)}")
    if (top := int(most.number())) < 1:
        raise most.error("must be 1 or more")
    reduction = _within(eta, int(eta.number()), 2, 16) if eta and eta.number() > 0 else 3
    most.becomes("parameters", key)
    if top < reduction:
        most.warn(f"leaves hyperband one level, so it becomes `random`, with `{key}` at {top}")
        space[key], algorithm["name"] = {"type": "int", "min": top, "max": top}, "random"
        return SearchSize()
    if space[key] != (levels := {"type": "int", "min": 1, "max": top}):
        most.warn(f"`{key}` runs from 1 to {top}, as Katib's hyperband sets it, in place of its own range")
    space[key] = levels
    algorithm["settings"] = {"resource": key, "reduction": reduction}
    depths = [depth for depth in range(9) if reduction**depth <= min(top, 256)]
    starts = {depth: -(-len(depths) * reduction**depth // (depth + 1)) for depth in depths}
    trials = sum(count // reduction**level for depth, count in starts.items() for level in range(depth + 1))
    return SearchSize(trials, max(starts.values()))


def _carry(settings: Settings, key: str, section: dict[str, Any], own: str, least: float, most: float) -> None:
    if field := settings.pop(key, None):
        value = field.whole() if isinstance(least, int) and most > 1 else field.number()
        section["settings"][own] = _within(field, value, least, most)


def _within(field: Field, value: float, least: float, most: float) -> Any:
    if (nearest := min(max(value, least), most)) != value:
        field.warn(f"{value} becomes {nearest}, the nearest that tunery takes")
    return nearest


def _drop(settings: Settings, owner: str) -> None:
    for key, field in settings.items():
        field.warn(f"`{key}` is dropped, as `{owner}` has no such setting")


def _shortest(algorithm: dict[str, Any]) -> str | dict[str, Any]:
    given = {key: value for key, value in algorithm.items() if value != {}}
    return given if len(given) > 1 else str(algorithm["name"])
