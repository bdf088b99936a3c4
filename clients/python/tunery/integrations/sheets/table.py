"""From a file, as a spreadsheet saved it, to rows of cells under the study's own names."""

import codecs
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tunery.errors import InvalidArgumentError
from tunery.integrations.sheets.csv_reader import CsvError, read_rows
from tunery.integrations.sheets.writer import wanted_metrics
from tunery.v1 import spec_pb2

MAX_BYTES = 4 << 20
MAX_ROWS = 3000
MAX_COLUMNS = 16_384
MAX_TITLE_ROWS = 50

ColumnKey = tuple[str, ...]
"""("number",), or ("metrics", "loss")."""
NUMBER, STATE, NOTE, STUDY = ("number",), ("state",), ("note",), ("study",)

_DELIMITERS = "\t;,|"
_OTHER_TITLES = {
    NUMBER: ("trial", "trial number", "no", "no.", "#"),
    STATE: ("status", "outcome"),
    NOTE: ("notes", "comment", "comments"),
    STUDY: (),
}
_LISTING_ONLY = {"step", "worker", "outputs", "url", "origin", "parent", "violation", "message", "abandoned"}
_LISTING_ONLY |= {"create time", "start time", "end time", "seed", "repeat of", "cost"}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))
_TOTALS = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|min|max|count", re.IGNORECASE)


@dataclass(frozen=True)
class SheetCell:
    text: str
    title: str
    place: str
    """`FILE:LINE`"""

    def error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(problem, self.title, self.place)

    @property
    def quoted(self) -> str:
        return f"`{self.text[:60]}`"


@dataclass(frozen=True)
class SheetRow:
    place: str
    cells: dict[ColumnKey, SheetCell]
    """Those that are not blank."""
    is_total: bool
    """Whether it has a label such as `Total` or `Mean`."""


@dataclass(frozen=True)
class SheetTable:
    rows: list[SheetRow]
    delimiter: str
    ignored: list[str]
    """The titles of other columns that have something in them."""


def read_table(path: str, spec: spec_pb2.StudySpec, encoding: str | None) -> SheetTable:
    text, titles = _text(path, encoding), _Titles(spec)
    delimiter, start, header = _header(path, text, titles)
    keys = titles.keys(header, f"{path}:{start}")
    rows: list[SheetRow] = []
    ignored: dict[str, None] = {}
    for line, texts in _lines(path, text, delimiter):
        if line <= start or not any(texts) or texts[: len(header)] == header:
            continue
        place = f"{path}:{line}"
        if len(rows) == MAX_ROWS:
            raise InvalidArgumentError(f"a sheet may have {MAX_ROWS:,} rows at most; split it", place=place)
        _check_shape(place, texts, keys, delimiter)
        filled = [(key, title, each) for key, title, each in zip(keys, header, texts, strict=False) if each]
        ignored |= {title: None for key, title, _ in filled if not key and not _is_listing_only(title)}
        labels = (each for key, _, each in filled if not key or key in (NUMBER, STUDY))
        is_total = any(_TOTALS.fullmatch(each.rstrip(":")) for each in labels)
        rows.append(
            SheetRow(place, {key: SheetCell(each, title, place) for key, title, each in filled if key}, is_total)
        )
    return SheetTable(rows, delimiter, [title or "(no title)" for title in ignored])


class _Titles:
    """What a column's title may be. Of two columns for one thing, the one titled as the sheet was printed wins."""

    def __init__(self, spec: spec_pb2.StudySpec) -> None:
        self._objectives = [("metrics", each.metric) for each in spec.objectives]
        named = [("parameters", name) for name in spec.parameters] + [("metrics", m) for m in wanted_metrics(spec)]
        own = [(".".join(key), key) for key in (*_OTHER_TITLES, *named)]
        bare = [(key[1], key) for key in named]
        others = [(title, key) for key, titles in _OTHER_TITLES.items() for title in titles]
        self._ranks: dict[str, tuple[int, ColumnKey]] = {}
        ranked: list[Sequence[tuple[str, ColumnKey]]] = [own, bare, others]
        for rank, pairs in enumerate(ranked):
            for title, key in pairs:
                self._ranks.setdefault(title, (rank, key))
        self._folded = {_folded(title): self._ranks[title] for title in reversed(self._ranks)}

    def _find(self, title: str) -> tuple[int, ColumnKey]:
        if found := self._ranks.get(title) or self._folded.get(_folded(title)):
            return found
        section, _, name = title.partition(".")
        return 0, (section.lower(), name) if name and section.lower() in ("metrics", "parameters") else ()

    def is_header(self, texts: Sequence[str]) -> bool:
        found = {self._find(text)[1] for text in texts}
        return NUMBER in found and any(len(key) > 1 for key in found)

    def keys(self, header: Sequence[str], place: str) -> list[ColumnKey]:
        found = list(map(self._find, header))
        best: dict[ColumnKey, tuple[int, int]] = {}
        for rank, index, key in sorted((rank, index, key) for index, (rank, key) in enumerate(found) if key):
            if best.setdefault(key, (rank, index)) != (rank, index) and best[key][0] == rank:
                problem = f"the columns `{header[best[key][1]]}` and `{header[index]}` are one; remove or rename one"
                raise InvalidArgumentError(problem, place=place)
        for key in self._objectives:
            if key not in best:
                has = ", ".join(title[:40] for title in header[:20] if title)
                problem = f"there is no column `{'.'.join(key)}`, only {has}; rename one, or use this study's sheet"
                raise InvalidArgumentError(problem, place=place)
        return [key if key and best[key][1] == index else () for index, (_, key) in enumerate(found)]


