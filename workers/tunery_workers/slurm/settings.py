"""A `slurm` worker's entry in the config file."""

import math
import re
from typing import Annotated, Literal, NamedTuple, Self

import pydantic

from tunery.studyfile.durations import parse_duration
from tunery_workers.shell.settings import Destination, ShellSettings
from tunery_workers.units import Seconds, SecondsOrZero

SIGNALS = {"HUP": 1, "INT": 2, "USR1": 10, "USR2": 12, "TERM": 15}
"""With their numbers on Linux."""
_OWN_OPTIONS = {
    **{name: f"use the worker's `{name}`" for name in ("partition", "account", "qos", "time", "constraint", "signal")},
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "use the study's `replicas`"),
    "clusters": "set SLURM_CLUSTERS where sbatch runs, so that squeue and scancel go there too",
    "export": "a job gets the environment of sbatch; add to it with `env`",
    **dict.fromkeys(
        ("array", "chdir", "error", "job-name", "open-mode", "output", "requeue", "test-only", "wait", "wrap"),
        "the worker decides that",
    ),
}


def slurm_duration(text: str) -> float | None:
    """The seconds in `MM:SS`, `HH:MM:SS` or `DAYS-HH[:MM[:SS]]`. None for anything else, such as `UNLIMITED`."""
    if found := re.fullmatch(r"(\d+)-(\d+)(?::(\d+))?(?::(\d+))?|()(?:(\d+):)?(\d+):(\d+)", text):
        parts = found.groups()[:4] if found[1] else found.groups()[4:]
        return sum(int(part or 0) * unit for part, unit in zip(parts, (86400, 3600, 60, 1), strict=True))
    return None


def _wall_time(given: object) -> float:
    if re.fullmatch(r"[\d.]+", text := str(given).strip()):
        raise ValueError(f"give its unit, as in {text}m or {text}h, since Slurm reads minutes and tunery seconds")
    return slurm_duration(text) or parse_duration(text)


class Signal(NamedTuple):
    name: str
    seconds: int
    """Before the wall time."""


def _signal(given: object) -> object:
    name, _, lead = re.sub(r"^(B:)?(SIG)?", "", str(given).strip()).partition("@")
    if name not in SIGNALS:
        raise ValueError(f"write it as USR1@2m; the signal is one of {', '.join(SIGNALS)}")
    return Signal(name, math.ceil(parse_duration(lead or 60)))


def _option(given: str) -> str:
    if not (found := re.fullmatch(r"--([a-z][-a-z]+)(?:(?:=| +)(.*))?", given.strip())):
        raise ValueError("write one option in its long form, as in --mail-type=FAIL")
    name, value = found.groups()
    if re.search(r"(^| )--[a-z]", value or ""):
        raise ValueError("give each option as an item of a list")
    if name in _OWN_OPTIONS:
        raise ValueError(f"leave out --{name}; {_OWN_OPTIONS[name]}")
    return f"--{name}" if value is None else f"--{name}={value}"


def _one_or_more(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _joined(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list) else given


_Options = Annotated[
    tuple[Annotated[str, pydantic.AfterValidator(_option)], ...], pydantic.BeforeValidator(_one_or_more)
]


class SlurmSettings(ShellSettings):
    host: Destination | None = None
    """A login node. Default: the manager's own machine."""
    partition: Annotated[str, pydantic.BeforeValidator(_joined)] = ""
    account: str = ""
    qos: str = ""
    constraint: str = ""
    time: Annotated[float, pydantic.BeforeValidator(_wall_time), pydantic.Field(gt=0)] | None = None
    """Each job's wall time. Default: the partition's."""
    gpu_type: str = ""
    sbatch_options: _Options = ()
    signal: Annotated[Signal, pydantic.BeforeValidator(_signal)] | None = None
    container: Literal["apptainer", "singularity", "pyxis"] | None = None
    image: str = ""
    """For a study that names none."""
    mounts: tuple[Annotated[str, pydantic.Field(pattern=r"^/[^,]*$")], ...] = ()
    """What a container sees besides `folder` and the study's data, as `PATH` or `PATH:INSIDE[:ro]`."""
    grace: SecondsOrZero = 25.0
    """Less than Slurm's usual KillWait, so that the job can still record its end."""
    timeout: Seconds = 60.0
    poll_interval: Seconds = 2.0
    """Of the jobs' files, which costs Slurm nothing."""
    squeue_interval: Seconds = 10.0
    """The least time between two calls of squeue."""
    log_timeout: Seconds = 90.0
    """How long to wait for the files of a job that has ended. NFS may hide a new one for a minute."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _shares_storage_without_a_host(cls, given: object) -> object:
        return {"shared_storage": not given.get("host"), **given} if isinstance(given, dict) else given

    @pydantic.model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.signal and self.time and self.signal.seconds >= self.time:
            raise ValueError("`signal` would come before the job starts; shorten it, or raise `time`")
        if self.signal and self.reuse:
            raise ValueError("`signal` is for trials longer than a job, and `reuse` for short ones; keep one of them")
        if re.search(r"[$\\]", self.folder):  # To sbatch, a backslash in a path is an escape.
            raise ValueError("write `folder` out in full, with no variable such as $SCRATCH, and no backslash")
        if (self.image or self.mounts) and not self.container:
            raise ValueError("`image` and `mounts` need `container`: apptainer, singularity or pyxis")
        return self
