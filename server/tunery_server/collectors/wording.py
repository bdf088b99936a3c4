"""Finds a wanted metric where people print it in words, and tells a result from a mere mention of one.

Only objectives and constraints are read this way: any word before a number would otherwise be a metric.
"""

import re
from collections.abc import Iterator

from tunery_server.collectors.numbers import Quantity, read_quantity
from tunery_server.collectors.readings import Role, Value

# The ranges are accents and vowel signs, which \w leaves out, and what invalid UTF-8 becomes.
IN_NAME = r"[\w/.@\-\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e\ufffd]"
WORD = re.compile(r"[^\W\d_]++")
BEFORE_TRAINING = re.compile(r"sanity|before (?:any )?(?:training|fine.?tuning)|\b(?:untrained|initial|pre.train)\b")

_CLAUSE = re.compile(r"(?:[^,;|(\[\d]|(?<=[a-z@-])\d)*+\Z")
_RECAP = re.compile(
    r"\b(?:best|highest|lowest|max|maximum|min|minimum|previous|prev|baseline|chance|majority|std|stddev)\b"
    r"(?![ -](?:model|checkpoint|weights|params|parameters|estimator))"
)
_NOT_A_RESULT = re.compile(
    r"\b(?:if|when|unless|until|once|while|whether|target|goal|threshold|expect\w*|desired|requir\w+|need\w*|want\w*"
    r"|should|must|will|would|could|may|aim\w*|hop\w+|above|below|than|least|paper|reported|published|weight\w*"
    r"|scal\w+|us(?:e|es|ing)|default|set(?:ting)?[ ](?:the[ ])?$|time|every|per|no|not|e\.g)\b"
)
_SPACE = re.compile(r"""(?:["']?[ \t]*+(?:[|\u2502\u2503\u2551]|[-=]++>|-(?=[ ])|\u2192|\.{2,}+)[ \t]*+|[ \t]++)""")
_BRACKETS = re.compile(r"[ ]?[(\[](?P<about>[^()\[\]]{1,40})[)\]][ ]*+[:=]?[ \t]*+")
_VERB = re.compile(r"[ ](?:(?:score|value|rate)[ ])?(?:is|was|of|reached|equals)(?:[ ]*+:)?[ ]++")
_SENTENCE = re.compile(
    r"[ ](?P<about>(?:of|on|at|for|after|over|in|across|with|score|value)\b[^|;=]{0,80}?)"
    r"(?:[ ]*+[:=]|[ ](?:is|was)\b:?|[ ]*+\|(?P<label>[^|:=\d]{1,40}+)[:=])[ \t]*+(?![^\W\d]++[ ])"
)
_SHARE_BEFORE = re.compile(r"(?<![\w.])[0-9][0-9.]{0,20}+[ ]?%(?=[ ]\Z)")
# What follows a value in a record: its end, a separator, a unit, or the next name and its own value.
_RECORD_GOES_ON = re.compile(
    r"""[.!]*+\s*+$ | [ ]?[,;|)\]\u2502\u2503\u2551\t(\[\u00b1*] | [ ]?\+/?- | \.?[ ]{2} | \.[ ][A-Z] | [ ]-+[ ]
      | [ ](?:[A-Z]{2,6}|bits|nats|pts|px|deg)(?=[,;]|[ ]\||\s*+$)
      | (?:[ ][^\s\d][^\s:=]*+){1,3}?(?:[ ]*+[:=]|[ ]++[-+]?\.?[0-9])""",
    re.VERBOSE,
)
_SENTENCE_GOES_ON = re.compile(r"[ ](?:on|at|in|after|and|with|over|for|across)\b")
_ANOTHER_NUMBER = re.compile(r"[ \t|\u2502\u2503\u2551]++(?P<number>[-+]?[0-9.]*[0-9])%?(?![^\s|\u2502\u2503\u2551])")
_LINE_START = re.compile(r"(?:^|[|\u2502\u2503\u2551\t*\]:,;-]|[ ]{2}|\d)[ ]*+\Z")
_HELD_OUT = frozenset(("test", "testing", "val", "valid", "validation", "dev", "eval", "evaluation", "held", "holdout"))
_OF_THE_WHOLE = frozenset(
    """a an the of on at for after over in across with this our all model net network classifier final overall total
    set data dataset score value rate mean average avg epoch epochs step steps iteration iterations iter round fold
    folds seed run end samples images examples is was trained""".split()  # noqa: SIM905
)
_COUNTERS = ("epoch", "step", "iteration", "fold", "batch", "size")


def role_of(text: str, start: int) -> Role:
    """By the words before a name, back to the last number or separator."""
    before = text[max(0, start - 80) : start].lower()
    if BEFORE_TRAINING.search(before):
        return Role.CHECK
    clause = _clause(before)
    return Role.RECAP if _RECAP.search(clause) and "test" not in clause else Role.RESULT


def about(words: str) -> tuple[Role, str]:
    """Whether words such as `on the test set` or `of class 3` tell of the whole result, and if not, of which part."""
    lowered = words.lower()
    found = set(WORD.findall(lowered))
    if BEFORE_TRAINING.search(lowered):
        return Role.CHECK, ""
    if found.isdisjoint(("class", "label", "category")) and (found & _HELD_OUT or found <= _OF_THE_WHOLE):
        return Role.RESULT, ""
    if _RECAP.search(lowered) or (found & {"train", "training"} and "after" not in found and "end" not in found):
        return Role.RECAP, ""
    if found - {"training"} <= _OF_THE_WHOLE:
        return Role.RESULT, ""
    return Role.PART, " ".join(re.sub(r"(?:epoch|step|iter\w*)\W*+\d++", "", lowered).split())


