"""Copies a study to a new Optuna study."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import optuna
from optuna.exceptions import DuplicatedStudyError, ExperimentalWarning
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from tunery.errors import AlreadyExistsError, InvalidArgumentError
from tunery.integrations.optuna import attributes, parameters
from tunery.integrations.optuna.caveats import Caveats, named
from tunery.integrations.optuna.constraints import as_system_attrs
from tunery.integrations.optuna.parameters import Parameter
from tunery.integrations.optuna.storage import Storage, explained, open_for_writing
from tunery.replies import MetricPoint, StudyStatus, TrialState, TrialStatus
from tunery.studyfile.writer import to_dict
from tunery.values import canonical
from tunery.warning import warn

T = TypeVar("T", bound=TrialStatus)

MAX_STEP = 2**31 - 1

_STATES = {
    TrialState.SUCCEEDED: OptunaState.COMPLETE,
    TrialState.STOPPED: OptunaState.PRUNED,
    TrialState.FAILED: OptunaState.FAIL,
    TrialState.INFEASIBLE: OptunaState.FAIL,
}
_CARRIED = {"name", "description", "objectives", "parameters", "constraints", "initial"}
_DEFAULTS = {"algorithm": {"name": "auto"}, "budget": {"parallel": 1}, "metrics": {"source": "stdout"}, "repeats": 1}


def export_study(
    status: StudyStatus,
    trials: Sequence[T],
    metric_log: Callable[[T], list[MetricPoint]],
    location: Storage,
    name: str | None,
) -> optuna.Study:
    """`metric_log` fetches a trial's points."""
    name = status.name if name is None else name
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InvalidArgumentError(f"a study's name is printable text, not {name!r}")
    spec, caveats = to_dict(status.spec), Caveats("trial")
    for number in (trial.number for trial in trials if trial.abandoned):
        caveats.add("abandoned, so left out", number)
    trials = [trial for trial in trials if not trial.abandoned]
    space = {key: _widened(key, parameter, trials, caveats) for key, parameter in spec["parameters"].items()}
    converter = _TrialConverter(spec, space, caveats)
    frozen = [converter.trial(trial, metric_log(trial) if _may_have_curve(trial) else []) for trial in trials]
    _add_losses(spec, trials, status.best_trial, caveats)
    kept = {key: spec[key] for key in ("objectives", "constraints", "require") if key in spec}

    with explained(location):
        storage = open_for_writing(location)
        try:
            if name in optuna.get_all_study_names(storage):
                # A journal would keep the attempt.
                raise DuplicatedStudyError
            goals = [objective["goal"] for objective in spec["objectives"]]
            target = optuna.create_study(storage=storage, study_name=name, directions=goals)
        except DuplicatedStudyError:
            raise AlreadyExistsError(f"the storage has an Optuna study `{name}`; export under another name") from None
        try:
            with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
                target.set_metric_names(status.objectives)
            storage.set_study_system_attr(target._study_id, attributes.ATTRIBUTE, kept | {"parameters": space})
            target.add_trials(frozen)
        except BaseException:
            # Half a study would pass for the whole, and would stand in the way of the next attempt.
            with suppress(Exception):
                optuna.delete_study(study_name=name, storage=storage)
            raise
    warn(caveats.lines())
    return target


