"""The user's own job YAML. Pure.

The manager keeps values apart from syntax in `command`, `args` and `env`, so a role may have those keys, as a
Kubernetes container does. Into `commands` it pastes them, and they cannot be told from the author's text afterwards.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tunery_workers.interface import Job, RefusedError

_SAFE_KEYS = ("command", "args", "env")
_NEVER_RUN = ("description", "contributor")
_INERT = re.compile(r"[\w.,:=+/@-]")
_SHAPES: dict[str, type] = {
    **dict.fromkeys(("taskRoles", "defaults", "extras", "secrets", "hivedScheduler"), dict),
    **dict.fromkeys(("resourcePerInstance", "extraContainerOptions"), dict),
    **dict.fromkeys(("prerequisites", "deployments", "storages", "commands", *_SAFE_KEYS), list),
    **dict.fromkeys(("preCommands", "postCommands"), list),
}


def checked(job: Job) -> dict[str, Any]:
    """The job's template, with the role whose log is read in first place."""
    assert job.template
    manifest = dict(job.template.manifest or {})
    _check_shape(manifest)
    if not (roles := manifest.get("taskRoles")):
        raise _refusal("it has no `taskRoles`, so it is not an OpenPAI job")
    _check_shape(extras := manifest.get("extras", {}))
    for part in (*roles.values(), *extras.get("storages", ()), *manifest.get("deployments", ())):
        _check_shape(part)
    # Either would restart a task within the job's attempt, under a log address that the list does not show.
    if any(role.get("taskRetryCount") for role in roles.values()) or extras.get("gangAllocation") is False:
        raise _refusal("remove `taskRetryCount` and `gangAllocation: false`; `run.retries` runs a trial again")
    if (first := job.metrics_replica or job.template.container or next(iter(roles))) not in roles:
        raise _refusal(f"it has no role `{first}` to read metrics from; it has {', '.join(roles)}")
    _check_values(manifest, json.loads(job.env.get("TUNERY_PARAMETERS", "{}")))
    return manifest | {"taskRoles": {first: roles[first], **roles}}


def take_program(request: dict[str, Any], role_name: str, job: Job) -> tuple[str, Job]:
    """Takes what a role runs out of it. Returns the lines to go before the launch script, and the job for that."""
    role = request["taskRoles"][role_name]
    command = tuple(map(str, (*role.pop("command", ()), *role.pop("args", ()))))
    env = {**job.env, **dict(map(_variable, role.pop("env", ())))}
    if not (own := role.pop("commands", [])):
        command = command or job.command
    if not (own or command):
        raise _refusal(f"the role `{role_name}` has no `commands`, and the study has no `run.command`")
    around = _deployment(request, role_name)
    lines = [*around.get("preCommands", ()), *own, *(['"$@"'] if command else []), *around.get("postCommands", ())]
    if lines == ['"$@"']:
        return "", replace(job, command=command, env=env)
    # They stay readable, for OpenPAI to fill in `<% %>`, and run with the options that it would give bash.
    file, end = f"/tmp/.tunery-{job.name}-{role_name}.commands", "TUNERY_COMMANDS_END"
    preamble = "\n".join([f"cat > {file} <<'{end}'", 'rm -f "$0"', *(str(line).strip() for line in lines), end])
    return preamble, replace(job, command=("bash", "-euo", "pipefail", file, *command), env=env)


def drop_deployments(request: dict[str, Any]) -> None:
    """`take_program` has made their commands part of each role's."""
    request.pop("deployments", None)
    request.get("defaults", {}).pop("deployment", None)


def _deployment(request: Mapping[str, Any], role_name: str) -> Mapping[str, Any]:
    if (name := request.get("defaults", {}).get("deployment")) is None:
        return {}
    for deployment in request.get("deployments", ()):
        if deployment.get("name") == name:
            _check_shape(around := deployment.get("taskRoles", {}).get(role_name, {}))
            return dict(around)
    raise _refusal(f"`defaults.deployment` names `{name}`, which is not among its `deployments`")


def _variable(entry: object) -> tuple[str, str]:
    if not (isinstance(entry, dict) and entry.keys() == {"name", "value"}):
        raise _refusal("each entry of a role's `env` must have a `name` and a `value`")
    return str(entry["name"]), str(entry["value"])


def _check_shape(part: object) -> None:
    if not isinstance(part, dict):
        raise _refusal("each role, storage and deployment must be a mapping")
    for key, value in part.items():
        if not isinstance(value, shape := _SHAPES.get(key, object)):
            raise _refusal(f"`{key}` must be a {'mapping' if shape is dict else 'list'}")


def _check_values(manifest: Mapping[str, Any], parameters: Mapping[str, Any]) -> None:
    """Goes by characters and not by whole values, since a filter may have cut or changed one."""
    roles = [{k: v for k, v in role.items() if k not in _SAFE_KEYS} for role in manifest["taskRoles"].values()]
    pasted = set("".join(_texts({**manifest, "taskRoles": roles})))
    for name, value in parameters.items():
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":")) + "".join(_texts(value))
        if found := sorted(pasted.intersection(_INERT.sub("", text))):
            raise _refusal(
                f"the value of `{name}` holds {found[0]!r}, which could be syntax if it were pasted into `commands`; "
                "give the role `command: [program, ...]` or `command: [bash, -c, script]` in their place"
            )


def _texts(tree: object) -> Iterator[str]:
    if isinstance(tree, dict):
        tree = [value for key, value in tree.items() if key not in _NEVER_RUN]
    if isinstance(tree, list):
        for item in tree:
            yield from _texts(item)
    elif isinstance(tree, str):
        yield tree


def _refusal(problem: str) -> RefusedError:
    return RefusedError(problem, "template")
