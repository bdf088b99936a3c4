"""Holds each claim of a summary against the truth."""

import os
import random
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import tunery
from benchmarks.summary import studies
from benchmarks.summary.problems import OUT_OF_MEMORY, Point, Problem, problem_of
from tunery.studyfile.yaml import Document

Verdicts = Iterator[tuple[str, bool]]
"""The name of each claim that was made, and whether it is right."""

NARROW_FOUND = "a narrow range is found"
NOTHING_CLAIMED = "of pure noise: no gain, bound or importance"
_DRAWS = 500
_LEAST_SHARE = 0.01
_SAVINGS_TOLERANCE = 0.25


def judge(cases: list[tuple[str, int]]) -> list[tuple[str, int, str, bool]]:
    # The manager syncs each write, so a folder in memory is much faster.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as home:
        os.environ["TUNERY_HOME"] = home
        os.environ.pop("TUNERY_ADDRESS", None)
        found = []
        with tunery.connect() as client:
            for family, seed in cases:
                problem = problem_of(family, seed)
                study = studies.create(client, problem, f"{family}-{seed}")
                found += [(family, seed, *each) for each in verdicts(study, problem, studies.run(study, problem))]
        return found


def verdicts(study: tunery.Study, problem: Problem, saved: float) -> Verdicts:
    """It may run the study further."""
    summary = study.summary().to_dict()
    winner, gain = summary["best"]["parameters"], summary["gain"]
    loss = problem.true_loss(winner)
    defaults = {name: parameter["default"] for name, parameter in problem.parameters.items()}
    if (expected := summary["expected"]) and expected["error"]:
        yield "what to expect", abs(expected["mean"] - loss) <= 2 * expected["error"]
    if problem.is_pure_noise:
        yield NOTHING_CLAIMED, not (gain["beyond_noise"] or summary["at_bounds"] or summary["importance"])
        return
    if gain["beyond_noise"]:
        yield "a gain beyond the noise", loss < problem.true_loss(defaults)
    if bounds := summary["at_bounds"]:
        yield "a range is too narrow", all(_is_best_at_end(problem, winner, **each) for each in bounds)
    if problem.narrow:
        yield NARROW_FOUND, problem.narrow in summary["widened"]
    if summary["matter"]:
        shares = _true_shares(problem)
        yield "these matter", all(shares[name] >= _LEAST_SHARE for name in summary["matter"])
    if names := summary["stay_at_default"]:
        reset = problem.true_loss(winner | {name: defaults[name] for name in names})
        yield "these can stay at their defaults", reset - loss <= summary["margin"]
    if savings := summary["savings"]:
        yield "what stopping saved", abs(savings["cost"] - saved) <= _SAVINGS_TOLERANCE * saved
    yield from _about_failures(study, summary["failures"])
    yield from _about_more_trials(study, problem, summary, loss)


def _about_failures(study: tunery.Study, groups: list[dict[str, Any]]) -> Verdicts:
    causes: dict[str, list[int]] = {}
    for trial in study.list_trials("failed"):
        causes.setdefault(trial.message.partition(":")[0], []).append(trial.number)
    if causes:
        yield "the causes of failures", sorted(group["trials"] for group in groups) == sorted(causes.values())
    if located := [group for group in groups if group["region"]]:
        regions = [[condition.split()[:2] for condition in group["region"]] for group in located]
        yield "where trials failed", located[0]["message"].startswith(OUT_OF_MEMORY) and regions == [[["width", ">="]]]


def _about_more_trials(study: tunery.Study, problem: Problem, summary: dict[str, Any], loss: float) -> Verdicts:
    """It does what the summary says, for as many trials again."""
    if summary["more_trials"] is None or (summary["widened"] and problem.is_table):
        return
    if summary["widened"]:
        pasted = Document.parse("pasted", "\n".join(summary["widened"].values())).data
        study.update(parameters=problem.parameters | pasted)
    elif summary["more_trials"] == "likely":
        study.update(algorithm="gp")
    studies.run_as_many_again(study, problem)
    gain = loss - problem.true_loss(study.best_trial().parameters)
    if summary["more_trials"] == "unlikely":
        yield "more trials are unlikely to help", gain <= summary["margin"]
    else:
        yield f"more trials are likely to help{', in a wider range' * bool(summary['widened'])}", gain > 0


def _is_best_at_end(problem: Problem, winner: Point, parameter: str, side: str) -> bool:
    spec = problem.parameters[parameter]
    values = sorted(spec["values"]) if "values" in spec else [_value(spec, step / 100) for step in range(101)]
    losses = [problem.true_loss(winner | {parameter: value}) for value in values]
    return losses[-1 if side == "max" else 0] == min(losses) < max(losses)


def _true_shares(problem: Problem) -> dict[str, float]:
    """Total-effect indices. Where runs diverge, the greater of that with them and that without."""

    def shares(loss: Callable[[Point], float]) -> dict[str, float]:
        rng, effects = random.Random(0), dict.fromkeys(problem.parameters, 0.0)
        for _ in range(_DRAWS):
            one, other = ({name: _value(spec, rng.random()) for name, spec in problem.parameters.items()} for _ in "ab")
            for name in effects:
                effects[name] += (loss(one | {name: other[name]}) - loss(one)) ** 2
        return {name: effect / sum(effects.values()) for name, effect in effects.items()}

    whole, calm = shares(problem.true_loss), shares(problem.loss_without_divergence or problem.true_loss)
    return {name: max(whole[name], calm[name]) for name in whole}


def _value(spec: dict[str, Any], place: float) -> Any:
    if "values" in spec:
        return spec["values"][int(place * len(spec["values"]))]
    low, high = spec["min"], spec["max"]
    value = low * (high / low) ** place if spec["scale"] == "log" else low + place * (high - low)
    return round(value) if spec["type"] == "int" else value
