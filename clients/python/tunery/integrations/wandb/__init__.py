"""The sweep files of Weights & Biases."""

from collections.abc import Mapping
from typing import Any

from tunery.integrations.converted import Converted
from tunery.studyfile.yaml import Document

AGENT_FOLDER, JSON_CONFIG = ".tunery-wandb", "config.json"
"""A job with `run.wandb` writes its config to this file, in this folder of its outputs."""
PATHS_VARIABLE = "SWEEP_PARAMETER_PATHS"
"""In `run.env`: as JSON, the keys in `wandb.config` of each parameter that is nested or renamed."""

_SWEEP_KEYS = {"method", "program", "metric", "command", "early_terminate", "run_cap"}
_STUDY_KEYS = {"objective", "objectives", "algorithm", "early_stopping", "budget", "run"}


def recognises(data: Mapping[str, Any]) -> bool:
    """A sweep and a study both have `parameters`, and either may have a slip, so the signs of each are counted."""
    parameters = data.get("parameters")
    entries = parameters.values() if isinstance(parameters, Mapping) else ()
    keys = {key for entry in entries if isinstance(entry, Mapping) for key in entry}
    of_sweep = len(_SWEEP_KEYS & set(data)) + bool(keys & {"distribution", "value", "parameters"})
    of_study = len(_STUDY_KEYS & set(data)) + 2 * ("type" in keys)
    if "parameters" not in data:
        return of_sweep >= 2 and not of_study
    return of_sweep > of_study + ("objective" in data)


def convert(document: Document, folder: str) -> Converted:
    from tunery.integrations.wandb import sweep

    return sweep.convert(document, folder)
