"""Puts the facts of a summary into words, so that every client shows the same ones. Pure."""

from collections.abc import Iterator, Sequence

from tunery.analysis.estimates import result_text, with_error
from tunery.replies import Estimate, StudyStatus, TrialStatus
from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery.v1.manager_pb2 import Statement
from tunery.values import brief
from tunery_server.search.estimates import TARGET_RUNS
from tunery_server.studies.analysis.sample import LEAST_RESULTS

_MOST_NAMED = 6
_MOST_MESSAGE = 200
_BRIEF_FAILURES = 2
_CROWDED_SHARE = 0.6
_ENDS = {"min": "lower", "max": "upper"}


def statements(facts: pb.GetSummaryResponse, why_no_importance: str) -> Iterator[Statement]:
    status, summary = StudyStatus.of(facts.study), facts.summary
    if facts.HasField("best"):
        best = TrialStatus(status.objectives, facts.best)
        yield from _winner(status, best, summary)
        yield _gain(status, best, summary)
        yield from _too_narrow(summary)
        yield from _crowded(summary)
        yield from _importance(status, summary, why_no_importance)
        yield _more_trials(status, summary)
    else:
        within = " within the constraints" if status.spec.constraints else ""
        yield Statement(topic="winner", text=f"No trial has a result{within}{'' if status.state.ended else ' yet'}.")
    yield from _cost(status, summary)
    yield from _failures(status, summary)
    yield from (Statement(topic="caveat", text=text, brief=True) for text in summary.caveats)


def _winner(status: StudyStatus, best: TrialStatus, summary: pb.Summary) -> Iterator[Statement]:
    metric, title = status.objectives[0], f"The best{'' if status.state.ended else ' so far'}"
    if len(status.objectives) > 1:
        title = f"The Pareto set has {_counted(summary.pareto_size, 'trial')}. {title} on `{metric}`"
    lines = " ".join(f"{name}={brief(value)}" for name, value in best.parameters.items()).replace("\n", r"\n")
    yield Statement(topic="winner", text=f"{title} is trial {best.number}, with {result_text(best)}:", lines=lines)
    if not best.estimate:
        yield Statement(topic="winner", text="It was stopped before its end, and no trial has run to the end.")
    elif status.noise.get(metric) == 0:
        text = "Repeats gave the same result: the program is exact, or does not use the trial's seed."
        yield Statement(topic="winner", text=text)
    elif metric in status.noise:
        if (runs := best.estimate[metric].count) < TARGET_RUNS:
            text = f"With {_counted(runs, 'run')}, the best trial's lead is uncertain. To run the leaders on new seeds:"
            yield Statement(topic="winner", text=text, command=["confirm", status.name], brief=True)
    else:
        text = "No point has run twice, so that may be partly luck."
        if summary.HasField("expected"):
            expected = with_error(Estimate.by_metric({metric: summary.expected})[metric])
            text = f"The results look noisy, so expect about {expected} on a new seed."
        command = [] if status.algorithm == "pbt" else ["confirm", status.name]
        yield Statement(
            topic="winner", text=text + " To run the leaders on new seeds:" * bool(command), command=command
        )


def _gain(status: StudyStatus, best: TrialStatus, summary: pb.Summary) -> Statement:
    gain = summary.gain
    if not summary.HasField("gain"):
        has_defaults = any(parameter.HasField("default") for parameter in status.spec.parameters.values())
        text = "The gain over your defaults is not known: "
        text += (
            "no trial that compares with the best has run them." if has_defaults else "no parameter has a `default`."
        )
        return Statement(topic="gain", text=text)
    where = f"trial {gain.trial}"
    if gain.without_default:
        where += f", in which tunery chose {_listed(gain.without_default)}"
    if gain.trial == (best.repeat_of or best.number):
        text = f"No trial did better than your defaults ({where})."
    elif not gain.HasField("value"):
        fate = {resources_pb2.TRIAL_STATE_STOPPED: "were stopped before their end"}.get(gain.state, "gave no result")
        text = f"Your defaults ({where}) {fate}, so the gain over them is not known."
    else:
        text = f"Your defaults ({where}) gave {brief(gain.value)}{', and break a constraint' * gain.violates}."
        text += f" {_verdict(status, gain)}" if gain.HasField("mean") else ""
    return Statement(topic="gain", text=text, brief=True)


