"""All that is remembered of a run's output between two reads, and its stored form.

It is stored with each piece of log, so that any manager can carry on. Classes may be renamed, and a field may be
added with a default. Any other change, also of a field's name, needs a migration of the column `runs.reader_state`.
"""

import functools
import json
from dataclasses import dataclass, field
from typing import Self

import pydantic

from tunery_server.collectors.files.reader import FilesState, StoredBytes
from tunery_server.collectors.text import TextState

FilePositions = dict[str, tuple[int, int, int, int]]
"""By file: its size and time of change, how much of it has been read, and a checksum of the ends of that."""


@pydantic.with_config(pydantic.ConfigDict(ser_json_inf_nan="constants"))
@dataclass(slots=True)
class ReaderState:
    log: TextState = field(default_factory=TextState)
    evaluation: TextState = field(default_factory=TextState)
    files: FilesState = field(default_factory=FilesState)
    marks: FilePositions | None = None
    """None unless the manager reads the run's files itself."""
    held: StoredBytes = b""
    """The end of the log, where that may be the start of one of the relay's lines."""
    provisional: set[str] = field(default_factory=set)
    """The objectives that were evaluated during the training, and not yet after it."""
    unused: set[str] = field(default_factory=set)
    """The links to shared data that its latest job did not follow."""
    changed: str = ""
    """What changed in the shared data while it ran."""
    is_rewritten: bool = False
    """Whether that is a file which was there before."""

    @classmethod
    def load(cls, stored: str) -> Self:
        return _stored_form().validate_python(json.loads(stored or "{}"))  # type: ignore[return-value]

    def dump(self) -> str:
        return _stored_form().dump_json(self, exclude_defaults=True).decode()


@functools.cache
def _stored_form() -> pydantic.TypeAdapter[ReaderState]:
    """It is slow to build, and most commands read no log."""
    return pydantic.TypeAdapter(ReaderState)
