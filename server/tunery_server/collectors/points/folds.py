"""Follows the numbered folds of a cross-validation, and the seeds of a program that repeats itself.

A program names a fold before its values, or on their lines, or after them. What it prints of the same metric in words
that its first fold did not have is its own summary, and belongs to no fold.
"""

import re
from dataclasses import dataclass, field

from tunery_server.collectors.names import FOLD_LABELS
from tunery_server.collectors.points.steps import StepTracker
from tunery_server.collectors.readings.phrases import WORD
from tunery_server.collectors.readings.reading import Reading
from tunery_server.collectors.report import SUMMARY, CollectorError

MAX_FOLDS = 1000
MAX_PHRASES = 100

_ALWAYS_FOLDS = {"fold", "cv"}
_LABEL = re.compile(
    rf"""(?<![\w/.@-])(?<!number[ ]of[ ])(?:k-?|cv_)?(?P<word>{"|".join(FOLD_LABELS)})
    (?:[ _](?:id|idx|no\.?|number|n\u00b0))?["']?(?P<sign>[ \t:=#\[({{<>*"'_-]{{0,8}}+)
    (?P<number>[0-9]{{1,12}}+(?:\.0\b)?)(?![\w%]|\.\w|-fold|[ ](?:fold|epoch|step|time)s)
    (?P<total>[ ]?/[ ]?[0-9]|[ ]of[ ][0-9])?""",
    re.VERBOSE,
)
_ORDINAL_FOLD = re.compile(r"(?<![\w./])([0-9]{1,12}+)(?:-?(?:st|nd|rd|th)|/[0-9]++\]?) fold\b")
_BEST_FOLD = re.compile(r"\b(?:best|worst) (?:fold|seed|run)")
_IS_OVER = re.compile(r"\b(?:done|finished|completed?|ended)\b")
_SUMMING_UP = re.compile(
    r"\b(?:mean|average|avg|overall|cv|oof|final|across|total|summary|cross.validation|all (?:runs|folds|seeds))\b"
    r"|\u00b1|\+/-"
)


