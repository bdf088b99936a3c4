"""Whose problem it is when one of Slurm's commands fails, by what it printed."""

import re

from tunery_workers.interface import RefusedError, SettingsError, WorkerError


class QuotaFullError(WorkerError):
    """Slurm takes no more of this user's jobs for now."""


_QUOTA = re.compile(r"(Max|Grp)SubmitJob|queue full|temporarily unable|temporarily unavailable")
_PASSING = re.compile(
    r"(?i)unable to contact|timed out|zero bytes|standby|communication|node not available|nodes are busy"
    r"|partition not available|inactive or drain|munge|credential|database|write error|I/O error"
)
_RESOURCES = re.compile(
    r"(?i)node configuration|memory specification|more processors|node count|cpu count|generic resource"
    r"|(Max|Min)(Cpu|Mem|Memory|Node|GRES|Billing)"
)


def command_error(command: str, where: str, output: str) -> WorkerError:
    if "failed to run command" in output or "can't execute" in output:
        return SettingsError(f"{where} has no `{command}` on its PATH; set the worker's `host` to a login node")
    return WorkerError(f"{command} failed on {where}: {_summary(output)}")


def sbatch_error(where: str, output: str) -> WorkerError:
    """A site's own rules can refuse a job in any words, and nearly all of them are about the worker's settings."""
    if _QUOTA.search(output):
        return QuotaFullError(f"Slurm takes no more jobs until some have ended ({_summary(output)})")
    if _PASSING.search(output) or not re.search("sbatch: |allocation failure: ", output):
        return command_error("sbatch", where, output)
    if _RESOURCES.search(output):
        advice = "compare `resources`, `replicas` and the worker's `gpu_type` with `sinfo -o '%P %D %c %m %G'`"
        return RefusedError(f"Slurm cannot meet the request ({_summary(output)}); {advice}", "resources")
    return SettingsError(f"Slurm refuses the job ({_summary(output)}); mend the worker's settings")


def _summary(output: str) -> str:
    prefix = r"^(\w+: )?(error: |fatal: )?(Batch job submission failed: |allocation failure: )?"
    output = output.replace(" (job submit limit, user's size and/or time limits)", "")
    lines = (re.sub(prefix, "", line).strip() for line in output.splitlines() if not line.startswith("Try "))
    return "; ".join(list(dict.fromkeys(filter(None, lines)))[-4:])[:400] or "it gave no answer in time"