def _is_listing_only(title: str) -> bool:
    return _folded(title) in _LISTING_ONLY or title.startswith("estimate.")


def _folded(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).replace("_", " ").split()).casefold()


def _text(path: str, encoding: str | None) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidArgumentError(f"cannot be read: {error.strerror}", place=path) from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InvalidArgumentError("this is a workbook (.xlsx, .xls or .ods); save it as CSV UTF-8", place=path)
    if len(content) > MAX_BYTES:
        raise InvalidArgumentError(f"a sheet may have {MAX_BYTES >> 20} MiB at most; split it", place=path)
    encoding = encoding or ("UTF-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8")
    advice = "save it as CSV UTF-8, or name its encoding (--encoding cp1252)"
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InvalidArgumentError(f"there is no text encoding {encoding!r}", "encoding") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidArgumentError(f"the file is not in {encoding}; {advice}", place=f"{path}:{line}") from None
    if "\0" in text:
        raise InvalidArgumentError(f"the file is not text in {encoding}; {advice}", place=path)
    return re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))


def _lines(path: str, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    try:
        for line, texts in read_rows(text, delimiter):
            if len(texts) > MAX_COLUMNS:
                raise InvalidArgumentError(f"a row may have {MAX_COLUMNS:,} cells at most", place=f"{path}:{line}")
            if any(texts):
                yield line, [each and _plain(each) for each in texts]
    except CsvError as error:
        problem = "a cell is too long, or a quote is never closed"
        raise InvalidArgumentError(problem, place=f"{path}:{error.line}") from None


def _plain(text: str) -> str:
    """Without padding, or the wrapping that keeps a spreadsheet from taking text for a formula or a number."""
    text = text.translate(_INVISIBLE).strip()
    if wrapped := re.fullmatch(r'="([^"]*)"', text):
        return wrapped[1].strip()
    return re.sub(r"^'\s*(?=[-+=@]|[\d.,]+$)", "", text)


def _header(path: str, text: str, titles: _Titles) -> tuple[str, int, list[str]]:
    """The delimiter is the one under which a line has the study's titles, so a `sep=` line is one more title row."""
    if not text.strip():
        raise InvalidArgumentError("the file is empty", place=path)
    for delimiter in _DELIMITERS:
        for line, texts in islice(_lines(path, text, delimiter), MAX_TITLE_ROWS):
            if titles.is_header(texts):
                return delimiter, line, texts
            if texts and (len(texts) > 1 or delimiter == ",") and titles.is_header(re.split("[,;]", texts[0])):
                raise InvalidArgumentError(
                    "the spreadsheet has put each whole row in its first column; split that (Data, Text to Columns), "
                    "or print the sheet again for its language (--decimal comma, or --decimal point)",
                    place=f"{path}:{line}",
                )
    raise InvalidArgumentError(
        "no line has the titles of this study's sheet: `number`, and its parameters or metrics", place=path
    )


def _check_shape(place: str, texts: Sequence[str], keys: Sequence[ColumnKey], delimiter: str) -> None:
    if any(line.count(delimiter) >= len(keys) - 1 for text in texts for line in text.split("\n")[1:]):
        raise InvalidArgumentError("a quote here is never closed, and takes in the rows below", place=place)
    numbers = (texts[at : at + 2] for at, key in enumerate(keys) if key[:1] == ("metrics",))
    is_split = delimiter == "," and any(re.fullmatch(r"-?\d+,\d[\d.]*%?", ",".join(pair)) for pair in numbers)
    if any(texts[len(keys) :]) or (len(texts) > len(keys) and is_split):
        raise InvalidArgumentError(
            f"the row has {len(texts)} cells under {len(keys)} titles; "
            f"put a number or a note that holds {delimiter!r} in double quotes",
            place=place,
        )
