"""Which of a folder's entries stay behind: those that `.gitignore` or `.tuneryignore` lists, and credentials."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tunery.artifacts.credential_files import has_credential_name, holds_credential
from tunery.artifacts.git import checkout_top, exclude_file
from tunery.errors import InvalidArgumentError

if TYPE_CHECKING:
    from pathspec import RegexPattern

IGNORE_FILE = ".tuneryignore"


class _Line(NamedTuple):
    text: str
    pattern: RegexPattern
    is_for_folders: bool


@dataclass(frozen=True)
class _IgnoreFile:
    folder: Path
    lines: list[_Line]
    """Last first."""


@dataclass(frozen=True)
class IgnoreRules:
    """Git's rules decide whatever no line of a `.tuneryignore` matches."""

    own: tuple[_IgnoreFile, ...] = ()
    """Nearest first."""
    gits: tuple[_IgnoreFile, ...] = ()
    is_in_gits: bool = False
    """Whether git ignores the whole folder, which is entered only for what a `.tuneryignore` names in it."""

    @classmethod
    def above(cls, root: Path) -> IgnoreRules:
        """Git's rules for a study's folder, from the rest of its checkout. `root` is resolved.

        There are none if they ignore the folder or all that is in it: it is then no part of that checkout.
        """
        if not (top := checkout_top(root)):
            return cls()
        rules = cls(gits=_read_above(exclude_file(top), top))
        folders = [each for each in (*reversed(root.parents), root) if each.is_relative_to(top)]
        for folder, inner in itertools.pairwise(folders):
            rules = cls(gits=(*_read_above(folder / ".gitignore", folder), *rules.gits))
            if rules._git_ignores(inner, True):
                return cls()
        return cls() if root != top and rules._git_ignores_all_in(root) else rules

    def inside(self, folder: Path) -> IgnoreRules:
        """These and the folder's own."""
        return replace(
            self,
            own=(*_read(folder / IGNORE_FILE), *self.own),
            gits=(*_read(folder / ".gitignore"), *self.gits),
            is_in_gits=not _match(self.own, folder, True) and self._git_ignores(folder, True),
        )

    def ignores(self, path: Path, is_folder: bool) -> bool:
        # The manager needs the `.tuneryignore`, to know which credentials were asked for.
        if path.name == IGNORE_FILE:
            return False
        if line := _match(self.own, path, is_folder):
            return bool(line.pattern.include)
        return self._git_ignores(path, is_folder) and not (is_folder and self._names_something_in(path))

    def excludes(self, path: Path, is_folder: bool) -> bool:
        """Whether a `.tuneryignore` itself leaves it out."""
        return bool((line := _match(self.own, path, is_folder)) and line.pattern.include)

    def withholds(self, root: Path, name: str) -> bool:
        """Whether this file holds a credential that no line with `!` asks for. `!*.json` or `!src/**` asks for none."""
        if not (has_credential_name(name) or holds_credential(root / name)):
            return False
        lines = _matches(self.own, root / name, False)
        line = next((each for each in lines if each.pattern.include or _is_specific(each.text[1:])), None)
        return not line or bool(line.pattern.include)

    def _git_ignores(self, path: Path, is_folder: bool) -> bool:
        return self.is_in_gits or bool((line := _match(self.gits, path, is_folder)) and line.pattern.include)

    def _git_ignores_all_in(self, folder: Path) -> bool:
        """By a line such as `scratch/*`, which matches any name, and with no exception but the likes of `.gitkeep`."""
        if not self._git_ignores(folder / "any-name", False):
            return False
        return all(self._git_ignores(each, os.path.isdir(each)) for each in folder.iterdir() if each.name[0] != ".")

    def _names_something_in(self, folder: Path) -> bool:
        return any(
            line.text.removeprefix("!").lstrip("/").startswith(f"{folder.relative_to(file.folder).as_posix()}/")
            for file in self.own
            for line in file.lines
            if line.pattern.include is False
        )


def _is_specific(pattern: str) -> bool:
    name = pattern.rpartition("/")[2]
    return not re.search(r"[*?[]", name) or any(has_credential_name(pattern.replace("*", each)) for each in ("", "x"))


def _match(files: Iterable[_IgnoreFile], path: Path, is_folder: bool) -> _Line | None:
    return next(_matches(files, path, is_folder), None)


def _matches(files: Iterable[_IgnoreFile], path: Path, is_folder: bool) -> Iterator[_Line]:
    """The line that decides comes first."""
    for file in files:
        if path == file.folder:
            continue
        name = path.relative_to(file.folder).as_posix()
        for line in file.lines:
            found = line.pattern.match_file(name) if is_folder or not line.is_for_folders else None
            # pathspec also matches all that is under a matching folder, so `/*` would defeat a later `!src/`.
            # Git, like the caller's walk, has already decided on the folder. The one group is the slash after that.
            if found and not any(found.match.groups()):
                yield line


def _read(path: Path) -> tuple[_IgnoreFile, ...]:
    if not path.is_file():
        return ()
    try:
        texts = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{path} is not UTF-8 text; save it as UTF-8", "run.directory") from None
    return (_IgnoreFile(path.parent, list(_lines(reversed(texts)))),)


def _read_above(path: Path, folder: Path) -> tuple[_IgnoreFile, ...]:
    """In any encoding, as git reads it, since the study's owner may be unable to change it."""
    if not os.path.isfile(path):
        return ()
    texts = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    return (_IgnoreFile(folder, list(_lines(reversed(texts)))),)


def _lines(texts: Iterable[str]) -> Iterator[_Line]:
    from pathspec import GitIgnoreSpec

    for text in texts:
        is_for_folders = text.rstrip().endswith("/")
        # `data/**` is spelled out, so that its match reaches the entry's own name.
        spelled = re.sub(r"/\*\*\s*$", "/**/*", text.rstrip()[:-1] if is_for_folders else text)
        with contextlib.suppress(ValueError, re.error):  # As in git, a malformed pattern matches nothing.
            patterns = GitIgnoreSpec.from_lines([spelled]).patterns
            yield from (_Line(text.rstrip(), pattern, is_for_folders) for pattern in patterns)
