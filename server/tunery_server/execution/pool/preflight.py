"""Checks whether this manager's workers can run a study, before it is created or changed."""

import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tunery.artifacts import archive
from tunery.credentials import MASK, credentials_in, masked
from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.v1.spec_pb2 import RunSpec
from tunery_server.execution.jobs import metric_access, prelude, working_folder
from tunery_server.execution.jobs.builder import JobOrder
from tunery_server.execution.jobs.lineage import Parent
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.snapshots import pinning
from tunery_server.execution.threads import in_thread
from tunery_server.execution.uploads import ANY_SIZE
from tunery_server.search import Point
from tunery_server.studies.spec import metrics_section
from tunery_server.studies.spec.definition import Definition, Launch
from tunery_server.studies.trials import run_names
from tunery_server.studies.update import first_seed
from tunery_server.tokens import RunGrant
from tunery_workers import Job, RefusedError, SettingsError, WorkerError
from tunery_workers.gpus import gpus_problem
from tunery_workers.secrets import worker_env

CHECK_SECONDS = 20
_EXAMPLE = RunGrant("0" * 32, 1, 1)


@dataclass(frozen=True)
class StudyPreview:
    parameters: Point
    requests: dict[str, Any]
    warnings: list[str]


def check_study(pool: WorkerPool, definition: Definition) -> list[str]:
    """Refuses a study that these workers cannot run. Returns warnings."""
    pool.directories.check(definition.spec.run)
    return preview_study(pool, definition).warnings


def check_launch(pool: WorkerPool, definition: Definition, launch: Launch, parameters: Point) -> None:
    pool.directories.check(launch.spec)
    _try_workers(pool, definition, launch, parameters)


def preview_study(pool: WorkerPool, definition: Definition) -> StudyPreview:
    point = definition.space.draw(random.Random(definition.seed))
    if definition.launch is None:
        return StudyPreview(point, {}, [])
    preview = _try_workers(pool, definition, definition.launch, point)
    budget, workers = definition.spec.budget, definition.launch.spec.workers
    slots = [pool.members[name].slots or budget.parallel for name in set(workers)]
    preview.warnings.extend(_credentials_in_spec(definition.spec.run))
    if sum(slots) < budget.parallel:
        preview.warnings.append(
            f"parallel is {budget.parallel}, but only {sum(slots)} can run at once on {', '.join(workers)}; "
            "set `slots` in the config file for more"
        )
    targets = any(objective.target is not None for objective in definition.objectives)
    has_budget = budget.max_trials or budget.patience or budget.max_cost or definition.max_duration
    if not (has_budget or targets or definition.space.size):
        preview.warnings.append("the study has no limit, and runs until it is stopped; set budget.max_trials")
    return preview


def _credentials_in_spec(run: RunSpec) -> list[str]:
    variables = [*run.env.items(), *(pair for each in run.overrides.values() for pair in each.env.items())]
    names = {name for name, value in variables if "{{" not in value and any(credentials_in(name, value))}
    advice = "every viewer can read the study's spec, so use `run.secrets`"
    return [f"`{name}` in `env` looks like a credential; {advice}" for name in sorted(names)]


def _try_workers(pool: WorkerPool, definition: Definition, launch: Launch, parameters: Point) -> StudyPreview:
    """All workers at once, so that one which hangs delays neither the others nor the answer."""
    spec, preview = launch.spec, StudyPreview(parameters, {}, [])
    named = [(name, ("workers", index)) for index, name in enumerate(spec.workers)]
    for name, at in named + [(name, ("overrides", name)) for name in spec.overrides]:
        if name not in pool.members:
            problem = f"the manager's config file has no worker `{name}`; {hint(name, pool.members)}"
            raise InvalidArgumentError(problem, field_path("run", *at))
    tries = {
        name: in_thread(partial(_try_worker, pool, pool.members[name], definition, launch, parameters))
        for name in dict(named)
    }
    deadline, too_small = time.monotonic() + CHECK_SECONDS, []
    for name, at in dict(named).items():
        try:
            request, warnings = tries[name].result(max(deadline - time.monotonic(), 0))
        except RefusedError as error:
            field = error.setting if error.setting.startswith("metrics.") else f"run.{error.setting}".rstrip(".")
            raise InvalidArgumentError(f"worker `{name}`: {error}", field) from None
        except SettingsError as error:
            raise InvalidArgumentError(f"worker `{name}`: {error}", field_path("run", *at)) from None
        except (TimeoutError, WorkerError) as error:
            preview.warnings.append(_unchecked(name, str(error) or f"no answer in {CHECK_SECONDS} s"))
            continue
        if pool.is_embedded and pool.members[name].worker.agent_hub:
            warnings = [f"the worker `{name}` runs trials through agents, and those need `tunery serve`"]
        preview.requests[name] = request
        preview.warnings.extend(each for each in warnings if each not in preview.warnings)
        too_small += _check_gpus(pool.members[name], launch.on(name).spec.resources.gpu, preview.warnings)
    if len(too_small) == len(tries):
        raise InvalidArgumentError("; ".join(too_small), "run.resources.gpu")
    preview.warnings.extend(f"{problem}, so it gets no trial" for problem in too_small)
    return preview


