"""Reads an output folder together with what its program has written in a working folder that is not closed yet."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tunery_workers.local import working_folder
from tunery_workers.reading import Content, Entry, Kind, OutputReader
from tunery_workers.reading.reader import MAX_ENTRIES


class WithWorkingFolder(OutputReader):
    def __init__(self, outputs: OutputReader, work: OutputReader, inner: str) -> None:
        """`work` reads the working folder's root, which it lists at once."""
        self._outputs, self._work = outputs, work
        self._written = _written(list(itertools.islice(work.entries(), MAX_ENTRIES)), inner)

    def entries(self) -> Iterator[Entry]:
        for entry in self._outputs.entries():
            if entry.kind is not Kind.FOLDER:
                self._written.pop(entry.path, None)
            yield entry
        self.aliases = self._outputs.aliases
        yield from (replace(entry, path=path) for path, entry in self._written.items())

    def read(self, files: Sequence[Entry]) -> Iterator[Content]:
        for is_written, group in itertools.groupby(files, lambda each: each.path in self._written):
            if is_written:
                yield from self._work.read([self._written[each.path] for each in group])
            else:
                yield from self._outputs.read(list(group))


def _written(listed: Sequence[Entry], inner: str) -> dict[str, Entry]:
    """By the path that closing the folder would give it. A file's date tells whether it is the program's."""
    dates = {entry.path: entry.modified for entry in listed}
    marks = [dates.get(name) for name in (working_folder.OLD, working_folder.HIGH)]
    if working_folder.READY not in dates:
        return {}
    files = (entry for entry in listed if entry.kind is Kind.FILE and entry.path.startswith(f"{inner}/"))
    own = (entry for entry in files if entry.modified not in marks and "/__pycache__/" not in entry.path)
    return {entry.path.removeprefix(f"{inner}/"): entry for entry in own}
