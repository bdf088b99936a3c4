"""What a W&B sweep's agent gives a run, for a job with `run.wandb`: its config as files, and wandb's variables."""

import io
import json
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from tunery.errors import InvalidArgumentError
from tunery.integrations.wandb import AGENT_FOLDER as FOLDER
from tunery.integrations.wandb import JSON_CONFIG, PATHS_VARIABLE
from tunery_workers.launch.packaged import packaged_script

__all__ = ["FOLDER", "exports", "files"]

_CONNECTED_MODES = ("online", "run", "shared")
_NO_SERVER = "http://127.0.0.1:0"
"""Nothing can listen on port 0. It keeps even a program that runs without the hook from reaching W&B."""


def files(parameters: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, str]:
    """By their names in `FOLDER`. `env` is the study's own, as rendered for the trial."""
    config = _config(parameters, env.get(PATHS_VARIABLE, "{}"))
    return {
        "sitecustomize.py": packaged_script(__package__, "wandb_hook.py"),
        "config.yaml": _as_yaml({name: {"value": value} for name, value in config.items()}),
        JSON_CONFIG: json.dumps(config),
    }


def exports(env: Mapping[str, str]) -> list[str]:
    """Lines of sh. Only the study's own `env` takes wandb online, and no variable that the job inherits."""
    mode = env.get("WANDB_MODE", "").strip().lower()
    mode = mode if mode in _CONNECTED_MODES else "offline"
    defaults = {"WANDB_DIR": '"$TUNERY_OUTPUT_DIR"', "WANDB_ERROR_REPORTING": "false"}
    if mode == "offline":
        defaults["WANDB_BASE_URL"] = _NO_SERVER
    return [
        f"export WANDB_MODE={mode} TUNERY_WANDB_MODE={mode}",
        f'export WANDB_SWEEP_PARAM_PATH="$TUNERY_OUTPUT_DIR/{FOLDER}/config.yaml"',
        *(f"export {name}={value}" for name, value in defaults.items() if name not in env),
        # A manager that was started from inside a W&B run hands on that run's service and id.
        *(f"unset {name}" for name in ("WANDB_SERVICE", "WANDB_RUN_ID") if name not in env),
    ]


def _config(parameters: Mapping[str, Any], paths_text: str) -> dict[str, Any]:
    config: dict[str, Any] = {}
    try:
        paths = json.loads(paths_text)
        for name, value in sorted(parameters.items(), key=lambda item: paths.get(item[0], [item[0]])):
            *outer_keys, key = paths.get(name, [name])
            holder = config
            for outer in outer_keys:
                holder = holder.setdefault(outer, {})
            holder[key] = value
    except (ValueError, TypeError, AttributeError):
        problem = 'must be JSON that gives each nested parameter a place of its own, as in {"a.b": ["a", "b"]}'
        raise InvalidArgumentError(problem, f"run.env.{PATHS_VARIABLE}") from None
    return config


def _as_yaml(mapping: Mapping[str, Any]) -> str:
    """wandb reads YAML 1.1, to which JSON's `1e-05` is text, in the encoding of the job's locale."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version, yaml.allow_unicode = (1, 1), False
    yaml.dump({"wandb_version": 1, **mapping}, text)
    return text.getvalue()
