"""Finds a wanted metric where people print it in words, and tells a result from a mere mention of one.

Only objectives and constraints are read this way: any word before a number would otherwise be a metric.
"""

import re
from collections.abc import Iterator

from tunery_server.collectors.readings import units
from tunery_server.collectors.readings.numbers import BracketMeaning, Quantity, read_quantity
from tunery_server.collectors.readings.reading import HELD_OUT, TRAINING, MetricValue, ValueRole

# The ranges are accents and vowel signs, which \w leaves out, and what invalid UTF-8 becomes.
IN_NAME = r"[\w/.@\-\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e\ufffd]"
WORD = re.compile(r"[^\W\d_]++")

_HAS_VALUE = re.compile(r"[0-9]|(?i:nan|inf)")
_MAY_QUALIFY = re.compile(
    r"best|est|max|min|prev|baseline|chance|majority|std|dev|vari|class|sanity|before|untr|initial|train|val"
)
_DATA_LABEL = re.compile(
    r"\b(?:(?<!after )(?<!of )(?<!post-)(?P<training>train(?:ing)?)|test(?:ing)?|val(?:id(?:ation)?)?|eval|dev)"
    r"(?: set| data)?[\]:|) -]{1,3}\Z"
)
_SPLIT = r"(?:(?:train|val|test|dev|eval)\w*+ )?"
_BEFORE_TRAINING = re.compile(
    rf"(?:sanity|before (?:any )?(?:training|fine.?tuning)|\buntrained)(?!.*(?:after|final))|\binitial {_SPLIT}\Z"
)
_RECAP = re.compile(
    rf"""(?<![=:\w-])(?<!new[ ])(?:
        best|highest|lowest|max|maximum|minimum|(?<![\d(][ ])(?<!\d)min|previous|prev|baseline|chance|majority
      | std|stddev|(?:deviation|variance|std)[ ](?:of|in)|per.class|class[ ]\w++
    )\.?[ ]{_SPLIT.replace(" ", "[ ]")}\Z""",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(r"[,;|(\[]|(?<![a-z@-])\d")
_NOT_A_RESULT = re.compile(
    r"\b(?:if|when|unless|until|once|while|whether|target|goal|threshold|expect\w*|desired|requir\w+|need\w*|want\w*"
    r"|should|must|will|would|could|may|aim\w*|hop\w+|above|below|than|least|paper|reported|published|weight\w*"
    r"|scal\w+|us(?:e|es|ing)|default|set(?:ting)?[ ](?:the[ ])?$|time|every|per|not|e\.g)\b"
)
_SPACE = re.compile(r"""(?:["']?[ \t]*+(?:[|\u2502\u2503\u2551]|[-=]++>|-(?=[ ])|\u2192|\.{2,}+)[ \t]*+|[ \t]++)""")
_BRACKETS = re.compile(r"[ ]?[(\[](?P<about>[^()\[\]]{1,40})[)\]][ ]*+[:=]?[ \t]*+")
_VERB = re.compile(
    r"[ ](?:(?:score|value|rate)[ ])?(?:is[ ]now|is|was|of|reached|equals|(?:improved|rose|fell)[ ]to)(?:[ ]*+:)?[ ]++"
)
_SENTENCE = re.compile(
    r"""[ ](?P<about>(?:of|on|at|for|after|over|in|across|with|score|value)\b(?:\w=[^\s,:]++,?|[^|;,=]){0,80}?)
    (?:[ ]*+:|[ ]=|[ ](?:is|was)\b:?|[ ]*+\|(?P<label>[^|:=\d]{1,40}+)[:=])[ \t]*+(?![^\W\d]++[ ])""",
    re.VERBOSE,
)
_SIGN = re.compile(r"[ ]*+[:=][ \t]*+")
_WORD_BEFORE = re.compile(r"(?<![\w.%-])[^\W\d_][\w-]*+[ ]\Z")
_IS_PROSE = re.compile(r"[ ](?:is|are|was|means|would|will|lower|higher|times|of|to|or|from|by|CI|confidence)\b")
_COUNTED = re.compile(r"(?<!class )(?<!label )(?<![\w=.@-])\d++")
_SHARE_BEFORE = re.compile(r"(?<![\w.])[0-9][0-9.]{0,20}+[ ]?%(?=[ ]\Z)")
# What follows a value in a record: its end, a separator, a unit, or the next name and its own value.
_RECORD_GOES_ON = re.compile(
    r"""[.!]*+\s*+$ | [ ]?[,;|)\]\u2502\u2503\u2551\t(\[\u00b1*] | [ ]?\+/?- | \.?[ ]{2} | \.[ ][A-Z] | [ ]-+[ ]
      | [ ](?:[A-Z]{2,6}|bits|nats|pts|px|deg)(?=[,;]|[ ]\||\s*+$)
      | (?:[ ][^\s\d][^\s:=]*+){1,3}?(?:[ ]*+[:=]|[ ]++[-+]?\.?[0-9])""",
    re.VERBOSE,
)
_FIELD_END = re.compile(r"[ ]?[,|]|[ ]{2}|\s*+$")
_SENTENCE_GOES_ON = re.compile(r"[ ](?:on|at|in|after|and|with|over|for|across)\b")
_ANOTHER_NUMBER = re.compile(r"[ \t|\u2502\u2503\u2551]++(?P<number>[-+]?[0-9.]*[0-9])%?(?![^\s|\u2502\u2503\u2551])")
_LINE_START = re.compile(r"(?:^|[|\u2502\u2503\u2551\t*\]:,;-]|[ ]{2}|\d)[ ]*+\Z")
_HELD_OUT = frozenset(("test", "testing", "val", "valid", "validation", "dev", "eval", "evaluation", "held", "holdout"))
_OF_THE_WHOLE = frozenset(
    """a an the of on at for after over in across with this our all model net network classifier final overall total
    set data dataset score value rate mean average avg epoch epochs step steps iteration iterations iter round fold
    folds seed run end samples images examples is was trained we it got has have reached achieved achieves obtained
    and done current new improvement saved info""".split()  # noqa: SIM905
)
_COUNTERS = ("epoch", "step", "iteration", "fold", "batch", "size", " in", "took", "time")


def role_of(before: str) -> tuple[ValueRole, str]:
    """Of a pair, by the text before its name, in lower case; with its topic."""
    if not _MAY_QUALIFY.search(before):
        return ValueRole.RESULT, ""
    if _BEFORE_TRAINING.search(before):
        return ValueRole.CHECK, ""
    recap = _RECAP.search(before)
    if recap and "test" not in recap[0]:
        return ValueRole.ASIDE, recap[0].strip()
    if label := _DATA_LABEL.search(before):
        return ValueRole.RESULT, TRAINING if label["training"] else HELD_OUT
    return ValueRole.RESULT, ""


def role_of_words(words: str, lower_role: ValueRole = ValueRole.PART) -> tuple[ValueRole, str]:
    """Whether words such as `on the test set` or `of class 3` tell of the whole result; if not, with their topic."""
    lowered = words.lower()
    found = set(WORD.findall(lowered))
    if _BEFORE_TRAINING.search(lowered):
        return ValueRole.CHECK, ""
    is_of_training = bool(found & {"train", "training"}) and found.isdisjoint(("after", "end"))
    is_of_part = not found.isdisjoint(("class", "label", "category", "std", "deviation", "baseline"))
    is_of_whole = found - {"training"} <= _OF_THE_WHOLE and not is_of_training
    if not is_of_part and (is_of_whole or found & _HELD_OUT):
        return ValueRole.RESULT, ""
    return ValueRole.ASIDE if is_of_training else lower_role, " ".join(_COUNTED.sub("", lowered).split())


class PhraseReader:
    """Finds one wanted metric in a line."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._spelled = whole_word(name)
        head, _, field = name.partition(" ")
        # `valid accuracy`, in a line that says `valid` once for all its values.
        self._parts = (whole_word(head), whole_word(field)) if field else None
        self.key = (field or name).lower()
        """A line that lacks this, in lower case, has no value."""

    def find(self, text: str, *, brackets: BracketMeaning) -> MetricValue | None:
        if not _HAS_VALUE.search(text):
            return None
        found = list(self._values(text, self._spelled, 0, brackets))
        if not found and self._parts and (head := self._parts[0].search(text)):
            fields = self._values(text, self._parts[1], head.end(), brackets, is_field=True)
            found = [each for each in fields if not each[0]][:1]
        # In `train loss 0.3, val loss 0.4` neither is `loss`.
        if len({word for word, _ in found}) > 1:
            found = [each for each in found if not each[0]]
        return found[-1][1] if found else None

    def _values(
        self, text: str, name: re.Pattern[str], start: int, brackets: BracketMeaning, *, is_field: bool = False
    ) -> Iterator[tuple[str, MetricValue]]:
        """Each with the word before its name."""
        for _, found in zip(range(8), name.finditer(text, start), strict=False):
            before = text[max(0, found.start() - 80) : found.start()]
            if _NOT_A_RESULT.search(_clause(before.lower())):
                continue
            word = neighbour[0] if (neighbour := _WORD_BEFORE.search(before)) else ""
            value = self._after(text, found.end(), before, word, brackets, is_field) or self._before(text, found)
            if value:
                role, topic = role_of(before.lower())
                is_qualified = role == ValueRole.RESULT and value.role != ValueRole.RESULT
                yield word, value if is_qualified else value._replace(role=role, topic=topic)

    def _after(
        self, text: str, at: int, before: str, word: str, brackets: BracketMeaning, is_field: bool
    ) -> MetricValue | None:
        def quantity(lead: re.Match[str] | None) -> Quantity | None:
            return lead and read_quantity(text, lead.end(), self._name, is_wanted=True, brackets=brackets)

        starts_field = bool(_LINE_START.search(before)) and not word
        if is_field and (found := quantity(_SIGN.match(text, at))):
            return _value(found)
        if found := quantity(_SPACE.match(text, at)):
            value = _in_record(text, found, starts_field)
            return value and _qualified(value, "" if before.lower().endswith("new best ") else word, ValueRole.ASIDE)
        for lead in filter(None, (_VERB.match(text, at), _BRACKETS.match(text, at), _SENTENCE.match(text, at))):
            label, words = lead.groupdict().get("label"), lead.groupdict().get("about") or ""
            if words.lower().rstrip().endswith(_COUNTERS) or (label and self.key.split()[-1] not in label.lower()):
                continue
            found = quantity(lead)
            if not (found and _ends_sentence(text, found, starts_field)):
                continue
            if found.unit in units.SECONDS and not (starts_field or units.is_time(self._name)):
                continue  # How long it took to work the metric out.
            if lead.re is _BRACKETS:
                return _qualified(_value(found), "" if _is_unit(words) else words, ValueRole.ASIDE)
            rest = text[found.end : found.end + 60] if _SENTENCE_GOES_ON.match(text, found.end) else ""
            subject = _clause(before).rpartition(":")[2].rpartition("]")[2].rpartition(" - ")[2]
            lower_role = ValueRole.PART if starts_field else ValueRole.ASIDE
            return _qualified(_value(found), f"{subject} {words} {rest}", lower_role)
        return None

    def _before(self, text: str, name: re.Match[str]) -> MetricValue | None:
        """`reached 93.5% accuracy`"""
        share = _SHARE_BEFORE.search(text, max(0, name.start() - 30), name.start())
        rest = text[name.end() : name.end() + 60]
        if not (share and (re.match(r"[.!]?\s*+$|,", rest) or _SENTENCE_GOES_ON.match(rest))):
            return None
        subject = _clause(text[max(0, share.start() - 80) : share.start()].lower())
        found = read_quantity(share[0], 0, self._name, is_wanted=True)
        if found is None or _NOT_A_RESULT.search(subject):
            return None
        return _qualified(_value(found), f"{subject.rpartition(':')[2]} {rest.partition(',')[0]}", ValueRole.ASIDE)


def whole_word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{IN_NAME}){re.escape(name)}(?!(?![.-]{{2}}|[.]\s|[.]$){IN_NAME})")


def _clause(before: str) -> str:
    """The words since the last number or separator."""
    return _CLAUSE_END.split(before)[-1]


def _is_unit(words: str) -> bool:
    return words == "%" or bool(re.fullmatch(units.UNIT, words, re.VERBOSE))


def _qualified(value: MetricValue, words: str, lower_role: ValueRole) -> MetricValue:
    role, topic = role_of_words(words, lower_role)
    return value._replace(role=role, topic=topic)


def _value(found: Quantity) -> MetricValue:
    return MetricValue(found.number, found.unit, is_averaged=found.is_averaged)


def _in_record(text: str, found: Quantity, starts_field: bool) -> MetricValue | None:
    """A value after a bare space, or in the next cell."""
    if found.number is None:
        return _value(found) if starts_field else None
    if other := _ANOTHER_NUMBER.match(text, found.end):
        # A whole number after a fraction is the count of samples, as in scikit-learn's report.
        is_support = other["number"].isdigit() and not found.is_whole and not _ANOTHER_NUMBER.match(text, other.end())
        return _value(found) if is_support else MetricValue(None)
    if _IS_PROSE.match(text, found.end) or (not starts_field and "/" in text[max(0, found.end - 8) : found.end]):
        return None
    if found.is_whole:
        ends = _RECORD_GOES_ON if starts_field else _FIELD_END
        return _value(found) if ends.match(text, found.end) else None
    goes_on = starts_field or _RECORD_GOES_ON.match(text, found.end) or _SENTENCE_GOES_ON.match(text, found.end)
    return _value(found) if goes_on else None


def _ends_sentence(text: str, found: Quantity, starts_field: bool) -> bool:
    if found.number is None or (found.is_whole and not starts_field):
        return found.number is None and starts_field
    if found.is_whole:
        return not text[found.end :].strip(" .!|")
    return bool(_RECORD_GOES_ON.match(text, found.end) or _SENTENCE_GOES_ON.match(text, found.end))
