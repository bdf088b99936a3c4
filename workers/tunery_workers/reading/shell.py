"""Reads a folder through a POSIX sh where it is, with find, stat, readlink and tar: GNU's, BusyBox's or BSD's."""

import itertools
import os
import posixpath
import shlex
import stat
import tarfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence

from tunery.artifacts.chunk_reader import as_file, take
from tunery_workers.errors import WorkerError
from tunery_workers.reading.errors import NoFolderError, changed, replaced_by_link
from tunery_workers.reading.reader import BOOKKEEPING, Content, Entry, Kind, OutputReader

FILES_A_COMMAND = 200
LARGE = 16 << 20

# GNU tar would read a backslash in a name as an escape, and macOS's would add a `._` file for each.
_SET_UP = 'export LC_ALL=C TAR_OPTIONS=--no-unquote COPYFILE_DISABLE=1 PATH="$PATH:/usr/bin:/bin"; unset CDPATH\n'
_LOCATE = """\
for tool in find readlink stat tar; do command -v $tool >/dev/null || {{ echo "it needs $tool" >&2; exit 1; }}; done
if [ -h {study} ] || [ -h {folder} ]; then printf link
elif [ ! -d {folder} ]; then printf missing
else cd -P {study} && printf %s "${{PWD%/}}"/{name}; fi"""
_FIND = f"find . -name '{BOOKKEEPING}*' -prune -o"
_NOTES = f"""links='for each; do printf "%s\\0" "$each"; readlink "$each"; printf "\\0"; done'
locked='for each; do [ -r "$each" ] || printf "%s\\0\\0" "$each"; done'
{_FIND} -type l -exec sh -c "$links" sh {{}} + -o -exec sh -c "$locked" sh {{}} + 2>/dev/null; :"""
# A path may hold anything but NUL and `//`.
_STATS = f"""if stat -c %f . >/dev/null 2>&1; then set -- -c '//%f %s %Y %h %d:%i %n'
else set -- -f '//%Xp %z %m %l %d:%i %N'; fi
{_FIND} -exec stat "$@" {{}} +"""


