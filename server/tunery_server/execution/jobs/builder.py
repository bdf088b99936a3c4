"""The job that a run becomes on a worker."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tunery.v1 import spec_pb2
from tunery_server.execution.jobs import metric_access, mlflow_variables, pinned_paths, provenance, working_folder
from tunery_server.execution.jobs.lineage import Parent
from tunery_server.execution.jobs.prelude import Site, build_prelude, variables
from tunery_server.search import Point
from tunery_server.studies.spec.definition import Definition, Launch, is_distributed
from tunery_server.studies.spec.run_section import is_pinned
from tunery_server.studies.trials import run_names
from tunery_server.templates import ManifestTemplate
from tunery_server.tokens import RunGrant
from tunery_workers import Job, RefusedError, Replicas, Resources, Template, Worker
from tunery_workers.interface import WorkingFolder
from tunery_workers.launch.script import LaunchScript
from tunery_workers.launch.working_folder import command as command_around
from tunery_workers.wrapping import wrapped

# `env` would take a program with `=` in its path for a variable.
_EXEC = ("/bin/sh", "-c", 'exec "$@"', "sh")


@dataclass(frozen=True, kw_only=True)
class JobOrder:
    """What to run, and where."""

    definition: Definition
    launch: Launch
    """As it is on the job's worker."""
    parameters: Point
    seed: int
    run: RunGrant
    name: str
    machine: str = ""
    parent: Parent | None = None
    folder: Path | None = None
    """The snapshot, or the folder of a study that runs in place, on the manager's disk."""
    config: str = ""
    """The text of the study's config file."""
    superseded: tuple[str, ...] = ()
    """The files that have changed since the code of the run before, or of the parent."""


def make_job(worker: Worker[Any], order: JobOrder) -> Job:
    """With no way to the manager. Contacts the platform for a template that it keeps."""
    launch, parameters, run, parent = order.launch, order.parameters, order.run, order.parent
    name, spec = order.definition.spec.name, launch.spec
    _check_abilities(worker, spec)
    outputs = run_names.outputs_key(name, run.study_uid, run.trial, run.timeline)
    output_dir = worker.output_dir_on(order.machine, outputs) if order.machine else worker.output_dir(outputs)
    is_templated = spec.HasField("template") and worker.takes_templates
    site = Site(
        study=name,
        study_uid=run.study_uid,
        number=run.trial,
        seed=order.seed,
        output_dir=output_dir,
        config=order.config,
        finds_port=not (is_templated or is_distributed(spec)),
    )
    facts = site.facts(spec)
    command = launch.command.render(parameters, **facts)
    replicas = {
        role: Replicas(count=each.count, resources=_resources(each.resources) if each.HasField("resources") else None)
        for role, each in sorted(spec.replicas.items())
    }
    own = variables(spec, site, parameters, run_names.job_name(name, run.study_uid, run.trial, run.run))
    is_kept = worker.output_location(outputs, order.machine) is not None
    own |= mlflow_variables.variables(order.definition, launch, output_dir, run.trial, is_kept=is_kept)
    source = ""
    if parent:
        own["TUNERY_PARENT"] = str(parent.number)
    if parent and parent.worker and not spec.job:
        if problem := worker.why_no_parents():
            raise RefusedError(f"the algorithm starts trials from other trials' outputs, and {problem}", "workers")
        source = run_names.outputs_key(name, run.study_uid, parent.number, parent.timeline)
    pinned = is_pinned(spec, worker.on_manager_host)
    folder = working_folder.locate(worker, spec, order.name, output_dir, order.machine) if pinned else None
    has_directory = not spec.workdir and (pinned or spec.directory or spec.directory_digest)
    job = Job(
        name=order.name,
        command=pinned_paths.relative_programs(command.argv, folder.data if folder else "", order.folder),
        prelude=build_prelude(launch, site, parameters, command),
        env=command.env | own | {"TUNERY_OUTPUT_DIR": output_dir},
        secrets=tuple(spec.secrets),
        outputs=outputs,
        parent=source,
        directory=order.folder if has_directory else None,
        image=spec.image,
        resources=_resources(spec.resources),
        timeout=launch.timeout,
        replicas=replicas if worker.takes_replicas else {},
        metrics_replica=launch.metrics.replica,
        template=_template(worker, order, facts) if is_templated else None,
        existing=spec.job,
        namespace=spec.namespace,
        workdir=spec.workdir,
        machine=order.machine,
    )
    evaluate = tuple[str, ...]()
    if launch.evaluation:
        scoring = launch.evaluation.command.render(parameters, **facts)
        prelude = build_prelude(launch.evaluation, site, parameters, scoring) or _EXEC
        argv = pinned_paths.relative_programs(scoring.argv, folder.data if folder else "", order.folder)
        evaluate = ("env", *(f"{key}={value}" for key, value in scoring.env.items()), *prelude, *argv)
    files = metric_access.relayed(worker, launch, job, output_dir, run.trial)
    job = replace(job, wrapper=metric_access.wrapper(worker, launch, job.name, files, evaluate))
    if not (is_templated or spec.job):
        job = _with_probe(worker, job, spec, folder)
    if folder:
        omitted = working_folder.old_metric_files(launch, order.folder, run.trial)
        folder = replace(folder, omitted=omitted, superseded=order.superseded)
        job = _with_working_folder(worker, job, folder)
    return job if worker.takes_templates or worker.takes_replicas else wrapped(job)


