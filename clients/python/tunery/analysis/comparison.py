"""Studies side by side, in each of the forms that a summary has."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from tunery.analysis import document
from tunery.analysis.cost import cost_text
from tunery.analysis.csv_export import plain, trial_row
from tunery.analysis.document import Block, Heading, Lines, Paragraph, Table
from tunery.analysis.estimates import expected, with_error
from tunery.replies import StudyStatus, TrialStatus
from tunery.v1 import manager_pb2 as pb
from tunery.values import brief

if TYPE_CHECKING:
    import plotly.graph_objects as go

_SHARES_OF_COST = (0.1, 0.25, 0.5)
_MOST_CELL = 60


class Comparison:
    """`print` and a notebook give the tables, and `to_dict` the facts."""

    def __init__(self, reply: pb.CompareStudiesResponse) -> None:
        self._reply = reply
        self._statuses = [StudyStatus.of(each.study) for each in reply.studies]
        self._names = [status.name for status in self._statuses]
        self._best = [
            TrialStatus(status.objectives, each.best) if each.HasField("best") else None
            for status, each in zip(self._statuses, reply.studies, strict=True)
        ]
        first = self._statuses[0].spec.objectives[0]
        self._metric = first.metric
        self._curves = [
            each
            for each in reply.studies
            if each.costs and ((own := each.study.spec.objectives[0]).metric, own.goal) == (first.metric, first.goal)
        ]

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __repr__(self) -> str:
        return document.as_text(self.blocks())

    def _repr_html_(self) -> str:
        return document.as_html(self.blocks(level=4))

    def blocks(self, options: Sequence[str] = (), level: int = 2) -> list[Block]:
        """`options` are added to each command that it recommends."""
        return [
            *self._results(options),
            *self._progress(level),
            *self._spec_differences(level),
            *self._code_differences(level),
        ]

    def to_markdown(self) -> str:
        return document.as_markdown(self.blocks())

    def to_html(self) -> str:
        from tunery.analysis.html_page import html_page

        title = " against ".join(self._names)
        plots = [("Best so far", self.plot())] if self._curves else []
        differences = [*self._spec_differences(2), *self._code_differences(2)]
        return html_page(title, [Heading(title, 1), *self._results(())], plots, differences)

    def plot(self) -> "go.Figure":
        """The best so far against cost, of the studies that have the first one's objective."""
        from tunery.analysis.plots import best_so_far
        from tunery.analysis.summary_plots import on_fitting_scale

        curves = {each.study.name: (list(each.costs), list(each.values)) for each in self._curves}
        return on_fitting_scale(best_so_far(curves, self._reply.cost_unit, self._metric))

    def to_dict(self) -> dict[str, Any]:
        """JSON values, as `tunery compare --format json` prints them."""
        reply = self._reply
        studies = [
            {
                "study": status.name,
                "state": status.state,
                "metric": status.objectives[0],
                "trials": status.counts,
                "cost": status.cost,
                "best": trial_row(each.best) if each.HasField("best") else None,
                "best_so_far": [{"cost": x, "value": y} for x, y in zip(each.costs, each.values, strict=True)],
            }
            for status, each in zip(self._statuses, reply.studies, strict=True)
        ]
        form = {
            "studies": studies,
            "cost_unit": reply.cost_unit,
            "spec_differences": {each.key: [text or None for text in each.values] for each in reply.spec_differences},
            "code_differences": [
                {name: getattr(each, name) for name in ("study", "path", "change", "diff")}
                for each in reply.code_differences
            ],
            "text": [each.text for each in reply.statements],
        }
        return dict(plain(form))

    def _results(self, options: Sequence[str]) -> Iterator[Block]:
        yield from document.statement_blocks(self._reply.statements, options)
        columns = [self._column(status, best) for status, best in zip(self._statuses, self._best, strict=True)]
        titles = sorted({title for column in columns for title in column})
        rows = [[title[1], *(_cut(column.get(title, "")) for column in columns)] for title in titles]
        yield Table([["", *self._names], *rows])

    @staticmethod
    def _column(status: StudyStatus, best: TrialStatus | None) -> dict[tuple[int, str], str]:
        """By each row's place and title."""
        budget = status.spec.budget
        column = {(0, "state"): str(status.state), (1, "trials"): f"{status.counts['total']:,}"}
        if status.cost:
            column[2, "cost"] = f"{cost_text(status.cost, budget)} {budget.cost_metric}".strip()
        column[3, "best trial"] = str(best.number) if best else "none"
        if not best:
            return column
        for metric in status.objectives:
            estimate = best.estimate.get(metric)
            column[4, metric] = with_error(estimate) if estimate else brief(expected(best, metric))
        column |= {(5, name): brief(value) for name, value in best.parameters.items()}
        return column | ({(6, "code"): str(best.code)} if best.code else {})

    def _progress(self, level: int) -> Iterator[Block]:
        if not self._curves:
            return
        unit, budget = self._reply.cost_unit, self._curves[0].study.spec.budget
        totals = [each.costs[-1] for each in self._curves]
        marks = [*(share * min(totals) for share in _SHARES_OF_COST), *sorted(totals)]
        rows = {}
        for cost in map(round, marks) if unit == "trials" else marks:
            label = str(cost) if unit == "trials" else cost_text(float(f"{cost:.3g}"), budget)
            rows[label] = [label, *(_value_at(each, cost) for each in self._curves)]
        yield Heading(f"The best `{self._metric}` so far", level)
        title = "cost" if unit == "seconds" else unit
        shown = [row for row in rows.values() if any(row[1:])]
        yield Table([[title, *(each.study.name for each in self._curves)], *shown])

    def _spec_differences(self, level: int) -> Iterator[Block]:
        yield Heading("The study files", level)
        keys = self._reply.spec_differences
        long = [each for each in keys if max(map(len, each.values)) > _MOST_CELL]
        if rows := [[each.key, *each.values] for each in keys if each not in long]:
            yield Table([["", *self._names], *rows])
        for each in long:
            yield Paragraph(f"`{each.key}`:")
            yield Lines(
                "\n".join(f"{name}: {text or 'none'}" for name, text in zip(self._names, each.values, strict=True))
            )
        if not keys:
            yield Paragraph("They are the same, but for their names.")

    def _code_differences(self, level: int) -> Iterator[Block]:
        yield Heading("The code of the best trials", level)
        digests = {best.code.digest if best and best.code else "" for best in self._best}
        if not self._reply.code_differences:
            is_same = len(digests) == 1 and "" not in digests
            yield Paragraph("It is the same." if is_same else "It cannot be compared: it is not all pinned.")
        for name, changes in groupby(self._reply.code_differences, lambda each: each.study):
            for each in changes:
                yield Paragraph(
                    f"From `{self._names[0]}` to `{name}`, `{each.path}` was {each.change}{':' if each.diff else '.'}"
                )
                if each.diff:
                    yield Lines(each.diff)


def _value_at(study: pb.ComparedStudy, cost: float) -> str:
    """Empty before its first result, and past what it has spent."""
    place = bisect_right(study.costs, cost)
    return f"{study.values[place - 1]:.4g}" if place and cost <= study.costs[-1] else ""


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CELL else text[: _MOST_CELL - 3] + "..."
