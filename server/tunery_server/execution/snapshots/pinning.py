"""Takes the snapshot of a `run` section's folder, or describes the one that a client has uploaded."""

import posixpath
import re
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from rich.filesize import decimal

from tunery.artifacts import archive
from tunery.artifacts.git import git_state, tracked_files
from tunery.artifacts.ignore import IGNORE_FILE
from tunery.errors import InvalidArgumentError
from tunery.v1.spec_pb2 import Code, Override, RunSpec, Snapshot
from tunery_server.execution.snapshots import data_script, file_kinds
from tunery_server.execution.snapshots.contents import Contents, changed_files, read_contents, read_stored
from tunery_server.execution.snapshots.survey import MAX_OTHER_ENTRIES, Layout, Wishes, names_in_use, survey
from tunery_server.execution.uploads import Directories
from tunery_server.studies.spec.run_section import is_pinned, specialised
from tunery_workers import RefusedError, Worker, WorkerError
from tunery_workers.interface import CodeLimit
from tunery_workers.launch import code_archive
from tunery_workers.local.working_folder import DATA_SCRIPT

MOST_NAMED = 5


def pin(
    run: RunSpec, old: RunSpec, workers: Mapping[str, Worker[Any]], directories: Directories, fetched: Collection[str]
) -> tuple[Snapshot | None, list[str]]:
    """The snapshot for `run`, if any of its workers runs one, and warnings.

    `old` is the section that it replaces. Outputs were `fetched` into those folders, which are not code.
    """
    users = {name: each for name, each in workers.items() if is_pinned(specialised(run, name), each.on_manager_host)}
    if not users:
        return None, []
    root = Path(run.directory or ".").resolve()
    named, warnings = named_paths(run, root), list[str]()
    with tempfile.TemporaryFile() as packed:
        if run.directory_digest:
            layout, digest = None, run.directory_digest
            directories.read(digest, packed)
        else:
            layout, digest = _pack(run, root, named, fetched, users, directories, packed, warnings)
        data = str(root) if layout else ""
        if (digest, data) == (old.snapshot.archive, old.snapshot.data_folder):
            return old.snapshot, warnings
        contents = read_contents(packed, named)
        if not run.directory_digest:
            directories.keep(packed)
    code = _given_code(run) if run.directory_digest else git_state(root)
    code.digest = contents.digest()
    snapshot = Snapshot(code=code, archive=digest, data_folder=data, summary=_summary(contents, layout))
    warnings += _about_layout(root, layout, snapshot) if layout else []
    if old.snapshot.archive and old.snapshot.code.digest != code.digest:
        changed = changed_files(read_stored(directories, old.snapshot.archive, named), contents)
        warnings += [f"the code has changed: {_some(changed)}"] if changed else []
    return snapshot, warnings


def _pack(
    run: RunSpec,
    root: Path,
    named: set[str],
    fetched: Collection[str],
    workers: Mapping[str, Worker[Any]],
    directories: Directories,
    out: BinaryIO,
    warnings: list[str],
) -> tuple[Layout | None, str]:
    """The layout, where some worker sees the folder, and the archive's digest. It adds to `warnings`."""
    config = _config_paths(root, run.config)
    imports = names_in_use(root, ()) if fetched else set()
    outputs = [path for path in fetched if not any(f"{each}/".startswith(f"{path}/") for each in named)]

    def is_output(path: str) -> bool:
        is_imported = file_kinds.is_program(path) and path.partition("/")[0] in imports
        return any(path.startswith(f"{each}/") for each in outputs) and not is_imported

    remote = {name: each for name, each in workers.items() if each.path_in_job(root) is None}
    travelling = None
    if remote:
        names, credentials = _what_travels(root, remote, directories, is_output)
        travelling = {*names, *config}.difference(credentials)
        warnings += archive.about_credentials(credentials)
    if travelling is not None and len(remote) == len(workers):
        return None, archive.pack_chosen(root, travelling, {}, out)
    programs = [path for path in named if file_kinds.is_program(path) and (root / path).is_file()]
    wishes = Wishes(
        named=named,
        required=[*config, *(path for path in programs if _is_real(root, path))],
        tracked=list(filter(file_kinds.is_source, tracked_files(root))),
        commands="\n".join(_texts(run)),
        shared=[path.rstrip("/") for path in run.shared],
        private=directories.private,
        travelling=travelling,
        is_output=is_output,
    )
    try:
        layout = survey(root, wishes)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {error.filename}: {error.strerror}", "run.directory") from None
    added = {DATA_SCRIPT: data_script.write(layout)}
    return layout, archive.pack_chosen(root, layout.pinned, added, out)


