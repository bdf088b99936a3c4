"""Tells from a file's name, and little else, what part it plays in a project. Pure."""

import json
import re
from contextlib import suppress
from pathlib import PurePosixPath

from tunery.artifacts.credential_files import PROGRAM_SUFFIXES

START_BYTES = 1 << 18

_SETTINGS = r"ya?ml|toml|cfg|ini|gin|jsonnet|libsonnet"
_PROGRAM = re.compile(rf"\.({PROGRAM_SUFFIXES})$", re.IGNORECASE)
_SOURCE = re.compile(rf"\.({PROGRAM_SUFFIXES}|{_SETTINGS})$", re.IGNORECASE)
_LOG = re.compile(r"\.(log|out|err)$")
_NOTE = re.compile(r"\.(md|ipynb)$|(^|/)(\.(git|tunery)ignore|\.DS_Store)$|\.sw[op]$|~$")
_SAVED_OUTPUT = re.compile(
    r"((std)?(out|err)|output|log)[-_]?\d*(\.txt)?|(summary|compare|comparison|best|trials)\.(txt|json|csv)|[^/]*\.html"
)
"""What users redirect a command to, at the top of the folder."""
_WORD = r"(?<![a-z])({})s?(?![a-z])"
_MODEL_FORMAT = re.compile(r"\.(pth?|ckpt|safetensors|keras|ubj|cbm|joblib|onnx)$")
_DATA_FORMAT = re.compile(r"\.(parquet|csv|tsv|jsonl|arrow|feather|tfrecords?|tar|t?gz|zip|mdb|txt|png|jpe?g)$")
_MODEL_WORD = re.compile(_WORD.format("check_?point|ckpt|model|weight|best|last|booster|xgb|lgbm?"))
_INPUT_WORD = re.compile(_WORD.format("data|dataset|train|val|valid|test|pretrained|feature|embedding|cache"))
_OUTPUT_WORD = re.compile(_WORD.format("check_?point|ckpt|model|weight|out|output|result|log|run|sample|wandb|mlrun"))
_ONE_RUNS_FOLDER = re.compile(r"(^|/)(version_\d+|[^/]*\d{4}-?\d\d-?\d\d[^/]*)/")
_STUDY_KEYS = [
    {"parameters", "run", "objective"},
    {"parameters", "run", "objectives"},
    {"parameters", "method", "program"},
    {"parameters", "method", "command"},
]
"""Those of a study file, and of a W&B sweep."""


def is_program(path: str) -> bool:
    return bool(_PROGRAM.search(path))


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_log(path: str) -> bool:
    return bool(_LOG.search(path))


def may_be_saved_again(path: str) -> bool:
    """Whether it looks like a model that an earlier run left, at a path that the next would use too."""
    path = path.lower()
    if _ONE_RUNS_FOLDER.search(path) or _DATA_FORMAT.search(path):
        return False
    looks_saved = _MODEL_FORMAT.search(path) or _MODEL_WORD.search(path)
    return bool(_MODEL_WORD.search(PurePosixPath(path).name) or (looks_saved and not _INPUT_WORD.search(path)))


def is_for_outputs(folder: str) -> bool:
    return bool(_OUTPUT_WORD.search(PurePosixPath(folder).name.lower())) and not _INPUT_WORD.search(folder.lower())


def is_incidental(path: str, start: bytes) -> bool:
    """Whether it is a log, a note, a command's saved output or a study file. These come and go, and change no result.

    `start` is its first `START_BYTES`.
    """
    if _SAVED_OUTPUT.fullmatch(path):
        return True
    if path.lower().endswith((".yaml", ".yml", ".json")):
        keys = _top_keys(start)
        return any(keys >= each for each in _STUDY_KEYS)
    return is_log(path) or bool(_NOTE.search(path))


def _top_keys(content: bytes) -> set[str]:
    if b"parameters" not in content:
        return set()
    with suppress(ValueError, TypeError, RecursionError):
        return set(json.loads(content))
    return set(re.findall(r"(?m)^(\w+) *:", content.decode("utf-8-sig", errors="replace")))
