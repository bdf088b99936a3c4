"""Gives each file or folder that the manual links to outside docs/ a page under repository/, and points the link there.

So a link is written once, as a path in the repository, and works on the site too.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files, InclusionLevel
from pathspec import GitIgnoreSpec

_FOLDER = "repository"
_LARGEST_SHOWN = 64_000
_CODE_OR_LINK = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|\]\((?P<path>[^)#:\s]+)(?=[)#])", re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> None:
    docs = Path(config.docs_dir)
    root = docs.parent
    # What git ignores may be huge, or secret.
    ignored = GitIgnoreSpec.from_lines((root / ".gitignore").read_text().splitlines())

    def include(target: Path) -> str:
        """Returns its page's path on the site."""
        if target.is_relative_to(docs):
            return target.relative_to(docs).as_posix()
        name = target.relative_to(root).as_posix()
        uri = f"{_FOLDER}/{name.removesuffix('.md')}.md"
        if uri not in files.src_uris:
            files.append(page := File.generated(config, uri, content="", inclusion=InclusionLevel.NOT_IN_NAV))
            if target.suffix == ".md":
                page.content_string = relink(target, uri)
            else:
                page.content_string = "\n".join(_listing(root, target, ignored))
        return uri

    def relink(source: Path, uri: str) -> str:
        def replace(found: re.Match[str]) -> str:
            if not found["path"]:
                return found[0]
            target = (source.parent / found["path"]).resolve()
            if not target.exists() or not target.is_relative_to(root) or _is_ignored(root, target, ignored):
                return found[0]  # MkDocs reports it.
            return f"]({posixpath.relpath(include(target), posixpath.dirname(uri) or '.')}"

        return _CODE_OR_LINK.sub(replace, source.read_text())

    for page in files.documentation_pages():
        page.content_string = relink(docs / page.src_uri, page.src_uri)


@event_priority(-50)  # After the search plug-in has written its index.
def on_post_build(config: MkDocsConfig) -> None:
    """Source code would crowd the manual out of a search's results."""
    file = Path(config.site_dir, "search/search_index.json")
    index = json.loads(file.read_text())
    index["docs"] = [entry for entry in index["docs"] if not entry["location"].startswith(f"{_FOLDER}/")]
    file.write_text(json.dumps(index))


def _listing(root: Path, target: Path, ignored: GitIgnoreSpec) -> Iterator[str]:
    yield f"# `{target.relative_to(root)}`"
    if target.is_file():
        yield _code_block(target)
        return
    for file in _files_in(root, target, ignored):
        yield f"## `{file.relative_to(target)}`"
        yield _code_block(file)


def _files_in(root: Path, folder: Path, ignored: GitIgnoreSpec) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not _is_ignored(root, path, ignored):
            yield from _files_in(root, path, ignored) if path.is_dir() else [path]


def _is_ignored(root: Path, path: Path, ignored: GitIgnoreSpec) -> bool:
    return ignored.match_file(f"{path.relative_to(root)}{'/' if path.is_dir() else ''}")


def _code_block(file: Path) -> str:
    text = file.read_text(errors="replace")
    if len(text) > _LARGEST_SHOWN or re.search("[\0-\x08\x0b-\x1f\ufffd]", text):
        return "This file is too large to show, or is not text. It is in the repository."
    fence = "`" * max((len(run) + 1 for run in re.findall("```+", text)), default=3)
    return f"{fence}{file.suffix[1:]}\n{text.rstrip()}\n{fence}"
