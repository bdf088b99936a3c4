"""Finds the source files of the user's own modules, which no worker has installed."""

import ast
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType


def own_sources(modules: Iterable[str]) -> dict[str, Path]:
    """By their paths on import: the files of those of these modules that are not installed, and of what they import."""
    found: dict[str, Path] = {}
    seen = {"", "__main__", "tunery", *sys.stdlib_module_names}
    pending = list(modules)
    while pending:
        if (package := pending.pop().partition(".")[0]) not in seen:
            seen.add(package)
            sources = _sources(package)
            found |= sources
            pending += [name for path in sources.values() for name in _imports(path)]
    return found


def import_root(name: str, path: Path) -> Path:
    """The folder on `sys.path` that one of `own_sources` is from."""
    return path.absolute().parents[len(Path(name).parts) - 1].resolve()


def is_unfindable(module: ModuleType) -> bool:
    """Whether it is one of the user's that a new process would not find by its name, as when it was loaded by path."""
    file = getattr(module, "__file__", None)
    if not (isinstance(file, str) and file.endswith(".py")) or _is_installed(Path(file)):
        return False
    spec, parts = None, module.__name__.split(".")
    for count in range(1, len(parts) + 1):
        folders = list(spec.submodule_search_locations or ()) if spec else None
        found = (finder.find_spec(".".join(parts[:count]), folders) for finder in sys.meta_path)
        if (spec := next(filter(None, found), None)) is None:
            return True
    return not (spec and spec.origin and Path(spec.origin).resolve() == Path(file).resolve())


def _sources(package: str) -> dict[str, Path]:
    """Of a top-level module or package. None if it is installed, or has compiled parts and so must be."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):  # It was made at run time.
        return {}
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        is_own = spec.origin and spec.origin.endswith(".py") and not _is_installed(Path(spec.origin))
        return {f"{package}.py": Path(spec.origin)} if spec.origin and is_own else {}
    folders = [Path(each) for each in spec.submodule_search_locations if not _is_installed(Path(each))]
    files = {f"{package}/{path.relative_to(folder)}": path for folder in folders for path in _importable(folder)}
    return files if all(name.endswith(".py") for name in files) else {}


def _importable(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() and os.access(folder, os.R_OK | os.X_OK) else ():
        if path.name.endswith((".py", *importlib.machinery.EXTENSION_SUFFIXES)) and path.is_file():
            yield path
        elif path.name.isidentifier() and not (path.is_symlink() or os.path.exists(path / "pyvenv.cfg")):
            yield from _importable(path)


def _is_installed(path: Path) -> bool:
    folders = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return any(map(path.is_relative_to, folders)) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _imports(path: Path) -> Iterator[str]:
    """Also those inside functions. A relative import stays within a package, all of which is sent."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError):  # Python says so itself, if the file is ever imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