@dataclass(slots=True)
class FoldTracker:
    labels: dict[str, float] = field(default_factory=dict)
    """As last printed, such as `fold` and `seed`."""
    label_phrases: set[str] = field(default_factory=set)
    """The words of the lines that had them."""
    pending: dict[str, float] = field(default_factory=dict)
    """A new seed or run, which is a fold only if the steps start again with it."""
    known: list[str] = field(default_factory=list)
    """The labels of each fold so far."""
    index: int = 0
    is_numbered: bool = False
    labels_follow: bool = False
    """Whether the program names a fold when it is done, and not when it starts."""
    line_has_label: bool = False
    has_labelled_value: bool = False
    """Whether the present fold has had a wanted value beside its label; or, where `labels_follow`, its label."""
    usual_words: set[str] = field(default_factory=set)
    """Those of the first fold: before a wanted metric's name, and any that could mark a summary."""
    has_first_ended: bool = False
    restarts: int = 0
    """Of the steps, within the present fold."""
    usual_restarts: int = 0
    is_over: bool = False
    """Whether a summary's heading has come."""

    @property
    def current(self) -> int | None:
        return self.index if self.is_numbered else None

    @property
    def label(self) -> float | None:
        """The present fold's number as printed, where that comes before its values."""
        return self.labels.get("fold", self.labels.get("cv")) if self.is_numbered and not self.labels_follow else None

    @property
    def trains_again(self) -> bool:
        """Whether a further training has begun with no label, as on all the data after the last fold."""
        return self.has_first_ended and self.restarts > self.usual_restarts and not self.labels_follow

    def take(self, reading: Reading, lowered: str, steps: StepTracker, *, has_values: bool) -> None:
        """Call it before the steps advance."""
        if _BEST_FOLD.search(lowered):
            reading.set_aside("best fold")
            return
        labels = _labels(reading, lowered)
        self.line_has_label = bool(labels) and self.labels.keys() & _ALWAYS_FOLDS <= labels.keys()
        if labels:
            self._take_labels(labels, reading, lowered, steps, has_values)
        elif self.labels_follow and self.has_labelled_value and self._goes_on_training(reading, lowered):
            self._start(len(self.known), steps)
        if self.pending and reading.has_step:
            if steps.restarts_at(reading.step, reading.epoch):
                self._move_on(steps)
            self.labels, self.pending = self.labels | self.pending, {}
        if labels and not self.line_has_label and _SUMMING_UP.search(lowered):
            reading.set_aside("mean of a repeat")
        elif labels or reading.has_step:
            self.is_over = False
        elif not reading.wanted and self.has_first_ended:
            self.is_over |= not set(_SUMMING_UP.findall(lowered)) <= self.usual_words

    def note_restart(self) -> None:
        """The steps have started again with no label."""
        self.restarts += 1

    def of_line(self, reading: Reading, lowered: str) -> int | None:
        if not self.labels:
            return None
        if reading.wanted and self.line_has_label:
            self.has_labelled_value = True
        elif reading.wanted and (self.trains_again or (not reading.has_step and self._is_summary(reading, lowered))):
            return SUMMARY
        if not self.has_first_ended and len(self.usual_words) < MAX_PHRASES and not self.line_has_label:
            self.usual_words |= _marking_words(reading, lowered)
        return self.current

    def _goes_on_training(self, reading: Reading, lowered: str) -> bool:
        return reading.has_step or (bool(reading.wanted) and not self._is_summary(reading, lowered))

    def _is_summary(self, reading: Reading, lowered: str) -> bool:
        if self.has_first_ended:
            return self.is_over or not _marking_words(reading, lowered) <= self.usual_words
        return self.is_numbered and self.has_labelled_value and bool(_SUMMING_UP.search(lowered))

    def _take_labels(
        self, labels: dict[str, float], reading: Reading, lowered: str, steps: StepTracker, has_values: bool
    ) -> None:
        phrase = " ".join(WORD.findall(lowered)[:6])
        is_fold, is_repeated = bool(labels.keys() & _ALWAYS_FOLDS), phrase in self.label_phrases
        if len(self.label_phrases) < MAX_PHRASES:
            self.label_phrases.add(phrase)
        if is_fold and not self.is_numbered and not _is_setting(reading, lowered):
            self.is_numbered = True
            self.labels_follow = has_values and (steps.has_advanced or bool(_IS_OVER.search(lowered)))
            self.usual_words |= {""} if self.labels_follow else set()
        changed = {word: number for word, number in labels.items() if self.labels.setdefault(word, number) != number}
        self.pending |= changed
        # `seed=7 acc=0.9` after `seed=42 acc=0.8`, or the heading `Run 2` after `Run 1` in a program with no steps.
        is_heading = steps.latest is None and not reading.wanted and len(phrase.split()) <= 3
        has_own_value = bool(reading.wanted) and not reading.has_step and "run" not in changed
        if changed.keys() & _ALWAYS_FOLDS or (changed and is_repeated and (is_heading or has_own_value)):
            self._move_on(steps)
        if self.labels_follow:
            self.known, self.has_labelled_value = self.known or [self._key()], True

    def _move_on(self, steps: StepTracker) -> None:
        self.known = self.known or [self._key()]
        self.labels, self.pending, self.is_numbered = self.labels | self.pending, {}, True
        if (key := self._key()) not in self.known:
            if len(self.known) == MAX_FOLDS:
                raise CollectorError(f"it printed more than {MAX_FOLDS:,} folds; print their mean under its own name")
            self.known.append(key)
        if self.known.index(key) != self.index:
            self._start(self.known.index(key), steps)

    def _start(self, index: int, steps: StepTracker) -> None:
        if not self.has_first_ended and (self.usual_words or self.has_labelled_value):
            self.has_first_ended, self.usual_restarts = True, self.restarts
        self.index, self.restarts, self.has_labelled_value = index, 0, False
        steps.start_fold()

    def _key(self) -> str:
        return repr(sorted(self.labels.items()))


def _labels(reading: Reading, lowered: str) -> dict[str, float]:
    """`cv=5` is the number of folds, and scikit-learn's `[CV 2/5]` is one of them."""
    found = {
        each["word"]: float(each["number"])
        for each in _LABEL.finditer(lowered)
        if each["word"] != "cv" or each["total"]
    }
    if ordinal := _ORDINAL_FOLD.search(lowered):
        found["fold"] = float(ordinal[1])
    return found | dict(reading.labels)


def _is_setting(reading: Reading, lowered: str) -> bool:
    """`fold: 0` among the settings tells of a program that trains one fold."""
    label = _LABEL.search(lowered)
    return bool(label and label["sign"].strip() in (":", "=") and not (label["total"] or reading.wanted))


def _marking_words(reading: Reading, lowered: str) -> set[str]:
    """Those that speak of a summary, and the word before each wanted name, which is empty where there is none."""
    words = set(_SUMMING_UP.findall(lowered))
    for name in reading.wanted:
        before = re.search(r"[^\W\d_]*+(?= ?\Z)", lowered.partition(name.lower())[0][-30:])
        words.add(before[0] if before else "")
    return words
