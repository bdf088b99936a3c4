"""The options of sbatch and the batch script for a job. Pure."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from tunery_workers import parents
from tunery_workers.interface import Job, RefusedError, Resources
from tunery_workers.launch.packaged import packaged_script
from tunery_workers.launch.script import LaunchScript, quote
from tunery_workers.shell import connection, launch
from tunery_workers.slurm.settings import SIGNALS, SlurmSettings

PRIVATE = "TUNERY_PRIVATE"
"""Has the lines that export a job's secrets. Slurm shows a batch script to its operators, and may archive it."""
_WITHOUT_STDBUF = ("env", "-u", "LD_PRELOAD")
"""Its library is not in an image."""
_MARK_TASK = "export TUNERY_SLURM_TASK=$SLURM_JOB_ID.$SLURMD_NODENAME"
"""Marks the processes that may get the signal before the wall time."""
_CALL = ("sh", "-c", 'eval "$TUNERY_DEFINITIONS"; "$@"', "tunery")
"""Goes before a function of `batch.sh`."""


def replicas(job: Job) -> list[str]:
    """Their names, with the one whose log has the metrics first. A rank is the number in a name."""
    if others := sorted(job.replicas.keys() - {"worker", "master"}):
        raise RefusedError(f"Slurm's replicas are all alike, and have no role `{others[0]}`; give a number", "replicas")
    names = [f"worker-{rank}" for rank in range(sum(each.count for each in job.replicas.values()) or 1)]
    first = "worker-0" if job.metrics_replica in ("", "worker", "master", "master-0") else job.metrics_replica
    if first not in names:
        raise RefusedError(f"there is no replica `{first}`; they are worker-0 to {names[-1]}", "metrics.replica")
    return sorted(names, key=lambda name: name != first)


def resources(job: Job) -> Resources:
    """Of each node."""
    kinds = {each.resources or job.resources for each in job.replicas.values() if each.count}
    if len(kinds) > 1:
        raise RefusedError("Slurm's replicas are all alike; give them the same `resources`", "replicas")
    return kinds.pop() if kinds else job.resources


def options(job: Job, settings: SlurmSettings) -> list[str]:
    """Of two that disagree, sbatch takes the later. So the worker's `sbatch_options` are defaults for `resources`."""
    wanted = resources(job)
    values = {
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "constraint": settings.constraint,
        "time": settings.time and math.ceil(settings.time / 60),
        "nodes": len(replicas(job)),
        "ntasks": len(replicas(job)),
        "cpus-per-task": wanted.cpu and math.ceil(wanted.cpu),
        "mem": wanted.memory and f"{math.ceil(wanted.memory / 2**20)}M",
        "gres": wanted.gpu and _generic_resources(wanted.gpu, settings),
        # Always USR1, and to the batch script alone, which passes the right one on.
        "signal": settings.signal and f"B:USR1@{settings.signal.seconds}",
    }
    given = [f"--{name}={value}" for name, value in values.items() if value]
    # The manager starts the next run. Were Slurm, or Lightning, to requeue this one too, there would be two.
    return [*settings.sbatch_options, *given, "--no-requeue", "--export=ALL"]


def image(job: Job, settings: SlurmSettings) -> str:
    return (job.image or settings.image) if settings.container else ""


def batch_script(job: Job, settings: SlurmSettings, *, root: str, folder: str, directory: str) -> str:
    """`root` is the worker's `folder`, `folder` the job's own, and `directory` the one that has its code."""
    workdir = job.working_folder.path if job.working_folder else directory
    variables = {**_variables(job, settings, workdir), **settings.env, **job.env}
    for name in (*job.secrets, *job.private_env):
        variables.pop(name, None)
    command = _command(job, settings, root=root, folder=folder, workdir=workdir)
    first = f'eval "${PRIVATE}"; unset {PRIVATE}; {_MARK_TASK}; echo "$SLURM_JOB_ID" >{quote(folder)}/ran-as'
    copy = parents.copy_command(job, lambda key: f"{root}/outputs/{key}")
    script = launch.script(replace(job, command=command, probe=()), directory, variables, copy, first=first)
    signal = f"{each.name} {SIGNALS[each.name]} {each.seconds}" if (each := settings.signal) else ""
    arguments = folder, *launch.limits(job, settings), f"{root}/outputs/{job.outputs}", script, signal
    return f"#!/bin/sh\n{connection.defining(_definitions())}\nrun_batch {quote(*arguments)}\n"


