"""A YAML 1.2 or JSON file as plain values, which remembers the line and the spelling of each.

ruamel.yaml parses. The values are built here from its events, so that limits apply before anything is expanded,
and so that only YAML 1.2's core types exist: a date or `no` is text. Errors quote as little of the file as they
can, since a config file holds passwords.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tunery.errors import InvalidArgumentError, field_path

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_KEY = 1000
MAX_VALUES = 100_000

Keys = tuple[str | int, ...]
"""The way from the top of a document to one value."""

_TAG = "tag:yaml.org,2002:"
_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u2060\ufeff]|^\u3000|\u3000$")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab"
_QUOTE_TEMPLATE = 'YAML takes a bare { for the start of a mapping; put the template in quotes, as in "--lr={{ lr }}"'


@dataclass(frozen=True)
class _Node:
    value: Any
    line: int
    bare: str | None = None
    """A scalar as it was typed, if it had neither quotes nor a tag."""
    children: dict[Any, _Node] = field(default_factory=dict)
    # With every alias written out:
    count: int = 1
    characters: int = 0
    depth: int = 0


class Document:
    """`data` holds dicts, lists, text, numbers, booleans and None. Every key is text, as in JSON."""

    def __init__(self, name: str, root: _Node) -> None:
        self.name = name
        """The file's path; "" for a dict."""
        self.siblings: list[Document] = []
        """The other documents of its file, after `read_one_of`."""
        self.data: Any = root.value
        self.is_json = _is_json(name)
        self._root = root

    @classmethod
    def read(cls, path: str | os.PathLike[str], *, may_be_empty: bool = False) -> Document:
        """Raises InvalidArgumentError, with the file and the line, for a file that cannot be read."""
        name = os.fspath(path)
        root = _Builder(name, read_text(name)).build() or (may_be_empty and _Builder(name, "{}").build())
        if not root:
            raise _empty(name)
        return cls(name, root)

    @classmethod
    def read_all(cls, path: str) -> list[Document]:
        return [cls(path, root) for _, root in _Builder(path, read_text(path)).roots()]

    @classmethod
    def read_one_of(cls, path: str | os.PathLike[str], wanted: Callable[[Any], object]) -> Document:
        """As `read`, but the file may have several documents if the data of exactly one is `wanted`."""
        name = os.fspath(path)
        builder = _Builder(name, read_text(name))
        builder.blanks = []
        starts = {cls(name, root): line for line, root in builder.roots()}
        if builder.blanks and not any(wanted(document.data) for document in starts):
            raise builder.blanks[0]
        candidates = [document for document in starts if wanted(document.data)] or list(starts)
        if not candidates:
            raise _empty(name)
        if len(candidates) > 1:
            raise builder.second_document(starts[candidates[1]])
        candidates[0].siblings = [document for document in starts if document is not candidates[0]]
        return candidates[0]

    @classmethod
    def of(cls, data: object) -> Document:
        """A dict, held to a file's types and limits. It has no lines."""
        try:
            return cls("", cls.parse(".json", json.dumps(data, allow_nan=False, default=os.fspath))._root)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(error.problem, error.field) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidArgumentError(f"the dict may hold only what JSON can: {error}") from None

    @classmethod
    def parse(cls, name: str, text: str) -> Document:
        """As `read`, for text that is at hand. An empty one has the data None."""
        return cls(name, _Builder(name, text).build() or _Node(None, 1))

    def locate(self, error: InvalidArgumentError) -> InvalidArgumentError:
        """The same error, placed at the longest prefix of its field that the file has."""
        node = self._root
        keys: Keys = ()
        while found := [key for key in node.children if is_within(error.field, field_path(*keys, key))]:
            node, keys = node.children[found[0]], (*keys, found[0])
        return InvalidArgumentError(error.problem, error.field, self.name and f"{self.name}:{node.line}")

    def typed(self, keys: Keys) -> str | None:
        """How the scalar at `keys` was typed (`007`, `1e-5`, `True`), if it is there and has no quotes."""
        node = self._root
        for key in keys:
            if key not in node.children:
                return None
            node = node.children[key]
        return node.bare


def is_within(path: str, outer: str) -> bool:
    """Whether a field's path is `outer`, or leads into it."""
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))


def _empty(name: str) -> InvalidArgumentError:
    return InvalidArgumentError("the file is empty, or has only comments", place=f"{name}:1")


