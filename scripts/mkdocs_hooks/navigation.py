"""Makes the navigation from docs/index.md, which is the list of pages for those who read the repository.

Each heading is a section, and each link in the first column of a table is a page.
"""

import re

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import Files

_HEADING = re.compile(r"^## (.+)", re.MULTILINE)
_FIRST_CELL = re.compile(r"^\|([^|]*)", re.MULTILINE)
_LINK = re.compile(r"\[([^]]+)\]\(([^)#]+)\)")


@event_priority(-50)  # After the links that lead out of docs/ have been rewritten.
def on_files(files: Files, config: MkDocsConfig) -> None:
    _, *parts = _HEADING.split(files.src_uris["index.md"].content_string)
    config.nav = [{"Home": "index.md"}]
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        links = [link for cell in _FIRST_CELL.findall(text) for link in _LINK.findall(cell)]
        if links:
            config.nav.append({heading: [{title.replace("`", ""): path} for title, path in links]})
