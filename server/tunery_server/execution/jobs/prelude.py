"""What a job does before its program: write its config file and those for NNI or W&B, find a port, and run `setup`."""

import posixpath
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from tunery.artifacts.ignore import IGNORE_FILE
from tunery.errors import InvalidArgumentError
from tunery.studyfile.yaml import read_text
from tunery.v1.spec_pb2 import RunSpec
from tunery.values import canonical
from tunery_server.execution.jobs import wandb_agent
from tunery_server.studies.spec.definition import Launch
from tunery_server.templates import Command, config_file
from tunery_workers.launch.script import PROGRAM, LaunchScript, Unquoted, quote

FIRST_PORT, PORTS, PORTS_A_TRIAL = 20_000, 12_000, 8
"""Below the ports that Linux hands out by itself."""
FREE_PORT = "[tunery-free-port]"
"""Stands for `trial.port` until the job has found one."""

_CONFIG_FOLDER, _NNI_FOLDER = "tunery-config", ".tunery-nni"
# Replicas may share the folder, so none may see half a file.
_WRITE = """\
t_write() { mkdir -p "${1%/*}" && t_new=$(mktemp "$1.XXXXXX") && printf %s "$2" >"$t_new" && chmod a+r "$t_new" &&
mv -f "$t_new" "$1" || exit; }"""
_FIND_PORT = f"""\
while grep -qs ":$(printf %04X "$t_port") " /proc/net/tcp /proc/net/tcp6; do t_port=$((t_port + 1)); done
t_put() {{ t_text=$1; while [ "${{t_text#*"$t_free"}}" != "$t_text" ]; do
t_text=${{t_text%%"$t_free"*}}$t_port${{t_text#*"$t_free"}}; done; }}
t_free='{FREE_PORT}'; for t_each; do t_put "$t_each"; shift; set -- "$@" "$t_text"; done"""
# These commands are shell functions, which only an interactive shell has by itself.
_HOOKS = {
    r"\bconda +(de)?activate\b": '! command -v conda >/dev/null || eval "$(conda shell.posix hook)"',
    r"\bmicromamba +(de)?activate\b": '! command -v micromamba >/dev/null || eval "$(micromamba shell hook -s posix)"',
    r"\b(module|ml) +\w": "for t_each in /etc/profile.d/*modules.sh /etc/profile.d/*lmod.sh; do "
    'command -v module >/dev/null || [ ! -r "$t_each" ] || . "$t_each"; done',
}
# NNI's and W&B's results do not travel on stdout, so a command may redirect that.
_KEEP_LOG_OPEN = "exec 7>&1; export TUNERY_LOG_LINK=/proc/$$/fd/7"
_BASH_OR_SH = Unquoted('"$(command -v bash || echo sh)"')
# A command that is itself a script runs in the shell of `setup`, and so has the functions that `setup` defined.
_IN_SAME_SHELL = '[ "$# $1 $2" != "3 sh -c" ] || { t_script=$3; set --; eval "$t_script"; exit; }'


