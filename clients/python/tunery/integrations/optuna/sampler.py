"""tunery's search as an Optuna sampler.

When a trial first asks for a value, the search chooses a whole point of the space that earlier trials have shown. That
plan is stored with the trial, where other threads and processes see it. If the objective then departs from the plan,
the rest of the point is chosen again.
"""

import copy
import random
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, PartialFixedSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.trial import FrozenTrial, TrialState

from tunery.integrations.optuna import positions
from tunery.integrations.optuna.constraints import constraints_of
from tunery.integrations.optuna.search import MAX_PARAMETERS, Problem, Search
from tunery.integrations.optuna.search_space import PLAN_ATTRIBUTE, Plan, SearchSpace, agrees_with

_ATTEMPTS = 5
_CENTRAL_SPREAD = 0.6

_PLANNING = threading.Lock()
"""Threads plan in turn, so each sees the others' plans. It is not the sampler's own, since that must be pickled."""


class TunerySampler(BaseSampler):
    """Use it as `optuna.create_study(sampler=TunerySampler())`.

    A suggestion depends only on the seed and the study's trials. So threads can share a sampler, processes can have
    the same seed, and a study can be resumed with a new sampler. `constraints_func` is that of Optuna's own samplers.
    """

    def __init__(
        self, seed: int | None = None, *, constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None
    ) -> None:
        self._seed, self._constraints_func = seed, constraints_func
        self._entropy = secrets.randbits(64)
        self._search: Search | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_search": None}

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Empty: Optuna would fix a relative sample for the whole trial, and a plan may have to change."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        for name, distribution in search_space.items():
            trial = _having(trial, name, distribution, self.sample_independent(study, trial, name, distribution))
        return {name: trial.params[name] for name in search_space}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        # Optuna has no public way to read or set a running trial's system attributes.
        trial = copy.copy(trial)
        attributes = dict(study._storage.get_trial_system_attrs(trial._trial_id))
        trial.system_attrs = attributes
        plan: Plan = attributes.get(PLAN_ATTRIBUTE, {})
        # A value may have come from elsewhere, such as `enqueue_trial`.
        if param_name not in plan or not agrees_with(plan, trial):
            with _PLANNING:
                plan = self._stored_plan(study, trial, param_name, param_distribution)
        return positions.value_at(param_distribution, plan[param_name])

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if self._constraints_func is not None:
            _process_constraints_after_trial(self._constraints_func, study, trial, state)

    def _stored_plan(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Plan:
        """Another process may choose the same point meanwhile. Each looks after it has written, so one will see it."""
        skip = 0
        for _ in range(_ATTEMPTS):
            plan = self._plan(study, trial, name, distribution, skip)
            study._storage.set_trial_system_attr(trial._trial_id, PLAN_ATTRIBUTE, plan)
            same = [each.number for each in _all_trials(study) if each.system_attrs.get(PLAN_ATTRIBUTE) == plan]
            if set(same) <= {trial.number}:
                break
            # If all of them choose again, they must not all take the next best point.
            skip = sum(number < trial.number for number in same)
        return plan

    def _plan(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution, skip: int) -> Plan:
        """It has the name that the trial asks for, and agrees with the values that the trial has."""
        trials = _all_trials(study)
        seed = self._seed_of(study)
        plan: Plan = dict(trial.system_attrs.get(PLAN_ATTRIBUTE, {}))
        is_known = any(name in other.params for other in trials)
        if is_known:
            trials[trial.number] = _having(trial, name, distribution, positions.value_at(distribution, 0.5))
            plan = self._suggest(study, trial, trials, seed, skip)
        if name not in plan:
            rng = random.Random(f"{seed}:{trial.number}:{name}")
            # Users mostly put a range around a guess, so a number's first value keeps to the middle.
            spread = 1 if is_known or isinstance(distribution, CategoricalDistribution) else _CENTRAL_SPREAD
            plan[name] = 0.5 + spread * (rng.random() - 0.5)
        for given, value in trial.params.items():
            if given not in plan or not positions.stands_for(trial.distributions[given], plan[given], value):
                plan[given] = positions.position_of(trial.distributions[given], value)
        return plan

    def _suggest(self, study: Study, trial: FrozenTrial, trials: Sequence[FrozenTrial], seed: int, skip: int) -> Plan:
        """Empty where the search has no new point."""
        space = SearchSpace(trials, MAX_PARAMETERS)
        if not space.parameters:
            return {}
        constraints = sorted({name for each in trials for name in constraints_of(each)})
        problem = Problem(space, space.fixed(trial, _promised(study, trial)), study.directions, constraints, seed)
        # It is put back only after a whole suggestion, so that Ctrl-C leaves no half-updated cache.
        search, self._search = self._search, None
        if search is None or not search.serves(problem, trials):
            search = Search(problem)
        plan = search.suggest(trial.number, trials, skip)
        self._search = search
        return plan

    def _seed_of(self, study: Study) -> int:
        source = f"{self._entropy}:{study.study_name}" if self._seed is None else str(self._seed)
        return random.Random(source).getrandbits(63)


def _all_trials(study: Study) -> list[FrozenTrial]:
    """Under HyperbandPruner, `study.trials` are one bracket's. With forecasts, all the brackets can be compared."""
    return list(study._storage.get_all_trials(study._study_id, deepcopy=False))


def _having(trial: FrozenTrial, name: str, distribution: BaseDistribution, value: Any) -> FrozenTrial:
    extended = copy.copy(trial)
    extended.params = trial.params | {name: value}
    extended.distributions = trial.distributions | {name: distribution}
    return extended


def _promised(study: Study, trial: FrozenTrial) -> Mapping[str, Any]:
    """The values that the trial will get without asking this sampler."""
    held = study.sampler._fixed_params if isinstance(study.sampler, PartialFixedSampler) else {}
    return {**held, **trial.system_attrs.get("fixed_params", {})}