def _verdict(status: StudyStatus, gain: pb.Gain) -> str:
    if gain.mean <= 0:
        return "The best trial is no better on this metric." if gain.violates else "Expect no better of the best trial."
    better = f"The best trial is better by {'about ' * bool(gain.error)}{_rounded(gain.mean, 2)}"
    if not gain.HasField("error"):
        return f"{better}, but with no repeats that cannot be told from noise."
    if not gain.error:
        return f"{better}."
    by_model = "" if status.objectives[0] in status.noise else " that a model sees"
    if gain.beyond_noise:
        return f"{better}, which is beyond the noise{by_model}."
    return f"The best trial's lead of {_rounded(gain.mean, 2)} is within the noise{by_model}."


def _too_narrow(summary: pb.Summary) -> Iterator[Statement]:
    if not summary.at_bounds:
        return
    first, *others = summary.at_bounds
    sat = f", where {first.trials} of {summary.trials} trials sat" if first.trials > 1 else ""
    sentences = [
        f"The range of `{first.parameter}` looks too narrow: results improve up to its {_ENDS[first.side]} end{sat}."
    ]
    if others:
        sentences.append(f"The same holds for {_ends(others)}.")
    sentences.append(f"If your program takes such values, {_paste(summary.at_bounds)}")
    yield Statement(topic="ranges", text=" ".join(sentences), lines=_widened(summary.at_bounds), brief=True)


def _crowded(summary: pb.Summary) -> Iterator[Statement]:
    doubt = "but the results do not show that a wider range would help."
    if bounds := [bound for bound in summary.crowded if bound.parameter in summary.matter]:
        sat = _joined([f"{bound.trials} of {summary.trials} trials sat on {_ends([bound])}" for bound in bounds])
        text = f"{sat}, {doubt} To find out, {_paste(bounds)}"
        yield Statement(topic="ranges", text=text, lines=_widened(bounds), brief=True)
    others = [bound for bound in summary.crowded if bound.parameter not in summary.matter]
    if bounds := [bound for bound in others if bound.trials >= _CROWDED_SHARE * summary.trials]:
        is_brief = any(bound.parameter not in (*summary.stay_at_default, *summary.any_value) for bound in bounds)
        yield Statement(topic="ranges", text=f"Most trials sat on {_ends(bounds)}, {doubt}", brief=is_brief)


def _paste(bounds: Sequence[pb.AtBound]) -> str:
    return f"put {'these lines' if len(bounds) > 1 else 'this line'} under `parameters`:"


def _widened(bounds: Sequence[pb.AtBound]) -> str:
    return "\n".join(bound.widened for bound in bounds)


def _ends(bounds: Sequence[pb.AtBound]) -> str:
    return _joined([f"the {_ENDS[bound.side]} end of `{bound.parameter}`" for bound in bounds])


def _importance(status: StudyStatus, summary: pb.Summary, why_none: str) -> Iterator[Statement]:
    if len(status.spec.parameters) == 1 and summary.importance:
        return
    sentences, matter, shares = [], summary.matter, summary.importance
    if matter:
        verb = "matters: it accounts" if len(matter) == 1 else "matter: they account"
        amounts = _joined([f"{shares[name]:.0%}" for name in matter])
        sentences.append(f"{_joined([f'`{name}`' for name in matter])} {verb} for {amounts} of the variation.")
    elif shares:
        sentences.append("The parameters matter, but the trials do not yet show which.")
    elif summary.HasField("r_squared"):
        fit = f"a model of the results does not predict held-out trials (R² {summary.r_squared:z.2f})"
        sentences.append(f"No parameter is shown to matter: {fit}.")
    else:
        sentences.append(f"Which parameters matter is not known: {why_none}.")
    if shares:
        sentences.append(f"The model behind this predicts held-out trials with R² {summary.r_squared:.2f}.")
    if names := summary.stay_at_default:
        defaults = "its default" if len(names) == 1 else "their defaults"
        lead = "Even so, " * (not set(matter).isdisjoint(names))
        sentences.append(f"{lead}{_listed(names)} can stay at {defaults}, which gives up less than {summary.margin:g}.")
    if names := summary.any_value:
        each = "" if len(names) == 1 else " each of"
        sentences.append(f"Any value of{each} {_listed(names)} comes within {summary.margin:g} of the best.")
    yield Statement(topic="importance", text=" ".join(sentences), brief=summary.HasField("r_squared"))


