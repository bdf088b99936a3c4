"""Calls Apprise, each time in a child process.

Apprise and the libraries under it put addresses into their logs and errors, and nothing of those leaves the child. A
child can also be ended at a deadline, which a thread cannot.
"""

import functools
import importlib.util
import json
import selectors
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from tunery.clock import AWAKE
from tunery_server.config import NotifierSettings
from tunery_server.notifications.apprise_call import NO_ANSWER, Request
from tunery_workers import SettingsError
from tunery_workers.secrets import read_login

HEARTBEAT = 0.25
DEADLINE = 30.0


class NotifierError(Exception):
    """Its text has no part of the address."""


def read_address(settings: NotifierSettings) -> str:
    """Raises `NotifierError` if this manager has no address, or no Apprise."""
    if importlib.util.find_spec("apprise") is None:
        raise NotifierError("the manager needs Apprise; install it there with: pip install 'tunery[notify]'")
    try:
        return read_login("url", settings.url)
    except SettingsError as error:
        raise NotifierError(str(error)) from None


@functools.cache
def check_address(url: str) -> None:
    """Raises `NotifierError` if Apprise cannot read it. Nothing is sent, and only a success is remembered."""
    call(Request(url))


def call(request: Request, while_waiting: Callable[[], None] = lambda: None) -> None:
    """Raises `NotifierError` if it fails. If `while_waiting` raises, the call is broken off."""
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tunery_server.notifications.apprise_call"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        raise NotifierError(f"cannot start a process for Apprise: {error.strerror}") from None
    assert process.stdin is not None
    assert process.stdout is not None
    deadline = AWAKE.now() + DEADLINE
    with process, selectors.DefaultSelector() as answer:
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(request).encode() + b"\n")
            answer.register(process.stdout, selectors.EVENT_READ)
            while not answer.select(HEARTBEAT):
                if AWAKE.now() > deadline:
                    raise NotifierError(NO_ANSWER)
                while_waiting()
            line = process.stdout.readline()
        finally:
            process.kill()
    if problem := (json.loads(line) if line else "Apprise ended with no answer"):
        raise NotifierError(problem)
