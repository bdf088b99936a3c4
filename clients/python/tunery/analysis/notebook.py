"""Small HTML tables, for notebooks."""

from collections.abc import Iterable, Sequence
from typing import Any

from tunery.analysis.cost import spent_text
from tunery.analysis.document import Block, as_html
from tunery.analysis.escaping import html_text
from tunery.analysis.estimates import is_noisy, result_text, with_error
from tunery.replies import StudyStatus, TrialStatus
from tunery.v1.spec_pb2 import GOAL_MAXIMIZE
from tunery.values import brief

MAX_ROWS = 20
MAX_COLUMNS = 12
"""Of parameters, and as many of metrics."""
MAX_TEXT = 100
MAX_FACTS = 50


def study_html(status: StudyStatus, best: Sequence[TrialStatus], summary: Sequence[Block] = ()) -> str:
    goals = [
        f"{'maximize' if each.goal == GOAL_MAXIMIZE else 'minimize'} {each.metric}" for each in status.spec.objectives
    ]
    counts = ", ".join(f"{count:,} {state}" for state, count in status.tally.items())
    facts = {
        "study": status.name,
        "state": f"{status.state}: {status.message}" if status.message else status.state,
        "objective": ", ".join(goals),
        "algorithm": status.algorithm,
        "trials": counts or "none yet",
    }
    if spent := spent_text(status):
        facts["cost"] = spent
    if len(best) == 1 and is_noisy(best[0]):
        facts["expect"] = result_text(best[0])
    return _facts(facts.items()) + (trials_html(best, "best") if best else "") + as_html(summary)


def trial_html(trial: TrialStatus) -> str:
    own = {"trial": f"{trial.number} of {trial.study}", "state": trial.state, "message": trial.message}
    own |= {"worker": trial.worker, "note": trial.note, "seed": str(trial.seed)}
    own["repeat of"] = f"trial {trial.repeat_of}" if trial.repeat_of else ""
    own["estimate"] = result_text(trial) if is_noisy(trial) else ""
    own["cost"] = brief(trial.cost) if trial.cost else ""
    return _facts(
        [
            *((name, text) for name, text in own.items() if text),
            *((f"metrics.{name}", trial.metrics[name]) for name in _metrics([trial])),
            *((f"parameters.{name}", value) for name, value in trial.parameters.items()),
        ]
    )


def trials_html(trials: Sequence[TrialStatus], first_title: str = "trial") -> str:
    if not trials:
        return "<p>No trials.</p>"
    is_cut, half = len(trials) > MAX_ROWS, MAX_ROWS // 2
    shown = [*trials[:half], *trials[-half:]] if is_cut else trials
    metrics, parameters = _metrics(shown), sorted({name for trial in shown for name in trial.parameters})
    hidden = max(len(metrics) - MAX_COLUMNS, 0) + max(len(parameters) - MAX_COLUMNS, 0)
    metrics, parameters = metrics[:MAX_COLUMNS], parameters[:MAX_COLUMNS]
    estimated = list(trials[0]._objectives)[:MAX_COLUMNS] if any(map(is_noisy, shown)) else []
    repeats = ["seed", "repeat_of"] if any(trial.repeat_of for trial in shown) else []
    titles = [first_title, "state", *estimated, *metrics, *parameters, *repeats, "message"]
    rows = [
        _row(
            trial.number,
            trial.state,
            *(with_error(trial.estimate[name]) if name in trial.estimate else "" for name in estimated),
            *(trial.metrics.get(name, "") for name in metrics),
            *(trial.parameters.get(name, "") for name in parameters),
            *([trial.seed, trial.repeat_of or ""] if repeats else []),
            trial.message,
        )
        for trial in shown
    ]
    if is_cut:
        rows.insert(half, _row(*"…" * len(titles)))
    groups = [("", 2), ("estimate", len(estimated)), ("metrics", len(metrics)), ("parameters", len(parameters))]
    groups.append(("", len(repeats) + 1))
    head = "".join(f'<th colspan="{span}" style="text-align: center">{name}</th>' for name, span in groups if span)
    head += "</tr><tr>" + "".join(f"<th>{_text(title)}</th>" for title in titles)
    notes = [f"{len(trials):,} trials"] * is_cut + [f"{hidden:,} more columns"] * bool(hidden)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    return table + (f"<p>{'; '.join(notes)}</p>" if notes else "")


def _metrics(trials: Sequence[TrialStatus]) -> list[str]:
    """The objectives first."""
    names = {name for trial in trials for name in trial.metrics}
    return [name for name in dict.fromkeys([*trials[0]._objectives, *sorted(names)]) if name in names]


def _facts(pairs: Iterable[tuple[str, Any]]) -> str:
    rows = [_row(*pair) for pair in pairs]
    more = f"<p>{len(rows) - MAX_FACTS:,} more rows</p>" if len(rows) > MAX_FACTS else ""
    return f"<table><tbody>{''.join(rows[:MAX_FACTS])}</tbody></table>{more}"


def _row(title: Any, *cells: Any) -> str:
    return f"<tr><th>{_text(title)}</th>{''.join(f'<td>{_text(cell)}</td>' for cell in cells)}</tr>"


def _text(value: Any) -> str:
    text = brief(value)
    return html_text(text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…")
