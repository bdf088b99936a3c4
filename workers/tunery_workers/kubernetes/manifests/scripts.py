"""The POSIX sh scripts that run in a job's containers."""

from collections.abc import Sequence

from tunery_workers.interface import MOUNT_ROOT
from tunery_workers.launch.script import LaunchScript, Unquoted

OUTPUTS = f"{MOUNT_ROOT}/outputs"
STUDY = f"{MOUNT_ROOT}/study"
ARCHIVE = f"{MOUNT_ROOT}/archive"
ARCHIVE_KEY = "directory.tar.gz"
WORK = f"{MOUNT_ROOT}/work"
STATE = f"{MOUNT_ROOT}/state"
LINGER_SECONDS = 3600

_STOPPABLE = "trap 'exit 143' TERM"
_IDLE = "while :; do sleep 60 & wait; done"
# Process 1 ignores a signal that it has no handler for, so the program runs under a shell that passes it on. The
# container ends with that shell, which therefore waits for all that is still saving its state.
_RUN = """\
"$@" &
trap 'trap "" TERM; kill 0; wait; while [ $$ = 1 ] && kill -0 -1; do sleep 1; done 2>/dev/null; exit 143' TERM
wait $! 2>/dev/null
"""
_KEEP = f"until [ -e {STATE}/ended ]; do sleep 10 & wait; done; sleep {LINGER_SECONDS} & wait"


def escape(text: str) -> str:
    """In a command or a variable, Kubernetes replaces `$(NAME)`, and `$$` with `$`."""
    return text.replace("$", "$$")


def command(*, unpack: bool = False, enter: bool = False, once: bool = False, sign_off: bool = False) -> list[str]:
    """Runs the container's `args`. With `once`, a container that the kubelet restarts only waits to be removed."""
    script = LaunchScript(_STOPPABLE)
    if once:
        script.add(f"if [ -e {STATE}/started ]; then {_IDLE}; fi; : > {STATE}/started")
    if sign_off:
        script.add(f"trap ': > {STATE}/ended' EXIT")
    if unpack:
        script.unpack(f"{ARCHIVE}/{ARCHIVE_KEY}", WORK)
    if enter:
        script.enter(Unquoted('"$TUNERY_WORKDIR"'))
    return _shell(script.add(_RUN))


def is_command(given: Sequence[str]) -> bool:
    return len(given) == 4 and given[2].endswith(escape(_RUN))


def keeper() -> list[str]:
    """A sidecar that keeps a Pod, and so its log, for a while after a launcher has signed off."""
    return _shell(LaunchScript(_STOPPABLE, _KEEP))


def idler() -> list[str]:
    """For a container that is only there to be entered."""
    return _shell(LaunchScript(_STOPPABLE, _IDLE))


def linking(trial: str) -> list[str]:
    """To go before a command, where a trial's folder is not mounted itself, but its study's is."""
    return _shell(LaunchScript(f'mkdir -p "{STUDY}/$1" && ln -sfn "{STUDY}/$1" {OUTPUTS} && shift && exec "$@"'), trial)


def arguments(given: Sequence[str]) -> list[str]:
    return [escape(each) for each in given]


def _shell(script: LaunchScript, *given: str) -> list[str]:
    return arguments(script.arguments(*given, shell="sh"))
