"""The plots that go with a summary."""

import math
from collections.abc import Callable, Iterable, Sequence

import plotly.graph_objects as go

from tunery.analysis.estimates import expected
from tunery.analysis.html_page import Plot
from tunery.analysis.plots import Plots, StudyQueries
from tunery.replies import Curve, StudyStatus, TrialStatus
from tunery.v1.manager_pb2 import GetImportanceResponse
from tunery.v1.spec_pb2 import GOAL_MAXIMIZE

MOST_TRIALS = 1500
MOST_SLICES = 8
_BEST = 300
_CURVE_POINTS = 200
_LOG_SPAN = 300
_OTHERS = "rgba(86, 150, 210, 0.6)"


def summary_plots(study: StudyQueries, importance: Callable[[str], GetImportanceResponse]) -> list[Plot]:
    shown, estimate = _Subset(study), importance("")
    plots, status = Plots(shown, lambda _: estimate), shown.last_status
    some = f", for {len(shown.list_trials()):,} of them" * (len(shown.list_trials()) < status.counts["total"])
    found = [(f"Results by trial{some}", on_fitting_scale(plots.history()))]
    if len(status.objectives) > 1:
        found.append(("Pareto front", plots.pareto_front()))
    curves = plots.curves(max_points=_CURVE_POINTS)
    if any(len(curve.x) > 1 for curve in curves.data):
        curves.update_traces(mode="lines").update_traces(line_color=_OTHERS, selector=lambda trace: trace.legendrank)
        found.append(("Learning curves of the best trials", on_fitting_scale(curves.update_layout(showlegend=False))))
    if estimate.importance:
        title = f"Importance; the model predicts held-out trials with R² {estimate.r_squared:.2f}"
        found.append((title, plots.importance().update_layout(xaxis_title=None)))
    names = sorted(status.spec.parameters, key=lambda name: (-estimate.importance.get(name, 0), name))
    for name in names[:MOST_SLICES]:
        figure = plots.slices(parameters=name).update_coloraxes(showscale=False, colorscale=["#8fbfe0", "#0072b2"])
        # Plotly would label 20 and 50 on a log axis as 2 and 5.
        figure.update_xaxes(tickformat="~g", selector={"type": "log"})
        found.append((f"Results by {name}", on_fitting_scale(figure)))
    return found


def on_fitting_scale(figure: go.Figure) -> go.Figure:
    """On a linear scale, one run that diverged would flatten the rest."""
    values = [value for trace in figure.data for value in trace.y if value is not None]
    is_wide = bool(values) and 0 < _LOG_SPAN * min(values) < max(values)
    return figure.update_yaxes(type="log", exponentformat="e") if is_wide else figure


class _Subset:
    """The study as it was at one time, with its best trials and an even sample of the others."""

    def __init__(self, study: StudyQueries) -> None:
        self._study, self.last_status, trials = study, study.status(), study.list_trials()
        objective = self.last_status.spec.objectives[0]

        def loss(trial: TrialStatus) -> float:
            value = expected(trial, objective.metric)
            return math.inf if math.isnan(value) else -value if objective.goal == GOAL_MAXIMIZE else value

        if len(trials) > MOST_TRIALS:
            kept = [*sorted(trials, key=loss)[:_BEST], *trials[:: len(trials) // (MOST_TRIALS - _BEST) + 1]]
            trials = [trial for _, trial in sorted({trial.number: trial for trial in kept}.items())]
        self._trials = trials

    def status(self) -> StudyStatus:
        return self.last_status

    def list_trials(self) -> Sequence[TrialStatus]:
        return self._trials

    def best_trials(self) -> Sequence[TrialStatus]:
        return self._study.best_trials()

    def curves(self, trials: Iterable[int], metric: str, *, max_points: int) -> list[Curve]:
        return self._study.curves(trials, metric, max_points=max_points)
