"""Picks out the lines of a log that may say something, so that the others never reach Python code."""

import re
from collections.abc import Iterable

from tunery_server.collectors import folds, printed
from tunery_server.collectors.readings import Names

_BEFORE_NUMBER = rb"[ \t:=#\[(]*+[0-9\x1b]"
_CUES = (rb"sanity", rb"before (?:any |train|fine)", rb"best iteration")


def of_printed(names: Names) -> list[re.Pattern[bytes]]:
    """A line that holds none of these, in lower case, gives nothing by itself."""
    labels = (word.encode() + rb"""(?:[ _](?:id|no|n\xc2)|["' \t:=#\[(_-]*+[0-9\x1b])""" for word in folds.LABELS)
    wanted = (spelling(name.partition(" ")[2] or name.rpartition("/")[2] or name) for name in names.wanted)
    sections = (re.escape(name.rpartition("/")[0].encode().lower()) + b"/ " for name in names.wanted if "/" in name)
    signs = (*sections, *printed.PAIR_SIGNS, *map(_of_step, names.steps), *labels, *_CUES, *wanted)
    return list(map(re.compile, dict.fromkeys(signs)))


def spelling(name: str) -> bytes:
    """In lower case, and with any separator for each of the name's own."""
    words = re.split(rb"[ _/.-]+", name.encode().lower().strip(b" _/.-")) or [b""]
    return (rb"[ _/.-]*+".join(map(re.escape, words)) or re.escape(name.encode())) + rb"(?![a-z])"


def lines_with(block: bytes, signs: Iterable[re.Pattern[bytes]]) -> set[int]:
    """Where each line that holds one of the signs starts."""
    lowered = block.lower()
    starts = set()
    for sign in signs:
        end = 0
        while found := sign.search(lowered, end):
            end = block.index(b"\n", found.start())
            starts.add(block.rfind(b"\n", 0, found.start()) + 1)
    return starts


def _of_step(name: str) -> bytes:
    if not name.isascii():
        return rb"[\x80-\xff]"  # Bytes have a lower case only in ASCII.
    return re.escape(name.encode()) + rb"(?:" + _BEFORE_NUMBER + rb"|\([a-z]++\)|  |\t| *+[|\xe2])"
