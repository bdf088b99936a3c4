"""The script that becomes a job's program."""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence

from tunery_workers.interface import Job
from tunery_workers.launch import working_folder
from tunery_workers.launch.checks import check_exportable, check_job
from tunery_workers.launch.script import PROGRAM, LaunchScript, Unquoted, quote
from tunery_workers.launch.variables import LIVE_OUTPUT
from tunery_workers.shell.settings import ShellSettings

_NO_INPUT = Unquoted("</dev/null")
# stdbuf keeps C's stdio from holding lines back.
_LINE_BUFFERED = Unquoted('${tunery_stdbuf:+"$tunery_stdbuf" -oL --}')


def script(
    job: Job, directory: str, variables: Mapping[str, str], copy_of_parent: Sequence[str] = (), *, first: str = ""
) -> str:
    """It takes the job's mark, and the file in which to leave what the supervisor is to run last.

    The lines in `first` come before any of its own.
    """
    lines = LaunchScript(first).export({"TUNERY_JOB_MARK": Unquoted('"$1"')}).enter(directory, exit_code=126)
    # Found first, since the job's variables may include a PATH that lacks it.
    lines.add("tunery_stdbuf=$(command -v stdbuf)")
    lines.export({**LIVE_OUTPUT, **variables})
    folder = job.working_folder
    if copy_of_parent:
        lines.run(*copy_of_parent, _NO_INPUT)
    if job.probe:
        lines.add(f"(cd {quote((folder and folder.data) or '.')} && exec {quote(*job.probe, _NO_INPUT)}) &")
    if folder:
        # In braces, so that none of it runs if a full disk has cut it short.
        lines.run("printf", "{ %s\\n}", quote(*working_folder.command("close", folder)), Unquoted('>"$2"'))
        lines.run(*working_folder.command("open", folder), _NO_INPUT).enter(folder.path, exit_code=126)
    lines.add("wait").set_program(*job.command).check_program()
    lines.exec(_LINE_BUFFERED, PROGRAM, _NO_INPUT)
    # The braces have sh read all of it before it runs any.
    return "{\n" + lines.text() + "\n}\n"


def limits(job: Job, settings: ShellSettings) -> tuple[str, str]:
    """The supervisor's GRACE and TIMEOUT."""
    return str(math.ceil(settings.grace)), "" if job.timeout is None else str(math.ceil(job.timeout))


def from_home(home: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(home, re.sub(r"^~(/+|$)", "", path)))


def check(job: Job) -> None:
    check_job(job)
    check_exportable({**job.env, **job.private_env})