def _is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def read_text(name: str) -> str:
    """A UTF-8 file of up to 1 MiB, with plain line ends."""
    try:
        with open(os.path.expanduser(name), "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InvalidArgumentError("there is no such file", place=name) from None
    except IsADirectoryError:
        raise InvalidArgumentError("this is a folder; name a YAML or JSON file", place=name) from None
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"cannot be read: {getattr(error, 'strerror', error)}", place=name) from None
    if len(content) > MAX_BYTES:
        raise InvalidArgumentError("the file is larger than the limit of 1 MiB", place=name)
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidArgumentError("this is not UTF-8 text; save the file as UTF-8", place=f"{name}:{line}") from None


def _resolve(text: str) -> object:
    """YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-+]?[0-9]{1,500}", text):
        return int(text)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,400}|0o[0-7]{1,500}", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return float(text)
    if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
        return float(text.replace(".", ""))
    return text


def _odd_character(text: str) -> str | None:
    """What a word processor or a web page left in text that has no quotes around it."""
    if space := _ODD_SPACE.search(text):
        name = unicodedata.name(space[0]).lower()
        return f"there is an invisible {name} (U+{ord(space[0]):04X}) here; delete it, or type an ordinary space"
    if text and text[0] in _CURLY_QUOTES:
        return f'{text[0]} is a curly quote, which does not quote anything; use the straight quote "'
    return None


def _unquoted(line: str) -> str:
    return re.sub(r""""(\\.|[^"\\])*"|'[^']*'|(^|\s)#.*""", "", line[:2000])


def pasting_slip(line: str) -> str | None:
    """What copying from a page or a chat left in a line of YAML, JSON or TOML."""
    bare = _unquoted(line)
    if odd := _odd_character(bare) or _odd_character(re.sub(f"[^{_CURLY_QUOTES}]", "", bare)):
        return odd
    if bare.startswith("```"):
        return "this is a Markdown code fence; remove the lines that start with ```"
    return None


def _likely_cause(line: str) -> str | None:
    """What is wrong with a line at which the parser gave up, if it is a well-known slip."""
    return pasting_slip(line) or (_QUOTE_TEMPLATE if re.search(r"\{[{%]", _unquoted(line)) else None)


def _split_by_comma(text: str) -> str:
    return (
        f"the comma in `{text[:60]}` splits it into separate entries; write a number with no comma (0.5, 1000), "
        "put text in quotes, or put a space after each comma that separates"
    )