def _try_worker(
    pool: WorkerPool, member: PoolMember, definition: Definition, launch: Launch, parameters: Point
) -> tuple[Any, list[str]]:
    """Returns the request, and warnings. A platform that is away leaves both as they are."""
    launch = launch.on(member.name)
    spec = launch.spec
    _check_metrics_path(member, definition, launch)
    if spec.config and not (spec.directory or spec.directory_digest):
        raise RefusedError("the file is read from the study's `directory`, and it has none", "config")
    with ExitStack() as loans:
        is_read = spec.config or not (member.host or spec.workdir)
        folder = loans.enter_context(pool.directories.borrowed(spec)) if is_read else _own_folder(spec)
        config = prelude.read_config(spec, folder)
        name = run_names.job_name(definition.spec.name, _EXAMPLE.study_uid, _EXAMPLE.trial, _EXAMPLE.run)
        order = JobOrder(
            definition=definition,
            launch=launch,
            parameters=parameters,
            seed=first_seed(definition, _EXAMPLE.study_uid),
            run=_EXAMPLE,
            name=name,
            folder=folder,
            config=config,
        )
        job = pool.job(member, order)
        warnings = _check_credentials(pool, member, job) + member.worker.check(job)
        request = _masked_request(member.worker.render(job), worker_env(member.worker.settings))
        if spec.config and folder:
            warnings += prelude.config_warnings(launch, config, definition.spec.parameters)
        if definition.algorithm.has_parents:
            job = pool.job(member, replace(order, parent=Parent(0, member.name)))
            member.worker.check(job)
        try:
            member.worker.verify(job)
            if launch.evaluation and metric_access.evaluates_apart(member.worker, launch):
                _try_evaluation(member, lambda each: pool.job(member, replace(order, launch=each)), launch.evaluation)
        except (RefusedError, SettingsError):
            raise
        except WorkerError as error:
            warnings.append(_unchecked(member.name, str(error)))
    return request, warnings


def _check_credentials(pool: WorkerPool, member: PoolMember, job: Job) -> list[str]:
    """For a folder that travels to the worker. Returns the warning about those that stay behind."""
    if not job.directory or job.workdir or member.worker.path_in_job(job.directory):
        return []
    try:
        names, credentials = archive.list_folder(root := job.directory.resolve(), ANY_SIZE)
    except InvalidArgumentError:  # The worker says what is wrong.
        return []
    pinning.check_no_credential(pool.directories.secret_files, root, names)
    return archive.about_credentials(credentials)


def _masked_request(part: Any, env: Mapping[str, str]) -> Any:
    if isinstance(part, str):
        # A request has a value apart from its name, beside which alone a weak password is masked.
        is_credential = any(masked(f"{name}={part}", env) == MASK for name in env if env[name] == part)
        return MASK if is_credential else masked(part, env)
    if isinstance(part, Mapping):
        return {key: _masked_request(each, env) for key, each in part.items()}
    return [_masked_request(each, env) for each in part] if isinstance(part, list | tuple) else part


def _own_folder(spec: RunSpec) -> Path | None:
    """For a worker that need not look inside."""
    return Path(spec.directory) if spec.directory else None


def _check_metrics_path(member: PoolMember, definition: Definition, launch: Launch) -> None:
    worker, machines = member.worker, member.worker.machines()
    if not metrics_section.is_common_to_trials(launch.metrics, launch.spec):
        return
    if min(definition.spec.budget.parallel, member.slots or sys.maxsize) == 1:
        return
    folder = working_folder.data_folder(launch.spec)
    is_in_folder = not launch.metrics.path.startswith("/") or launch.metrics.path.startswith(f"{folder}/")
    shares_folder = bool(folder and is_in_folder and worker.path_in_job(Path(folder)))
    shares_disk = machines is not None and (
        worker.machines_may_join or worker.machines_share_outputs() or any(each.slots != 1 for each in machines)
    )
    if shares_folder or shares_disk:
        advice = "put `{{ trial.number }}` in it, and have the program write there"
        if not launch.spec.in_place:
            advice = f"give the relative path that the program writes to, such as logs/*/metrics.csv; or {advice}"
        raise RefusedError(f"trials that run at once would read each other's metrics here; {advice}", "metrics.path")


def _unchecked(worker: str, reason: str) -> str:
    return f"worker `{worker}` could not check the study, and will be tried again: {reason}"


def _try_evaluation(member: PoolMember, make: Callable[[Launch], Job], evaluation: Launch) -> None:
    try:
        member.worker.check(job := make(evaluation))
        member.worker.verify(job)
    except RefusedError as error:
        field = metrics_section.as_metrics_field(f"run.{error.setting}")
        raise RefusedError(str(error), field if field.startswith("metrics.") else "metrics.source") from None


def _check_gpus(member: PoolMember, wanted: int, warnings: list[str]) -> list[str]:
    """Returns why no machine of this worker will ever do, if that is so."""
    machines = member.worker.machines() or ()
    most = max((len(each.gpus or ()) for each in machines), default=0)
    if most and not wanted:
        warnings.append(
            f"the worker `{member.name}` has GPUs, and the study asks for none, so every trial sees them all; "
            "write `resources: {gpu: 1}` to share them out"
        )
    if wanted and (problem := gpus_problem(machines)):
        warnings.append(f"worker `{member.name}`: {problem}")
    is_known = machines and not member.worker.machines_may_join and all(each.gpus is not None for each in machines)
    if is_known and most < wanted:
        return [f"the worker `{member.name}` has {f'{most} GPU(s) on a machine' if most else 'no GPU'}, not {wanted}"]
    return []