class Wording:
    """Of one wanted metric."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._spelled = whole_word(name)
        head, _, field = name.partition(" ")
        # `valid accuracy`, in a line that says `valid` once for all its values.
        self._parts = (whole_word(head), whole_word(field)) if field else None
        self.key = (field or name).lower()
        """A line that lacks this, in lower case, has no value."""

    def find(self, text: str, *, is_counted: bool) -> Value | None:
        found = list(self._values(text, self._spelled, 0, is_counted))
        if not found and self._parts and (head := self._parts[0].search(text)):
            fields = self._values(text, self._parts[1], head.end(), is_counted, is_field=True)
            found = [each for each in fields if not each[0]][:1]
        results = [each for each in found if each[1].role == Role.RESULT] or found
        # In `train loss 0.3, val loss 0.4` neither is `loss`.
        if len({word for word, _ in results}) > 1:
            results = [each for each in results if not each[0]]
        return results[-1][1] if results else None

    def _values(
        self, text: str, name: re.Pattern[str], start: int, is_counted: bool, *, is_field: bool = False
    ) -> Iterator[tuple[str, Value]]:
        """Each with the word before its name."""
        for _, found in zip(range(8), name.finditer(text, start), strict=False):
            before = text[max(0, found.start() - 80) : found.start()]
            if _NOT_A_RESULT.search(_clause(before.lower())):
                continue
            value = self._after(text, found.end(), bool(_LINE_START.search(before)), is_counted, is_field)
            if value := value or self._before(text, found):
                role = role_of(text, found.start())
                word = re.search(r"(?<![\w.%])[^\W\d_]++[ ]\Z", before)
                yield word[0] if word else "", value if role == Role.RESULT else value._replace(role=role)

    def _after(self, text: str, at: int, starts_field: bool, is_counted: bool, is_field: bool) -> Value | None:
        def quantity(lead: re.Match[str] | None) -> Quantity | None:
            return lead and read_quantity(text, lead.end(), self._name, is_wanted=True, is_counted=is_counted)

        if is_field and (found := quantity(re.compile(r"[ ]*+[:=][ \t]*+").match(text, at))):
            return _value(found)
        if found := quantity(_SPACE.match(text, at)):
            return _in_record(text, found, starts_field)
        if (found := quantity(_VERB.match(text, at))) and _ends_sentence(text, found, starts_field):
            return _value(found)
        for lead in filter(None, (_BRACKETS.match(text, at), _SENTENCE.match(text, at))):
            label, words = lead.groupdict().get("label"), lead["about"]
            if words.lower().rstrip().endswith(_COUNTERS) or (label and self.key.split()[-1] not in label.lower()):
                continue
            if (found := quantity(lead)) and _ends_sentence(text, found, starts_field):
                role, topic = about(words) if lead.re is _SENTENCE or not _is_unit(words) else (Role.RESULT, "")
                return _value(found)._replace(role=role, topic=topic)
        return None

    def _before(self, text: str, name: re.Match[str]) -> Value | None:
        """`reached 93.5% accuracy`"""
        share = _SHARE_BEFORE.search(text, max(0, name.start() - 30), name.start())
        ends = re.match(r"[.!]?\s*+$|,", text[name.end() :]) or _SENTENCE_GOES_ON.match(text, name.end())
        if not (share and ends) or _NOT_A_RESULT.search(_clause(text[: share.start()][-80:].lower())):
            return None
        found = read_quantity(text[: name.start()], share.start(), self._name, is_wanted=True)
        return found and _value(found)._replace(role=role_of(text, share.start()))


def whole_word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{IN_NAME}){re.escape(name)}(?!(?![.-]{{2}}|[.]\s|[.]$){IN_NAME})")


def _clause(before: str) -> str:
    """The words since the last number or separator."""
    return found[0] if (found := _CLAUSE.search(before)) else ""


def _is_unit(words: str) -> bool:
    return len(words) <= 3 and words.lower() not in _HELD_OUT


def _value(found: Quantity) -> Value:
    return Value(found.number, found.unit, is_averaged=found.is_averaged)


def _in_record(text: str, found: Quantity, starts_field: bool) -> Value | None:
    """A value after a bare space, or in the next cell."""
    if found.number is None:
        return _value(found) if starts_field else None
    if other := _ANOTHER_NUMBER.match(text, found.end):
        # A whole number after a fraction is the count of samples, as in scikit-learn's report.
        is_support = other["number"].isdigit() and not found.is_whole and not _ANOTHER_NUMBER.match(text, other.end())
        return _value(found) if is_support else Value(None)
    if found.is_whole and not starts_field and not re.match(r"[ ]?[,|]|[ ]{2}", text[found.end : found.end + 2]):
        return None
    is_prose = re.match(r"[ ](?:of|out|to|times|and|or|from|is|by|for|in|on|at)[ ]", text[found.end : found.end + 8])
    if found.is_whole and is_prose:
        return None
    goes_on = _RECORD_GOES_ON.match(text, found.end) or _SENTENCE_GOES_ON.match(text, found.end)
    return _value(found) if goes_on else None


def _ends_sentence(text: str, found: Quantity, starts_field: bool) -> bool:
    if found.number is None or (found.is_whole and not starts_field):
        return found.number is None and starts_field
    if found.is_whole:
        return not text[found.end :].strip(" .!|")
    return bool(_RECORD_GOES_ON.match(text, found.end) or _SENTENCE_GOES_ON.match(text, found.end))
