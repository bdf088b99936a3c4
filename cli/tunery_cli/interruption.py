"""What Ctrl-C does to a study that a command is following."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tunery_cli.jobs import wait_for_jobs
from tunery_cli.options import manager_arguments
from tunery_cli.output.outcomes import trial_list
from tunery_cli.output.terminal import command_line, note

if TYPE_CHECKING:
    from tunery import Client, Study

PAUSE_SECONDS = 5.0


def interrupt(client: "Client", study: "Study", again: str) -> None:
    """Pauses it if this command's own manager runs it. `again` says how to carry on."""
    stop = command_line("stop", study.name, *manager_arguments())
    with _ignoring_interrupts():
        status = study.status()
        if not (client.drives(status) and status.needs_driver):
            note(f"the study is left as it is; to follow it again: {again}")
            note(f"to stop it: {stop}")
            return
        interrupted = study.pause(interrupt=True)
    try:
        if interrupted:
            note(f"stopping {trial_list(interrupted)}, to run again on resuming")
        if left := wait_for_jobs(study, interrupted):
            note(f"left running, as not on this machine: {trial_list(left)}; resuming adopts such jobs")
            note(f"to end them: {stop}")
    finally:
        note(f"study `{study.name}` is {study.last_status.state}; to resume it: {again}")


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A second Ctrl-C must not overtake the first. It counts again after a while, in case the manager hangs."""

    def interrupt_if_late(*_: object) -> None:
        if time.monotonic() > end:
            raise KeyboardInterrupt

    end = time.monotonic() + PAUSE_SECONDS
    before = signal.signal(signal.SIGINT, interrupt_if_late)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
