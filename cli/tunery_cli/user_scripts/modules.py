"""A Python script, and those of the user's modules that it imports. They are parsed, and never imported or run."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

MAX_MODULES = 200


def parsed_modules(script: Path, folder: Path) -> Iterator[tuple[Path, ast.Module]]:
    """The script first. Imports are sought beside it and in `folder`. A file that cannot be parsed is left out."""
    files = [script]
    for file in files:
        try:
            if not file.is_file():
                continue
            tree = ast.parse(file.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        yield file, tree
        for node in ast.walk(tree):
            for module in _imported(node, file, [script.parent, folder]):
                if module not in files and len(files) < MAX_MODULES:
                    files.append(module)


def module_files(name: str, folder: Path, *, in_package: str = "__init__.py") -> list[Path]:
    path = folder.joinpath(*name.split("."))
    return [file for file in (path.parent / f"{path.name}.py", path / in_package) if os.path.isfile(file)]


def _imported(node: ast.AST, file: Path, folders: list[Path]) -> Iterator[Path]:
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        folders = list(file.parents[node.level - 1 : node.level]) if node.level else folders
    for name in filter(None, names):
        for folder in folders:
            yield from module_files(name, folder)
