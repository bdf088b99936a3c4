"""What a conversion gives, and the way back from its keys to those of the source."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.studyfile.yaml import Document, Keys, is_within


@dataclass(frozen=True)
class Origin:
    """A place in a source file."""

    document: Document
    keys: Keys = ()

    def inside(self, *keys: str | int) -> "Origin":
        return Origin(self.document, (*self.keys, *keys))

    def error(self, problem: str) -> InvalidArgumentError:
        return self.document.locate(InvalidArgumentError(problem, field_path(*self.keys)))


@dataclass
class Converted:
    study: dict[str, Any] = field(default_factory=dict)
    """In the form of a study file. It names each worker by its kind."""
    warnings: list[str] = field(default_factory=list)
    """What was substituted or dropped."""
    workers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """A `workers` section for config.yaml, with no secrets."""
    origins: dict[Keys, Origin] = field(default_factory=dict)
    """Where parts of `study` came from, by their keys there. An error inside a part is shown at its origin."""
    obstacle: InvalidArgumentError | None = None
    """Why the study lacks the `run` section that its source calls for. `tunery run` fails with it."""

    def locate(self, error: InvalidArgumentError, document: Document) -> InvalidArgumentError:
        """An error about a key of `study`, at the source's key. `document` is blamed for one of unknown origin."""
        if not error.field:
            return InvalidArgumentError(error.problem, place=error.place or document.name)
        problem = f"{error.problem} (in the converted study, `{error.field}`)"
        if found := [keys for keys in self.origins if is_within(error.field, field_path(*keys))]:
            return self.origins[max(found, key=len)].error(problem)
        return InvalidArgumentError(problem, place=document.name)


def name_by_place(document: Document, folder: str, tuner: str) -> str:
    """For a study whose file gives it no name. Most files have one of a few names, so the folder says more."""
    stem = os.path.splitext(os.path.basename(document.name))[0]
    name = "-".join(part for part in (os.path.basename(folder), stem) if part not in ("", "config"))
    return "".join(filter(str.isprintable, name))[-128:] or tuner


def literal(text: str) -> str:
    """The template that gives this text. Spaces go inside, since Jinja strips those before a tag."""
    return re.sub(r"(?<![ \t])[ \t]*\{+(?=[{%])", lambda found: f"{{% raw %}}{found[0]}{{% endraw %}}", text)
