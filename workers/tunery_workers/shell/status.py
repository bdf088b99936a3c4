"""What the lines of `statuses` in `host.sh` mean to the manager."""

import re
from dataclasses import replace

from tunery.studyfile.durations import format_duration
from tunery_workers.interface import JobState, JobStatus
from tunery_workers.launch.checks import JOB_NAME
from tunery_workers.local.status import DISK_ENDINGS, WAITING_FOR_ROOM

STARTING = JobStatus(state=JobState.WAITING, message="starting")

# Those whose numbers are the same on every system. A shell reports one as 128 and its number.
_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 8: "SIGFPE", 9: "SIGKILL (out of memory?)", 11: "SIGSEGV", 15: "SIGTERM"}
_LOSSES = {"signalled": "stopped from outside (a shutdown?)", "unwritable": "cannot write the job's log"}


def parse(listing: str) -> dict[str, JobStatus]:
    lines = re.findall(rf"(?m)^({JOB_NAME.pattern}) ([^\s:]+):?(\d*) (\S+) ?(\d*)", listing)
    # The host's times are cut to whole seconds.
    return {
        name: replace(
            of_result(float(start) if start.isdecimal() else None, *result), ended=int(end) + 1 if end else None
        )
        for name, start, end, *result in lines
    }


def of_result(started: float | None, reason: str, detail: str) -> JobStatus:
    match reason:
        case "live":
            return JobStatus(state=JobState.RUNNING, started=started) if started else STARTING
        case "waiting":
            return JobStatus(state=JobState.RUNNING, message=WAITING_FOR_ROOM, started=started)
        case _ if reason in DISK_ENDINGS:
            state, message = DISK_ENDINGS[reason]
            return JobStatus(state=state, message=message, exit_code=int(detail) if detail else None, started=started)
        case "exited" if detail:
            code = int(detail)
            state = JobState.FAILED if code else JobState.SUCCEEDED
            message = f"killed by {_SIGNALS[code - 128]}" if code - 128 in _SIGNALS else ""
            return JobStatus(state=state, message=message, exit_code=code, started=started)
        case "timeout" if detail:
            message = f"timed out after {format_duration(float(detail))}"
            return JobStatus(state=JobState.FAILED, message=message, started=started, timed_out=True)
        case "cancelled":
            state, message = JobState.CANCELLED, ""
        case _:
            state, message = JobState.LOST, _LOSSES.get(reason, "its supervisor was killed, or the host restarted")
    return JobStatus(state=state, message=message, started=started)
