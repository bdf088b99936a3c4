"""Cuts a log into lines, so that where its chunks end makes no difference."""

import re

from tunery.program import MARKER

MAX_LINE = 65_000  # With a stand-in before it, the rest stays under 64 KiB.

_MARKER = MARKER.encode()
# Python quotes source code under a traceback's frame and under a warning.
_QUOTED_SOURCE = re.compile(
    rb'(?P<frame>  File "[^"\n]*+", line .*\n)(?:\r?\n|(?:\[rank\d+\]: )?    (?!.*%b).*\n)*+'
    rb"|(?P<warning>:\d*+: \w*Warning: .*\n)(?:\r?\n)*+(?P<source>  \S(?!.*%b).*\n)?" % (_MARKER, _MARKER)
)
_RETURNS = re.compile(rb"\r\r++")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*+m")
_CONTROL = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]|\x1b\][^\x07\x1b]*+(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
# A bar leaves its line open, so the next print lands right behind it: behind tqdm's `]`, or the last decimal.
_TQDM_END = re.compile(r"\[\d\d:\d\d[^\[\]/]*+/[^\[\]]*+\]")
_KERAS_END = re.compile(r": -?\d++\.\d{4}(?:e[-+]\d\d)?+(?=[^\W\d]|[{\[])")
_RICH_END = re.compile(r": -?\d++\.\d{3}(?:e[-+]\d\d)?+(?=[^\W\d]|[{\[`/])")


def whole_lines(data: bytes, final: bool) -> tuple[bytes, bytes]:
    """The lines worth reading, each ending in a newline, and what to put before the next data."""
    # Only the next byte tells whether a carriage return ends a line or a frame.
    settled = data.rstrip(b"\r")
    held = b"" if final else data[len(settled) :][:1]
    data = end_frames(settled) + (b"\n" if final else b"")
    end = data.rfind(b"\n") + 1
    block, stand_in = _without_quoted_source(_without_long_lines(data[:end]))
    return block, b"" if final else stand_in + data[end:][-MAX_LINE:] + held


def end_frames(data: bytes) -> bytes:
    """Makes a line of each frame that a progress bar draws. Only such a line has a carriage return at its end."""
    if b"\r" in data:
        data = _RETURNS.sub(b"\r", data) if b"\r\r" in data else data
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\r\n")
    return data.replace(b"\b", b"\r\n")


def prints(line: str) -> list[str]:
    """A line without colours and control codes, cut where a progress bar ends and other output starts."""
    if not line.isprintable():
        line = _CONTROL.sub(" ", _COLOUR.sub("", line))
    if ":" not in line:
        return [line] if line.strip() else []
    line = _TQDM_END.sub(_end_line, line)
    if " \u2022 " in line:
        line = _RICH_END.sub(_end_line, line)
    if "/step - " in line or " - ETA: " in line:
        line = _KERAS_END.sub(_end_line, line)
    return [part for part in line.split("\n") if part and not part.isspace()]


def _end_line(match: re.Match[str]) -> str:
    return match[0] + "\n"


def _without_long_lines(block: bytes) -> bytes:
    """Of a long line, only a report at its end is kept: anything else may have lost half its name."""
    parts = []
    kept = at = 0
    while at + MAX_LINE <= len(block):
        if (newline := block.rfind(b"\n", at, at + MAX_LINE)) < 0:
            newline = block.index(b"\n", at)
            marker = block.rfind(_MARKER, newline - MAX_LINE, newline)
            parts += [block[kept:at], b"..."]
            kept = newline if marker < 0 else marker
        at = newline + 1
    return b"".join([*parts, block[kept:]])


def _without_quoted_source(block: bytes) -> tuple[bytes, bytes]:
    """Where more source may follow the block, also gives a stand-in for the line that announced it."""
    stand_in = b""

    def heading(match: re.Match[bytes]) -> bytes:
        nonlocal stand_in
        if match.end() == len(block) and not match["source"]:
            stand_in = b'  File "", line \n' if match["frame"] else b":: Warning: \n"
        return match["frame"] or match["warning"]

    if b'File "' not in block and b"Warning: " not in block:
        return block, b""
    return _QUOTED_SOURCE.sub(heading, block), stand_in
