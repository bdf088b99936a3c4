"""Turns readings into settled points: gives each its step, and leaves out those that are no results."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from tunery.program import MAX_METRICS
from tunery_server.collectors.names import FOLD_LABELS
from tunery_server.collectors.points import boosters
from tunery_server.collectors.points.boosters import BestRound
from tunery_server.collectors.points.folds import FoldTracker
from tunery_server.collectors.points.progress_bars import BarTracker, ProgressBar
from tunery_server.collectors.points.steps import StepStamp, StepTracker
from tunery_server.collectors.points.value_filter import ValueFilter
from tunery_server.collectors.readings.reading import Reading, ValueRole
from tunery_server.collectors.report import SUMMARY, AlignedStep, Finality, Report

MAX_CHECKS = 2
"""More values than this before the first step are a curve of their own, and no check before the training."""

_MAY_ANNOUNCE = re.compile("|".join((*FOLD_LABELS, *boosters.KEYWORDS, "sanity", "before")))
_CHECK_FOLLOWS = re.compile(r"(?:sanity[ _](?:check|val)\w*|before (?:any )?(?:training|fine.?tuning))\W*+$")
_EPOCH_IS_OVER = re.compile(r"epoch\W*+[\d/]++\W*+(?:is )?(?:done|finished|completed?|ended|took)")
_SETTING_OR_STAGE = re.compile(r"""(?:epoch|step)["']?\s*+[:=]\s*+["']?(?:[5-9]|\d\d++)(?![/.])|step \d: \D++$""")
_BEST_STEP = re.compile(r"\bbest\b[^,;|]*?(?:epoch|step|fold)\W*+\d")
_ITERATION = re.compile(r"(?:iter(?<!\witer)(?:ation)?|global.step|episode)\W{1,3}+(\d{1,15}+)(?![ ]?/)")


@dataclass(slots=True)
class PointBuilder:
    """Follows one stream of readings. However they are divided among calls, it gives the same reports."""

    steps: StepTracker = field(default_factory=StepTracker)
    folds: FoldTracker = field(default_factory=FoldTracker)
    bars: BarTracker = field(default_factory=BarTracker)
    admissions: dict[str, ValueFilter] = field(default_factory=dict)
    """By wanted metric, which of its values have been accepted as points."""
    unplaced: dict[str, int] = field(default_factory=dict)
    """By metric, how many points it has had with no step and no fold."""
    checked: set[str] | None = None
    """Under a heading such as `Sanity check`: the metrics that have followed it."""
    best_round: BestRound = field(default_factory=BestRound)
    epochs_follow_values: bool = False
    may_be_no_step: bool = False
    """Whether the latest step may be a setting, as `epoch: 100` is, or a stage, as in `Step 2: train`."""
    iteration: str = ""
    """The latest that came with a wanted value at the present step."""

    @property
    def needs_every_line(self) -> bool:
        """Whether a line with no number may matter now, such as the heading of the folds' summary."""
        return self.checked is not None or self.best_round.is_awaited or self.folds.is_numbered

    def has_value(self, metric: str) -> bool:
        return metric in self.admissions and self.admissions[metric].role is not None

    def forget(self, metrics: Collection[str]) -> None:
        self.admissions = {name: each for name, each in self.admissions.items() if name not in metrics}

    def take(self, reading: Reading, reports: list[Report]) -> None:
        """Adds to `reports` what this reading settles."""
        lowered = reading.line.lower()
        may_announce = bool(_MAY_ANNOUNCE.search(lowered))
        if (may_announce or self.needs_every_line) and self._take_announced(reading, lowered, reports):
            return
        if reading.refers_back or self.steps.latest is None or self.may_be_no_step or not self.admissions:
            self._drop_doubtful_step(reading, lowered)
        if may_announce or reading.labels or self.folds.labels:
            self.folds.take(reading, lowered, self.steps, has_values=bool(self.admissions))
        if reading.opens_table:
            self.steps.open_table(reading.epoch)
        is_first_step = self.steps.latest is None
        if reading.has_step and self.steps.advance(reading.step, reading.epoch, reading.steps_total):
            self.folds.note_restart()
        if is_first_step and reading.step == 0 and reading.epoch is None:
            reading.finality = Finality.UNJUDGED  # Nothing has been learned yet.
        stamp = StepStamp(self.steps.latest, self.steps.place, self.folds.of_line(reading, lowered))
        if reading.frame:
            self._report_bar(self.bars.take_frame(reading, reading.frame, stamp), reports)
            if reading.has_step and not (reading.wanted or reading.others):
                reports.append(Report({}, *stamp, fold_label=self.folds.label))
        elif reading.has_step or reading.wanted or reading.others:
            self._take_line(reading, lowered, stamp, reports)

    def finish(self, reports: list[Report], *, is_whole: bool) -> None:
        """A bar that was cut off shows a part of an epoch, which counts only where there is nothing else."""
        if (bar := self.bars.current) and not is_whole and not bar.is_complete:
            bar.wanted = {name: value for name, value in bar.wanted.items() if not self.has_value(name)}
        self._report_bar(self.bars.settle(), reports, Finality.UNJUDGED)

    def _take_announced(self, reading: Reading, lowered: str, reports: list[Report]) -> bool:
        """For a line that the one before has announced. True if that is all there is to it."""
        checked, names = self.checked, {*reading.wanted, *reading.others}
        self.checked = set() if not (names or reading.frame) and _CHECK_FOLLOWS.search(lowered) else None
        best = self.best_round.take(reading, lowered)
        if best and best.step is not None and (best is not reading or self.steps.goes_back(best.step, None)):
            place = self.steps.place and self.steps.place._replace(position=best.step)
            best.finality = Finality.UNJUDGED
            self._report(best, StepStamp(best.step + self.steps.step.offset, place, self.folds.current), reports)
            return True
        if checked is None or not names or names & checked or reading.has_step or reading.is_matched:
            return False
        self.checked = None if reading.wanted else checked | names
        return True

    def _drop_doubtful_step(self, reading: Reading, lowered: str) -> None:
        """Takes from the reading a step that does not say where the program is."""
        steps = self.steps
        if reading.refers_back and (steps.latest is None or steps.goes_back(reading.step, reading.epoch)):
            reading.step = reading.epoch = None
            if _BEST_STEP.search(lowered) and "test" not in lowered:
                reading.set_aside("best step")
        elif not reading.has_step:
            is_repeated = self.may_be_no_step and not self.unplaced.keys().isdisjoint(reading.wanted)
            if is_repeated and steps.latest is not None and reading.frame is None:
                steps.latest += 1  # It was no step, and each value is a point.
        elif steps.latest is None and self.admissions and not reading.wanted and self._ends_epoch(lowered):
            reading.step = reading.epoch = None
        else:
            if self.may_be_no_step and not steps.goes_back(reading.step, reading.epoch):
                self.unplaced = {}
            is_alone = not (reading.wanted or self.admissions or "loss" in lowered)
            self.may_be_no_step = is_alone and bool(_SETTING_OR_STAGE.search(lowered))

    def _ends_epoch(self, lowered: str) -> bool:
        """A program that names each epoch only after its values is better off with their count."""
        self.epochs_follow_values |= bool(_EPOCH_IS_OVER.search(lowered))
        return self.epochs_follow_values

    def _take_line(self, reading: Reading, lowered: str, stamp: StepStamp, reports: list[Report]) -> None:
        results = [name for name, value in reading.wanted.items() if value.role is ValueRole.RESULT]
        is_extra = bool(results) and stamp.step is not None and self._is_extra(reading, lowered, results, stamp)
        if bar := self.bars.current:
            for name in results if bar.stamp == stamp and not is_extra else ():
                if name in bar.wanted and name not in bar.carried:
                    self.admissions.setdefault(name, ValueFilter()).is_replaced = True
            settled = self.bars.take_line(reading, stamp, () if is_extra else {*results, *reading.others})
            self._report_bar(settled or (self.bars.settle() if is_extra else None), reports)
        if stamp.fold == SUMMARY:
            reading.finality = Finality.UNJUDGED
            if not self.folds.trains_again:
                step = None if stamp.step is None else stamp.step + 1
                stamp = StepStamp(step, AlignedStep(self.steps.restart + 1, 0), SUMMARY)
        elif is_extra:
            stamp = StepStamp(*self.steps.subdivide(), stamp.fold)
        self._report(reading, stamp, reports)

    def _is_extra(self, reading: Reading, lowered: str, results: list[str], stamp: StepStamp) -> bool:
        """Whether a second value at one step is another measurement, which must not replace the first."""
        value_filter = self.admissions.get(results[0])
        if reading.step is None and "epoch" in lowered and (found := _ITERATION.search(lowered)):
            before, self.iteration = self.iteration, found[1]
            last_step = value_filter.step if value_filter else None
            is_same_step = last_step is not None and last_step >= (stamp.step or 0)
            return is_same_step and before != found[1]
        if (
            reading.has_step
            or value_filter is None
            or not value_filter.comes_once_a_step
            or reading.finality != Finality.PRINTED
        ):
            return False
        # A test after the last epoch, under the name of the validations.
        bar = self.bars.current
        held = bar.wanted.get(results[0]) if bar and bar.stamp == stamp else None
        earlier = held.number if held else value_filter.value if value_filter.step == stamp.step else None
        if is_extra := earlier not in (None, reading.wanted[results[0]].number):
            reading.finality = Finality.UNJUDGED
        return is_extra

    def _report_bar(
        self, bar: ProgressBar | None, reports: list[Report], finality: Finality = Finality.PRINTED
    ) -> None:
        if bar and (bar.wanted or bar.others):
            step = bar.stamp.step if bar.has_own_step else None
            self._report(Reading(bar.line, bar.others, bar.wanted, step, finality=finality), bar.stamp, reports)

    def _report(self, reading: Reading, stamp: StepStamp, reports: list[Report]) -> None:
        metrics, units, discards, finality = dict(reading.others), {}, [], reading.finality
        for name, value in reading.wanted.items():
            value_filter = self.admissions.get(name) or self.admissions.setdefault(name, ValueFilter())
            role = value_filter.role
            if value_filter.accepts(name, value, reading.line, stamp.step) and value.number is not None:
                metrics[name] = value.number
                if value.unit:
                    units[name] = value.unit
                if role not in (None, value_filter.role):
                    discards.append(name)
                if role is None and value.role is ValueRole.ASIDE:
                    finality = Finality.UNJUDGED  # A baseline may yet give way to the results.
        if (stamp.step is None or self.may_be_no_step) and stamp.fold is None:
            for name in metrics:
                if name in self.unplaced or len(self.unplaced) < MAX_METRICS:
                    self.unplaced[name] = self.unplaced.get(name, 0) + 1
        elif self.unplaced:
            discards += self._checks_among(metrics, stamp)
        for name in discards:
            if name in self.admissions:
                self.admissions[name].unread_earlier = ""
        if metrics or reading.has_step:
            reports.append(Report(metrics, *stamp, tuple(discards), units, reading.line, finality, self.folds.label))

    def _checks_among(self, placed: Collection[str], stamp: StepStamp) -> list[str]:
        """The metrics whose points so far came before the training, now that they have one within it."""
        counts = {name: self.unplaced.pop(name) for name in placed if name in self.unplaced}
        # With no steps, what came before the second fold's label was the first fold.
        if self.folds.labels_follow or (stamp.step is None and self.folds.index):
            return []
        is_start = stamp.step is not None and stamp.step <= 1
        return [name for name, count in counts.items() if is_start or count <= MAX_CHECKS]
