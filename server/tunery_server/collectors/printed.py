"""The built-in reader: the names and numbers that a program prints for people.

Every expression here is linear in the line's length: it starts only at the start of a word, and gives nothing back.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tunery.program import MAX_NAME_LENGTH
from tunery_server.collectors import mappings
from tunery_server.collectors.numbers import VALUE, value_of
from tunery_server.collectors.report import Names, Report

# The ranges are accents and vowel signs, which \w leaves out, and what invalid UTF-8 becomes.
_IN_NAME = r"[\w/.@\-\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e\ufffd]"
_NAME_START = re.compile(r"[0-9]*+[^\W\d]")  # Not a flag, a path or a date.
_WORD_BEFORE = re.compile(rf"(?<!{_IN_NAME})[^\W\d]{_IN_NAME}*+(?:'s)?[ :]\Z")
_NOISE = re.compile(
    r"""
        \bpython[\d.]*+[ ](?:-[mu][ ]|[^ ]{1,200}\.py\b).*            # A command that a launcher echoes,
      | \bNamespace\(.*                                               # or argparse's view of it.
      | ://[^\s"']*+
      | \b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):(?:[\w.]++:(?![ ]))?
      | (?::[ ]{1,3})?\d{1,3}%(?=\|(?:[^|a-zA-Z]*+\||[\u2588-\u258f#])|[ ]\d++/\d++[ ]\[)  # tqdm's percentage,
      | :[ ][\d.]++[ ]?\w*+[ ](?=\[\d\d:[\d:]++,[ ]++[\d.?]++[ ]?\w*+/)                    # or its bare count.
      | \.{3,}+
      | (?<![\w\ufffd])\ufffd++
    """,
    re.VERBOSE,
)
_NOT_A_METRIC = re.compile(r"(?i:(?:.*[_/.-])?(?:version|port|pid)|v_num|.*\.(?:py|cc|cpp|cu|go|rs|js|sh))")
_EXCEPTION = ("Error", "Exception", "Warning")
_SPACED_THOUSANDS = re.compile(r"[-+]?[0-9]{1,3} [0-9]{3}(?![0-9/%])")
_BOOSTING_ROUND = re.compile(r"\[([0-9]+)\]\t|([0-9]+):\t")  # XGBoost and LightGBM; CatBoost.
_DEFAULT_STEP = "step"

# What a line in lower case must hold to have a pair. Each starts with one fixed byte, which is searched for fastest.
_VALUE_SIGN = rb"""[ \t"'\[]*+(?:[-+]?(?:\.?[0-9]|nan|inf(?!o))|\xe2\x88\x92|\x1b|<tf|[a-z0-9.]{1,30}+\()"""
_PAIR_SIGNS = (
    rb"=" + _VALUE_SIGN,
    rb":(?!(?<=[ :<\[\nt]\d\d:)(?<![^\d]t\d\d:)\d\d(?:[^.]|\.\d{3}))"  # Not a time of day,
    rb"(?! {1,3}\d{1,3}%\|(?:\xe2\x96[\x88-\x8f]|#| ++\|))" + _VALUE_SIGN,  # nor tqdm's percentage.
    "\uff1a".encode(),
)


class _Pair(NamedTuple):
    name: str
    value: float
    start: int


class PrintedReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        # An objective is found whatever its name holds; the longest first, for `Test accuracy` beside `accuracy`.
        known = "".join(f"{re.escape(name)}|" for name in sorted(names.objectives, key=len, reverse=True))
        steps = f"(?i:{'|'.join(map(re.escape, names.steps))})"
        self._label = re.compile(
            rf"""(?<!{_IN_NAME})(?P<name>{known}{steps}|{_IN_NAME}++)["']?[ \t]*+(?P<sign>[=:\uff1a])[ \t]*+"""
        )
        self._step = re.compile(
            rf"(?<!{_IN_NAME})(?<![Pp]er )(?P<name>{steps})"
            r"(?=[\s:=#\[(\uff1a])\s*+[:=#\uff1a]?\s*+[\[(]?\s*+"
            r"(?P<number>(?>[1-9][0-9]{0,2}(?:,[0-9]{3})++|[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?))"
            r"(?![\w%]|[.-]\w|[,:][0-9])"
        )
        self.signs = [re.compile(sign) for sign in (*_PAIR_SIGNS, *map(_step_sign, names.steps))]
        """A line that holds none of these, in lower case, gives nothing."""
        self.signs += [
            re.compile(re.escape(name.encode().lower()) + b":") for name in names.objectives if name[-2:].isdigit()
        ]

    def read(self, line: str) -> Report:
        values: dict[str, float] = {}
        for part in self._parts(line):
            values.update(part)
        report = self._names.report(
            {
                name: value
                for name, value in values.items()
                if self._names.is_known(name) or (len(name) <= MAX_NAME_LENGTH and not _NOT_A_METRIC.fullmatch(name))
            }
        )
        wants_round = report.metrics and report.step is None and self._names.steps[0] == _DEFAULT_STEP
        if wants_round and (found := _BOOSTING_ROUND.match(line)) and len(found[0]) < 20:
            return Report(report.metrics, float(found[1] or found[2]))
        return report

    def _parts(self, line: str) -> Iterator[dict[str, float]]:
        """The values of each stretch of text and each mapping, from left to right."""
        if line.startswith(("+ ", "++ ")):  # A command that `set -x` echoes.
            return
        at = 0
        while start := mappings.START.search(line, at):
            yield self._text(line[at : start.start()])
            mapping = mappings.read_mapping(line, start.end(), self._names.objectives)
            yield from map(self._text, mapping.messages)
            yield mapping.values
            at = mapping.end
        yield self._text(line[at:])

    def _text(self, text: str) -> dict[str, float]:
        if not text:
            return {}
        text = _NOISE.sub(lambda noise: noise[0] if noise[0][:-1] in self._names.objectives else " | ", text)
        pairs, end = self._pairs(text)
        values = {pair.name: pair.value for pair in pairs}
        if len(values) < len(pairs):
            # In `train loss: 0.3, val loss: 0.4` neither is `loss`.
            counts = Counter(pair.name for pair in pairs)
            values = {_full_name(text, pair) if counts[pair.name] > 1 else pair.name: pair.value for pair in pairs}
        for step in self._step.finditer(text, 0, end):
            values[step["name"]] = float(step["number"].replace(",", ""))
        return values

    def _pairs(self, text: str) -> tuple[list[_Pair], int]:
        """The pairs, and where reading stopped."""
        pairs = []
        at = 0
        while label := self._label.search(text, at):
            name, at = label["name"], label.end()
            if value := VALUE.match(text, at):
                at = value.end()
                if self._is_pair(label, value):
                    pairs.append(_Pair(name, value_of(value), label.start()))
            elif label["sign"] == ":" and name.endswith(_EXCEPTION) and name not in ("Error", "Warning"):
                return pairs, label.start()  # An exception's message quotes values; it does not report them.
        return pairs, len(text)

    def _is_pair(self, label: re.Match[str], value: re.Match[str]) -> bool:
        name, text = label["name"], label.string
        if name.lower() in self._names.steps and text.endswith(("per ", "Per "), 0, label.start()):
            return False
        is_whole = value[0].isdigit()
        if _SPACED_THOUSANDS.match(text, value.start()) or (is_whole and text.startswith(":", value.end())):
            return False  # 1 234.5, and `sh: 1: x: not found`
        if self._names.is_known(name):
            return True
        if is_whole and (label[0].endswith(":") or name.endswith(_EXCEPTION)):
            return False  # cuda:0, host:8080, `KeyError: 3`
        return bool(_NAME_START.match(name))


def _full_name(text: str, pair: _Pair) -> str:
    word = _WORD_BEFORE.search(text, max(0, pair.start - 64), pair.start)
    return word[0] + pair.name if word else pair.name


def _step_sign(name: str) -> bytes:
    if not name.isascii():
        return rb"[\x80-\xff]"  # Bytes have a lower case only in ASCII.
    return re.escape(name.encode()) + rb"[ \t:=#\[(]*+[0-9\x1b]"
