"""The sh command that runs a trial again by hand. Pure."""

import posixpath
import secrets
from dataclasses import dataclass
from pathlib import Path

from tunery_server.execution.jobs import pinned_paths, prelude, provenance, working_folder
from tunery_server.store.records import TrialRecord
from tunery_server.studies.spec.definition import Launch
from tunery_workers.launch.script import PROGRAM, LaunchScript, Unquoted, quote
from tunery_workers.launch.working_folder import SCRIPT

_OUTPUTS = Unquoted('"$TUNERY_OUTPUT_DIR"')
_NEXT_LINE = Unquoted("\\\n   ")


@dataclass(frozen=True, kw_only=True)
class Rerun:
    study: str
    uid: str
    trial: TrialRecord
    parent: TrialRecord | None
    launch: Launch
    folder: Path | None
    """On the manager's disk: the trial's snapshot, or else where it ran."""
    is_pinned: bool
    config: str
    """The text of the config file that it had."""
    interpreter: str = ""
    """The Python that it had, if it ran in no container."""
    lent_python: str = ""
    """The folder that the manager put last in its PATH."""
    address: str = ""
    """At which whoever asks has reached the manager."""


def command(rerun: Rerun) -> str:
    """Empty where only a template says what runs."""
    trial, launch, parent = rerun.trial, rerun.launch, rerun.parent
    # The folder is made only when the command runs, so a name that no value holds stands in for it until then.
    stand_in = f"/outputs-{secrets.token_hex(16)}"
    site = prelude.Site(
        study=rerun.study,
        study_uid=rerun.uid,
        number=trial.number,
        seed=trial.seed,
        output_dir=stand_in,
        config=rerun.config,
    )
    parameters = launch.known(trial.parameters)
    rendered = launch.command.render(parameters, **site.facts(launch.spec))
    if not rendered.argv:
        return ""

    def word(text: str) -> Unquoted:
        return Unquoted(_OUTPUTS.join(part and quote(part) for part in text.split(stand_in)) or "''")

    spec = launch.spec
    env = rendered.env | prelude.variables(spec, site, parameters, "by-hand")
    script = LaunchScript().export(
        {name: Unquoted(f'"${{{name}:?is a secret; set it first}}"') for name in spec.secrets}
    )
    if spec.image:
        script.add(quote(":", f"its image is {spec.image}"))
    if not rerun.is_pinned and (folder := spec.workdir or spec.directory or str(rerun.folder or "")):
        script.enter(folder)
    script.add("TUNERY_OUTPUT_DIR=$(mktemp -d)", "export TUNERY_OUTPUT_DIR", 'echo "outputs: $TUNERY_OUTPUT_DIR" >&2')
    if parent:
        env["TUNERY_PARENT"] = str(parent.number)
        if parent.outputs and parent.outputs.startswith("/"):
            script.add(quote("cp", "-RL", f"{parent.outputs}/.", _OUTPUTS))
        elif parent.worker:
            where = parent.outputs or "no longer kept"
            script.add(quote("echo", f"it starts without the outputs of its parent ({where})") + " >&2")
    if rerun.is_pinned:
        script.add(_enter_code(rerun))
    script.export({name: word(value) for name, value in env.items() if name not in spec.secrets})
    if path := _path_with_python(rerun):
        script.export({"PATH": path})
    data = spec.snapshot.data_folder if rerun.is_pinned else ""
    program = [word(each) for each in pinned_paths.relative_programs(rendered.argv, data, rerun.folder)]
    interpreter = provenance.interpreter_of(rendered.argv) or ("python3",)
    if spec.directory and pinned_paths.may_import_from(data, rerun.folder, env.get("PYTHONPATH", "")):
        program = [*map(word, provenance.probe("", interpreter, (".", data))), _NEXT_LINE, *program]
    if before := prelude.build_prelude(launch, site, parameters, rendered):
        program = [*map(word, before), _NEXT_LINE, *program]
    return script.exec(*[PROGRAM] * rerun.is_pinned, *program).subshell()


def _enter_code(rerun: Rerun) -> str:
    """On the manager's machine, it leaves in `$@` the script that gives the program a working folder like a trial's.

    Anywhere else the study's data is out of reach, and the code alone is fetched.
    """
    spec, snapshot = rerun.launch.spec, quote(str(rerun.folder))
    data = spec.snapshot.data_folder
    omitted = working_folder.old_metric_files(rerun.launch, rerun.folder, rerun.trial.number)
    lists = "\n".join(spec.shared), "\n".join(omitted), ""
    places = (working_folder.inner_path(data, spec), _OUTPUTS, data, "", *lists)
    around = quote("sh", str(SCRIPT), "run", "", Unquoted('"$TUNERY_OUTPUT_DIR.work"'), *places)
    address = ("--address", rerun.address) if rerun.address else ()
    fetch = quote("tunery", "fetch", "--code", *address, "--", rerun.study, str(rerun.trial.number), ".")
    return (
        f"if [ -d {snapshot} ]; then\n    cd {snapshot} &&\n    set -- {around}\n"
        f'  else\n    cd "$(mktemp -d)" && echo "working folder: $PWD" >&2 && {fetch} >&2 && set --\n  fi'
    )


def _path_with_python(rerun: Rerun) -> Unquoted | None:
    first = [quote(posixpath.dirname(rerun.interpreter))] if rerun.interpreter else []
    last = [quote(rerun.lent_python)] if rerun.lent_python and not first else []
    return Unquoted(":".join([*first, '"$PATH"', *last])) if first or last else None
