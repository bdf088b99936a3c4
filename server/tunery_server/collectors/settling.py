"""Turns readings into settled points: gives each its step, and leaves out those that are no results."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tunery_server.collectors import bars, folds, wording
from tunery_server.collectors.bars import Bar, Habits
from tunery_server.collectors.folds import Folds
from tunery_server.collectors.readings import Frame, Reading, Role, Value
from tunery_server.collectors.report import SUMMARY, Finality, Place, Report, quoted
from tunery_server.collectors.steps import Stamp, Steps

MAX_CHECKS = 2
"""More values than this before the first step are a curve of their own, and no check before the training."""
MAX_FOLLOWED = 500
FEWEST_EPOCHS_SET = 5

_CUE = re.compile(rf"{'|'.join(folds.LABELS)}|oof|overall|summary|final r|cross.v|sanity|before|best iter")
_BEST_ROUND_FOLLOWS = re.compile(r"best iteration(?: is)?:\s*$")
_CHECK_IS_OVER = re.compile(r"pass|done|\bok\b|complet|finish|\d%|\d/[\d?]")
_EPOCH_IS_OVER = re.compile(r"epoch\W*+[\d/]++\W*+(?:is )?(?:done|finished|completed?|ended|took)")
_EPOCHS_SETTING = re.compile(r"""epoch["']?\s*+[:=]\s*+["']?\d++(?![\d/.])""")


@dataclass(slots=True)
class Track:
    """What is known of one wanted metric."""

    role: Role | None = None
    """Of its points so far."""
    topic: str = ""
    rival: str = ""
    """The one part that has been printed beside its results."""
    has_parts: bool = False
    """Whether several have, so that they break the result down."""
    doubt: str = ""
    """The line of a value that could not be read, unless a value has been read since."""
    doubted_step: float | None = None
    gap: str = ""
    """The first such line in the middle of its curve."""


@dataclass(slots=True)
class Settler:
    """Follows one stream of readings. However they are divided among calls, it gives the same reports."""

    steps: Steps = field(default_factory=Steps)
    folds: Folds = field(default_factory=Folds)
    bar: Bar | None = None
    drawn: Bar | None = None
    """The bar before, which the program may draw once more."""
    habits: Habits = field(default_factory=Habits)
    tracks: dict[str, Track] = field(default_factory=dict)
    unplaced: dict[str, int] = field(default_factory=dict)
    """By metric, how many points it has had with no step and no fold."""
    check_follows: bool = False
    best_round_follows: bool = False
    epochs_follow_values: bool = False
    may_be_setting: bool = False
    """Whether the only step so far, such as `epoch: 100`, may be how many epochs there are to be."""

    @property
    def needs_every_line(self) -> bool:
        """Whether a line with no number may matter now, such as the heading of the folds' summary."""
        return self.check_follows or self.best_round_follows or self.folds.index > 0

    def has_value(self, metric: str) -> bool:
        return metric in self.tracks and self.tracks[metric].role is not None

    def forget(self, metrics: Collection[str]) -> None:
        self.tracks = {name: track for name, track in self.tracks.items() if name not in metrics}

    def take(self, reading: Reading, reports: list[Report]) -> None:
        """Adds to `reports` what this reading settles."""
        lowered = reading.line.lower()
        has_cue = bool(_CUE.search(lowered))
        is_check, is_best_round = self.check_follows, self.best_round_follows
        if has_cue or is_check or is_best_round:
            self._note_cues(reading, lowered)
        if is_best_round and reading.step is not None and self.steps.goes_back(reading.step, None):
            # A booster keeps its best round, so that is the result. Its point stands already.
            place = self.steps.place and self.steps.place._replace(position=reading.step)
            stamp = Stamp(reading.step + self.steps.step.offset, place, self.folds.current)
            self._report(reading.line, reading.wanted, reading.others, stamp, Finality.CLOSING, reports)
            return
        self._drop_spoken_steps(reading, lowered)
        has_counter = reading.step is not None or reading.epoch is not None
        if is_check and not has_counter:
            return
        has_label = False
        if has_cue or self.folds.labels:
            has_label = self.folds.take(reading, lowered, self.steps, may_have_label=has_cue)
        if has_counter and self.steps.advance(reading.step, reading.epoch):
            self.folds.note_restart()
        fold = self.folds.current
        if reading.wanted and self.folds.labels:
            fold = self.folds.of_result(lowered, has_label=has_label, has_counter=has_counter)
        stamp = Stamp(self.steps.latest, self.steps.place, fold)
        if reading.frame:
            self._take_frame(reading, reading.frame, stamp, has_counter, reports)
            return
        if self.bar:
            self._pass_bar(self.bar, reading, stamp, reports)
        if fold == SUMMARY:
            step = None if stamp.step is None else stamp.step + 1
            stamp, reading.finality = Stamp(step, Place(self.steps.restart + 1, 0), fold), Finality.CLOSING
        if has_counter or reading.wanted or reading.others:
            self._report(reading.line, reading.wanted, reading.others, stamp, reading.finality, reports, has_counter)

    def finish(self, reports: list[Report], *, is_whole: bool) -> None:
        """A bar that was cut off shows a part of an epoch, which counts only where there is nothing else."""
        if (bar := self.bar) and not is_whole and not bar.is_complete:
            bar.wanted = {name: value for name, value in bar.wanted.items() if not self._track(name).role}
        self._settle_bar(reports, Finality.CLOSING)

    def _note_cues(self, reading: Reading, lowered: str) -> None:
        is_heading = not (reading.wanted or reading.others or reading.frame)
        is_check = wording.BEFORE_TRAINING.search(lowered) and not _CHECK_IS_OVER.search(lowered)
        self.check_follows = bool(is_heading and is_check and ("sanity" in lowered or "before" in lowered))
        self.best_round_follows = bool(_BEST_ROUND_FOLLOWS.search(lowered))

    def _drop_spoken_steps(self, reading: Reading, lowered: str) -> None:
        """Takes from the reading a step that does not say where the program is."""
        steps = self.steps
        if reading.refers_back and (steps.latest is None or steps.goes_back(reading.step, reading.epoch)):
            reading.step = reading.epoch = None
            if "best" in lowered and "test" not in lowered and lowered.index("best") < _first_digit(lowered):
                reading.wanted = {name: value._replace(role=Role.RECAP) for name, value in reading.wanted.items()}
                reading.others = {}
        elif steps.latest is None and reading.epoch is not None and reading.step is None and not reading.wanted:
            has_values = any(track.role for track in self.tracks.values())
            self.epochs_follow_values |= has_values and bool(_EPOCH_IS_OVER.search(lowered))
            if self.epochs_follow_values:
                reading.epoch = None
            elif reading.epoch >= FEWEST_EPOCHS_SET and "loss" not in lowered and _EPOCHS_SETTING.search(lowered):
                self.may_be_setting = True
        elif self.may_be_setting and (reading.step is not None or reading.epoch is not None):
            self.may_be_setting = False
            self.unplaced = self.unplaced if steps.goes_back(reading.step, reading.epoch) else {}
        elif self.may_be_setting and steps.latest is not None and not self.unplaced.keys().isdisjoint(reading.wanted):
            steps.latest += reading.frame is None  # The program has no steps, and each value is a point.

    def _pass_bar(self, bar: Bar, reading: Reading, stamp: Stamp, reports: list[Report]) -> None:
        """A plain line has come while a bar is held. What the program prints outranks what the bar shows."""
        if bar.epoch is None:
            has_moved = stamp != bar.stamp
        else:
            has_moved = reading.epoch not in (None, bar.epoch) or stamp.fold != bar.stamp.fold
        if not has_moved:
            for name in [name for name, value in reading.wanted.items() if value.role == Role.RESULT]:
                bar.wanted.pop(name, None)
            for name in reading.others:
                bar.others.pop(name, None)
        if has_moved or (bar.frame.done is None and (reading.wanted or reading.others)):
            self._settle_bar(reports)

    def _take_frame(self, reading: Reading, frame: Frame, stamp: Stamp, has_step: bool, reports: list[Report]) -> None:
        bar, habits = self.bar, self.habits
        if not (reading.wanted or reading.others):
            if bars.is_validation(frame) and not has_step:
                habits.shows_validation = True
                if bar:
                    bar.has_validated = True
            elif bar and (
                stamp != bar.stamp or (frame.title == bar.frame.title and not bar.goes_on_with(frame, stamp))
            ):
                self._settle_bar(reports)
            if has_step and stamp != (bar and bar.stamp):
                reports.append(Report({}, *stamp))
            return
        numbers = {**reading.others, **{name: value.number for name, value in reading.wanted.items()}}
        if (last := bar or self.drawn) and last.is_drawn_again(frame, stamp, numbers):
            return
        if bar and bar.goes_on_with(frame, stamp):
            self._learn(bar, frame, numbers)
            bar.draw(reading, frame, numbers)
            return
        new = Bar(stamp, frame, has_step, reading.epoch if reading.step is None else None)
        new.draw(reading, frame, numbers)
        if frame.done == 0:
            new.carried = dict(numbers)
        elif bar and frame.done is not None:
            # The frames that closed the last epoch, and that opened this one, may never have been drawn.
            new.carried = {
                name: number
                for name, number in numbers.items()
                if (frame.is_sampled and not habits.is_running(name)) or bars.same(number, bar.shown.get(name))
            }
        if bar and frame.is_sampled and new.carried and has_step:
            self._close_late(bar, new)
        self._settle_bar(reports)
        self.bar = new

    def _learn(self, bar: Bar, frame: Frame, numbers: Mapping[str, float | None]) -> None:
        habits, before = self.habits, bar.shown
        changed = [name for name, number in numbers.items() if not bars.same(number, before.get(name, number))]
        if frame.total is not None and (frame.done or 0) >= frame.total:
            bar.has_validated |= any(name in bar.carried and not habits.is_running(name) for name in changed)
        elif frame.is_sampled and (frame.done or 0) > (bar.frame.done or 0):
            habits.advances += 1
            habits.changes.update(changed[: MAX_FOLLOWED - len(habits.changes)])

    def _close_late(self, bar: Bar, new: Bar) -> None:
        """What an epoch opens with is what the one before ended with."""
        fresh = [name for name, number in new.carried.items() if not bars.same(number, bar.shown.get(name))]
        for name in fresh:
            bar.has_validated |= not self.habits.is_running(name)
            bar.carried.pop(name, None)
            if name in new.wanted:
                bar.wanted, bar.line = {**bar.wanted, name: new.wanted[name]}, new.line
            else:
                bar.others = {**bar.others, name: new.others[name]}
        bar.frame = bar.frame._replace(done=bar.frame.total)

    def _settle_bar(self, reports: list[Report], finality: Finality = Finality.PRINTED) -> None:
        if (bar := self.bar) is None:
            return
        self.bar, self.drawn = None, bar
        # A value that has stood through a whole epoch is that epoch's too, unless its validation was skipped.
        has_run = bool(bar.frame.done) and bar.is_complete
        is_fresh = has_run and (bar.has_validated or not self.habits.shows_validation)
        stale = () if is_fresh else bar.carried
        wanted = {name: value for name, value in bar.wanted.items() if name not in stale}
        others = {name: value for name, value in bar.others.items() if name not in stale}
        if wanted or others:
            self._report(bar.line, wanted, others, bar.stamp, finality, reports, bar.has_own_step)

    def _report(
        self,
        line: str,
        wanted: Mapping[str, Value],
        others: dict[str, float],
        stamp: Stamp,
        finality: Finality,
        reports: list[Report],
        has_counter: bool = False,
    ) -> None:
        metrics, units, discards = dict(others), {}, []
        for name, value in wanted.items():
            track = self._track(name)
            role = track.role
            if _admit(track, value, line, name, stamp.step) and value.number is not None:
                metrics[name] = value.number
                if value.unit:
                    units[name] = value.unit
                if role not in (None, track.role):
                    discards.append(name)
        if (stamp.step is None or self.may_be_setting) and stamp.fold is None:
            for name in metrics:
                if name in self.unplaced or len(self.unplaced) < MAX_FOLLOWED:
                    self.unplaced[name] = self.unplaced.get(name, 0) + 1
        elif self.unplaced:
            early = {name: self.unplaced.pop(name) for name in metrics if name in self.unplaced}
            # With no steps, what came before the second fold's label was the first fold.
            if not (self.folds.labels_follow or (stamp.step is None and self.folds.index)):
                discards += [name for name, count in early.items() if has_counter or count <= MAX_CHECKS]
        for name in self.tracks.keys() & discards if discards else ():
            self.tracks[name].gap = ""
        if metrics or has_counter:
            reports.append(Report(metrics, *stamp, tuple(discards), units, line, finality))

    def _track(self, name: str) -> Track:
        return self.tracks.get(name) or self.tracks.setdefault(name, Track())


def _admit(track: Track, value: Value, line: str, name: str, step: float | None) -> bool:
    """Whether a value is a point. One that may be the result, and cannot be taken for it, raises a doubt."""
    role = value.role
    if role is not Role.RESULT:
        if role == Role.CHECK or (role == Role.RECAP and track.role in (Role.RESULT, Role.PART)):
            return False
        if role == Role.PART and track.role == Role.RESULT:
            if track.rival not in ("", value.topic) and not track.has_parts:
                track.has_parts, track.doubt = True, ""
            elif not track.has_parts:
                track.rival, track.doubt, track.doubted_step = value.topic, quoted(line, name), None
            return False
        if role == Role.PART and track.role == Role.PART and (value.topic != track.topic or track.has_parts):
            track.has_parts, track.doubt = True, quoted(line, name)
            return False
    if value.number is None:
        track.doubt, track.doubted_step = quoted(line, name), step
        return False
    if track.doubt:
        is_replaced = track.role != role or track.rival or (step is not None and step == track.doubted_step)
        track.gap, track.doubt = track.gap or ("" if is_replaced else track.doubt), ""
    track.role, track.topic = role, value.topic
    return True


def _first_digit(text: str) -> int:
    """Past any time stamp: that of the step."""
    found = re.search(r"(?:epoch|step)\W*+\d", text)
    return found.end() if found else len(text)
