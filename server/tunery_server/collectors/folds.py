"""Follows the numbered folds of a cross-validation, and the seeds of a program that repeats itself."""

import re
from dataclasses import dataclass, field

from tunery_server.collectors.readings import Reading
from tunery_server.collectors.report import SUMMARY, CollectorError
from tunery_server.collectors.steps import Steps

MAX_FOLDS = 1000
LABELS = ("fold", "cv", "seed", "run", "split", "repeat")
SUMMARY_HEADING = re.compile(r"\b(?:cv|oof|overall|all (?:runs|folds|seeds)|cross.validation|summary|final results?)\b")

_LABEL = re.compile(
    rf"""(?<![\w/.@-])(?<!of[ ])(?<!best[ ])(?P<word>{"|".join(LABELS)})(?:[ _](?:id|idx|no\.?|n\u00b0))?["']?
    (?P<sign>[ \t:=#\[(_-]{{0,6}}+)(?P<number>[0-9]{{1,12}}+(?:\.0\b)?)(?![\w%]|\.\w|-fold|[ ](?:fold|epoch|step|time)s)
    (?P<total>[ ]?/[ ]?[0-9]|[ ]of[ ][0-9])?""",
    re.VERBOSE,
)
_SUMMARY_WORD = re.compile(r"\b(?:mean|average|avg|overall|cv|oof|final|across)\b|\u00b1|\+/?-")


@dataclass(slots=True)
class Folds:
    labels: dict[str, float] = field(default_factory=dict)
    """As last printed, such as `fold` and `seed`."""
    pending: dict[str, float] = field(default_factory=dict)
    """A new seed or run, which is a fold only if the steps start again with it."""
    known: list[str] = field(default_factory=list)
    """The labels of each fold so far."""
    index: int = 0
    is_numbered: bool = False
    labels_follow: bool = False
    """Whether the program names a fold when it is done, and not when it starts."""
    labels_values: bool = True
    """Whether every wanted value so far had a label on its own line."""
    usual_words: set[str] = field(default_factory=set)
    """Words such as `average` that came with wanted values in the first fold, and so do not mark a summary."""
    is_over: bool = False

    @property
    def current(self) -> int | None:
        return self.index if self.is_numbered else None

    def take(self, reading: Reading, lowered: str, steps: Steps, *, may_have_label: bool) -> bool:
        """Call it before the steps advance. True if the line has a label."""
        has_counter = reading.step is not None or reading.epoch is not None
        labels = [label for label in _LABEL.finditer(lowered) if _is_label(label)] if may_have_label else []
        for label in labels:
            word, number = label["word"], float(label["number"])
            is_sure = word in ("fold", "cv") or (word == "seed" and bool(reading.wanted) and not has_counter)
            if word not in self.labels:
                self._begin(label, reading, steps, is_sure)
                self.labels[word] = number
            elif number != self.labels[word]:
                self.pending[word] = number
                if is_sure or (word == "seed" and steps.latest is None):
                    self._move_on(steps)
        if self.pending and has_counter:
            if steps.restarts_at(reading.step, reading.epoch):
                self._move_on(steps)
            self.labels, self.pending = self.labels | self.pending, {}
        if may_have_label and not labels and not reading.wanted and self.index and SUMMARY_HEADING.search(lowered):
            self.is_over = True
        self.is_over &= not (labels or has_counter)
        return bool(labels)

    def note_restart(self) -> None:
        """The steps have started again with no label."""
        self.index += self.labels_follow

    def of_result(self, lowered: str, *, has_label: bool, has_counter: bool) -> int | None:
        """The fold of a line that has a wanted value."""
        if not self.labels or has_label:
            return self.current
        words = set(_SUMMARY_WORD.findall(lowered))
        is_new = self.is_over or self.labels_values or not words <= self.usual_words
        if self.index and not has_counter and is_new:
            return SUMMARY
        self.labels_values = False
        if len(self.known) <= 2:
            self.usual_words |= words
        return self.current

    def _begin(self, label: re.Match[str], reading: Reading, steps: Steps, is_sure: bool) -> None:
        # `fold: 0` among the settings tells of a program that trains one fold.
        is_setting = label["sign"].strip() in (":", "=") and not (label["total"] or reading.wanted)
        if is_sure and not self.is_numbered and not is_setting:
            counts = (steps.step, steps.epoch)
            has_trained = any(count.first is not None and count.highest > count.first for count in counts)
            self.is_numbered, self.labels_follow = True, has_trained and not reading.wanted

    def _move_on(self, steps: Steps) -> None:
        if not self.known:
            self.known.append(repr(sorted(self.labels.items())))
        self.labels, self.pending, self.is_numbered = self.labels | self.pending, {}, True
        if self.labels_follow:
            return
        if (key := repr(sorted(self.labels.items()))) not in self.known:
            if len(self.known) == MAX_FOLDS:
                raise CollectorError(f"it printed more than {MAX_FOLDS:,} folds; print their mean under its own name")
            self.known.append(key)
        self.index = self.known.index(key)
        steps.start_fold()


def _is_label(label: re.Match[str]) -> bool:
    """`cv=5` is the number of folds, and scikit-learn's `[CV 2/5]` is one of them."""
    return label["word"] != "cv" or bool(label["total"])
