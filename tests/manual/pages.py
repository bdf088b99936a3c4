"""The code blocks of the manual's pages."""

from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.rig import ROOT


class Block(NamedTuple):
    introduction: str
    """The paragraph before it, on one line."""
    language: str
    text: str


def blocks(page):
    found, introduction = [], ""
    for token in MarkdownIt().parse((ROOT / "docs" / page).read_text()):
        if token.type == "inline":
            introduction = " ".join(token.content.split())
        elif token.type == "fence":
            found.append(Block(introduction, token.info, token.content))
            introduction = ""
    return found
