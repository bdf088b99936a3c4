"""Divides a folder that trials can see into the code to pin, and the data to leave where it is.

Every trial gets a copy of what is pinned, so the survey keeps that small. Its own cost is bounded too: it stops
listing a folder as soon as that looks like a data set.
"""

import itertools
import os
import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tunery.artifacts.credential_files import holds_credential
from tunery.artifacts.ignore import IgnoreRules
from tunery_server.execution.snapshots import file_kinds
from tunery_server.execution.snapshots.mentions import Mentions, imported
from tunery_server.studies.spec.run_section import LEVELS_ABOVE

MAX_LISTED = 20_000
"""Entries in all. Folders that come after these are linked."""
DATA_SET_ENTRIES = 500
"""A folder with more than this, and little source code, is a data set."""
OUTPUT_FOLDER_ENTRIES = 5000
"""The same for a folder that is named for outputs, to which trials are likely to add."""
SAMPLE = 30
MAX_OTHER_ENTRIES = 1000
"""Besides source code, how many entries a working folder is made of."""
FOLDER_COST = 10
"""In entries. A folder of data takes a process or two to lay out."""
MAX_PINNED_FILE, MAX_PINNED_BYTES = 4 << 20, 16 << 20
MAX_COPIED_BYTES = 32 << 20
MAX_MODEL_BYTES = 1 << 30
"""Beyond `MAX_COPIED_BYTES`, for files that a trial is likely to write again."""

_TOOLS_FOLDERS = {".git", ".hg", ".svn", ".dvc", ".pixi", ".tox", ".idea", ".vscode", "node_modules"}
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints"}
_FOLDERS_OF_RUNS = {"lightning_logs", "wandb", "mlruns", "multirun"}


@dataclass
class Layout:
    """Paths from the study's folder, by how they get into a trial's working folder."""

    pinned: list[str] = field(default_factory=list)
    """From the snapshot."""
    folders: list[str] = field(default_factory=list)
    """Made empty, so that what a trial adds to them is its own."""
    copied: list[str] = field(default_factory=list)
    """From the study's folder, when the trial starts."""
    linked: list[str] = field(default_factory=list)
    """As links into the study's folder, which a trial must not change."""
    unwatched: list[str] = field(default_factory=list)
    """As links too, but others change them at any time: tools' folders and environments."""
    unpinned_code: list[str] = field(default_factory=list)
    """Source files among those that are copied."""
    large_copies: list[str] = field(default_factory=list)
    with_full_path: list[str] = field(default_factory=list)
    """Source files that name the study's folder by its full path."""
    is_home: bool = False
    is_cut_short: bool = False
    """It had too many entries to list, so some code may be among what is linked."""


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What the study and the manager say about the folder."""

    named: Collection[str] = ()
    """The paths that the `run` section names."""
    required: Collection[str] = ()
    """Files that are pinned, whatever they look like."""
    tracked: Collection[str] = ()
    """Source files in git, which are pinned even if its rules ignore them."""
    commands: str = ""
    shared: Collection[str] = ()
    private: Collection[Path] = ()
    """The manager's own files and folders."""
    travelling: Collection[str] | None = None
    """All that is pinned, where the study also has a worker that cannot see the folder."""
    is_output: Callable[[str], bool] = lambda _: False
    """Whether a file was fetched from one of the study's trials."""


@dataclass
class _File:
    path: str
    size: int
    may_pin: bool
    is_code: bool


