"""Points a job at its pinned code, where its command names the study's folder by the full path."""

import os
from pathlib import Path

from tunery_server.execution.snapshots import file_kinds

_SIGNS_OF_A_PACKAGE = ("pyproject.toml", "setup.py", "setup.cfg")


def relative_programs(argv: tuple[str, ...], folder: str, snapshot: Path | None) -> tuple[str, ...]:
    """`folder` is the study's, as the job sees it. Only programs change, since other paths may be written to."""

    def relative(argument: str) -> str:
        path = argument.removeprefix(f"{folder}/")
        is_pinned = path != argument and file_kinds.is_program(path) and snapshot and os.path.isfile(snapshot / path)
        return f"./{path}" if is_pinned else argument

    return tuple(map(relative, argv)) if folder else argv


def may_import_from(folder: str, snapshot: Path | None, python_path: str) -> bool:
    """Whether Python may find the study's own packages in its folder, and not in the working folder."""
    if not (folder and snapshot):
        return False
    return folder in python_path or any(os.path.isfile(snapshot / name) for name in _SIGNS_OF_A_PACKAGE)
