"""Looks for what has changed, during a run, in the data that all trials share."""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tunery_server.execution.snapshots import file_kinds

SHORTEST_SEARCH, LONGEST_SEARCH = 0.01, 60.0
FIRST_SEARCH = 0.5
"""The least for a study's first trial. What a program does to its data, it most likely does each time."""
SHARE_OF_RUN = 0.05
"""How long the search may take, beside the run itself."""


@dataclass(frozen=True)
class Change:
    path: str
    is_rewritten: bool
    """A file has other content now, or a model was saved. Otherwise a folder gained or lost a file, such as a cache."""


def search_seconds(run_seconds: float, *, is_first: bool) -> float:
    return min(max(FIRST_SEARCH if is_first else SHORTEST_SEARCH, SHARE_OF_RUN * run_seconds), LONGEST_SEARCH)


def find_change(
    root: Path, links: Iterable[str], since: float, seconds: float, exempt: Collection[Path]
) -> Change | None:
    """Breadth first, for as many `seconds` as it has. It prefers a rewritten file to any other change."""
    # By this thread's own clock, so that a busy machine makes it slower but no less thorough. The second is for NFS.
    deadlines = time.thread_time() + seconds, time.monotonic() + max(2 * seconds, 1)
    skipped = set(map(os.path.normpath, exempt))
    found, folders = None, deque[tuple[str, bool]]()

    def has_time() -> bool:
        return time.thread_time() < deadlines[0] and time.monotonic() < deadlines[1]

    def look_at(path: str, status: os.stat_result, is_new_there: bool) -> bool:
        """True for a file that has been rewritten."""
        nonlocal found
        # Both times, since data may be dated in the future, and a backup tool may touch only the inode.
        has_changed, is_folder = min(status.st_mtime, status.st_ctime) >= since, stat.S_ISDIR(status.st_mode)
        if not (has_changed or is_folder) or path in skipped or path.endswith("/__pycache__"):
            return False
        if is_folder:
            folders.append((path, has_changed))
        # In a folder that has changed, a file may be a new cache. A model is no cache.
        may_be_harmless = is_new_there and not file_kinds.may_be_saved_again(os.path.basename(path))
        is_rewritten = not (is_folder or may_be_harmless or file_kinds.is_log(path))
        if has_changed and (is_rewritten or not found or os.path.relpath(path, root).startswith(f"{found.path}/")):
            found = Change(os.path.relpath(path, root), is_rewritten)
        return is_rewritten

    for link in links:
        with suppress(OSError):
            if look_at(path := os.path.normpath(root / link), os.stat(path), is_new_there=False):
                return found
    while folders and has_time():
        folder, has_changed = folders.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for count, entry in enumerate(entries):
                if count % 256 == 255 and not has_time():
                    return found
                try:
                    if look_at(entry.path, entry.stat(follow_symlinks=False), has_changed):
                        return found
                except FileNotFoundError:
                    continue
    return found
