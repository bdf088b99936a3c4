"""A study's plots, as Plotly figures."""

import html
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any, Protocol

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from tunery.analysis.domains import Domain, domains
from tunery.analysis.estimates import estimates_text, expected, is_noisy
from tunery.errors import InvalidArgumentError, hint
from tunery.replies import Curve, StudyStatus, TrialState, TrialStatus
from tunery.v1.manager_pb2 import GetImportanceResponse
from tunery.v1.spec_pb2 import GOAL_MAXIMIZE, USE_BEST, StudySpec
from tunery.values import brief, canonical

CURVES = 20
MAX_PARAMETERS = 24
"""How many a plot shows unless it is given their names."""
_SLICES_A_ROW = 4
_MAX_LABEL = 40
_MAX_HOVER_LINES = 12
_MAX_SVG_POINTS = 2000
_BEST = "#d55e00"
_COLOURS = {
    TrialState.SUCCEEDED: "#0072b2",
    TrialState.STOPPED: "#9aa4ad",
    TrialState.RUNNING: "#009e73",
    TrialState.PENDING: "#56b4e9",
    TrialState.FAILED: "#d55e00",
    TrialState.INFEASIBLE: "#cc79a7",
}


class StudyQueries(Protocol):
    """What the plots ask of a study."""

    last_status: StudyStatus

    def status(self) -> StudyStatus: ...
    def list_trials(self) -> Sequence[TrialStatus]: ...
    def best_trials(self) -> Sequence[TrialStatus]: ...
    def curves(self, trials: Iterable[int], metric: str, *, max_points: int) -> list[Curve]: ...