@dataclass(frozen=True, kw_only=True)
class Site:
    """One trial, where it is to run."""

    study: str
    study_uid: str
    number: int
    seed: int
    output_dir: str
    config: str
    """The text of the study's config file."""
    finds_port: bool = True
    """False where replicas must agree on the port, or a template holds it."""

    def facts(self, run: RunSpec) -> dict[str, Any]:
        config = posixpath.join(self.output_dir, _CONFIG_FOLDER, posixpath.basename(run.config)) if run.config else ""
        port = FREE_PORT if self.finds_port else str(self.first_port)
        return {
            "study": self.study,
            "number": self.number,
            "seed": self.seed,
            "output_dir": self.output_dir,
            "config": config,
            "port": port,
        }

    @property
    def first_port(self) -> int:
        """Trials that start at once begin far enough apart not to find the same."""
        return FIRST_PORT + PORTS_A_TRIAL * (
            (zlib.crc32(self.study_uid.encode()) + self.number) % (PORTS // PORTS_A_TRIAL)
        )


def read_config(run: RunSpec, folder: Path | None) -> str:
    """`folder` is None for a directory that a dry run has not uploaded."""
    if not run.config:
        return ""
    if folder is None:
        return "{}" if run.config.lower().endswith(".json") else ""
    path = (folder / run.config).resolve()
    if not (path.is_relative_to(folder.resolve()) and path.is_file()):
        advice = f"if it stayed behind for a credential in it, use `run.secrets`, or write `!NAME` in {IGNORE_FILE}"
        raise InvalidArgumentError(f"the study's directory has no file {run.config}; {advice}", config_file.FIELD)
    if path.stat().st_size > config_file.MAX_BYTES:
        raise InvalidArgumentError(f"{run.config} may have {config_file.MAX_BYTES:,} bytes at most", config_file.FIELD)
    try:
        return read_text(str(path))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{run.config}: {error.problem}", config_file.FIELD) from None


def config_warnings(launch: Launch, text: str, parameters: Mapping[str, Any]) -> list[str]:
    name = launch.spec.config
    warnings = config_file.unmatched(name, text, parameters.keys() - launch.command.named)
    if "config" not in launch.facts and not launch.spec.template.config_map:
        warnings.append(f"nothing names `{{{{ trial.config }}}}`, so the program may read {name} as it is")
    return warnings


def variables(run: RunSpec, site: Site, parameters: Mapping[str, Any], job: str) -> dict[str, str]:
    """What a program is told of its trial, in a job and when run again by hand."""
    own = {"TUNERY_STUDY": site.study, "TUNERY_TRIAL": str(site.number), "TUNERY_PARAMETERS": canonical(parameters)}
    own["TUNERY_SEED"] = str(site.seed)
    if run.config:
        own["TUNERY_CONFIG"] = site.facts(run)["config"]
    if run.nni:
        own |= dict.fromkeys(("NNI_OUTPUT_DIR", "NNI_SYS_DIR"), site.output_dir)
        own |= {"NNI_EXP_ID": site.study_uid[:8], "NNI_TRIAL_JOB_ID": job, "NNI_TRIAL_SEQ_ID": str(site.number - 1)}
        own |= {"NNI_PLATFORM": "local"}
    return own


def build_prelude(launch: Launch, site: Site, parameters: Mapping[str, Any], command: Command) -> tuple[str, ...]:
    """The arguments to put before the program, if anything is to be done. Paths are arguments, never script."""
    run, facts = launch.spec, site.facts(launch.spec)
    files: dict[str, str] = {}
    last_steps = [_KEEP_LOG_OPEN] if run.nni or run.wandb else []
    if run.config:
        files[facts["config"]] = config_file.merged(run.config, site.config, parameters, facts, launch.named)
    if run.nni:
        source = resources.files(__package__).joinpath("nni_shim.py").read_text()
        files[posixpath.join(site.output_dir, _NNI_FOLDER, "nni", "__init__.py")] = source
        last_steps.append(_lead_python_path(_NNI_FOLDER))
    if run.wandb:
        for name, text in wandb_agent.files(parameters, command.env).items():
            files[posixpath.join(site.output_dir, wandb_agent.FOLDER, name)] = text
        last_steps += [*wandb_agent.exports(command.env), _lead_python_path(wandb_agent.FOLDER)]
    script = LaunchScript(_WRITE, *['t_write "$1" "$2"; shift 2'] * len(files)) if files else LaunchScript()
    if site.finds_port and "port" in launch.facts:
        script.add(f"t_port={site.first_port}", _FIND_PORT)
        script.add(*(f't_put "${name}"; {name}=$t_text' for name, value in command.env.items() if FREE_PORT in value))
    if run.setup:
        with_setup = LaunchScript(_setup(run.setup), *last_steps, _IN_SAME_SHELL).exec()
        script.exec(_BASH_OR_SH, "-c", with_setup.text(), "setup", PROGRAM)
    elif script:
        script.add(*last_steps).exec()
    paths_and_texts = (part for file in files.items() for part in file)
    return script.arguments(*paths_and_texts) if script else ()


def _lead_python_path(folder: str) -> str:
    return f'export PYTHONPATH="$TUNERY_OUTPUT_DIR/{folder}${{PYTHONPATH:+:$PYTHONPATH}}"'


def _setup(commands: Sequence[str]) -> str:
    """In a function, so that a script which it sources does not take the program's arguments for its own."""
    script = "\n".join(commands).replace("\r\n", "\n")
    hooks = [hook for pattern, hook in _HOOKS.items() if re.search(pattern, script)]
    lines = [*hooks, "set -e", f"eval {quote(script)}"]
    return f"t_setup() {{ {'; '.join(lines)}; }}; t_setup; set +eu"