class _Builder:
    def __init__(self, name: str, text: str) -> None:
        from ruamel.yaml import YAML

        self._name = name
        self._text = self._json_as_yaml(text) if _is_json(name) else text
        self._yaml = YAML(typ="safe", pure=True)
        self._events: Iterator[Any] = self._yaml.parse(self._text)
        self._anchors: dict[str, _Node | None] = {}
        self._seen = 0
        self.blanks: list[InvalidArgumentError] | None = None
        """If a list, it takes the errors for `{fill me in}`, which other tuners' examples leave where nothing reads."""

    def build(self) -> _Node | None:
        roots = list(itertools.islice(self.roots(), 2))
        if len(roots) > 1:
            raise self.second_document(roots[1][0])
        return roots[0][1] if roots else None

    def roots(self) -> Iterator[tuple[int, _Node]]:
        """Each document that is not empty, with the line on which it starts."""
        while (event := self._next()) and _kind(event) != "StreamEnd":
            if _kind(event) == "DocumentStart" and (root := self._node(self._next(), ())).bare != "":
                yield _line(event), root

    def second_document(self, line: int) -> InvalidArgumentError:
        return self._error("a second document starts here; keep one, and remove the `---` between them", line)

    def _error(self, problem: str, line: int, keys: Keys = ()) -> InvalidArgumentError:
        return InvalidArgumentError(problem, field_path(*keys), f"{self._name}:{line}")

    def _json_as_yaml(self, text: str) -> str:
        """The same lines, less the little that JSON allows and the YAML parser does not."""
        for token in re.finditer(r'"(?:\\.|[^"\\\n])*"?|(//|/\*)', text):
            if token[1]:
                raise self._error("JSON has no comments; remove this one", text.count("\n", 0, token.start()) + 1)
        text = re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)
        return re.sub(r"(?m)^\t+", "", text).rstrip()

    def _next(self) -> Any:
        from ruamel.yaml.error import MarkedYAMLError
        from ruamel.yaml.reader import ReaderError

        try:
            return next(self._events)
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            problem = f"the control character U+{error.character:04X} is not text; remove it, or save the file as UTF-8"
            raise self._error(problem, self._text.count("\n", 0, error.position) + 1) from None
        except (AssertionError, ValueError, OverflowError):
            # The parser lets these out for an unknown %YAML version, and for an escape beyond Unicode.
            raise self._error("this is not valid YAML 1.2 or JSON", self._yaml.reader.line + 1) from None

    def _syntax_error(self, error: Any) -> InvalidArgumentError:
        mark = error.problem_mark or error.context_mark
        lines = self._text.rstrip("\n").split("\n")
        line = min(mark.line + 1, len(lines))
        start = min(error.context_mark.line + 1, line) if error.context_mark else line
        said = f"{error.context or ''} {error.problem}"
        if self._text[mark.index : mark.index + 1] == "\t":
            return self._error("YAML does not allow a tab here; use spaces", line)
        if "escape" in said:
            return self._error("a backslash in double quotes starts an escape; double it, or use single quotes", line)
        if "quoted scalar" in said:
            return self._error("a quote that opens here is never closed", start)
        if "simple key" in said:
            line = start
        if cause := _likely_cause(lines[line - 1]):
            return self._error(cause, line)
        if "flow" in said:
            advice = f"look for a missing comma, quote or closing bracket from line {start} on"
        elif "mapping values" in said:
            advice = "check the indentation and the colon of the line above, and put text that holds `: ` in quotes"
        elif "simple key" in said:
            advice = "write `key: value`, with a space after the colon"
        else:
            advice = "check the indentation, and put text that starts with a symbol or a quote wholly in quotes"
        return self._error(f"not valid {'JSON' if _is_json(self._name) else 'YAML'} ({error.problem}); {advice}", line)

    def _node(self, event: Any, keys: Keys) -> _Node:
        self._seen += 1
        self._check_limits(_line(event), self._seen, 0, len(keys))
        if _kind(event) == "Alias":
            node = self._alias(event, keys)
        else:
            if event.anchor:
                self._anchors[event.anchor] = None
            node = self._scalar(event, keys) if _kind(event) == "Scalar" else self._collection(event, keys)
            if event.anchor:
                self._anchors[event.anchor] = node
        self._check_limits(node.line, node.count, node.characters, len(keys) + node.depth)
        return node

    def _check_limits(self, line: int, count: int, characters: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(f"the file is nested deeper than the limit of {MAX_DEPTH} levels", line)
        if count > MAX_VALUES or characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values" if count > MAX_VALUES else "1 MiB"
            raise self._error(f"the file, with any aliases written out, is past the limit of {limit}", line)

    def _alias(self, event: Any, keys: Keys) -> _Node:
        name = event.anchor
        if name not in self._anchors:
            problem = "this alias has no anchor of its name above it; put text that starts with * in quotes"
            raise self._error(problem, _line(event), keys)
        if (node := self._anchors[name]) is None:
            raise self._error(f"the alias *{name} is inside its own anchor, so it never ends", _line(event), keys)
        return replace(node, line=_line(event))

    def _scalar(self, event: Any, keys: Keys) -> _Node:
        line = _line(event)
        try:
            # JSON escapes a character past U+FFFF as two halves, which the parser leaves apart.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._error("a \\u escape here is only half of a character", line, keys) from None
        if event.tag is None and not event.style:
            if odd := _odd_character(text):
                raise self._error(odd, line)
            value = _resolve(text)
            if isinstance(value, str) and _is_json(self._name):
                problem = "JSON wants a finite number, true, false, null or text in quotes here; or a comma is missing"
                raise self._error(problem, line, keys)
            return _Node(value, line, bare=text, characters=len(text))
        if event.tag in (None, "!", f"{_TAG}str"):
            return _Node(text, line, characters=len(text))
        value = _resolve(text)
        if event.tag == f"{_TAG}float" and type(value) is int:
            value = float(str(value))
        if event.tag != _TAG + ("null" if value is None else type(value).__name__):
            raise self._tag_error(event, keys)
        return _Node(value, line)

    def _tag_error(self, event: Any, keys: Keys) -> InvalidArgumentError:
        problem = "this tag cannot be used here; remove it, or put text that starts with ! in quotes"
        return self._error(problem, _line(event), keys)

    def _collection(self, start: Any, keys: Keys) -> _Node:
        is_list = _kind(start) == "SequenceStart"
        if start.tag not in (None, "!", _TAG + ("seq" if is_list else "map")):
            raise self._tag_error(start, keys)
        children: dict[Any, _Node] = self._items(start, keys) if is_list else self._entries(start, keys)
        nodes = children.values()
        return _Node(
            [node.value for node in nodes] if is_list else {key: node.value for key, node in children.items()},
            _line(start),
            children=children,
            count=1 + sum(node.count for node in nodes),
            characters=sum(node.characters for node in nodes) + (0 if is_list else sum(map(len, children))),
            depth=1 + max((node.depth for node in nodes), default=-1),
        )

    def _items(self, start: Any, keys: Keys) -> dict[int, _Node]:
        items: dict[int, _Node] = {}
        events = []
        while _kind(event := self._next()) != "SequenceEnd":
            events.append(event)
            items[len(items)] = self._node(event, (*keys, len(items)))
        if start.flow_style and not _is_json(self._name):
            self._check_commas(events, keys)
        return items

    def _check_commas(self, items: Sequence[Any], keys: Keys) -> None:
        """`[1,2,3]` is three values. In `[0,1, 0,5]` or `[train, --gpus=0,1]` some commas are meant otherwise."""
        runs = [list(items[:1])]
        spaced = False
        for before, item in itertools.pairwise(items):
            gap = self._text[before.end_mark.index - 1 : item.start_mark.index + 1]
            if re.fullmatch("[0-9],[0-9]", gap):
                runs[-1].append(item)
                spaced |= ";" in getattr(item, "value", "")
            else:
                runs.append([item])
                spaced |= ", " in gap
        for run in runs:
            if spaced and len(run) > 1:
                text = self._text[run[0].start_mark.index : run[-1].end_mark.index]
                is_no_number = len(run) > 2 or text.count(".") > 1 or "e" in text.partition(",")[0]
                plainly_a_list = re.fullmatch(r"[-.\de,]+", text) and is_no_number
                if not plainly_a_list or re.search(r",0\d", text):
                    raise self._error(_split_by_comma(text), _line(run[0]), keys)

    def _entries(self, start: Any, keys: Keys) -> dict[str, _Node]:
        entries: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        previous = start
        while _kind(event := self._next()) != "MappingEnd":
            key, line = self._key(event, keys), _line(event)
            if key in entries:
                problem = f"this key is given twice, on lines {entries[key].line} and {line}; keep one"
                raise self._error(problem, line, (*keys, key))
            value = self._next()
            if start.flow_style and _kind(value) == "Scalar" and not (value.value or value.style):
                self._check_colon(previous, event, key, keys)
            previous = value
            node = replace(self._node(value, (*keys, key)), line=line)
            if key == "<<" and not getattr(event, "style", None):
                for source in node.children.values() if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        raise self._error("`<<` merges a mapping or a list of them, as in `<<: *name`", line, keys)
                    self._seen += len(source.children)
                    self._check_limits(line, self._seen, 0, 0)
                    merged = source.children | merged
            else:
                entries[key] = node
        return merged | entries

    def _key(self, event: Any, keys: Keys) -> str:
        if _kind(event) in ("Scalar", "Alias") and not (node := self._node(event, keys)).children:
            if node.characters > MAX_KEY:
                raise self._error(f"a key is longer than the limit of {MAX_KEY} characters", node.line, keys)
            return str(node.value) if node.bare is None else node.bare
        problem = _QUOTE_TEMPLATE if _kind(event) == "MappingStart" else "a key must be text; put it in quotes"
        raise self._error(problem, _line(event), keys)

    def _check_colon(self, previous: Any, event: Any, key: str, keys: Keys) -> None:
        """YAML reads `{min: 0,5}` and `{min:5}` as having a key with no value."""
        if re.compile(r"\s*:").match(self._text, event.end_mark.index):
            return
        joined = self._text[previous.start_mark.index : event.end_mark.index]
        if re.fullmatch(r"[-+.\d]+,\d[-+.\deE]*[a-zA-Z]{0,3}", joined):
            problem = _split_by_comma(joined)
        else:
            problem = "an entry has no value; put a space after the colon, and text that holds a comma in quotes"
        error = self._error(problem, _line(event), keys)
        if self.blanks is None or _kind(previous) != "MappingStart" or ":" in key:
            raise error
        self.blanks.append(error)


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
