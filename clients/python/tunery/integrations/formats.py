"""Other tuners' files, as studies.

A format is a subpackage named in `FORMATS`, with two functions:

- `recognises(data: Mapping) -> bool` says whether a file's top level is of that format. It is asked of every file
  that may be of it, study files too, so its module imports nothing heavy.
- `convert(document: Document, folder: str) -> Converted`. `folder` is the file's absolute folder, or "" for a dict.
  It raises InvalidArgumentError at the file's own key and line; see `Origin.error`.

The study is then read like any study file that stood in `folder`.
"""

import importlib
from collections.abc import Mapping

from tunery.integrations.converted import Converted, Origin
from tunery.studyfile.yaml import Document

__all__ = ["Converted", "Origin", "convert", "format_of"]

FORMATS = {
    "katib": "a Katib file",
    "kubeflow": "a Kubeflow OptimizationJob",
    "nni": "an NNI file",
    "wandb": "a W&B sweep",
}
"""Each subpackage, and what a message calls its files. A new format adds itself here."""
_WITH_PARAMETERS = ("wandb",)
"""Those that have a key `parameters` at the top, as a study file has."""


def format_of(data: object) -> str | None:
    """None for anything else, such as a study file."""
    if not isinstance(data, Mapping):
        return None
    names = _WITH_PARAMETERS if "parameters" in data else FORMATS
    return next((name for name in names if importlib.import_module(f"{__package__}.{name}").recognises(data)), None)


def convert(name: str, document: Document, folder: str) -> Converted:
    converted: Converted = importlib.import_module(f"{__package__}.{name}").convert(document, folder)
    return converted
