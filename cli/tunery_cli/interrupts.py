"""What Ctrl-C does to the study that `run` or `confirm` follows."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tunery_cli.jobs import wait_for_jobs
from tunery_cli.options import manager_arguments
from tunery_cli.output.outcomes import trial_list
from tunery_cli.output.terminal import INTERRUPTED, command_line, note

if TYPE_CHECKING:
    from tunery import Client, Study

PAUSE_SECONDS = 5.0


@contextmanager
def pausing_on_interrupt(client: "Client", study: "Study", again: str) -> Iterator[None]:
    """Pauses it if this command's own manager runs it, and exits. `again` says how to carry on."""
    stop = command_line("stop", study.name, *manager_arguments())
    with _one_interrupt_at_a_time():
        try:
            yield
            return
        except KeyboardInterrupt:
            status = study.status()
            if not (client.drives(status) and status.needs_driver):
                note(f"the study is left as it is; to follow it again: {again}")
                note(f"to stop it: {stop}")
                sys.exit(INTERRUPTED)
            interrupted = study.pause(interrupt=True)
    try:
        if interrupted:
            note(f"stopping {trial_list(interrupted)}, to run again on resuming")
        if left := wait_for_jobs(study, interrupted):
            note(f"left running, as not on this machine: {trial_list(left)}; resuming adopts such jobs")
            note(f"to end them: {stop}")
    finally:
        note(f"study `{study.name}` is {study.last_status.state}; to resume it: {again}")
    sys.exit(INTERRUPTED)


@contextmanager
def _one_interrupt_at_a_time() -> Iterator[None]:
    """A second Ctrl-C must not overtake the first. It counts again after a while, in case the manager hangs."""
    quiet_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + PAUSE_SECONDS
            raise KeyboardInterrupt

    # A shell's background job ignores Ctrl-C, and must go on doing so.
    before = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, before if before is signal.SIG_IGN else interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
