"""One number, as programs print it. Whatever might be only a part of a value is not read at all."""

import re

_NUMBER = r"""(?>[-+\u2212]?(?:
    [1-9][0-9]{0,2}(?:,[0-9]{3})++\.[0-9]++        # Without its point, 1,234 may be a fraction or a list.
  | (?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+\u2212]?[0-9]++)?
  | (?i:nan|inf(?:inity)?)
))"""
_END = r"""
    (?!                                            # 3 / 10, 0.5 -> 0.4, 2 x 10^-3, 1'000, 12 Jan
        [ ]*+(?:/|-+>|=>|\u2192)[ ]*+[-.]?[0-9] | [ ]*+[x*\u00d7][ ]*+10 | ['\u00a0\u2009\u202f][0-9]
      | [ ](?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b
    )
    (?=
        $ | [\s;()\]}|>"'!\u3001\u3002\uff0c\uff1b\uff09] | ,(?![0-9]) | [.:](?!\S) | \.["')\]]
      | \u00b1 | \+/?- | \+[0-9]++\.[0-9]++(?!\S)  # A mean and its deviation; the last is XGBoost's way.
    )
"""
VALUE = re.compile(
    rf"""
    (?:<tf\.Tensor:[ ]shape=\([1, ]*+\),[ ]dtype=\w++,[ ]numpy=)?
    (?:
        (?P<call>(?:\w++\.){{0,2}}(?i:(?:meta)?tensor|(?:device)?array|b?float\d*|u?int\d*|decimal)\([ ]*+'?)
      | (?P<quote>["'])
    )?
    (?P<list>\[++[ ]*+)?
    (?P<number>{_NUMBER})(?:[ ]?%)?+
    (?(list)[ ]*+\]++)
    (?(call)'?(?=\)|,[ ]*+[a-z_]++=)|(?(quote)(?P=quote)|{_END}))
    """,
    re.VERBOSE,
)


def value_of(match: re.Match[str]) -> float:
    """The number in a match of VALUE. A percentage is the number as printed."""
    return float(match["number"].replace(",", "").replace("\u2212", "-"))


def number(text: str) -> float | None:
    """The number that is the whole of `text`, but for the punctuation of a sentence."""
    text = text.strip()
    match = VALUE.match(text)
    if match and (match["call"] or text[match.end() :] in ("", ".", ",", ";")):
        return value_of(match)
    return None


def complaint(name: str, text: str) -> str:
    """For a wanted metric's text that is no `number`. One with no digit, such as `n/a`, says that there is none."""
    if not any(map(str.isdigit, text)):
        return ""
    return f"`{name}` is {text[:40]!r}, which is not read as a number; write it as in -1234.5"