class ShellReader(OutputReader):
    """The shell outlives each command, since a platform may drop the last output of a process that ends."""

    def __init__(self, send: Callable[[bytes], None], receive: Callable[[], bytes], folder: str) -> None:
        """`send` writes to a new sh. `receive` waits for some of its output, and returns none once it has ended."""
        self._send, self._receive, self._held = send, receive, b""
        send(_SET_UP.encode())
        study, name = map(shlex.quote, posixpath.split(folder))
        self._top = os.fsdecode(b"".join(self._run(_LOCATE.format(study=study, folder=shlex.quote(folder), name=name))))
        if self._top in ("link", "missing"):
            raise replaced_by_link() if self._top == "link" else NoFolderError()
        self.aliases = (folder, self._top)

    def entries(self) -> Iterator[Entry]:
        fields = (os.fsdecode(each) for each in _split(self._run(_enter(self._top) + _NOTES), b"\0"))
        # For a link its text, and nothing for what cannot be read.
        notes = {path: text.removesuffix("\n") for path, text in zip(fields, fields, strict=False)}
        output = self._run(_enter(self._top) + _STATS, harmless=(b"No such file", b"Permission denied"))
        for record in _split(itertools.chain([b"\n"], output, [b"//"]), b"\n//"):
            if record and (parts := os.fsdecode(record).split(" ", 5))[5] != ".":
                mode, size, modified, names, inode, path = parts
                yield Entry(
                    path=path.removeprefix("./"),
                    kind=Kind.of(int(mode, 16)),
                    size=int(size),
                    executable=bool(int(mode, 16) & stat.S_IXUSR),
                    readers=int(mode, 16) & 0o044,
                    modified=int(modified),
                    target=notes.get(path, ""),
                    inode=inode,
                    names=int(names),
                    is_readable=notes.get(path) != "",
                )

    def read(self, files: Sequence[Entry]) -> Iterator[Content]:
        for start in range(0, len(files), FILES_A_COMMAND):
            batch = files[start : start + FILES_A_COMMAND]
            # A log that grows is sent as long as it was at first.
            output = self._run(_tar_commands(self._top, batch), harmless=(b"file changed as we read it",))
            with tarfile.open(fileobj=as_file(output), mode="r|", ignore_zeros=True, bufsize=1 << 16) as archives:
                for entry in batch:
                    member = archives.next()
                    name = member and member.name.removeprefix("./")
                    if not (member and member.isreg() and name == posixpath.basename(entry.path)):
                        raise changed(entry.path)
                    file = archives.extractfile(member)
                    assert file
                    yield Content(member.size, _checked(take(file, member.size), entry.path))
                # Only its end tells whether tar made up for a file that shrank.
                for _ in output:
                    pass

    def _run(self, script: str, harmless: Sequence[bytes] = ()) -> Iterator[bytes]:
        """Its output, which must be taken to the end. It may fail if all that it complains of is `harmless`."""
        mark = uuid.uuid4().hex
        report = f'printf "{mark}%s\\n%s{mark}" $? "$said"'
        self._send(os.fsencode(f"printf {mark}; {{ said=$({{\n{script}\n}} </dev/null 2>&1 >&3); }} 3>&1; {report}\n"))
        for _ in self._up_to(mark.encode()):  # What a login's start-up files printed, or something that they started.
            pass
        yield from self._up_to(mark.encode())
        code, *lines = b"".join(self._up_to(mark.encode())).splitlines()
        problems = [line for line in lines if not any(each in line for each in harmless)]
        if code != b"0" and (problems or not lines):
            reason = problems[0] if problems else b"exit code " + code
            raise WorkerError(f"cannot read its output folder: {reason.decode(errors='replace')}")

    def _up_to(self, mark: bytes) -> Iterator[bytes]:
        while mark not in self._held:
            piece, self._held = self._held[: -len(mark)], self._held[-len(mark) :]
            yield piece
            if not (data := self._receive()):
                raise WorkerError("the connection was cut off")
            self._held += data
        piece, _, self._held = self._held.partition(mark)
        yield piece


def _enter(folder: str) -> str:
    """Only if no link leads there."""
    quoted = shlex.quote(folder)
    return (
        f'cd -P {quoted} && [ "$PWD" = {quoted} ] || {{ echo "a folder has been replaced; try again" >&2; exit 1; }}\n'
    )


def _tar_commands(top: str, files: Sequence[Entry]) -> str:
    """One tar for each folder, since tar follows the links on the way to a file, though not the last."""

    def archive_key(entry: Entry) -> tuple[str, int, str]:
        # In one archive, a file's second name would come with no content. A large one would make the check stale.
        is_alone = entry.names > 1 or entry.size > LARGE
        return posixpath.dirname(entry.path), max(entry.names, 1), entry.path if is_alone else ""

    steps = []
    for (folder, links, _), group in itertools.groupby(files, archive_key):
        names = shlex.join(f"./{posixpath.basename(each.path)}" for each in group)
        is_unlinked = f'[ -z "$(find {names} -prune -links +{links})" ]'
        steps += [
            _enter(f"{top}/{folder}" if folder else top),
            f'{is_unlinked} || {{ echo "a file has been replaced; try again" >&2; exit 1; }}',
            f"tar -cf - {names} || code=$?",
        ]
    return "\n".join(["code=0", *steps, "exit $code"])


def _checked(pieces: Iterable[bytes], path: str) -> Iterator[bytes]:
    try:
        yield from pieces
    except tarfile.TarError:
        raise changed(path) from None


def _split(pieces: Iterable[bytes], separator: bytes) -> Iterator[bytes]:
    """What comes before each separator."""
    rest = b""
    for piece in pieces:
        *records, rest = (rest + piece).split(separator)
        yield from records
