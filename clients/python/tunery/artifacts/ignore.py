"""Which of a folder's entries `.tuneryignore`, or else `.gitignore`, leaves out."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tunery.errors import InvalidArgumentError

if TYPE_CHECKING:
    from pathspec import RegexPattern

IGNORE_FILE = ".tuneryignore"


@dataclass(frozen=True)
class _IgnoreFile:
    path: Path
    patterns: list[tuple[RegexPattern, bool]]
    """Each pattern and whether it is for folders only, last line first."""


@dataclass(frozen=True)
class IgnoreRules:
    files: tuple[_IgnoreFile, ...] = ()
    """Nearest first."""

    def inside(self, folder: Path) -> IgnoreRules:
        """These and the folder's own. Git's count only where there is none of ours."""
        path = folder / IGNORE_FILE
        if not path.is_file() and all(file.path.name != IGNORE_FILE for file in self.files):
            path = folder / ".gitignore"
        if not path.is_file():
            return self
        try:
            lines = path.read_text(encoding="utf-8-sig").split("\n")
        except UnicodeDecodeError:
            raise InvalidArgumentError(f"{path} is not UTF-8 text; save it as UTF-8", "run.directory") from None
        return IgnoreRules((_IgnoreFile(path, list(_patterns(reversed(lines)))), *self.files))

    def ignores(self, path: Path, is_folder: bool) -> bool:
        return bool(self._verdict(path, is_folder))

    def asks_for(self, file: Path) -> bool:
        """Whether a line with `!` in a `.tuneryignore` names it."""
        own = IgnoreRules(tuple(each for each in self.files if each.path.name == IGNORE_FILE))
        return own._verdict(file, False) is False

    def _verdict(self, path: Path, is_folder: bool) -> bool | None:
        for file in self.files:
            name = path.relative_to(file.path.parent).as_posix()
            for pattern, folders_only in file.patterns:
                found = pattern.match_file(name) if is_folder or not folders_only else None
                # pathspec also matches all that is under a matching folder, so `/*` would defeat a later `!src/`.
                # Git, like the caller's walk, has already decided on the folder.
                if found and not found.match[0].endswith("/"):
                    return bool(pattern.include)
        return None


def _patterns(lines: Iterable[str]) -> Iterator[tuple[RegexPattern, bool]]:
    from pathspec import GitIgnoreSpec

    for line in lines:
        folders_only = line.rstrip().endswith("/")
        # `data/**` is spelled out, so that its match reaches the entry's own name.
        text = re.sub(r"/\*\*\s*$", "/**/*", line.rstrip()[:-1] if folders_only else line)
        with contextlib.suppress(ValueError, re.error):  # As in git, a malformed pattern matches nothing.
            yield from ((pattern, folders_only) for pattern in GitIgnoreSpec.from_lines([text]).patterns)
