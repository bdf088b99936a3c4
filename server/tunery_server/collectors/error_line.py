"""Finds the line of a failed run's log that says why it failed."""

import re

from tunery.program import MARKER
from tunery_server.collectors.lines.splitter import prints

LOG_END = 8192
MAX_LENGTH = 300
_CRASH = 3
"""The highest rank of a line."""

_RANK = re.compile(r"^\[rank\d+\]: ?")
_BAR = re.compile(r"\d%\||\[\d\d:\d\d[^\[\]]*(?:/s|s/)|\u2501{3}|\d/\d+ \[[=>.]+\]")
_FRAME = re.compile(r'  File ".*", line \d')
_CAUSE = re.compile(
    r"""
        ^(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::[ ](?![-+]?\d*\.\d+(?:\s|,|$))|:?$)   # But not `ValError: 0.3`.
      | ^\S+(?:[ ][\w-]+)?:[ ]error:[ ]
      | ^\S+:[ ].*(?:[ ]not[ ]found|No[ ]such[ ]file[ ]or[ ]directory|Permission[ ]denied)$
      | ^(?:panic|fatal[ ]error|Fatal[ ]Python[ ]error):[ ] | ^Exception[ ]in[ ]thread[ ]"
      | \bSegmentation[ ]fault\b | ^Killed$ | ^\s*what\(\):
    """,
    re.VERBOSE,
)
_COMPLAINT = re.compile(r"(?i:\b(?:error|fatal):\s(?!\s*[-+]?\.?\d))|\b(?:ERROR|FATAL|CRITICAL)\b|^Error in ")
# A launcher's own exception says only that its child failed; the child's comes before it.
_SECOND_HAND = re.compile(r"^[\w.]*(?:ChildFailedError|CalledProcessError)\b")


def last_error(log_end: bytes) -> str:
    """The last exception or shell error; else the last line that speaks of an error; else the last line, or ""."""
    return _most_telling(log_end)[0]


def last_crash(log_end: bytes) -> str:
    """The last exception or shell error, or ""."""
    line, rank = _most_telling(log_end)
    return line if rank == _CRASH else ""


def _most_telling(log_end: bytes) -> tuple[str, int]:
    lines = [
        _RANK.sub("", part).rstrip()
        for line in re.split(r"[\r\n\b]", log_end[-LOG_END:].decode(errors="replace"))
        for part in prints(line.partition(MARKER + "{")[0])
        if not _BAR.search(part)
    ]
    best, best_rank = "", 0
    in_traceback = ignored = False
    for line in filter(None, lines):
        ends_traceback = in_traceback and not line[0].isspace()
        if line.startswith("Exception ignored"):  # Python's word for one in a destructor, often while it exits.
            ignored, rank = True, 0
        elif _FRAME.match(line):
            in_traceback, rank = True, 0
        elif ignored or (in_traceback and not ends_traceback):
            rank = 0
        elif _SECOND_HAND.match(line):
            rank = 2
        elif _CAUSE.search(line) or (ends_traceback and re.match(r"[\w.<>]+(?::|$)", line)):
            rank = _CRASH
        else:
            rank = 2 if _COMPLAINT.search(line) else 1
        if ends_traceback:
            in_traceback = ignored = False
        if rank >= best_rank:
            best, best_rank = line, rank
    best = "".join(filter(str.isprintable, " ".join(best.split())))
    return best if len(best) <= MAX_LENGTH else best[: MAX_LENGTH - 3] + "...", best_rank
