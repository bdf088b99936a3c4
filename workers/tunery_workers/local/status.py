"""What a supervisor's result means to the manager."""

import math
import signal

from tunery.studyfile.durations import format_duration
from tunery_workers.interface import JobState, JobStatus

WAITING_FOR_ROOM = "the disk of its job is full; it waits for room, and loses nothing"
NO_ROOM = "it failed for want of disk space"
HAD_ROOM = "its log speaks of a full disk, but the disk of its outputs has room"
DISK_ENDINGS = {
    "no-room": (JobState.LOST, NO_ROOM),
    "had-room": (JobState.FAILED, HAD_ROOM),
    "filled": (JobState.REFUSED, "its own outputs filled the disk; have it write less, or give it more room"),
}
"""The last is not run again, since it would wait for the room that its own files take."""


def describe_shortfall(folder: str, size: int, own_size: int = 0) -> str:
    """`own_size` is what the trial's earlier runs have left in the folder."""
    own = f"; the trial's own files in that folder take {own_size >> 20} MiB" if own_size >> 20 else ""
    return f"the disk of {folder} is full; free at least {math.ceil(size / 2**20)} MiB there{own}"


def ended_status(result: str, started: float | None) -> JobStatus:
    """Reads `REASON CODE DETAIL`. The code is `-` where there is none, and negative for a signal."""
    reason, code_text, detail = result.split(" ", 2)
    code = None if code_text == "-" else int(code_text)
    state, message = _state_and_message(reason, code, detail)
    exit_code = 128 - code if code is not None and code < 0 else code
    one_line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)
    return JobStatus(state=state, message=one_line, exit_code=exit_code, started=started, timed_out=reason == "timeout")


def _state_and_message(reason: str, code: int | None, detail: str) -> tuple[JobState, str]:
    match reason:
        case "exited" if code is not None and code < 0:
            guess = " (out of memory?)" if -code == signal.SIGKILL else ""
            return JobState.FAILED, f"killed by {_signal_name(-code)}{guess}"
        case "exited":
            return (JobState.SUCCEEDED if code == 0 else JobState.FAILED), ""
        case "unstartable":
            return JobState.FAILED, detail
        case "timeout":
            return JobState.FAILED, f"timed out after {format_duration(float(detail))}"
        case "cancelled":
            return JobState.CANCELLED, ""
        case "signalled":
            return JobState.LOST, f"stopped from outside by {_signal_name(int(detail))} (a shutdown?)"
        case _:
            return DISK_ENDINGS.get(reason, (JobState.LOST, detail))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