def _template(worker: Worker[Any], order: JobOrder, facts: dict[str, Any]) -> Template:
    spec = order.launch.spec
    given, manifest = spec.template, order.launch.manifest
    if given.config_map:
        text = worker.read_template(given.config_map, given.key, spec.namespace)
        manifest = ManifestTemplate(text, order.definition.spec.parameters)
    return Template(
        manifest=manifest.render(order.parameters, **facts, escape=worker.escape) if manifest else None,
        success=given.success,
        failure=given.failure,
        pod_label=given.pod_label,
        primary_labels=dict(given.primary_labels),
        container=given.container,
    )


def _with_probe(worker: Worker[Any], job: Job, spec: spec_pb2.RunSpec, folder: WorkingFolder | None) -> Job:
    """It goes directly before the program only where it must, so that the command stays as the user wrote it."""
    # `setup` may choose the interpreter, but it runs in every replica, and only one's log is read for the answer.
    interpreter = () if spec.setup and is_distributed(spec) else provenance.interpreter_of(job.command)
    python_path = job.env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    is_own = folder and spec.directory and pinned_paths.may_import_from(folder.data, job.directory, python_path)
    if interpreter and (spec.setup or is_own):
        folders = (folder.path, folder.data) if folder and folder.data else ("", "")
        return replace(job, prelude=(*job.prelude, *provenance.probe(job.name, interpreter, folders)))
    if folder and is_own:
        # Whatever the program is, the Python that it starts is most likely this one.
        job = replace(job, prelude=(*job.prelude, *provenance.probe("", ["python3"], (folder.path, folder.data))))
    probe = provenance.probe(job.name, interpreter)
    if not worker.makes_working_folders:
        return replace(job, wrapper=(*probe, *job.wrapper))
    return replace(job, probe=probe) if interpreter or not worker.on_manager_host else job


def _with_working_folder(worker: Worker[Any], job: Job, folder: WorkingFolder) -> Job:
    if worker.makes_working_folders:
        # The environment is the study's own, and uv would install each trial's copy of the project into it.
        has_venv = folder.data and "uv" in " ".join(job.command).split() and os.path.isdir(f"{folder.data}/.venv")
        return replace(job, working_folder=folder, env=({"UV_NO_SYNC": "1"} if has_venv else {}) | dict(job.env))
    # A container's own folder needs no script where nothing would keep its files, or a template may not run in it.
    if not folder.root and (job.template or worker.output_location(job.outputs) is None):
        removal = LaunchScript().run("rm", "-f", "--", *folder.omitted).exec().arguments()
        return replace(job, prelude=(*removal, *job.prelude)) if folder.omitted and not job.template else job
    wrapper = command_around("run", folder)
    if worker.takes_replicas:
        return replace(job, prelude=(*wrapper, *job.prelude))
    return replace(job, wrapper=(*wrapper, *job.wrapper))


def _check_abilities(worker: Worker[Any], spec: spec_pb2.RunSpec) -> None:
    if spec.namespace and not worker.has_namespaces:
        raise RefusedError("this kind of worker cannot keep a job inside a Kubernetes namespace", "namespace")
    if spec.job and not worker.takes_over:
        raise RefusedError("this kind of worker cannot follow a job that a client launched", "job")
    if not (spec.job or spec.command or spec.shell_command or worker.takes_templates):
        raise RefusedError("this kind of worker takes no template; give a `command` too", "template")
    if is_distributed(spec) and not worker.takes_replicas:
        raise RefusedError(
            "this kind of worker runs one replica; use one of kind pytorchjob, tfjob, trainjob or adaptdl", "replicas"
        )


def _resources(given: spec_pb2.Resources) -> Resources:
    return Resources(cpu=given.cpu or None, memory=given.memory or None, gpu=given.gpu)