class Plots:
    """Each method asks the manager, and returns a new `plotly.graph_objects.Figure`.

    A `metric` defaults to the first objective. Trials with no finite result for it are left out.
    """

    def __init__(self, study: StudyQueries, importance: Callable[[str], GetImportanceResponse]) -> None:
        self._study = study
        self._importance = importance

    def history(self, metric: str = "") -> go.Figure:
        """Each trial's result and, for an objective, the best so far, which goes by the points' estimates."""
        metric, trials = self._results(metric)
        figure = self._figure("trial", metric, empty=not trials)
        for state in TrialState.STOPPED, TrialState.SUCCEEDED:
            if some := [trial for trial in trials if trial.state == state]:
                figure.add_trace(_markers(some, [t.number for t in some], metric, state, _COLOURS[state]))
        objective = next((each for each in self._spec.objectives if each.metric == metric), None)
        feasible = [trial for trial in trials if not trial.violation]
        if objective and objective.use != USE_BEST:
            feasible = [trial for trial in feasible if trial.state == TrialState.SUCCEEDED] or feasible
        if objective and feasible:
            best = list(accumulate((expected(t, metric) for t in feasible), max if self._is_maximized(metric) else min))
            x = [*(trial.number for trial in feasible), trials[-1].number]
            line = {"color": _BEST, "shape": "hv"}
            figure.add_scatter(x=x, y=[*best, best[-1]], mode="lines", name="best so far", line=line, hoverinfo="y")
            if repeated := [t for t in _points(feasible) if is_noisy(t) and t.estimate[metric].count > 1]:
                trace = _markers(repeated, [trial.number for trial in repeated], metric, "estimate", _BEST)
                means, errors = _estimates(repeated, metric)
                figure.add_trace(trace.update(y=means, error_y=errors, marker_symbol="diamond"))
        return figure

    def parallel_coordinates(self, metric: str = "", parameters: str | Iterable[str] = ()) -> go.Figure:
        """A line for each trial, through its parameters to its result."""
        metric, trials = self._results(metric)
        chosen = self._domains(parameters, trials)
        figure = self._figure(empty=not trials)
        if trials:
            # The best are drawn last, and so on top.
            trials.sort(key=lambda trial: trial.metrics[metric], reverse=not self._is_maximized(metric))
            results = [trial.metrics[metric] for trial in trials]
            axes = [_parallel_axis(name, domain, trials) for name, domain in chosen.items()]
            line = {"color": results, "colorscale": "Viridis", "reversescale": self._is_maximized(metric)}
            figure.add_parcoords(
                dimensions=[*axes, {"label": _label(metric), "values": results}],
                line=line,
                labelangle=-20 if len(axes) > 7 else 0,
            )
            figure.update_layout(margin={"t": 110, "l": 90})
        return figure

    def slices(self, metric: str = "", parameters: str | Iterable[str] = ()) -> go.Figure:
        """The result against each parameter. Later trials are darker."""
        metric, trials = self._results(metric)
        chosen = self._domains(parameters, trials)
        figure = self._figure(empty=not trials)
        if not trials:
            return figure
        columns, rows = min(len(chosen), _SLICES_A_ROW), math.ceil(len(chosen) / _SLICES_A_ROW)
        make_subplots(rows, columns, shared_yaxes="all", vertical_spacing=0.28 / rows, figure=figure)
        for index, (name, domain) in enumerate(chosen.items()):
            cell = {"row": index // columns + 1, "col": index % columns + 1}
            active = [trial for trial in trials if name in trial]
            x = [trial[name] for trial in active]
            axis: dict[str, Any] = {"type": "log" if domain.log else "linear", "nticks": 4}
            if domain.categorical:
                x = _places(domain, x)
                axis |= _ticks(domain, _escape) | {"range": [-0.5, len(domain.values) - 0.5]}
            trace = _markers(active, x, metric, name, [trial.number for trial in active])
            figure.add_trace(trace.update(marker_coloraxis="coloraxis"), **cell)
            figure.update_xaxes(title_text=_label(name), zeroline=False, exponentformat="e", **axis, **cell)
        figure.update_yaxes(title_text=_label(metric), col=1)
        colours = {"colorscale": ["#b9d9ee", "#03396c"], "colorbar": {"title": "trial", "thickness": 12}}
        return figure.update_layout(showlegend=False, height=130 + 270 * rows, coloraxis=colours)

    def importance(self, metric: str = "") -> go.Figure:
        """Each parameter's share, or why there is no estimate."""
        reply = self._importance(metric)
        metric = metric or self._spec.objectives[0].metric
        fit = f"; held-out R² {reply.r_squared:.2f}"
        figure = self._figure(
            f"importance for {_cut(metric, _MAX_LABEL)}{fit}", empty=not reply.importance, why=reply.message
        )
        names = sorted(reply.importance, key=lambda name: (reply.importance[name], name))[-MAX_PARAMETERS:]
        if names:
            shares = [reply.importance[name] for name in names]
            colour, texts = _COLOURS[TrialState.SUCCEEDED], [f"{share:.0%}" for share in shares]
            figure.add_bar(x=shares, orientation="h", marker_color=colour, text=texts, hoverinfo="x")
            figure.update_yaxes(tickvals=list(range(len(names))), ticktext=list(map(_label, names)))
            figure.update_layout(xaxis_tickformat=".0%", height=160 + 32 * len(names))
        return figure

    def curves(self, metric: str = "", trials: Iterable[int] | None = None, max_points: int = 500) -> go.Figure:
        """The metric by step, in the `trials` of these numbers. Default: those that run, and the best."""
        every = self._study.list_trials()
        metric, objective = self._metric(metric, every), self._metric("", every)
        if trials is None:
            sign = -1 if self._is_maximized(objective) else 1

            def rank(trial: TrialStatus) -> tuple[bool, float]:
                value = expected(trial, objective)
                return trial.state.ended, sign * value if math.isfinite(value) else math.inf

            reporting = [trial for trial in every if trial.step is not None and metric in trial.metrics]
            trials = [trial.number for trial in sorted(reporting, key=rank)[:CURVES]]
        curves = self._study.curves(trials, metric, max_points=max_points)
        figure = self._figure("step", metric, empty=not curves, why=f"no trial has reported `{metric}` on its way")
        best = self._study.status().best_trial
        for curve in sorted(curves, key=lambda curve: curve.trial == best):
            notes = [f"run {curve.run}"] * (curve.run > 1) + ["best"] * (curve.trial == best)
            figure.add_scatter(
                x=curve.steps,
                y=[value if math.isfinite(value) else None for value in curve.values],
                mode="lines" if curve.total > 30 else "lines+markers",
                name=", ".join([f"trial {curve.trial}", *notes]),
                line={"width": 3, "color": _BEST} if curve.trial == best else {"width": 1.3},
                marker_size=4,
                legendrank=0 if curve.trial == best else curve.trial,
            )
        return figure

    def pareto_front(self, x: str = "", y: str = "") -> go.Figure:
        """One metric against another, with the study's best trials marked. Default: the first two objectives.

        A point appears once, at its estimate.
        """
        spare = [name for name in self._objectives if name not in (x, y)]
        if [x, y].count("") > len(spare):
            raise InvalidArgumentError(
                "a front needs two metrics, and the study has one objective; name another as `y`"
            )
        x, y = x or spare.pop(0), y or spare.pop(0)
        y, trials = self._results(y)
        x = self._metric(x, trials)
        trials = _points(trial for trial in trials if math.isfinite(trial.metrics.get(x, math.nan)))
        front = {trial.repeat_of or trial.number for trial in self._study.best_trials()}
        figure = self._figure(x, y, empty=not trials)
        for name, colour, is_best in ("other trials", _COLOURS[TrialState.STOPPED], False), ("best", _BEST, True):
            if some := [trial for trial in trials if ((trial.repeat_of or trial.number) in front) == is_best]:
                (across, x_errors), (up, y_errors) = _estimates(some, x), _estimates(some, y)
                trace = _markers(some, across, y, name, colour).update(y=up)
                figure.add_trace(trace.update(error_x=x_errors, error_y=y_errors) if is_best else trace)
        return figure

    def timeline(self) -> go.Figure:
        """When each trial's latest run ran, by worker, with a lane for each that ran at once. Times are UTC."""
        now = datetime.now(UTC)
        spans = [(t.worker, start, t.end_time or now, t) for t in self._study.list_trials() if (start := t.start_time)]
        figure = self._figure("time (UTC)", empty=not spans, why="no trial has started")
        lanes: dict[str, list[datetime]] = {}
        bars = []
        for worker, start, end, trial in sorted(spans, key=lambda span: span[:2]):
            ends = lanes.setdefault(worker, [])
            lane = next((lane for lane, free in enumerate(ends) if free <= start), len(ends))
            ends[lane : lane + 1] = [end]
            bars.append((worker, lane, start, max((end - start).total_seconds() * 1000, 1), trial))
        tops = dict(zip(lanes, accumulate((len(ends) + 0.5 for ends in lanes.values()), initial=0.0), strict=False))
        for state, colour in _COLOURS.items():
            if some := [bar for bar in bars if bar[-1].state == state]:
                figure.add_bar(
                    y=[tops[worker] + lane for worker, lane, *_ in some],
                    base=[start.replace(tzinfo=None).isoformat() for _, _, start, _, _ in some],
                    x=[length for *_, length, _ in some],
                    hovertext=[_hover(trial) for *_, trial in some],
                    marker={"color": colour, "line_width": 1 if len(bars) < 500 else 0},
                    orientation="h",
                    width=0.8,
                    name=str(state),
                    hoverinfo="text",
                )
        middles = [tops[worker] + (len(ends) - 1) / 2 for worker, ends in lanes.items()]
        names = [_label(worker or "(clients)") for worker in lanes]
        figure.update_yaxes(tickvals=middles, ticktext=names, autorange="reversed", showgrid=False, zeroline=False)
        return figure.update_layout(barmode="overlay", xaxis_type="date", showlegend=True)

    @property
    def _spec(self) -> StudySpec:
        return self._study.last_status.spec

    @property
    def _objectives(self) -> list[str]:
        return self._study.last_status.objectives

    def _is_maximized(self, metric: str) -> bool:
        return any(each.metric == metric and each.goal == GOAL_MAXIMIZE for each in self._spec.objectives)

    def _metric(self, metric: str, trials: Sequence[TrialStatus]) -> str:
        known = {name for trial in trials for name in trial.metrics}
        if metric and known and metric not in known | {*self._objectives}:
            raise InvalidArgumentError(f"no trial has reported `{metric}`; {hint(metric, sorted(known))}", "metric")
        return metric or self._objectives[0]

    def _results(self, metric: str) -> tuple[str, list[TrialStatus]]:
        self._study.status()
        trials = self._study.list_trials()
        metric, states = self._metric(metric, trials), (TrialState.SUCCEEDED, TrialState.STOPPED)
        return metric, [t for t in trials if t.state in states and math.isfinite(t.metrics.get(metric, math.nan))]

    def _domains(self, names: str | Iterable[str], trials: Sequence[TrialStatus]) -> dict[str, Domain]:
        every = domains(self._spec, (trial.parameters for trial in trials))
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in every:
                raise InvalidArgumentError(f"the study has no parameter `{name}`; {hint(name, every)}", "parameters")
        if not wanted and len(every) > MAX_PARAMETERS:
            shares = self._importance("").importance
            wanted = sorted(sorted(every, key=lambda name: -shares.get(name, 0))[:MAX_PARAMETERS])
        return {name: every[name] for name in wanted or every}

    def _figure(self, x: str = "", y: str = "", *, empty: bool, why: str = "no trial has a result yet") -> go.Figure:
        layout = {"template": "plotly_white", "title": _label(self._study.last_status.name), "margin": {"t": 60}}
        figure = go.Figure(layout=layout | {"xaxis_title": _label(x, 80), "yaxis_title": _label(y)})
        if empty:
            text = "<br>".join(map(_escape, textwrap.wrap(why, 70)))
            figure.add_annotation(text=text, showarrow=False, xref="paper", yref="paper", x=0.5, y=0.5)
            figure.update_layout(xaxis_visible=False, yaxis_visible=False)
        return figure


def best_so_far(curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], unit: str, metric: str) -> go.Figure:
    """A line for each study, from its costs and its values."""
    figure = go.Figure(layout={"template": "plotly_white", "xaxis_title": _label(unit), "yaxis_title": _label(metric)})
    for name, (costs, values) in curves.items():
        figure.add_scatter(x=costs, y=values, name=_label(name), mode="lines+markers", line_shape="hv", marker_size=5)
    return figure.update_layout(showlegend=True, xaxis_rangemode="tozero")