def _more_trials(status: StudyStatus, summary: pb.Summary) -> Statement:
    if summary.at_bounds:
        names = [bound.parameter for bound in summary.at_bounds]
        text = f"More trials are likely to help, with a wider range for {_listed(names)}."
    elif summary.more_trials == pb.MORE_TRIALS_LIKELY:
        switch = "" if status.algorithm == "gp" else " under `algorithm: gp`"
        text = (
            f"More trials are likely to help{switch}: the model sees room for a gain of more than {summary.margin:g}."
        )
    elif summary.more_trials == pb.MORE_TRIALS_UNSPECIFIED:
        text = "The results do not show whether more trials would help."
    elif status.limit == "exhausted" or not summary.HasField("margin"):
        text = "More trials cannot find a better point: the search has no new one."
    else:
        text = f"More trials are unlikely to help: doubling them would gain less than {summary.margin:g}."
    is_brief = bool(summary.more_trials) and summary.trials >= LEAST_RESULTS
    return Statement(topic="more_trials", text=text, brief=is_brief)


def _cost(status: StudyStatus, summary: pb.Summary) -> Iterator[Statement]:
    def amount(cost: float, digits: int = 3) -> str:
        in_time = ("hours", 3600) if cost >= 3600 else ("minutes", 60) if cost >= 60 else ("seconds", 1)
        unit, size = (status.spec.budget.cost_metric, 1) if status.spec.budget.cost_metric else in_time
        return f"{_rounded(cost / size, digits)} {unit}"

    sentences, savings = [], summary.savings
    if status.cost:
        uses_gpus = status.spec.run.resources.gpu or any(e.resources.gpu for e in status.spec.run.replicas.values())
        unit = "" if status.spec.budget.cost_metric else " of GPU time" if uses_gpus else " of running time"
        sentences.append(f"Its {_counted(status.counts['total'], 'trial')} cost {amount(status.cost)}{unit}.")
    if summary.HasField("savings"):
        saved = f", which saved about {amount(savings.cost, 2)}" if savings.cost else ""
        skipped = f"{savings.share_skipped:.0%} of the training of {_counted(savings.trials, 'trial')}"
        sentences.append(f"Early stopping skipped {skipped}{saved}.")
    if sentences:
        yield Statement(topic="cost", text=" ".join(sentences))


def _failures(status: StudyStatus, summary: pb.Summary) -> Iterator[Statement]:
    for index, group in enumerate(summary.failures):
        count, first = len(group.trials), group.trials[0]
        who = f"Trial {first}" if count == 1 else f"{count:,} trials"
        message = " ".join(group.message.replace("`", "'").split())
        message = message if len(message) <= _MOST_MESSAGE else message[: _MOST_MESSAGE - 3] + "..."
        fate = ("was infeasible" if count == 1 else "were infeasible") if group.infeasible else "failed"
        text = f"{who} {fate}{f' like trial {first}' * (count > 1)}{', by no fault of the parameters' * group.platform}"
        text += f": `{message}`." if message else "."
        if group.region:
            which = "All" if group.failed_in_region == count else f"{group.failed_in_region} of them"
            region = " and ".join(f"`{condition}`" for condition in group.region)
            text += f" {which} had {region}, where {group.failed_in_region} of {group.tried_in_region} trials failed."
        yield Statement(topic="failures", text=text, brief=index < _BRIEF_FAILURES and status.state != "failed")
    others = status.counts["failed"] + status.counts["infeasible"] - sum(len(each.trials) for each in summary.failures)
    if others > 0:
        yield Statement(topic="failures", text=f"{_counted(others, 'other trial')} failed too.")


def _rounded(number: float, digits: int) -> str:
    return brief(float(f"{number:.{digits}g}"))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return _joined([f"`{name}`" for name in names[:_MOST_NAMED]] + more)


def _joined(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]