def _generic_resources(gpus: int, settings: SlurmSettings) -> str:
    """The GPUs, with whatever else `sbatch_options` asks for, such as a local disk."""
    given = (each.removeprefix("--gres=") for each in settings.sbatch_options if each.startswith("--gres="))
    others = [each for each in ",".join(given).split(",") if each.partition(":")[0] not in ("", "gpu")]
    return ",".join([":".join(filter(None, ("gpu", settings.gpu_type, str(gpus)))), *others])


def _variables(job: Job, settings: SlurmSettings, workdir: str) -> Mapping[str, str]:
    # A script that was written for sbatch often begins with `cd $SLURM_SUBMIT_DIR`.
    variables = {"SLURM_SUBMIT_DIR": workdir}
    gpus, is_distributed = resources(job).gpu, len(replicas(job)) > 1
    if is_distributed:
        variables["PET_NPROC_PER_NODE"] = str(gpus or 1)
    # Under any other name, Lightning takes srun to have started a process for each GPU, ignores SIGTERM, and on
    # SIGUSR1 saves a checkpoint, from which it resumes. That suits only one process that is to get that signal.
    if is_distributed or gpus > 1 or not (settings.signal and settings.signal.name == "USR1"):
        variables["SLURM_JOB_NAME"] = "interactive"
    return variables


def _command(job: Job, settings: SlurmSettings, *, root: str, folder: str, workdir: str) -> tuple[str, ...]:
    """On one node and without pyxis there is no srun, so the program is free to call it."""
    runtime, pyxis = _container(job, settings, root, workdir)
    program = *runtime, *job.probe, *job.wrapper, *job.prelude, *job.command
    if len(names := replicas(job)) == 1 and not pyxis:
        return program
    srun = [*_WITHOUT_STDBUF] if pyxis else []
    srun += ["srun", "--export=ALL", "--kill-on-bad-exit=1", *pyxis]
    if cpus := resources(job).cpu:
        srun.append(f"--cpus-per-task={math.ceil(cpus)}")  # Since 22.05, srun does not take it from the job.
    others = LaunchScript('export TUNERY_JOB_MARK="$1"', _MARK_TASK).exec(*runtime, *job.prelude, *job.command)
    grace, _ = launch.limits(job, settings)
    replica = "run_replica", folder, grace, names[0], f"{{ {others.text()} </dev/null; }}"
    env = "env", "-u", "TUNERY_SLURM_TASK", f"TUNERY_DEFINITIONS={_definitions()}"  # srun is no part of the program.
    return *env, *_CALL, "run_step", folder, *srun, *_CALL, *replica, *program


def _container(job: Job, settings: SlurmSettings, root: str, workdir: str) -> tuple[list[str], list[str]]:
    """What goes before the program, and the options of srun."""
    if not ((name := image(job, settings)) and settings.container):
        return [], []
    data = job.working_folder.data if job.working_folder else workdir
    mounts = [each if ":" in each else f"{each}:{each}" for each in (root, data, *settings.mounts) if each]
    if settings.container == "pyxis":
        name = re.sub(r"^([\w-]+[.:][\w.:-]+)/", r"\1#", name.removeprefix("docker://"))  # REGISTRY#IMAGE
        values = {"image": name, "mounts": ",".join(mounts), "workdir": workdir}
        return [], [f"--container-{option}={value}" for option, value in values.items()]
    source = name if "://" in name or name.startswith("/") else f"docker://{name}"
    flags = [*(["--nv"] if resources(job).gpu else []), "--bind", ",".join(mounts), "--pwd", workdir]
    return [*_WITHOUT_STDBUF, settings.container, "exec", *flags, source], []


def _definitions() -> str:
    return connection.SCRIPT + packaged_script(__package__, "batch.sh")
