"""Has MkDocs read the pages as GitHub does, so that they are right in both places.

Its own parser differs on code blocks in lists, on indented lists, on `\\|` in tables, and on the headings' anchors.
"""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree import ElementTree

import pygments
from markdown import Extension, Markdown
from markdown.util import Registry
from markdown_it import MarkdownIt
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_COLOURS = "pygments.css"


def on_config(config: MkDocsConfig) -> None:
    config.markdown_extensions.append(_CommonMark())
    config.extra_css.insert(0, _COLOURS)


def on_files(files: Files, config: MkDocsConfig) -> None:
    rules = HtmlFormatter(style="default").get_token_style_defs(".rst-content pre code")
    files.append(File.generated(config, _COLOURS, content="\n".join(rules)))


class _CommonMark(Extension):
    """Replaces only the parsing. MkDocs still resolves and checks the links in the tree."""

    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors = Registry()
        md.parser.parseDocument = _parse
        for name in ("inline", "prettify"):
            md.treeprocessors.deregister(name)


def _parse(lines: Iterable[str]) -> ElementTree.ElementTree:
    parser = MarkdownIt("commonmark", {"html": False, "highlight": _highlight}).enable(["table", "strikethrough"])
    root = ElementTree.fromstring(f"<div>{parser.render(chr(10).join(lines))}</div>")
    seen: Counter[str] = Counter()
    for heading in (element for element in root.iter() if re.fullmatch(r"h[1-6]", element.tag)):
        slug = re.sub(r"[^\w -]", "", "".join(heading.itertext()).lower()).replace(" ", "-")
        heading.set("id", f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return ElementTree.ElementTree(root)


def _highlight(code: str, language: str, _attributes: str) -> str:
    """An empty answer leaves the code plain."""
    try:
        return pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return ""
