"""The built-in reader: the names and numbers that a program prints for people, one line at a time.

Every expression here is linear in the line's length: it starts only at the start of a word, and gives nothing back.
"""

import functools
import math
import operator
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tunery.program import MAX_NAME_LENGTH, is_metric_name
from tunery_server.collectors.names import DEFAULT_STEPS, KnownNames
from tunery_server.collectors.readings import bar_frames, mappings, phrases
from tunery_server.collectors.readings.numbers import PLAIN, BracketMeaning, Quantity, brackets_of, read_quantity
from tunery_server.collectors.readings.phrases import IN_NAME, PhraseReader
from tunery_server.collectors.readings.reading import BarFrame, MetricValue, Reading
from tunery_server.collectors.report import Finality

_NAME_START = re.compile(r"[0-9]*+[^\W\d]")  # Not a flag, a path or a date.
_WORD_BEFORE = re.compile(rf"(?<!{IN_NAME})[^\W\d]{IN_NAME}*+(?:'s)?[ :]\Z")
_NOISE = re.compile(
    r"""
        \bpython[\d.]*+[ ](?:-[mu][ ]|[^ ]{1,200}\.py\b).*            # A command that a launcher echoes,
      | \bNamespace\(.*                                               # or argparse's view of it.
      | ://[^\s"']*+
      | \b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):(?:[\w.]++:(?![ ]))?
      | (?::[ ]{1,3})?\d{1,3}%(?=\|(?:[^|a-zA-Z]*+\||[\u2588-\u258f#])|[ ]\d++/\d++[ ]\[|[ ][\u2501\u2500])
      | :[ ][\d.]++[ ]?\w*+[ ](?=\[\d\d:[\d:]++,[ ]++[\d.?]++[ ]?\w*+/)   # tqdm's percentage, or its bare count.
      | \.{3,}+
      | (?<![\w\ufffd])\ufffd++
    """,
    re.VERBOSE,
)
_MAY_HAVE_NOISE = re.compile(r"%[| ]|\[\d\d:|\ufffd|python|Namespace|:(?://|(?<=[GORL]:))|\.\.\.")
# Most values are a bare number before the next name or the line's end, and need no closer look.
_BARE = rf"(?P<bare>{PLAIN.pattern})(?=$|[,;] |\t|(?: -| \|)? [a-zA-Z][\w/]*+[=:])"
_NOT_A_METRIC = re.compile(r"(?i:(?:.*[_/.-])?(?:version|port|pid)|v_num|.*\.(?:py|cc|cpp|cu|go|rs|js|sh))")
# Lightning's notices at the start, and its warnings, which name no category.
_LIGHTNING_NOTICE = re.compile(
    r"TPU available: |Modules in \w++ mode: |/\S{0,400}-packages/\w{0,8}lightning/\S{1,100}\.py:\d++: "
)
_EXCEPTION = ("Error", "Exception", "Warning")
_BOOSTING_ROUND = re.compile(r"[ ]*+(?:\[([0-9]{1,15})\]|([0-9]{1,15}):)\t")  # XGBoost and LightGBM; CatBoost.
_REFERS_BACK = re.compile(r"(?i:\b(?:best|from|since|restor|load|resum|revert|roll))")
_WAS_BEST = re.compile(r"(?i: (?:was|is|had|has|gave|remains) (?:still )?(?:the )?(?:best|lowest|highest))")
_IS_SETTING = re.compile(r"(?i:\b(?:per|every|until|max|total|num|bad|warm.?up|number of|patience) )\Z")

_Counter = tuple[int, str, float | None, int]
"""A step or an epoch on a line: where it starts, its name, its number, and where it ends unless it is a pair."""


class _NamedValue(NamedTuple):
    name: str
    number: float | None
    start: int
    quantity: Quantity | None
    """None for a bare number."""