def _markers(trials: Sequence[TrialStatus], x: Sequence[Any], metric: str, name: str, colour: Any) -> Any:
    return (go.Scatter if len(trials) <= _MAX_SVG_POINTS else go.Scattergl)(
        x=x,
        y=[trial.metrics[metric] for trial in trials],
        mode="markers",
        name=_label(name),
        marker={"color": colour, "size": 7 if len(trials) < 500 else 4},
        hovertext=list(map(_hover, trials)),
        hoverinfo="text",
    )


def _points(trials: Iterable[TrialStatus]) -> list[TrialStatus]:
    """The first of each point's trials."""
    firsts: dict[int, TrialStatus] = {}
    for trial in trials:
        firsts.setdefault(trial.repeat_of or trial.number, trial)
    return list(firsts.values())


def _estimates(trials: Sequence[TrialStatus], metric: str) -> tuple[list[float], dict[str, Any]]:
    """Their points' places on an axis, and error bars."""
    errors = [each.error if (each := trial.estimate.get(metric)) else None for trial in trials]
    bars = {"array": errors, "thickness": 1, "visible": any(errors)}
    return [expected(trial, metric) for trial in trials], bars


def _parallel_axis(name: str, domain: Domain, trials: Sequence[TrialStatus]) -> dict[str, Any]:
    """Parallel coordinates have only linear axes, and no blanks."""
    values = [trial[name] for trial in trials if name in trial]
    if domain.listed:
        # These ticks are drawn as plain text, in which an entity would show.
        places, ticks = _places(domain, values), _ticks(domain, lambda text: text.replace("<", "<\N{ZERO WIDTH SPACE}"))
        low, high = 0.0, len(domain.values) - 1.0
    else:
        scale = math.log10 if domain.log else float
        places, (low, high) = list(map(scale, values)), map(scale, domain.values)
        marks = list(domain.values)
        if domain.log and high - low >= 2:
            marks[1:1] = [10.0**power for power in range(math.ceil(low + 0.2), math.ceil(high - 0.2))]
        else:
            between = [low + (high - low) * quarter / 4 for quarter in (1, 2, 3)]
            marks[1:1] = [10**place for place in between] if domain.log else between
        marks = sorted({round(mark) for mark in marks} if domain.holds_only(int) else set(marks))
        ticks = {"tickvals": list(map(scale, marks)), "ticktext": [f"{mark:.4g}" for mark in marks]}
    if len(values) < len(trials):
        low -= (high - low) / 6 or 1
        ticks = {"tickvals": [low, *ticks["tickvals"]], "ticktext": ["(inactive)", *ticks["ticktext"]]}
        active = iter(places)
        places = [next(active) if name in trial else low for trial in trials]
    return {
        "label": _label(name),
        "values": places,
        "range": [low, high] if low < high else [low - 1, high + 1],
    } | ticks


