"""Other tuners, each with its default settings. A tuner is `ask(count)` and then `tell(values)`."""

import warnings
from typing import Any

Parameters = dict[str, dict[str, Any]]
Point = dict[str, Any]


def is_active(parameter: dict[str, Any], point: Point) -> bool:
    return all(point.get(parent) in values for parent, values in parameter.get("when", {}).items())


class Optuna:
    """A `discrete` parameter is given as an index, so that the sampler knows its order."""

    def __init__(self, sampler: str, parameters: Parameters, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        self._study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        self._parameters = parameters

    def ask(self, count: int) -> list[Point]:
        self._trials, points = [], []
        for _ in range(count):
            self._trials.append(trial := self._study.ask())
            points.append(point := {})
            for name, p in self._parameters.items():
                if not is_active(p, point):
                    continue
                if p["type"] == "categorical":
                    point[name] = trial.suggest_categorical(name, p["values"])
                elif p["type"] == "discrete":
                    point[name] = p["values"][trial.suggest_int(name, 0, len(p["values"]) - 1)]
                else:
                    suggest = trial.suggest_int if p["type"] == "int" else trial.suggest_float
                    point[name] = suggest(name, p["min"], p["max"], log=p.get("scale") == "log")
        return points

    def tell(self, values: list[float]) -> None:
        for trial, value in zip(self._trials, values, strict=True):
            self._study.tell(trial, value)

    def add(self, points: list[Point], values: list[float]) -> None:
        """For linear ranges of floats."""
        from optuna import create_trial, distributions

        ranges = {name: distributions.FloatDistribution(p["min"], p["max"]) for name, p in self._parameters.items()}
        for point, value in zip(points, values, strict=True):
            self._study.add_trial(create_trial(params=point, distributions=ranges, value=value))


class Vizier:
    """The designer behind Vizier's `DEFAULT` algorithm. It takes no conditional space."""

    def __init__(self, parameters: Parameters, seed: int) -> None:
        import jax
        from vizier import pyvizier as vz
        from vizier._src.algorithms.designers.gp_ucb_pe import VizierGPUCBPEBandit

        jax.config.update("jax_enable_x64", True)
        problem = vz.ProblemStatement()
        problem.metric_information.append(vz.MetricInformation("loss", goal=vz.ObjectiveMetricGoal.MINIMIZE))
        root = problem.search_space.root
        for name, p in parameters.items():
            if p["type"] == "categorical":
                root.add_categorical_param(name, p["values"])
            elif p["type"] == "discrete":
                root.add_discrete_param(name, p["values"])
            else:
                add = root.add_int_param if p["type"] == "int" else root.add_float_param
                add(name, p["min"], p["max"], scale_type=vz.ScaleType.LOG if "scale" in p else vz.ScaleType.LINEAR)
        self._designer = VizierGPUCBPEBandit(problem, rng=jax.random.PRNGKey(seed))
        self._whole = {name for name, p in parameters.items() if p["type"] in ("int", "discrete")}
        self._count = 0

    def ask(self, count: int) -> list[Point]:
        self._trials = [each.to_trial(self._count + i + 1) for i, each in enumerate(self._designer.suggest(count))]
        self._count += count
        points = [trial.parameters.as_dict() for trial in self._trials]
        return [{name: int(v) if name in self._whole else v for name, v in point.items()} for point in points]

    def tell(self, values: list[float]) -> None:
        from vizier import algorithms
        from vizier import pyvizier as vz

        for trial, value in zip(self._trials, values, strict=True):
            trial.complete(vz.Measurement({"loss": value}))
        self._designer.update(algorithms.CompletedTrials(self._trials), algorithms.ActiveTrials())