class PrintedReader:
    def __init__(self, names: KnownNames) -> None:
        self._names = names
        # A wanted metric is found whatever its name holds; the longest first, for `Test accuracy` beside `accuracy`.
        known = "".join(f"{re.escape(name)}|" for name in sorted(names.wanted, key=len, reverse=True))
        steps = f"(?i:{'|'.join(map(re.escape, names.steps))})"
        self._label = re.compile(
            rf"(?<!{IN_NAME})(?P<name>{known}{steps}|{IN_NAME}++)"
            rf"""["']?[ \t]*+(?P<sign>=(?!>)|[:\uff1a])[ \t]*+(?:{_BARE})?"""
        )
        self._step = re.compile(
            rf"(?<!{IN_NAME})(?P<name>{steps})(?:\((?:train|val|test)\))?"
            r"(?=[\s:=#\[(\uff1a])\s*+[:=#\uff1a]?\s*+[\[(]?\s*+"
            r"(?P<number>(?>[1-9][0-9]{0,2}(?:,[0-9]{3})++|[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?))"
            r"(?![\w%]|[.-]\w|[,:][0-9])(?:[ ]?/[ ]*+(?P<total>[0-9]{1,15}+))?"
        )
        self._phrase_readers = {name: PhraseReader(name) for name in names.wanted}

    def read(self, line: str) -> Reading:
        reading = Reading(line, frame=bar_frames.frame_of(line))
        if line.startswith(("+ ", "++ ")):  # A command that `set -x` echoes.
            return reading
        if _LIGHTNING_NOTICE.match(line):
            return reading
        batches = None if reading.frame else bar_frames.batches_of(line)
        brackets = (
            brackets_of(line, counts_batches=bool(batches or reading.frame)) if "(" in line else BracketMeaning.UNKNOWN
        )
        at = 0
        may_map = '"' in line or "'" in line or "{" in line
        while may_map and at < len(line) and (start := mappings.START.search(line, at)):
            self._read_text(reading, line[at : start.start()], brackets)
            mapping = mappings.read_mapping(line, start.end(), self._names.wanted)
            for message in mapping.messages:
                self._read_text(reading, message, brackets)
            for name, found in mapping.values.items():
                if not _NOT_A_METRIC.fullmatch(name) or self._names.is_known(name):
                    reading.add(self._names, name, found.number, found.unit)
            at = mapping.end
        self._read_text(reading, line[at:], brackets)
        if reading.wanted or reading.others:
            self._apply_layout(reading, batches)
        return reading

    def _apply_layout(self, reading: Reading, batches: BarFrame | None) -> None:
        """What the line's layout says of its step, and of whether its values are final."""
        line, frame = reading.line, reading.frame
        if reading.step is None and self._names.steps[0] == "step" and (found := _BOOSTING_ROUND.match(line)):
            reading.step = float(found[1] or found[2])
        if frame and frame.title == bar_frames.COUNTS_STEPS:
            reading.step = None
        if frame and reading.epoch is None and reading.step is None and bar_frames.counts_epochs(frame, line):
            if "epoch" in self._names.steps and frame.done is not None:
                reading.set_step(self._names, "epoch", frame.done)
                # Each count is an epoch of its own, and what is left standing from the one before is not new.
                reading.frame = frame._replace(done=frame.done + 1, total=math.inf)
        elif batches and reading.step is None and any(value.is_averaged for value in reading.wanted.values()):
            reading.frame = batches
        elif batches and (reading.step is None or self._names.steps != DEFAULT_STEPS):
            reading.finality = Finality.RUNNING

    def _read_text(self, reading: Reading, text: str, brackets: BracketMeaning) -> None:
        if not text:
            return
        if _MAY_HAVE_NOISE.search(text):
            text = _NOISE.sub(lambda noise: noise[0] if noise[0][:-1] in self._names.wanted else " | ", text)
        pairs, end = self._pairs(text, brackets)
        if len({pair.name for pair in pairs}) < len(pairs):
            # In `train loss: 0.3, val loss: 0.4` neither is `loss`.
            counts = Counter(pair.name for pair in pairs)
            pairs = [pair._replace(name=_full_name(text, pair)) if counts[pair.name] > 1 else pair for pair in pairs]
        lowered, wanted, steps = text.lower(), self._names.wanted, self._names.steps
        counters: list[_Counter] = []
        for name, number, start, found in pairs:
            if name in wanted:
                role, topic = phrases.role_of(lowered[max(0, start - 80) : start])
                unit, is_averaged = (found.unit, found.is_averaged) if found else ("", False)
                reading.wanted[name] = MetricValue(number, unit, role, topic, is_averaged)
            if name.lower() in steps:
                counters.append((start, name, number, 0))
            elif name not in wanted and number is not None and len(name) <= MAX_NAME_LENGTH and _is_other_metric(name):
                reading.others[name] = number
        for name, reader in self._phrase_readers.items() if len(reading.wanted) < len(wanted) else ():
            is_sought = name not in reading.wanted and reader.key in lowered
            if is_sought and (value := reader.find(text[:end], brackets=brackets)):
                reading.wanted[name] = value
        if len(counters) < sum(map(lowered.count, steps)):
            counters = sorted([*self._counters_without_sign(reading, text, end), *counters], key=operator.itemgetter(0))
        if counters:
            self._set_steps(reading, text, counters)

    def _counters_without_sign(self, reading: Reading, text: str, end: int) -> Iterator[_Counter]:
        """Those that need no sign, such as `Step [50/100]`."""
        for found in self._step.finditer(text, 0, end):
            name, number, total = found.groups()
            if total and reading.steps_total is None and name.lower() == self._names.steps[0]:
                reading.steps_total = float(total)
            yield found.start(), name, float(number.replace(",", "")), found.end()

    def _set_steps(self, reading: Reading, text: str, counters: list[_Counter]) -> None:
        """Of two on a line the first counts, as in `epoch 5: no gain since epoch 2`."""
        seen: set[str] = set()
        for start, name, number, stop in counters:
            if name.lower() in seen or number is None or not math.isfinite(number):
                continue
            if start and _IS_SETTING.search(text, max(0, start - 12), start):
                continue
            if not seen and ((start and _REFERS_BACK.search(text, 0, start)) or (stop and _WAS_BEST.match(text, stop))):
                reading.refers_back = True
            seen.add(name.lower())
            reading.set_step(self._names, name, number)

    def _pairs(self, text: str, brackets: BracketMeaning) -> tuple[list[_NamedValue], int]:
        """The pairs, and where reading stopped."""
        pairs = []
        at = 0
        while at < len(text) and (label := self._label.search(text, at)):
            name, sign, bare = label.group("name", "sign", "bare")
            at = label.end()
            if bare:
                if sign == "=" or not bare.isdigit() or self._is_pair(label, label.start("bare"), at):
                    pairs.append(_NamedValue(name, float(bare), label.start(), None))
                continue
            is_wanted = name in self._names.wanted and name.lower() not in self._names.steps
            found = read_quantity(text, at, name, is_wanted=is_wanted, brackets=brackets)
            if found and (found.number is not None or is_wanted):
                if not found.is_whole or self._is_pair(label, at, found.end):
                    pairs.append(_NamedValue(name, found.number, label.start(), found))
                at = found.end
            elif sign == ":" and name.endswith(_EXCEPTION) and name not in ("Error", "Warning"):
                return pairs, label.start()  # An exception's message quotes values; it does not report them.
        return pairs, len(text)

    def _is_pair(self, label: re.Match[str], start: int, end: int) -> bool:
        """Of a name and a whole number."""
        name, text = label["name"], label.string
        if text.startswith(":", end):
            return False  # sh: 1: x: not found
        # cuda:0, host:8080, `KeyError: 3`
        return self._names.is_known(name) or not (text[start - 1] == ":" or name.endswith(_EXCEPTION))


@functools.lru_cache(maxsize=4096)
def _is_other_metric(name: str) -> bool:
    return is_metric_name(name) and bool(_NAME_START.match(name)) and not _NOT_A_METRIC.fullmatch(name)


def _full_name(text: str, pair: _NamedValue) -> str:
    word = _WORD_BEFORE.search(text, max(0, pair.start - 64), pair.start)
    return word[0] + pair.name if word else pair.name
