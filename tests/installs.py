"""Fills a new virtual environment with no download, and with nothing but what tunery declares."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.rig import ROOT


def lend_dependencies(venv, extras):
    """Links this environment's compiled copies into `venv`, where pip then finds them installed."""
    (packages,) = Path(venv).glob("lib/python*/site-packages")
    for distribution in _needed(Requirement(f"tunery[{extras}]")):
        source, files = Path(distribution.locate_file("")), distribution.files
        wholes = {file.parent for file in files if file.name in ("__init__.py", "METADATA")}
        # A namespace such as `google` is not linked whole, since it also holds what was not asked for.
        tops = {next((each for each in reversed(file.parents) if each in wholes), file) for file in files}
        for top in tops:
            if top.parts[0] != ".." and not (link := packages / top).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source / top)


def _needed(tunery):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    own = {"": project["dependencies"], **project["optional-dependencies"]}
    wanted, seen, found = [tunery], set(), {}
    while wanted:
        requirement = wanted.pop()
        if (name := canonicalize_name(requirement.name)) != "tunery":
            found[name] = found.get(name) or metadata.distribution(name)
            # Otherwise pip would upgrade it, through the link.
            assert requirement.specifier.contains(found[name].version, prereleases=True), f"install {requirement}"
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, own[extra] if name == "tunery" else found[name].requires or ())
                wanted += [each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})]
    return found.values()
