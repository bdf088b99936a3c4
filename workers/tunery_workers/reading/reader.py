"""What `Worker.open_outputs` gives. A reader tells what is there; the manager decides what may leave."""

import enum
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_ENTRIES = 200_000
"""The manager refuses a folder with more."""
BOOKKEEPING = ".tunery-"
"""How the names begin of what tunery itself keeps in an output folder."""


class Kind(enum.StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    OTHER = "other"

    @classmethod
    def of(cls, mode: int) -> "Kind":
        kinds = {stat.S_IFREG: cls.FILE, stat.S_IFDIR: cls.FOLDER, stat.S_IFLNK: cls.LINK}
        return kinds.get(stat.S_IFMT(mode), cls.OTHER)


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    path: str
    """From the output folder, with `/` between names."""
    kind: Kind
    size: int = 0
    executable: bool = False
    readers: int = 0o044
    """The bits of its mode that let its group and others read it."""
    modified: int = 0
    """In seconds since the epoch."""
    target: str = ""
    """A link's text."""
    inode: str = ""
    names: int = 1
    """How many hard links the inode has, here or anywhere."""
    is_readable: bool = True


class Content(NamedTuple):
    size: int
    """Now, which for a running trial may differ from the entry's."""
    pieces: Iterable[bytes]
    """A few MiB each at most. Fewer bytes than `size` fail the transfer."""


class OutputReader(ABC):
    """One thread uses it. Its methods raise `WorkerError`, and follow no link, not even one that has just appeared."""

    aliases: Sequence[str] = ()
    """Absolute paths by which a job may have known the folder, besides `output_dir_on`'s."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """All that is in the folder, at any depth and in any order."""

    @abstractmethod
    def read(self, files: Sequence[Entry]) -> Iterator[Content]:
        """Of each file in turn. The caller takes all of one's pieces before it asks for the next."""