@dataclass
class _Folder:
    path: str
    may_pin: bool = False
    files: list[_File] = field(default_factory=list)
    folders: list["_Folder"] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    unwatched: list[str] = field(default_factory=list)
    inner_links: dict[str, str] = field(default_factory=dict)
    """Links that stay in the study's folder, with where they lead."""
    is_ignored: bool = False
    has_code: bool = False
    """At any depth."""

    def walk(self) -> Iterator["_Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def cost(self) -> int:
        """What laying it out takes, its code aside."""
        return sum(
            len(each.linked) + sum(not file.is_code for file in each.files) + FOLDER_COST * (not each.has_code)
            for each in self.walk()
        )

    def link_folders(self, folders: list["_Folder"]) -> None:
        paths = [each.path for each in folders]
        self.linked += paths
        self.folders = [each for each in self.folders if each.path not in paths]


def survey(root: Path, wishes: Wishes) -> Layout:
    """`root` is resolved."""
    lister = _Lister(root, wishes)
    top = lister.list_folder("", IgnoreRules.above(root), may_pin=not lister.pins_nothing)
    assert top
    layout = Layout(is_home=lister.is_home, is_cut_short=lister.is_cut_short)
    top.folders += lister.list_neighbours()
    _link_the_costliest(top)
    folders = list(top.walk())
    _place_files([file for folder in folders for file in folder.files], wishes.travelling, lister.mentions, layout)
    layout.with_full_path = lister.mentions.with_full_path
    layout.unpinned_code = [path for path in lister.unpinned_code if path not in (wishes.travelling or ())]
    for folder in folders:
        if folder.path:
            (layout.pinned if folder.may_pin and wishes.travelling is None else layout.folders).append(folder.path)
        layout.linked += folder.linked
        layout.unwatched += folder.unwatched
    pinned = set(layout.pinned)
    for link, target in (pair for folder in folders for pair in folder.inner_links.items()):
        (layout.pinned if target in pinned and wishes.travelling is None else layout.linked).append(link)
    layout.pinned = list(dict.fromkeys([*layout.pinned, *(wishes.travelling or ())]))
    return layout


class _Lister:
    def __init__(self, root: Path, wishes: Wishes) -> None:
        self._root, self._wishes, self._listed = root, wishes, 0
        self._travelling = set(wishes.travelling or ())
        needed = [*wishes.required, *self._travelling]
        self._needed = {parent.as_posix() for path in needed for parent in Path(path).parents} | {""}
        self.is_home = Path.home().resolve().is_relative_to(root)
        self.pins_nothing = root == root.parent or root in wishes.private
        self.is_cut_short = False
        self._wanted_at_home = names_in_use(root, wishes.named) if self.is_home else set()
        self._tracked = {part.as_posix() for path in wishes.tracked for part in (Path(path), *Path(path).parents)}
        self.unpinned_code: list[str] = []
        self.mentions = Mentions(os.fsencode(root))
        self.mentions.read("", os.fsencode(wishes.commands))

    def list_neighbours(self) -> list[_Folder]:
        """What the code may reach by `..` is treated as data too, so that what a trial writes there is its own."""
        levels = []
        is_wanted = self.mentions.goes_up and not self.is_home
        for count, above in enumerate(self._root.parents[:LEVELS_ABOVE] if is_wanted else (), 1):
            if count > 1 and above == above.parent:
                break
            level = _Folder("/".join([".."] * count), has_code=True)
            with suppress(OSError), os.scandir(self._root / level.path) as listing:
                named = (each for each in listing if os.fsencode(each.name) in self.mentions.names)
                entries = [each for each in named if not self._root.is_relative_to(above / each.name)]
                self._fill(level, sorted(entries, key=lambda each: each.name), IgnoreRules(), may_pin=False)
            levels += [level] if level.files or level.folders or level.linked else []
        return levels

    def list_folder(self, path: str, outer: IgnoreRules, *, may_pin: bool, is_ignored: bool = False) -> _Folder | None:
        """None for one to link as a whole."""
        if (entries := self._entries(path, may_pin)) is None:
            return None
        folder = _Folder(path, may_pin or path in self._needed, has_code=path in self._needed)
        folder.is_ignored = is_ignored
        self._fill(folder, entries, outer.inside(self._root / path) if may_pin else outer, may_pin=may_pin)
        return folder

    def _fill(self, folder: _Folder, entries: list[os.DirEntry[str]], rules: IgnoreRules, *, may_pin: bool) -> None:
        below = []
        for entry in entries:
            inner = posixpath.join(folder.path, entry.name)
            if entry.name in _CACHES or entry.name.startswith(".tunery-") or inner in self._wishes.shared:
                continue
            with suppress(FileNotFoundError):
                if self._is_others(entry, inner):
                    folder.unwatched.append(inner)
                    continue
                is_kept = may_pin and entry.name[0] != "." and not self._wishes.is_output(inner)
                is_offered = is_kept and file_kinds.is_program(inner)
                if is_kept and inner in self._tracked:
                    is_kept = not rules.excludes(Path(entry), entry.is_dir())
                elif is_kept:
                    # A folder that is here only for its tracked files is still ignored.
                    is_kept = not (folder.is_ignored or rules.ignores(Path(entry), entry.is_dir()))
                if entry.is_dir(follow_symlinks=False):
                    below.append((inner, is_kept and entry.name not in _FOLDERS_OF_RUNS))
                elif inner not in self._travelling:
                    self._add_file(folder, entry, inner, is_kept and not self._is_withheld(inner, rules))
                    self.unpinned_code += [inner] if is_offered and not is_kept else []
        self._add_folders(folder, below, rules)

    def _entries(self, path: str, may_pin: bool) -> list[os.DirEntry[str]] | None:
        is_needed = path in self._needed
        if not is_needed and self._listed > MAX_LISTED:
            self.is_cut_short = True
            return None
        try:
            with os.scandir(self._root / path) as listing:
                most = OUTPUT_FOLDER_ENTRIES if file_kinds.is_for_outputs(path) else DATA_SET_ENTRIES
                entries = list(itertools.islice(listing, most + 1))
                if len(entries) > most:
                    if not (is_needed or (may_pin and _is_mostly_source(entries))):
                        return None
                    entries += listing if is_needed else itertools.islice(listing, MAX_LISTED)
        except OSError:
            if not path:
                raise
            return None
        self._listed += len(entries)
        if not is_needed and len(entries) > MAX_LISTED:
            self.is_cut_short = True
            return None
        return sorted(entries, key=lambda each: each.name)

    def _is_others(self, entry: os.DirEntry[str], path: str) -> bool:
        """Whether it is something that no trial's results lie in, and that others may change at any time."""
        if path in self._needed or path in self._travelling:
            return False
        if (
            entry.name in _TOOLS_FOLDERS
            or Path(os.path.normpath(entry)) in self._wishes.private
            or self._root == self._root.parent
        ):
            return True
        if self.is_home and path.startswith("."):
            return True
        if not os.path.isdir(entry):
            return not os.path.isfile(entry)
        return any(os.path.exists(os.path.join(entry, sign)) for sign in ("pyvenv.cfg", "conda-meta"))

    def _is_withheld(self, path: str, rules: IgnoreRules) -> bool:
        """A source file that git tracks is code, whatever its name."""
        return rules.withholds(self._root, path) and (path not in self._tracked or holds_credential(self._root / path))

    def _add_file(self, folder: _Folder, entry: os.DirEntry[str], path: str, is_kept: bool) -> None:
        target = Path(entry).resolve() if entry.is_symlink() else None
        if target and target.is_relative_to(self._root):
            folder.inner_links[path] = target.relative_to(self._root).as_posix()
        # A program that is linked to may find its libraries by where it really is.
        elif entry.is_dir() or not os.access(entry, os.R_OK) or (target and os.access(entry, os.X_OK)):
            folder.linked.append(path)
        else:
            status, is_required = entry.stat(), path in self._wishes.required
            may_pin = is_required or (is_kept and status.st_size <= MAX_PINNED_FILE)
            start = _start_of(entry) if may_pin else b""
            if may_pin and file_kinds.is_source(path):
                self.mentions.read(path, start)
            is_incidental = not (is_required or path in self._wishes.named) and file_kinds.is_incidental(path, start)
            may_pin = may_pin and not (target or is_incidental)
            is_code = may_pin and (is_required or file_kinds.is_source(path))
            folder.files.append(_File(path, status.st_size, may_pin, is_code))
            folder.has_code |= is_code

    def _add_folders(self, folder: _Folder, below: list[tuple[str, bool]], rules: IgnoreRules) -> None:
        """Stops at a data set's many folders, and links them all."""
        cost = 0
        for path, may_pin in sorted(below, key=lambda each: (each[0] not in self._needed, not each[1])):
            is_elsewhere = self.is_home and not folder.path and path not in self._wanted_at_home
            if is_elsewhere and os.fsencode(path) in self.mentions.names:
                is_elsewhere = may_pin = False
            is_data_set = cost > DATA_SET_ENTRIES and not folder.has_code
            is_skipped = (is_elsewhere or is_data_set) and path not in self._needed
            is_ignored = may_pin and (folder.is_ignored or rules.ignores(self._root / path, True))
            if inner := None if is_skipped else self.list_folder(path, rules, may_pin=may_pin, is_ignored=is_ignored):
                folder.folders.append(inner)
                folder.has_code |= inner.has_code
                cost += inner.cost()
            else:
                folder.linked.append(path)
                cost += DATA_SET_ENTRIES // 10
        if cost > DATA_SET_ENTRIES and not folder.has_code:
            folder.link_folders(folder.folders)


def names_in_use(root: Path, named: Collection[str]) -> set[str]:
    """The names at the folder's top that its scripts there import, or that begin a path which the study names."""
    names = {path.partition("/")[0] for path in named}
    for script in root.glob("*.py"):
        with suppress(OSError):
            names |= imported(_start_of(script))
    return names


def _start_of(path: os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return file.read(file_kinds.START_BYTES)


def _is_mostly_source(entries: list[os.DirEntry[str]]) -> bool:
    """By a sample, in which a folder counts if its first few entries have any."""

    def is_source(entry: os.DirEntry[str]) -> bool:
        if not entry.is_dir(follow_symlinks=False):
            return file_kinds.is_source(entry.name)
        with os.scandir(entry) as inside:
            return any(file_kinds.is_source(each.name) for each in itertools.islice(inside, SAMPLE))

    return 2 * sum(map(is_source, entries[:SAMPLE])) >= SAMPLE


def _link_the_costliest(top: _Folder) -> None:
    """A folder's own folders go first, so that what a trial adds beside them is still its own."""
    excess = top.cost() - MAX_OTHER_ENTRIES
    data = [(each, inner) for each in top.walk() if each.has_code for inner in each.folders if not inner.has_code]
    for is_whole in False, True:
        for parent, folder in sorted(data, key=lambda pair: -pair[1].cost()):
            if excess <= 0:
                return
            excess -= folder.cost()
            if is_whole and not file_kinds.is_for_outputs(folder.path):
                parent.link_folders([folder])
            else:
                folder.link_folders(folder.folders)
                excess += folder.cost()


def _place_files(files: list[_File], travelling: Collection[str] | None, mentions: Mentions, layout: Layout) -> None:
    """Code first, then what a trial may write again, and otherwise the smallest."""
    may_pin = travelling is None
    layout.pinned += (file.path for file in files if file.is_code and may_pin)
    others = [file for file in files if not (file.is_code and may_pin)]
    saved = {
        file.path
        for file in others
        if file_kinds.may_be_saved_again(file.path) or os.fsencode(posixpath.basename(file.path)) in mentions.saved
    }
    others.sort(key=lambda file: (file.path not in saved, file.size, file.path))
    pinned, copied, models = MAX_PINNED_BYTES, MAX_COPIED_BYTES, MAX_MODEL_BYTES
    for count, file in enumerate(others):
        has_room = count < MAX_OTHER_ENTRIES
        if has_room and may_pin and file.may_pin and file.size <= pinned:
            layout.pinned.append(file.path)
            pinned -= file.size
        elif has_room and file.path in saved and file.size <= models:
            layout.copied.append(file.path)
            layout.large_copies += [file.path] if file.size > MAX_COPIED_BYTES else []
            models -= file.size
        elif has_room and file.size <= copied:
            layout.copied.append(file.path)
            copied -= file.size
        else:
            layout.linked.append(file.path)
