"""Calls the function in child processes on this machine. Each takes one trial after another."""

import os
import pickle
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import IO

from tunery.errors import FailedPreconditionError
from tunery.functions import exceptions, pickling
from tunery.functions.call import Function
from tunery.functions.child import Child
from tunery.functions.cores import thread_limits
from tunery.functions.process_main import Raised, Reply, Setup, Task
from tunery.functions.runner import Outcome, Runner, give_back
from tunery.transport.connection import Connection
from tunery.trial import Trial

EXIT_POLL = 0.05
"""A child's own children may keep its pipes open, so its exit need not wake the parent."""
INTERRUPT_SECONDS = 2.0
EXIT_SECONDS = 30.0
"""For a child that has finished its trials. A tracker may still be sending what they logged."""


class ProcessRunner(Runner):
    def __init__(self, connection: Connection, function: Function, slots: int) -> None:
        self.slots = slots
        self._setup = Setup(list(sys.path), list(sys.argv), connection)
        self._environment = {**os.environ, **thread_limits(slots, os.environ)}
        self._function_file = _store(function)
        self._children: dict[Child, Trial | None] = {}
        self._is_loadable = False

    @property
    def running(self) -> int:
        return sum(trial is not None for trial in self._children.values())

    def start(self, trial: Trial) -> None:
        idle = (child for child, held in self._children.items() if held is None and not child.has_exited)
        child = next(idle, None) or Child(self._setup, self._function_file.name, self._environment)
        self._children[child] = trial
        child.send(Task(list(trial._objectives), trial._proto.SerializeToString()))

    def collect(self, seconds: float) -> list[Outcome]:
        deadline, outcomes = time.monotonic() + seconds, list[Outcome]()
        while not outcomes and time.monotonic() < deadline:
            self._wait()
            outcomes = [outcome for child in list(self._children) if (outcome := self._check(child))]
        return outcomes

    def close(self) -> None:
        deadline = time.monotonic() + (INTERRUPT_SECONDS if self.running else EXIT_SECONDS)
        # All of it is done even if a second Ctrl-C ends the wait. A trial goes back only once its process is gone.
        with ExitStack() as cleanup:
            cleanup.callback(self._function_file.close)
            for child, trial in self._children.items():
                if trial:
                    cleanup.callback(give_back, trial)
                cleanup.callback(child.kill)
            for child, trial in self._children.items():
                child.ask_to_exit(is_busy=trial is not None)
            while time.monotonic() < deadline and not all(child.has_exited for child in self._children):
                self._wait()
                for child in self._children:
                    child.pass_output_on()
            for child in self._children:
                child.pass_output_on(is_last=True)

    def _wait(self) -> None:
        channels = [child.channel.fileno() for child in self._children if not child.channel.closed]
        outputs = [output.fileno() for child in self._children for output in child.outputs if output.is_open]
        wait(channels + outputs, EXIT_POLL)

    def _check(self, child: Child) -> Outcome | None:
        # In this order, so that all that it said and printed before its exit is seen.
        has_exited = child.has_exited
        reply = child.receive()
        child.pass_output_on(is_last=has_exited or reply is not None)
        if reply is None:
            return self._note_exit(child) if has_exited else None
        if child.has_loaded:
            return self._finish(child, reply)
        if reply.raised:
            return self._note_load_error(child, reply.raised.line, reply.raised.traceback)
        child.has_loaded = self._is_loadable = True
        return None

    def _note_load_error(self, child: Child, problem: str, details: str = "") -> Outcome:
        trial = self._children.pop(child)
        assert trial is not None
        child.kill()
        give_back(trial)
        error = FailedPreconditionError(f"the function cannot be loaded in a new process: {problem}")
        if details:
            error.add_note(details)
        return Outcome(trial.number, load_error=error)

    def _finish(self, child: Child, reply: Reply) -> Outcome:
        if reply.is_interrupted:
            raise KeyboardInterrupt
        trial = self._children[child]
        assert trial is not None
        trial._drop_lease()
        self._children[child] = None
        if not (raised := reply.raised):
            return Outcome(trial.number)
        error = _exception(raised)
        error.add_note(f"\nIn the process of trial {trial.number}:\n{raised.traceback}")
        return Outcome(trial.number, error, raised.classes)

    def _note_exit(self, child: Child) -> Outcome | None:
        if not self._is_loadable:
            return self._note_load_error(child, child.describe_exit())
        trial = self._children.pop(child)
        child.kill()
        if trial is None:
            return None
        try:
            with suppress(FailedPreconditionError):  # It had ended, or has gone to another caller.
                trial.fail(child.describe_exit())
        finally:
            trial._drop_lease()
        return Outcome(trial.number, death=child.describe_exit())


def _store(function: Function) -> IO[bytes]:
    """In a file that only this user can read. If this process is killed, a child's watchdog removes it."""
    data = pickling.dump(function).data
    file = tempfile.NamedTemporaryFile(prefix="tunery-function-")  # noqa: SIM115
    file.write(data)
    file.flush()
    return file


def _exception(raised: Raised) -> Exception:
    """The original, if it can be unpickled here."""
    with suppress(Exception):
        if isinstance(error := pickle.loads(raised.pickled), Exception):
            return error
    return exceptions.rebuild(raised.classes, raised.line)
