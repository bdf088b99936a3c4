"""A study's summary, in each of its forms."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tunery.analysis import document
from tunery.analysis.csv_export import plain, trial_row
from tunery.analysis.document import Block, Heading, Paragraph
from tunery.replies import Estimate, StudyStatus, TrialStatus
from tunery.v1 import manager_pb2 as pb

if TYPE_CHECKING:
    from tunery.analysis.html_page import Plot

_MORE_TRIALS = {pb.MORE_TRIALS_LIKELY: "likely", pb.MORE_TRIALS_UNLIKELY: "unlikely"}


class Summary:
    """What a study's results show. `print` and a notebook give the sentences, and `to_dict` the facts."""

    def __init__(self, reply: pb.GetSummaryResponse, plots: "Callable[[], list[Plot]]") -> None:
        self._reply, self._plots = reply, plots
        self.status = StudyStatus.of(reply.study)
        self.best = TrialStatus(self.status.objectives, reply.best) if reply.HasField("best") else None
        self.at_bounds = [{"parameter": each.parameter, "side": each.side} for each in reply.summary.at_bounds]
        self.importance = dict(sorted(reply.summary.importance.items(), key=lambda item: (-item[1], item[0])))

    def __getitem__(self, key: str) -> Any:
        """`summary["gain"]` is `summary.to_dict()["gain"]`."""
        return self.to_dict()[key]

    def __repr__(self) -> str:
        return document.as_text(self.blocks())

    def _repr_html_(self) -> str:
        return document.as_html(self.blocks(level=4))

    def blocks(self, options: Sequence[str] = (), level: int = 1) -> list[Block]:
        """`options` are added to each command that it recommends."""
        status = self.status
        counts = ", ".join(f"{count:,} {state}" for state, count in status.tally.items()) or "none yet"
        state = {"active": "It is active", "paused": "It is paused", "stopped": "It was stopped"}.get(status.state)
        why = f": {status.message.rstrip('.')}" if status.message else ""
        return [
            Heading(f"Study `{status.name}`", level),
            Paragraph(f"{state or f'It {status.state}'}{why}. Trials: {counts}."),
            *document.statement_blocks(self._reply.statements, options),
        ]

    def brief_blocks(self, options: Sequence[str] = ()) -> list[Block]:
        """The short form, for where the best trial is shown already."""
        return list(document.statement_blocks((each for each in self._reply.statements if each.brief), options))

    def to_markdown(self) -> str:
        return document.as_markdown(self.blocks())

    def to_html(self) -> str:
        """A whole page, with plots, for which it asks the manager."""
        from tunery.analysis.html_page import html_page

        return html_page(f"Study {self.status.name}", self.blocks(), self._plots() if self.best else [])

    def to_dict(self) -> dict[str, Any]:
        """JSON values, as `tunery summary --format json` prints them."""
        facts, status, gain = self._reply.summary, self.status, self._reply.summary.gain
        expected = Estimate.by_metric({"": facts.expected})[""] if facts.HasField("expected") else None
        form = {
            "study": status.name,
            "state": status.state,
            "metric": status.objectives[0],
            "trials": status.counts,
            "best": trial_row(self._reply.best) if self.best else None,
            "expected": expected and dataclasses.asdict(expected),
            "gain": _fields(gain, "trial", "value", "mean", "error", "beyond_noise") if gain.trial else None,
            "at_bounds": self.at_bounds,
            "widened": {each.parameter: each.widened for each in facts.at_bounds},
            "crowded": list(map(_fields, facts.crowded)),
            "importance": self.importance,
            **_fields(facts, "r_squared", "matter", "stay_at_default", "any_value", "margin"),
            "more_trials": _MORE_TRIALS.get(facts.more_trials),
            "cost": status.cost,
            "savings": _fields(facts.savings) if facts.HasField("savings") else None,
            "failures": list(map(_fields, facts.failures)),
            "text": [each.text for each in self._reply.statements],
        }
        return dict(plain(form))


def _fields(message: Message, *names: str) -> dict[str, Any]:
    """These or else all, with None for one that is not set."""
    fields, form = message.DESCRIPTOR.fields_by_name, {}
    for name in names or fields:
        value = None if fields[name].has_presence and not message.HasField(name) else getattr(message, name)
        form[name] = value if isinstance(value, str | float | int | None) else list(value)
    return form
