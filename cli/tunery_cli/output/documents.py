"""Prints a summary or a comparison in the format that was asked for."""

import shutil
import sys
from collections.abc import Sequence

import click

from tunery.analysis import document
from tunery.analysis.comparison import Comparison
from tunery.analysis.summary import Summary
from tunery_cli.output.tables import print_json
from tunery_cli.output.terminal import print_utf8

MOST_WIDTH = 100


def print_document(found: Summary | Comparison, form: str, reach: Sequence[str]) -> None:
    """`reach` is the options that reach its manager again."""
    if form == "json":
        print_json(found.to_dict())
    elif form == "markdown":
        print_utf8(found.to_markdown())
    elif form == "html":
        if sys.stdout.isatty():
            raise click.UsageError("the page has some megabytes; send it to a file, as with `> summary.html`")
        print_utf8(found.to_html())
    else:
        print_blocks(found.blocks(reach))


def print_blocks(blocks: Sequence[document.Block], *, is_spaced: bool = True) -> None:
    """In a pipe a paragraph stays one line, for grep."""
    width = min(shutil.get_terminal_size().columns, MOST_WIDTH) if sys.stdout.isatty() else None
    click.echo(document.as_text(blocks, width, is_spaced=is_spaced))