class _TrialConverter:
    def __init__(self, spec: Mapping[str, Any], space: Mapping[str, Parameter], caveats: Caveats) -> None:
        self._caveats = caveats
        self._objectives = [objective["metric"] for objective in spec["objectives"]]
        self._bounds = [
            (each["metric"], side, each[side])
            for each in spec.get("constraints", ())
            for side in ("min", "max")
            if side in each
        ]
        self._distributions = {name: parameters.to_distribution(parameter) for name, parameter in space.items()}
        self._as_text = {name for name, parameter in space.items() if parameters.needs_text(parameter)}

    def trial(self, trial: TrialStatus, points: Sequence[MetricPoint]) -> FrozenTrial:
        point = {name: canonical(v) if name in self._as_text else v for name, v in trial.parameters.items()}
        if not trial.state.ended:
            if trial.state == TrialState.RUNNING:
                self._caveats.add("still running, so waiting in Optuna, with no metrics", trial.number)
            return optuna.trial.create_trial(state=OptunaState.WAITING, system_attrs={"fixed_params": point})

        values = [trial.metrics.get(name, math.nan) for name in self._objectives]
        state = self._state(trial, values)
        has_values = state != OptunaState.FAIL and not any(map(math.isnan, values))
        constrained = {metric for metric, *bound in self._bounds if bound == ["max", 0]}
        message = trial.message.removesuffix(trial.violation).removesuffix("; ")
        # As text, since JSON has no NaN.
        metrics = {name: repr(value) for name, value in trial.metrics.items()}
        others = {n: v for n, v in trial.metrics.items() if n not in self._objectives and n not in constrained}
        kept = {"state": str(trial.state), "message": message, "metrics": metrics, "seed": trial.seed}
        frozen = optuna.trial.create_trial(
            state=state,
            values=values if has_values else None,
            params=point,
            distributions={name: self._distributions[name] for name in point},
            intermediate_values=self._curve(trial, points),
            user_attrs=({"note": trial.note} if trial.note else {}) | others,
            system_attrs={attributes.ATTRIBUTE: kept} | as_system_attrs(self._constraints(trial) if has_values else {}),
        )
        frozen.datetime_start = _local(trial.start_time or trial.create_time)
        frozen.datetime_complete = _local(trial.end_time or trial.create_time)
        return frozen

    def _state(self, trial: TrialStatus, values: Sequence[float]) -> OptunaState:
        if trial.state == TrialState.INFEASIBLE:
            # One that came from Optuna goes back as it was.
            was = (attributes.read_mark(trial.message) or (0, "FAIL"))[1]
            if was == "PRUNED" or (was == "COMPLETE" and not any(map(math.isnan, values))):
                return OptunaState[was]
            self._caveats.add("infeasible, so failed in Optuna", trial.number)
        return _STATES[trial.state]

    def _constraints(self, trial: TrialStatus) -> dict[str, float]:
        excesses = {}
        for metric, side, bound in self._bounds:
            value = trial.metrics.get(metric, math.nan)
            excess = value - bound if side == "max" else bound - value
            excesses[attributes.constraint_key(metric, side, bound)] = math.inf if math.isnan(excess) else excess
        return excesses

    def _curve(self, trial: TrialStatus, points: Sequence[MetricPoint]) -> dict[int, float]:
        """Optuna has one for each trial, with steps that are whole numbers from 0."""
        first = self._objectives[0]
        if any(point.metric != first for point in points):
            self._caveats.add(f"only `{first}` keeps its curve; other metrics keep their last value", trial.number)
        own, curve = [point for point in points if point.metric == first], list[MetricPoint]()
        for point in own:
            # A run that resumes from a checkpoint, or starts over, replaces the points from its first step on.
            while curve and curve[-1].step >= point.step:
                curve.pop()
            curve.append(point)
        if len(curve) < len(own):
            self._caveats.add("the points of earlier runs are left out", trial.number)
        if all(point.step.is_integer() and 0 <= point.step <= MAX_STEP for point in curve):
            return {int(point.step): point.value for point in curve}
        self._caveats.add("the steps are counted from 0, since Optuna takes only whole ones", trial.number)
        return {index: point.value for index, point in enumerate(curve)}


def _may_have_curve(trial: TrialStatus) -> bool:
    return trial.state.ended and (trial.step is not None or trial.run_number > 1)


def _widened(name: str, parameter: Parameter, trials: Sequence[TrialStatus], caveats: Caveats) -> Parameter:
    """Optuna refuses a value outside its distribution, and the space may have been narrowed."""
    given, parameter = parameter, parameters.plain(parameter, (t[name] for t in trials if name in t))
    if "mean" in given:
        caveats.add(f"`{name}` is spread evenly between bounds in Optuna, which has no normal distribution")
    if "quantum" in given and not parameter.keys() & {"step", "values"}:
        caveats.add(f"`{name}` is not rounded in Optuna, whose steps would miss its bounds")
    if outside := [t[name] for t in trials if name in t and not parameters.holds(parameter, t[name])]:
        caveats.add(f"`{name}` is widened to hold the trials from before it was changed, or that were corrected")
        parameter = parameters.union([parameter], outside) | parameters.beside_values(parameter)
    if parameters.needs_text(parameter):
        caveats.add(f"`{name}` has values that Optuna cannot hold or tell apart; there, each choice is JSON text")
    if parameters.loses_step(parameter):
        caveats.add(f"`{name}` has no step in Optuna, which cannot hold this one on its scale")
    if parameter["type"] == "discrete":
        caveats.add(f"`{name}` is categorical in Optuna, so its values have no order")
    if parameter["type"] == "int" and any(name in t and float(t[name]) != t[name] for t in trials):
        caveats.add(f"`{name}` has values beyond 2**53, which Optuna rounds")
    return parameter


def _add_losses(spec: Mapping[str, Any], trials: Sequence[TrialStatus], best: int | None, caveats: Caveats) -> None:
    lost = [key for key in spec if key not in _CARRIED and spec[key] != _DEFAULTS.get(key)]
    lost += ["target"] * any("target" in objective for objective in spec["objectives"])
    lost += [key for key in ("when", "default") if any(key in parameter for parameter in spec["parameters"].values())]
    if lost:
        caveats.add(f"an Optuna study has no place for {named(lost)}; the code that continues it decides these")
    for number in (trial.number for trial in trials if trial.repeat_of):
        caveats.add("a repeat, but in Optuna a trial like any other, so the best there is the luckiest run", number)
    if any(trial.worker for trial in trials):
        caveats.add("the trials' logs and outputs are not carried over")
    if any(trial.number == best and trial.state == TrialState.STOPPED for trial in trials):
        caveats.add("the best here, but pruned in Optuna, where only a complete trial can be the best", best)


def _local(time: datetime) -> datetime:
    """Optuna's times are local, and have no zone."""
    return time.astimezone().replace(tzinfo=None)
