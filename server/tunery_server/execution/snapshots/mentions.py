"""The paths that a project's source code mentions. Only its text is read, so these are hints. Pure."""

import re
from dataclasses import dataclass, field

_GOES_UP = re.compile(rb"""\.\./|["']\.\.["']|\.parents?\b|dirname|pardir""")
_PATH_PIECE = re.compile(rb"""["'/]([\w-][\w.-]*)(?=["'/\s]|$)""")
_SAVED = re.compile(rb"""(?:save|dump|export)\w*\([^\n]*?["'/]([\w.-]+)["']""")
_IMPORTED = re.compile(rb"(?m)^[ \t]*(?:import|from)[ \t]+(\w+)")


@dataclass
class Mentions:
    folder: bytes
    """The study's folder."""
    goes_up: bool = False
    """Whether anything may be looked for above the folder."""
    names: set[bytes] = field(default_factory=set)
    """What could be a part of a path."""
    saved: set[bytes] = field(default_factory=set)
    """The names of files in calls such as `save_model`."""
    with_full_path: list[str] = field(default_factory=list)
    """The files that have the folder's full path in them."""

    def read(self, path: str, text: bytes) -> None:
        self.goes_up = self.goes_up or bool(_GOES_UP.search(text))
        self.names.update(_PATH_PIECE.findall(text))
        self.saved.update(_SAVED.findall(text))
        if path and self.folder + b"/" in text:
            self.with_full_path.append(path)


def imported(text: bytes) -> set[str]:
    return set(map(bytes.decode, _IMPORTED.findall(text)))