def _places(domain: Domain, values: Iterable[Any]) -> list[float]:
    places = {key: place for place, key in enumerate(domain.labels)}
    return [places[canonical(value)] for value in values]


def _ticks(domain: Domain, escape: Callable[[str], str]) -> dict[str, Any]:
    texts = [escape(_cut(text, 20)) for text in domain.labels.values()]
    return {"tickvals": list(range(len(texts))), "ticktext": texts}


def _hover(trial: TrialStatus) -> str:
    results = [(name, trial.metrics[name]) for name in trial._objectives if name in trial.metrics]
    pairs = [*results, *trial.parameters.items()][:_MAX_HOVER_LINES]
    lines = [f"{name} = {brief(value)}" for name, value in pairs]
    title = f"trial {trial.number}, {trial.state}" + (f", repeat of {trial.repeat_of}" if trial.repeat_of else "")
    estimate = f"estimate: {estimates_text(trial.estimate, trial._objectives)}" if is_noisy(trial) else ""
    return "<br>".join(_label(line, 80) for line in (title, estimate, *lines, trial.message) if line)


def _label(text: str, most: int = _MAX_LABEL) -> str:
    return _escape(_cut(text, most))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _escape(text: str) -> str:
    """Plotly reads some tags, links among them, and formulas between dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")