def check_no_credential(secret_files: Collection[Path], root: Path, names: Collection[str]) -> None:
    """Refuses a folder that would take one of the workers' own secrets along, whatever its name."""
    paths = {root / each for each in names}
    for path in (each for each in secret_files if each.resolve() in paths):
        advice = f"move it, or name it in {IGNORE_FILE}"
        raise RefusedError(f"{path} holds a credential, and would travel with each job; {advice}", "directory")


def _what_travels(
    root: Path, workers: Mapping[str, Worker[Any]], directories: Directories, is_output: Callable[[str], bool]
) -> archive.Listing:
    default = CodeLimit(directories.max_bytes, "raise the manager's `max_directory_size`, or write `in_place: true`")
    limit, name = min((each.code_limit() or default, name) for name, each in workers.items())
    try:
        with code_archive.refusing(root, limit.way_out):
            names, credentials = archive.list_folder(root, limit.size, is_output)
        check_no_credential(directories.secret_files, root, names)
    except WorkerError as error:
        raise InvalidArgumentError(f"worker `{name}`: {error}", "run.directory") from None
    return archive.Listing([each for each in names if root / each not in directories.private], credentials)


def _config_paths(root: Path, config: str) -> list[str]:
    """The config file is pinned even if it is ignored. Where a link leads to it, so is its real name."""
    real = (root / config).resolve()
    if not (config and real.is_relative_to(root) and real.is_file()):
        return []
    paths = posixpath.normpath(config), real.relative_to(root).as_posix()
    return [path for path in paths if _is_real(root, path)]


def _is_real(root: Path, path: str) -> bool:
    """Whether no link to a folder leads there."""
    return (root / path).parent == (root / path).parent.resolve()


def _texts(run: RunSpec) -> list[str]:
    sections: list[RunSpec | Override] = [run, *run.overrides.values()]
    return [text for each in sections for text in (*each.command, each.shell_command, *each.setup, *each.env.values())]


def named_paths(run: RunSpec, root: Path) -> set[str]:
    """Every word of its commands that could be a path in the folder."""
    words = {word for text in _texts(run) for word in (text, *re.split(r"""[\s=;&|<>()'"]+""", text))}
    words |= {f"{word.replace('.', '/')}.py" for word in words if re.fullmatch(r"[\w.]+", word)}  # For `python -m`.
    paths = {posixpath.normpath(word.removeprefix(f"{root}/")) for word in words if 0 < len(word) < 200}
    return {path for path in paths if not path.startswith(("/", "..")) and "\0" not in path}


def _given_code(run: RunSpec) -> Code:
    given = run.snapshot.code
    return Code(commit=given.commit, dirty=given.dirty) if re.fullmatch("[0-9a-f]{40,64}", given.commit) else Code()


def _summary(contents: Contents, layout: Layout | None) -> str:
    summary = f"{contents.files:,} file{'s' * (contents.files != 1)} ({decimal(contents.size)})"
    if layout and layout.linked:
        tops = sorted({re.sub(r"^((?:\.\./)*[^/]+/).*", r"\1", path) for path in layout.linked})
        summary += f"; trials read these where they are: {_some(tops)}"
    if layout and layout.large_copies:
        summary += f"; each gets a copy of {_some(layout.large_copies)}"
    return summary


def _about_layout(root: Path, layout: Layout, snapshot: Snapshot) -> list[str]:
    warnings = []
    if layout.is_home or layout.is_cut_short:
        why = "is a home folder" if layout.is_home else "has too many files to pin them all"
        tops = sorted(
            (path for path in layout.pinned if "/" not in path), key=lambda path: not file_kinds.is_program(path)
        )
        pinned = f"{_some(tops) or 'nothing'}, in all {snapshot.summary}"
        warnings.append(f"{_text(str(root))} {why}, so only part of it is pinned: {pinned}")
    if layout.unpinned_code:
        warnings.append(
            f"this code is ignored, so it is not pinned, and trials see each edit: {_some(layout.unpinned_code)}"
        )
    if layout.with_full_path:
        warnings.append(
            f"the study's folder is named by its full path in {_some(layout.with_full_path)}; "
            "what trials reach that way is not pinned, and what they write there they share"
        )
    if len(layout.linked) > 2 * MAX_OTHER_ENTRIES:
        warnings.append(
            f"each trial needs {len(layout.linked):,} links, which is slow; keep data in a folder that holds no code"
        )
    return warnings


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - MOST_NAMED:,} more" if len(paths) > MOST_NAMED else ""
    return _text(", ".join(paths[:MOST_NAMED])) + more


def _text(path: str) -> str:
    return path.encode(errors="replace").decode()
