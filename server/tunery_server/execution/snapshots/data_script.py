"""The sh script in a snapshot that brings in what the snapshot leaves out. It runs in the working folder.

Its argument is the study's folder, as the job sees it. Its first line, a comment, says the same to Python.
"""

import itertools
import os
import posixpath
from collections.abc import Iterable, Iterator

from tunery_server.execution.snapshots.survey import Layout
from tunery_workers.launch.script import quote
from tunery_workers.local.working_folder import layout_line

PATHS_A_LINE = 500

# What has gone since the snapshot is left out. Through a dangling link, a trial would write in the study's folder.
_BRING = """\
set -e
from=$1
bring() {
    how=$1 to=$2 count=$(($# - 2)); shift 2
    for name; do [ ! -e "$from/$to$name" ] || [ -e "./$to$name" ] || set -- "$@" "$from/$to$name"; done
    shift $count
    [ $# = 0 ] || $how "$@" "./$to"
}"""


def write(layout: Layout) -> bytes:
    # It may run before the code is copied, so it makes every folder that it puts anything in.
    parents = {posixpath.dirname(path) for path in (*layout.copied, *layout.linked, *layout.unwatched)} - {""}
    folders = list({*layout.folders, *parents})
    lines = [layout_line(folders, layout.copied, layout.linked, layout.unwatched), _BRING]
    lines += (quote("mkdir", "-p", "--", *batch) for batch in _batches(folders))
    for how, paths in ("cp", layout.copied), ("ln -s", layout.linked + layout.unwatched):
        for folder, group in itertools.groupby(sorted(map(posixpath.split, paths)), lambda pair: pair[0]):
            names = _batches(name for _, name in group)
            lines += (quote("bring", how, posixpath.join(folder, ""), *batch) for batch in names)
    return os.fsencode("\n".join(lines) + "\n")


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(paths)
    return (ordered[start : start + PATHS_A_LINE] for start in range(0, len(ordered), PATHS_A_LINE))
