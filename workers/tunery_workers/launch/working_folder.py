"""The commands that open and close a working folder on a host with no Python, by `working_folder.sh`."""

import posixpath
from pathlib import Path
from typing import Literal

from tunery_workers.interface import WorkingFolder
from tunery_workers.launch.packaged import packaged_script

SCRIPT = Path(__file__).with_suffix(".sh")


def command(mode: Literal["open", "close", "run"], folder: WorkingFolder) -> tuple[str, ...]:
    """It starts in the snapshot. `run` goes before a program, and does both around it."""
    common = f"{posixpath.dirname(folder.outputs)}/shared" if folder.root else ""
    places: tuple[str, ...] = (folder.root, folder.inner, folder.outputs, folder.data, common)
    places += tuple(map("\n".join, (folder.shared, folder.omitted, folder.superseded)))
    return "/bin/sh", "-c", packaged_script(__package__, SCRIPT.name), "tunery", mode, folder.mark, *places
