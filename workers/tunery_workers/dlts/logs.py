"""A job's log: a file on the shared folder, or else what the cluster's log store gives."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tunery_workers import raw_logs
from tunery_workers.dlts.api import DltsApi
from tunery_workers.dlts.status import LogEnd
from tunery_workers.interface import LogChunk
from tunery_workers.polling.cursor import MAX_READ, TAIL, LogRange, TranscriptCursor, marks_in, next_output
from tunery_workers.polling.shared_folders import using
from tunery_workers.portable import Transcript

GAP = b"[tunery: DLTS no longer has some lines of this log]\n"
NO_STORE = b"[tunery: this cluster serves no logs; give the worker a `shared` folder]\n"
_ANCHOR_LINES = 20
_LINE = re.compile(rb"[^\n]{0,65535}\n|[^\n]{1,65535}")
_BOOTSTRAP = re.compile(rb"\+\+ dirname \S*bootstrap\.sh\n")
_BANNERS = re.compile(r"logs from pod: [^\n]*\n(?:=+\n){3}(.*?)\n\n\n=+\n +end of logs from pod", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class _Cursor(TranscriptCursor):
    """The offset counts bytes into the file or into the store's page, or lines into the store's window."""

    stored_fields = ("offset", "page", "anchor")

    page: str | None = None
    """The store's own cursor."""
    anchor: str = ""
    """A hash of the lines before the offset, which finds it again in a window that has slid."""


_NOWHERE = _Cursor(anchor="none")


class FileLog:
    """Every attempt adds to it."""

    def __init__(self, name: str, path: Path) -> None:
        self._name = name
        self.path = path
        self._given_back = 0

    def read(self, cursor: str, *, ended: bool) -> LogChunk:
        def fetch(at: _Cursor) -> LogRange[_Cursor]:
            raw = self._bytes(at.offset)
            return LogRange(at, raw, reaches_end=len(raw) < MAX_READ)

        start = _Cursor.parse(cursor)
        if (spent := raw_logs.spent(start.offset)) > self._given_back:
            raw_logs.give_back(self.path, self._given_back, spent)
            self._given_back = spent
        return next_output(self._name, start, fetch, ended=ended)

    def end(self) -> LogEnd:
        with using(self.path):
            if not self.path.exists():  # `submit` made it, so another manager has cleaned the job up.
                return LogEnd(has_started=False, is_gone=True)
        raw = self._bytes(-TAIL)
        return LogEnd(marks_in(self._name, raw).exit_code, bool(raw))

    def _bytes(self, offset: int) -> bytes:
        # Opened each time, which makes NFS look for changes.
        with using(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
            return file.read(MAX_READ)
        return b""


class StoreLog:
    """Elasticsearch gives pages, by cursor. Azure Blob and the default store give a window on the log's end."""

    def __init__(self, name: str, job: str, api: DltsApi) -> None:
        self._name = name
        self._job = job
        self._api = api
        self._reached = _Cursor()

    def read(self, cursor: str, *, ended: bool) -> LogChunk:
        data, self._reached = self._next(_Cursor.parse(cursor), ended)
        return LogChunk(data, str(self._reached))

    def end(self) -> LogEnd:
        data, at = self._next(self._reached, False)
        while data:
            data, at = self._next(at, False)
        state = at.transcript
        has_started = state.inside or state.started is not None or state.exit_code is not None
        return LogEnd(state.exit_code, None if at == _NOWHERE else has_started)

    def _next(self, at: _Cursor, ended: bool) -> tuple[bytes, _Cursor]:
        while True:
            log, following = self._api.log(self._job, at.page)
            if isinstance(log, str) and log.startswith("See your job folder"):
                return b"" if at == _NOWHERE else NO_STORE, _NOWHERE
            text = "".join(_BANNERS.findall(log) if isinstance(log, str) else log.values()).encode(errors="replace")
            if not text or (at.page and not following):
                return b"", at
            if not following:
                return _from_window(self._name, text, at, ended)
            is_last = len(text) <= at.offset + MAX_READ
            data, used, transcript = _read(at.transcript, self._name, text[at.offset :][:MAX_READ], is_last)
            page, offset = (following, 0) if is_last else (at.page, at.offset + used)
            at = _Cursor(offset=offset, page=page, transcript=transcript)
            if data:
                return data, at


def _from_window(name: str, text: bytes, at: _Cursor, ended: bool) -> tuple[bytes, _Cursor]:
    lines: list[bytes] = _LINE.findall(text if ended else text[: text.rfind(b"\n") + 1])
    if not lines:
        return b"", at
    places = range(min(at.offset, len(lines)), 0, -1)
    start = next((place for place in places if _anchor(lines, place) == at.anchor), 0)
    data, transcript = b"", at.transcript
    if not start:
        # A new attempt's log begins with the trace of DLTS's bootstrap. Any other window has slid past our place.
        is_whole = bool(_BOOTSTRAP.match(text)) or marks_in(name, text).started is not None
        data, transcript = b"" if is_whole else GAP, transcript._replace(inside=not is_whole)
    while start < len(lines) and len(data) + len(lines[start]) <= MAX_READ:
        output, _, transcript = _read(transcript, name, lines[start], True)
        data, start = data + output, start + 1
    return data, _Cursor(offset=start, anchor=_anchor(lines, start), transcript=transcript)


def _read(transcript: Transcript, name: str, raw: bytes, final: bool) -> tuple[bytes, int, Transcript]:
    """An attempt that lost its node has no exit mark, and the next one's bootstrap follows its output."""
    data, start = b"", 0
    for found in _BOOTSTRAP.finditer(raw):
        output, _, transcript = transcript.read(name, raw[start : found.start()], final=True)
        data, start, transcript = data + output, found.end(), transcript._replace(inside=False)
    output, used, transcript = transcript.read(name, raw[start:], final=final)
    return data + output, start + used, transcript


def _anchor(lines: list[bytes], place: int) -> str:
    # Not the text itself, which may hold a secret: cursors are stored.
    return hashlib.sha256(b"".join(lines[max(0, place - _ANCHOR_LINES) : place])).hexdigest()[:16]
