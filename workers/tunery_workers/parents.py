"""Starts a job from a copy of its parent's output folder. The job makes the copy itself, so the manager never waits.

No folder is renamed, since the job's own may be a mount point, or on a blob store. What makes the copy whole is a
record in it, which a child of this trial does not inherit:

    .tunery-parent/JOB.TURN/beat   changes for as long as the replica that made this folder is copying
    .tunery-parent/done            the copy is complete, and the folder is the program's

Of a job's replicas, the one that makes the turn's folder copies, and the others wait. The next turn begins when the
beat stops, for a platform may kill a job and start it again under the same name.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from tunery_workers.interface import Job, JobState

SILENCE = 60
"""Seconds without a beat after which a copy is given up for dead. NFS may cache a missing name for as long."""

_COMPLAINT = re.compile(rb"^tunery: (cannot (find|copy) the outputs of its parent, .*?)\r?$", re.MULTILINE)
# The subshell keeps its variables and traps from the program.
_SCRIPT = r"""(
job=$1 from=$2 to=$3 silence=$4 state=$3/.tunery-parent PATH=$PATH:/usr/bin:/bin
fail() { printf 'tunery: cannot %s the outputs of its parent, trial %s: %s\n' "$1" "${from##*/}" "$2" >&2; exit 1; }
each() {
    folder=$1; shift
    for entry in "$folder"/* "$folder"/.[!.]* "$folder"/..?*; do
        if [ "${entry##*/}" != .tunery-parent ] && { [ -e "$entry" ] || [ -L "$entry" ]; }; then "$@" || return; fi
    done
}
remove() { [ -L "$entry" ] || chmod -R u+rwX "$entry" 2>/dev/null; rm -rf "$entry"; }
copy() { cp "$1" "$entry" "$to/"; }
fill() { each "$to" remove && each "$from" copy "$1"; }
relink='from=$1 to=$2; shift 2; for link; do
    target=$(readlink "$link")
    case $target in "$from" | "$from"/*) rm "$link" && ln -s "$to${target#"$from"}" "$link" || exit ;; esac
done'
[ ! -e "$state/done" ] || exit 0
[ -d "$from" ] || fail find "there is no folder $from"
[ -r "$from" ] && [ -x "$from" ] || fail copy "no permission to read $from"
said=$(mkdir -p "$state" 2>&1) || fail copy "$said"
turn=1 quiet=0 last=
until said=$(mkdir "$state/$job.$turn" 2>&1); do
    [ ! -e "$state/done" ] || exit 0
    [ -d "$state/$job.$turn" ] || fail copy "$said"
    beat=$(cat "$state/$job.$turn/beat" 2>/dev/null)
    [ "$beat" = "$last" ] || quiet=0 last=$beat
    if [ "$beat" = over ] || [ $((quiet += 1)) -gt "$silence" ]; then turn=$((turn + 1)) quiet=0; else sleep 1; fi
done
[ ! -e "$state/done" ] || exit 0
beat=$state/$job.$turn/beat
(n=0; while kill -0 $$ && [ ! -e "$state/done" ]; do echo $((n += 1)) >"$beat"; sleep 1; done) >/dev/null 2>&1 &
heart=$!
trap '{ kill -9 $heart; wait $heart; echo over >"$beat"; } 2>/dev/null' EXIT
trap 'exit 143' TERM
said=$({
    { fill -RPp 2>/dev/null || fill -RP; } &&
        find "$to/" -type l -exec sh -c "$relink" sh "$from" "$to" {} + && echo "${from##*/}" >"$state/done"
} 2>&1) || { rm -f "$state/done"; fail copy "$(printf '%s\n' "$said" | head -n 1)"; }
) || exit
shift 4
exec "$@"
"""


def prelude(job: Job, parent_dir: str, own_dir: str) -> tuple[str, ...]:
    """The arguments to put before a command. Both paths are as the job sees them.

    Times and modes are kept where the storage allows it. A link into the parent's folder becomes one into the copy, so
    that no write reaches the parent.
    """
    return "/bin/sh", "-c", _SCRIPT, "sh", job.name, parent_dir, own_dir, str(SILENCE)


def copy_command(job: Job, output_dir: Callable[[str], str]) -> tuple[str, ...]:
    """To run before a working folder is opened; nothing for a job with no parent. `output_dir` gives a key's path."""
    return prelude(job, output_dir(job.parent), output_dir(job.outputs)) if job.parent else ()


def with_copy(job: Job, output_dir: Callable[[str], str]) -> Job:
    """The same job with no `parent`, whose command makes the copy first."""
    return replace(job, command=(*copy_command(job, output_dir), *job.command), parent="") if job.parent else job


def complaint(log_end: bytes) -> tuple[JobState, str] | None:
    """For a failed job that never got to its program: why, and `LOST` where another try may do better."""
    if not (found := _COMPLAINT.search(log_end)):
        return None
    return JobState.REFUSED if found[2] == b"find" else JobState.LOST, found[1].decode(errors="replace")
