"""A short document, as plain text, Markdown or HTML. In each of them, what users wrote stays text."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tunery.analysis.escaping import html_text, printable
from tunery.v1.manager_pb2 import Statement

_CODE_SPAN = re.compile(r"`([^`]+)`")
_MARKUP = re.compile(r"[\\`*_<>\[\]|~$&#@!]|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    """Names and values stand between backticks."""


@dataclass(frozen=True)
class Lines:
    """To be copied as they are."""

    text: str


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]
    """The first has the columns' titles."""


Block = Heading | Paragraph | Lines | Table


def statement_blocks(statements: Iterable[Statement], options: Sequence[str] = ()) -> Iterator[Block]:
    """`options` are added to each command."""
    for statement in statements:
        yield Paragraph(statement.text)
        if statement.lines:
            yield Lines(statement.lines)
        if statement.command:
            yield Lines(shlex.join(["tunery", *statement.command, *options]))


def as_text(blocks: Iterable[Block], width: int | None = None, *, is_spaced: bool = True) -> str:
    """Paragraphs are wrapped only with a `width`."""
    lines: list[str] = []
    for block in blocks:
        if lines and is_spaced and not isinstance(block, Lines):
            lines.append("")
        if isinstance(block, Lines):
            lines += [f"  {line}" for line in _lines(block)]
        elif isinstance(block, Table):
            lines += aligned(block.rows)
        elif width:
            lines += textwrap.wrap(printable(block.text), width, break_long_words=False, break_on_hyphens=False)
        else:
            lines.append(printable(block.text))
    return "\n".join(lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines. Nothing is cut or wrapped, so a row is always one line for grep."""
    from rich.cells import cell_len

    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return ["  ".join(row).rstrip() for row in padded]


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def as_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_html, blocks))


def _markdown(block: Block) -> str:
    def escaped(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", text)

    if isinstance(block, Lines):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return "\n".join([fence, *_lines(block), fence])
    if isinstance(block, Table):
        head, *rows = (f"| {' | '.join(escaped(printable(cell)) for cell in row)} |" for row in block.rows)
        return "\n".join([head, "|---" * len(block.rows[0]) + "|", *rows])
    text = "".join(f"`{part}`" if is_code else escaped(part) for part, is_code in _spans(block.text))
    return f"{'#' * block.level} {text}" if isinstance(block, Heading) else text


def _html(block: Block) -> str:
    if isinstance(block, Lines):
        return "<pre>" + html_text("\n".join(_lines(block))) + "</pre>"
    if isinstance(block, Table):
        head, *rows = ([html_text(printable(cell)) for cell in row] for row in block.rows)
        titles = "".join(f"<th>{cell}</th>" for cell in head)
        body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
        return f'<div class="table"><table><thead><tr>{titles}</tr></thead><tbody>{body}</tbody></table></div>'
    text = "".join(
        f"<code>{html_text(part)}</code>" if is_code else html_text(part) for part, is_code in _spans(block.text)
    )
    tag = f"h{block.level}" if isinstance(block, Heading) else "p"
    return f"<{tag}>{text}</{tag}>"


def _spans(text: str) -> list[tuple[str, bool]]:
    """Its parts, each with whether it stood between backticks."""
    return [(part, index % 2 == 1) for index, part in enumerate(_CODE_SPAN.split(printable(text)))]


def _lines(block: Lines) -> list[str]:
    return [printable(line.expandtabs()) for line in block.text.split("\n")]
