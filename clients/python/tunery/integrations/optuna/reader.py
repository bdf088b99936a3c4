"""What an Optuna study is in tunery's terms: a spec, and the trials to add."""

import json
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from tunery.integrations.optuna import attributes, parameters
from tunery.integrations.optuna.caveats import Caveats, named
from tunery.integrations.optuna.conditions import Point, fitted, with_conditions
from tunery.integrations.optuna.constraints import constraints_of
from tunery.integrations.optuna.parameters import Parameter
from tunery.program import MAX_METRICS, MAX_NAME_LENGTH
from tunery.replies import TrialState
from tunery.values import canonical

MAX_CONSTRAINTS = 16

_STATES = {
    OptunaState.COMPLETE: TrialState.SUCCEEDED,
    OptunaState.PRUNED: TrialState.STOPPED,
    OptunaState.FAIL: TrialState.FAILED,
}


@dataclass(frozen=True, kw_only=True)
class ImportedTrial:
    """One Optuna trial. One that waits has no `state`."""

    number: int
    given: Point
    """The part of `point` that came from Optuna."""
    point: Point
    was_queued: bool
    state: TrialState | None = None
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    reports: list[tuple[float, dict[str, float]]] = field(default_factory=list)


class ImportedStudy:
    """`existing` is the spec of the study that an earlier import made. Its parameters can only widen."""

    def __init__(self, source: optuna.Study, existing: Mapping[str, Any] | None, caveats: Caveats) -> None:
        self._caveats = caveats
        # Optuna has no public way to read a study's system attributes.
        exported = source._storage.get_study_system_attrs(source._study_id).get(attributes.ATTRIBUTE, {})
        self._exported: dict[str, Parameter] = exported.get("parameters", {})
        every = source.get_trials(deepcopy=False)
        names = {*self._exported, *(name for trial in every for name in trial.params)}
        # An objective that continues an export still asks for a parameter by the name it had before the import.
        again = {name: own for name in names if (own := legal_name(name, _is_plain)) != name and own in self._exported}
        again = {name: own for name, own in again.items() if not any({name, own} <= t.params.keys() for t in every)}
        self._names = self._legal(names - again.keys(), "parameter", _is_plain) | again
        trials = [trial for trial in every if self._can_take(trial, existing)]
        ended = [trial for trial in trials if trial.state.is_finished()]

        objectives = self._read_objectives(source, exported.get("objectives", ()))
        self._objectives = [objective["metric"] for objective in objectives]
        constraints = self._read_constraints(ended, exported.get("constraints", ()))
        self._attributes = self._read_attributes(source, trials)
        self._space = self._read_space(trials, existing["parameters"] if existing else {})
        self.spec: dict[str, Any] = {
            "objectives": objectives,
            "parameters": self._space,
            "constraints": constraints,
            "require": exported.get("require", []),
        }
        self.trials = [self._read_trial(trial) for trial in trials if trial.state != OptunaState.RUNNING]

    def _can_take(self, trial: FrozenTrial, existing: Mapping[str, Any] | None) -> bool:
        """A running trial is taken for its distributions alone."""
        new = {self._names[name] for name in trial.params} - existing["parameters"].keys() if existing else ()
        if trial.state == OptunaState.RUNNING:
            self._caveats.add("left out, as still running; import again after the end", trial.number)
        elif new:
            why = f"left out, since a study cannot gain a parameter ({named(new)}); import under another name"
            self._caveats.add(why, trial.number)
        elif not trial.params and trial.state in (OptunaState.FAIL, OptunaState.PRUNED):
            self._caveats.add("left out, as ended before any parameter had a value", trial.number)
            return False
        return not new

    def _legal(
        self,
        names: Iterable[str],
        kind: str,
        allows: Callable[[str], bool] = str.isprintable,
        taken: Iterable[str] = (),
    ) -> dict[str, str]:
        """A name of its own for each. One that needs no change has the first claim."""
        wanted, used = {name: legal_name(name, allows) for name in names}, set(taken)
        result: dict[str, str] = {}
        for name in sorted(wanted, key=lambda name: (wanted[name] != name, name)):
            used.add(result.setdefault(name, _unused(wanted[name], used)))
            if result[name] != name:
                self._caveats.add(f"the {kind} {name!r} is named `{result[name]}` here")
        return result

    def _read_objectives(self, source: optuna.Study, exported: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        count, uses = len(source.directions), {objective["metric"]: objective["use"] for objective in exported}
        given = source.metric_names or (["value"] if count == 1 else [f"value_{index}" for index in range(count)])
        objectives: dict[str, dict[str, Any]] = {}
        for name, direction in zip(given, source.directions, strict=True):
            metric = _unused(legal_name(str(name)), objectives)
            if metric != name:
                self._caveats.add(f"the objective {name!r} is named `{metric}` here")
            objectives[metric] = {"metric": metric, "goal": direction.name.lower(), "use": uses.get(name, "last")}
        return list(objectives.values())

    def _read_constraints(self, ended: Sequence[FrozenTrial], exported: Sequence[dict[str, Any]]) -> list[Any]:
        self._bounds = {
            attributes.constraint_key(each["metric"], side, each[side]): (each["metric"], side, each[side])
            for each in exported
            for side in ("min", "max")
            if side in each
        }
        keys = {key for trial in ended for key in _own_constraints(trial)} - self._bounds.keys()
        wanted = {key: f"constraint_{key}" if key.isdigit() else key for key in sorted(keys)}
        if len(exported) + len(keys) > MAX_CONSTRAINTS:
            self._caveats.add(f"the {len(keys)} constraints are one here, `constraint`, which is the largest of them")
            wanted = dict.fromkeys(keys, "constraint")
        taken = [*self._objectives, *(each["metric"] for each in exported)]
        names = self._legal(wanted.values(), "constraint", taken=taken)
        self._bounds |= {key: (names[wanted[key]], "max", 0) for key in wanted}
        return [*exported, *({"metric": metric, "max": 0} for metric in names.values())]

    def _read_attributes(self, source: optuna.Study, trials: Sequence[FrozenTrial]) -> dict[str, str]:
        """The metric for each user attribute that is a number."""
        pairs = [(key, _is_number(v) and t.state.is_finished()) for t in trials for key, v in t.user_attrs.items()]
        kept = sorted({key for key, is_kept in pairs if is_kept})
        kept = kept[: MAX_METRICS - len(self._objectives) - len(self._bounds)]
        if lost := {key for key, is_kept in pairs if not (is_kept and key in kept)}:
            self._caveats.add(f"user attributes of trials are left out, unless they can be metrics: {named(lost)}")
        if source.user_attrs:
            self._caveats.add(f"the study's user attributes are left out: {named(source.user_attrs)}")
        own = [metric for key, (metric, *_) in self._bounds.items() if key == metric or key.isdigit()]
        return self._legal(kept, "user attribute", taken=[*self._objectives, *own])

    def _read_space(self, trials: Sequence[FrozenTrial], existing: Mapping[str, Parameter]) -> dict[str, Parameter]:
        points = {trial.number: self._values(trial.params) for trial in trials}
        space = {name: parameters.plain(parameter) for name, parameter in existing.items()}
        for theirs, name in self._names.items():
            distributions = [trial.distributions[theirs] for trial in trials if theirs in trial.params]
            if given := self._read_parameter(theirs, distributions):
                values = [point[name] for point in points.values() if name in point]
                whole = parameters.union(given, values)
                if _differ(whole, given):
                    self._caveats.add(f"`{name}` did not keep to one range; here it is {canonical(whole)}")
                space[name] = parameters.union([space[name], whole], ()) if name in space else whole
        # A `when` lists exact values.
        for point in points.values():
            point |= {name: parameters.snapped(space[name], point[name]) for name in point if "step" in space[name]}

        # A trial that broke off may not have asked for all its parameters yet, unless it had begun to report.
        complete = [points[trial.number] for trial in trials if trial.state == OptunaState.COMPLETE]
        begun = [points[t.number] for t in trials if t.state != OptunaState.COMPLETE and t.intermediate_values]
        known = {name: each["when"] for name, each in (self._exported | dict(existing)).items() if "when" in each}
        space = {
            name: {key: each[key] for key in each if key not in ("when", "default")} for name, each in space.items()
        }
        # A new study gets none, since it would queue a trial of its defaults.
        for name, each in existing.items():
            if name in space and "default" in each and parameters.holds(space[name], each["default"]):
                space[name]["default"] = each["default"]
        return with_conditions(space, known, list(points.values()), [complete + begun, complete], self._caveats)

    def _read_parameter(self, name: str, distributions: Iterable[Any]) -> list[Parameter]:
        """Each form that it has had. One that tunery exported is what it was before."""
        own = self._exported.get(name)
        same = own and parameters.to_distribution(own)
        forms = [own] if own else []
        for distribution in {id(each): each for each in distributions if each != same}.values():
            forms.append(form := parameters.from_distribution(distribution))
            choices = zip(getattr(distribution, "choices", ()), form.get("values", ()), strict=True)
            if any(
                not isinstance(old, numbers.Real if parameters.is_number(new) else type(new)) for old, new in choices
            ):
                self._caveats.add(f"`{self._names[name]}` has choices that are not JSON; here they are lists or text")
        return list({canonical(form): form for form in forms}.values())

    def _values(self, given: Mapping[str, Any]) -> Point:
        point = {}
        for name, value in given.items():
            own = self._exported.get(name, {})
            is_text = parameters.needs_text(own) and value in map(canonical, own["values"])
            point[self._names.get(name, name)] = json.loads(value) if is_text else parameters.as_json(value)
        return point

    def _read_trial(self, trial: FrozenTrial) -> ImportedTrial:
        number, queued = trial.number, trial.system_attrs.get("fixed_params")
        waits = trial.state == OptunaState.WAITING
        values = self._values((queued or {}) | trial.params if waits else trial.params)
        point, filled = fitted(self._space, values)
        if unused := values.keys() - point.keys():
            self._caveats.add(f"{named(unused)} left out, as unknown or inactive", number)
        if filled:
            self._caveats.add(
                "missing parameters are filled in, with the middle of a range or the first choice", number
            )
        given = {name: point[name] for name in point if name in values}
        if waits:
            return ImportedTrial(number=number, given=given, point=point, was_queued=True)

        exported = trial.system_attrs.get(attributes.ATTRIBUTE, {})
        reports = [(float(step), {self._objectives[0]: value}) for step, value in trial.intermediate_values.items()]
        reports.sort(key=lambda report: report[0])
        metrics = self._metrics(trial)
        state = TrialState.INFEASIBLE if exported.get("state") == TrialState.INFEASIBLE else _STATES[trial.state]
        result = (reports[-1][1] if reports else {}) | metrics
        why = [exported.get("message", ""), filled and f"filled in {filled}"]
        broken = [name for name in self._objectives if not math.isfinite(result.get(name, 0))]
        if broken and state in (TrialState.SUCCEEDED, TrialState.STOPPED):
            # The manager would do the same, but with a message that lacks the mark.
            state = TrialState.INFEASIBLE
            why.append(f"`{broken[0]}` is {result[broken[0]]}")
            self._caveats.add("infeasible here, as the result is NaN or infinite", number)
        if state == TrialState.SUCCEEDED and any(metric not in metrics for metric, *_ in self._bounds.values()):
            self._caveats.add("a constraint has no value, which here counts as breaking it", number)
        return ImportedTrial(
            number=number,
            given=given,
            point=point,
            was_queued=queued is not None,
            state=state,
            message=attributes.mark(number, trial.state.name, "; ".join(filter(None, why))),
            metrics=metrics,
            reports=reports,
        )

    def _metrics(self, trial: FrozenTrial) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for key, excess in _own_constraints(trial).items():
            metric, side, bound = self._bounds[key]
            value = bound + excess if side == "max" else bound - excess
            metrics[metric] = value if metric not in metrics or value > metrics[metric] else metrics[metric]
        if exported := trial.system_attrs.get(attributes.ATTRIBUTE):
            metrics = {name: float(value) for name, value in exported["metrics"].items()}
        for key, value in trial.user_attrs.items():
            if key in self._attributes and _is_number(value):
                metrics[self._attributes[key]] = float(value)
        return metrics | dict(zip(self._objectives, trial.values or (), strict=False))


def _own_constraints(trial: FrozenTrial) -> dict[str, float]:
    """An exported trial's only restate its metrics, and under Optuna 4 they have lost their names."""
    return {} if attributes.ATTRIBUTE in trial.system_attrs else constraints_of(trial)


def legal_name(name: str, allows: Callable[[str], bool] = str.isprintable) -> str:
    return "".join(character if allows(character) else "_" for character in name)[:MAX_NAME_LENGTH].strip() or "_"


def _is_plain(character: str) -> bool:
    return character.isprintable() and character not in " ="


def _unused(name: str, used: Iterable[str]) -> str:
    used, candidate, count = set(used), name, 1
    while candidate in used:
        count += 1
        candidate = f"{name[: MAX_NAME_LENGTH - 8]}_{count}"
    return candidate


def _is_number(value: Any) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) < 1e308
    return isinstance(value, numbers.Real)


def _differ(whole: Parameter, forms: Sequence[Parameter]) -> bool:
    return any(canonical(parameters.union([form], ())) != canonical(whole) for form in forms)
