"""A study's folder as an archive that depends on its content and modes alone, and back."""

from __future__ import annotations

import gzip
import hashlib
import io
import os
import stat
import tarfile
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from tunery import host
from tunery.artifacts.ignore import IGNORE_FILE, IgnoreRules
from tunery.errors import InvalidArgumentError
from tunery.home import home

MAX_ENTRIES = 100_000
MAX_PATH_BYTES = 1024
MOST_NAMED = 10

_NEVER_PACKED = {".git", "__pycache__"}
_CHUNK = 1 << 20


def identity(path: str | os.PathLike[str]) -> str:
    """Equal in two processes when they see the very same folder; "" if `path` is not a folder."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{host.kernel_id()}:{status.st_dev}:{status.st_ino}" if stat.S_ISDIR(status.st_mode) else ""


class Listing(NamedTuple):
    names: list[str]
    """What is to be packed."""
    credentials: list[str]
    """What stays behind, though no ignore file lists it."""


def pack(folder: str | os.PathLike[str], out: BinaryIO, max_bytes: int) -> str:
    """Writes a gzip tar of what `list_folder` chooses, and returns the SHA-256 of what it wrote."""
    root = Path(folder).resolve()
    return pack_chosen(root, list_folder(root, max_bytes).names, {}, out)


def list_folder(root: Path, max_bytes: int, is_left_out: Callable[[str], bool] = lambda _: False) -> Listing:
    """What may travel: all but credentials, and what is ignored or left out. `root` is resolved.

    A link that stays inside the folder is kept, and one that leads nowhere is left out. One that leads outside is
    refused: following it would send files that nobody chose, and dropping it would break the trial far from the cause.
    """
    if not identity(root):
        raise _refusal(f"{root} is not a folder")
    credentials: list[str] = []
    members = _members(root, max_bytes, is_left_out, credentials)
    return Listing([member.name for member in members], sorted(name for name in credentials if not is_left_out(name)))


def about_credentials(names: Sequence[str]) -> list[str]:
    """The warning for those that stay behind."""
    advice = f"use `run.secrets`, or write `!NAME` in {IGNORE_FILE} to send and store one"
    return [f"these look like credentials, and stay behind: {_some(names)}; {advice}"] if names else []


def stored_mark(folder: Path) -> Path:
    """A file beside a folder that came from a stored archive. Its content has been chosen, so all of it is packed."""
    return folder.parent / f".{folder.name}.stored"


def pack_chosen(root: Path, names: Iterable[str], added: Mapping[str, bytes], out: BinaryIO) -> str:
    """Packs these paths alone, with files `added` that the folder does not have."""
    private = Path(os.path.realpath(home()))
    members = (_member(root / name, root, private) for name in sorted(names, key=lambda name: name.split("/")))
    return _write(root, filter(None, members), out, added)


def _write(root: Path, members: Iterable[tarfile.TarInfo], out: BinaryIO, added: Mapping[str, bytes]) -> str:
    hashed = _HashingWriter(out)
    with (
        gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=hashed, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive,
    ):
        for member in members:
            _add(archive, member, root / member.name)
        for name, content in added.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return hashed.digest.hexdigest()


def check_archive(file: BinaryIO, max_bytes: int) -> None:
    """Reads `file` from its start, and raises InvalidArgumentError where `unpack` would."""
    for _ in read_members(file, max_bytes):
        pass


def check_upload(file: BinaryIO, max_bytes: int) -> None:
    """As `check_archive`. One that another tool made is also refused if it holds a credential that is not asked for."""
    with tempfile.TemporaryDirectory() as scratch:
        unpack(file, root := Path(scratch, "folder"), max_bytes)
        rules, found = {root.parent: IgnoreRules()}, list[str]()
        for top, _, files in os.walk(root):
            rules[Path(top)] = inner = rules[Path(top).parent].inside(Path(top))
            names = (Path(top, each).relative_to(root).as_posix() for each in files)
            found += (name for name in names if inner.withholds(root, name))
    if found:
        advice = f"leave them out, or write `!NAME` in its {IGNORE_FILE} to send and store one"
        raise _refusal(f"the archive has files that look like credentials: {_some(sorted(found))}; {advice}")


def unpack(file: BinaryIO, target: Path, max_bytes: int) -> None:
    """Makes `target` appear whole or not at all. If it is there already, with content, that stays."""
    check_archive(file, max_bytes)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=target.parent) as scratch:
        staged = Path(scratch, "content")
        staged.mkdir()
        for archive, member in read_members(file, max_bytes):
            archive.extract(member, staged, filter=_as_unpacked)
        try:
            staged.rename(target)
        except OSError:
            if not target.is_dir():
                raise


def _as_unpacked(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """Files get the present time: zip, and so building a wheel, refuses one from 1970."""
    mode = None if member.issym() else _kept_mode(member.mode, member.isdir())
    return tarfile.data_filter(member, folder).replace(mtime=None, mode=mode, deep=False)  # type: ignore[arg-type]


def _kept_mode(mode: int, is_folder: bool) -> int:
    """Only its owner may write it. Whoever unpacks it must be able to read it, and to remove it."""
    return mode & 0o755 | (stat.S_IRWXU if is_folder else stat.S_IRUSR)


def _refusal(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(problem, "run.directory")


def _unreadable(path: object, error: OSError) -> InvalidArgumentError:
    return _refusal(f"cannot read {path}: {error.strerror}; make it readable, or name it in {IGNORE_FILE}")


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]).encode(errors="replace").decode() + more


def _amount(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def _walk(root: Path, credentials: list[str]) -> Iterator[tarfile.TarInfo]:
    """Adds to `credentials` those that it leaves out."""
    private = Path(os.path.realpath(home()))
    if (private_identity := identity(private)) == identity(root):
        raise _refusal(f"{root} is TUNERY_HOME, which holds the token and is never sent; use another folder")
    is_stored = stored_mark(root).exists()
    pending = [(root, IgnoreRules() if is_stored else IgnoreRules.above(root))]
    while pending:
        folder, outer = pending.pop()
        rules = outer if is_stored else outer.inside(folder)
        for path in folder.iterdir():
            is_folder = os.path.isdir(path)
            if path.name in _NEVER_PACKED or rules.ignores(path, is_folder):
                continue
            if is_folder and (identity(path) == private_identity or os.path.isfile(path / "pyvenv.cfg")):
                continue
            name = path.relative_to(root).as_posix()
            if not is_stored and os.path.isfile(path) and rules.withholds(root, name):
                credentials.append(name)
            elif member := _member(path, root, private):
                yield member
                if member.isdir():
                    pending.append((path, rules))


def _member(path: Path, root: Path, private: Path) -> tarfile.TarInfo | None:
    member = tarfile.TarInfo(path.relative_to(root).as_posix())
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        member.type, member.mode = tarfile.DIRTYPE, _kept_mode(status.st_mode, True)
    elif stat.S_ISREG(status.st_mode):
        member.size, member.mode = status.st_size, _kept_mode(status.st_mode, False)
    elif stat.S_ISLNK(status.st_mode) and (os.path.isfile(path) or os.path.isdir(path)):
        target = path.resolve()
        inside = target.is_relative_to(root)
        if target.is_relative_to(private) and not (inside and root.is_relative_to(private)):
            return None
        if not inside:
            advice = f"copy what it leads to into the folder, or name the link in {root / IGNORE_FILE}"
            raise _refusal(f"the link {member.name} leads outside the folder, to {target}; {advice}")
        member.type, member.linkname = tarfile.SYMTYPE, os.path.relpath(target, path.parent)
    else:
        return None
    if len(os.fsencode(member.name)) > MAX_PATH_BYTES:
        raise _refusal(f"the path {member.name[:80]}... is past the limit of {MAX_PATH_BYTES} bytes; shorten it")
    return member


def _members(
    root: Path, max_bytes: int, is_left_out: Callable[[str], bool], credentials: list[str]
) -> list[tarfile.TarInfo]:
    members = []
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    try:
        for member in _walk(root, credentials):
            if not member.isdir() and is_left_out(member.name):
                continue
            members.append(member)
            top, slash, _ = member.name.partition("/")
            sizes[top + slash] += member.size
            counts[top + slash] += 1
            if len(members) > MAX_ENTRIES:
                break
    except OSError as error:
        raise _unreadable(error.filename, error) from None
    advice = f"name what trials do not need in {root / IGNORE_FILE}"
    if len(members) > MAX_ENTRIES:
        fullest = counts.most_common(1)[0][0]
        raise _refusal(f"{root} has more than the limit of {MAX_ENTRIES:,} entries, most in {fullest}; {advice}")
    if sizes.total() > max_bytes:
        largest = ", ".join(f"{name} ({_amount(size)})" for name, size in sizes.most_common(5) if size)
        excess = f"{root} holds {_amount(sizes.total())}, past the limit of {_amount(max_bytes)}"
        raise _refusal(f"{excess}; the largest entries are {largest}; {advice}")
    return members


def _add(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if not member.isfile():
        archive.addfile(member)
        return
    try:
        file = path.open("rb")
    except OSError as error:
        raise _unreadable(path, error) from None
    with file:
        # It may have been saved again since it was listed.
        member.size = os.fstat(file.fileno()).st_size
        try:
            archive.addfile(member, file)
        except OSError as error:
            if error.errno is not None:
                raise
            raise _refusal(f"{path} shrank while it was read; try again, or name it in {IGNORE_FILE}") from None


class _HashingWriter(io.RawIOBase):
    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self.digest = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return self._out.write(data)


class _BoundedGzip(gzip.GzipFile):
    """tarfile reads an extended header in one piece, at whatever size it claims, before any member can be checked."""

    limit = 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _CHUNK or self.tell() > self.limit:
            raise tarfile.ReadError("it has oversized headers or padding")
        return super().read(size)


def read_members(file: BinaryIO, max_bytes: int) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """From the start of `file`. Raises InvalidArgumentError at the first that is not safe to unpack."""
    file.seek(0)
    total = 0
    is_folder: dict[PurePosixPath, bool] = {PurePosixPath(): True}
    try:
        with _BoundedGzip(fileobj=file, mode="rb") as zipped:
            zipped.limit = 2 * _CHUNK
            with tarfile.open(fileobj=zipped, mode="r:", encoding="utf-8") as archive:
                for count, member in enumerate(archive, 1):
                    _check_member(member, is_folder)
                    total += member.size
                    if total > max_bytes:
                        raise _refusal(f"the archive unpacks to more than the limit of {_amount(max_bytes)}")
                    if max(count, len(is_folder) - 1) > MAX_ENTRIES:
                        raise _refusal(f"the archive has more than the limit of {MAX_ENTRIES:,} entries")
                    zipped.limit += member.size + 4 * MAX_PATH_BYTES
                    yield archive, member
            # tarfile takes a damaged header for the end, and gzip checks its sum only after the last byte.
            while rest := zipped.read(_CHUNK):
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("it has a damaged header")
    except InvalidArgumentError:
        raise
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise _refusal(f"the archive is not a sound gzip tar ({error}); send it again") from None


def _check_member(member: tarfile.TarInfo, is_folder: dict[PurePosixPath, bool]) -> None:
    """Stricter than tarfile's data filter, so that it needs no disk: nothing lies under a link, or replaces one."""
    path, link = PurePosixPath(member.name), PurePosixPath(member.linkname)
    what = f"the archive's entry {member.name[:80]!r}"
    for name in map(os.fsencode, (member.name, member.linkname)):
        if b"\0" in name or len(name) > MAX_PATH_BYTES or max(map(len, name.split(b"/"))) > 255:
            raise _refusal(f"{what} has a path that is too long, or holds a NUL")
    if not (member.isfile() or member.isdir() or (member.issym() and member.linkname)) or member.size < 0:
        raise _refusal(f"{what} is not a file, a folder or a symbolic link")
    ups = link.parts.count("..")
    escapes = link.is_absolute() or ".." in link.parts[ups:] or ups >= len(path.parts)
    if path.is_absolute() or ".." in path.parts or (member.issym() and escapes):
        raise _refusal(f"{what} leads outside its folder")
    if not all(is_folder.setdefault(parent, True) for parent in path.parents):
        raise _refusal(f"{what} lies under a link or a file")
    if path in is_folder and not (is_folder[path] and member.isdir()):
        raise _refusal(f"{what} is there twice")
    is_folder[path] = member.isdir()
