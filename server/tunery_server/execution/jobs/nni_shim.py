"""NNI's calls for a trial. tunery gives this file to a job as the package `nni`, so it is plain Python 3.6."""

import glob
import json
import os
import shutil
import sys
from typing import Any

_state = {"parameters": None, "step": 0, "ended": False}  # type: Any


def get_next_parameter() -> Any:
    """NNI_PARAMETER_PATHS gives the keys of each parameter that is nested or renamed, or null to hide it."""
    paths, top = json.loads(os.environ.get("NNI_PARAMETER_PATHS", "{}")), {"": {}}  # type: Any, Any
    for name, value in json.loads(os.environ.get("TUNERY_PARAMETERS", "{}")).items():
        path = paths.get(name, [name])
        if path is not None:
            holder, keys = top, ["", *path]
            for key in keys[:-1]:
                holder = holder.setdefault(key, {})
            holder[keys[-1]] = value
    if os.environ.get("NNI_CHECKPOINT_DIRECTORY"):
        top[""].update(_checkpoints(os.environ["NNI_CHECKPOINT_DIRECTORY"]))
    _state["parameters"] = top[""]
    return top[""]


def _checkpoints(folder: str) -> Any:
    start, own = os.path.join(folder, "checkpoint-"), os.environ.get("TUNERY_TRIAL", "0")
    load, save = start + os.environ.get("TUNERY_PARENT", own), start + own
    # The copy of the parent's outputs also holds what the parent loaded.
    for stale in set(glob.glob(glob.escape(start) + "[0-9]*")) - {load, save}:
        shutil.rmtree(stale, ignore_errors=True)
    return {"load_checkpoint_dir": load, "save_checkpoint_dir": save}


get_next_parameters = get_next_parameter


def get_current_parameter(tag: Any = None) -> Any:
    parameters = _state["parameters"]
    return parameters if parameters is None or tag is None else parameters[tag]


def get_experiment_id() -> str:
    return os.environ.get("NNI_EXP_ID", "STANDALONE")


def get_trial_id() -> str:
    return os.environ.get("NNI_TRIAL_JOB_ID", "STANDALONE")


def get_sequence_id() -> int:
    return int(os.environ.get("NNI_TRIAL_SEQ_ID", "0"))


def report_intermediate_result(metric: Any) -> None:
    if not _state["ended"]:
        _report(metric, False)


def report_final_result(metric: Any) -> None:
    _report(metric, True)
    _state["ended"] = True


def _report(metric: Any, is_final: bool) -> None:
    given = metric if hasattr(metric, "keys") else {"default": metric}
    result = _number(given.get("default"))
    if result is None:
        raise ValueError(f"a result is a number, or a dict with one under 'default', and not {metric!r:.200}")
    pairs = [(str(name), _number(given[name])) for name in given if name != "default"]
    # The manager stops no trial early that has `nni/final`, so that comes first.
    pairs += [("nni/final", result)] * is_final + [("default", result)]
    _state["step"] += 1
    for name, value in pairs:
        if value is not None and 0 < len(name) <= 128 and name.isprintable():
            line = json.dumps({"step": _state["step"], "metrics": {name: value}})
            os.write(_log(), f"tunery-report: {line}\n".encode())


def _log() -> int:
    """NNI's results do not travel on stdout, so a command may redirect that. The job keeps its log open as 7 too."""
    try:
        # A process that Python started has lost that one, and may have opened a file of its own there.
        return 7 if os.path.samestat(os.fstat(7), os.stat(os.environ["TUNERY_LOG_LINK"])) else 1
    except (KeyError, OSError):
        return 1


def _number(value: Any) -> Any:
    try:
        return None if isinstance(value, (str, bytes)) else float(getattr(value, "item", lambda: value)())
    except (TypeError, ValueError, RuntimeError):
        return None


def merge_parameter(base_params: Any, override_params: Any) -> Any:
    is_dict = isinstance(base_params, dict)
    for key, value in (override_params or {}).items():
        if not (key in base_params if is_dict else hasattr(base_params, key)):
            raise ValueError(f"Key '{key}' not found in base parameters.")
        base = base_params[key] if is_dict else getattr(base_params, key)
        given = float(value) if isinstance(base, float) and isinstance(value, int) else value
        if base is not None and not isinstance(given, type(base)):
            kinds = f"{type(base).__name__}, but found {type(given).__name__}"
            raise ValueError(f'Expected "{key}" in override parameters to have type {kinds}')
        if is_dict:
            base_params[key] = given
        else:
            setattr(base_params, key, given)
    return base_params


def _lacking(name: str) -> str:
    return (
        f"`{name}` is not in tunery's stand-in for NNI, which has get_next_parameter, get_current_parameter, "
        "report_intermediate_result, report_final_result, the ids, and utils.merge_parameter"
    )


def __getattr__(name: str) -> Any:
    raise AttributeError(_lacking("nni." + name))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("nni."):
            raise ModuleNotFoundError(_lacking(name))


if __name__ == "nni":
    trial = utils = sys.modules["nni.trial"] = sys.modules["nni.utils"] = sys.modules[__name__]
    sys.meta_path.append(_Finder())
