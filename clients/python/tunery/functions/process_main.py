"""A child process of `optimize`. It loads the function once, and calls it on each trial that its parent sends.

It reports and completes through a connection of its own. The parent keeps the lease, which so outlasts a held GIL.
"""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection as Channel

from tunery.functions import pickling
from tunery.functions.call import Function, call_function, error_line
from tunery.functions.exceptions import class_names, pickled, traceback_text
from tunery.functions.spawned_main import stand_in_for_script
from tunery.transport.connection import Connection
from tunery.trial import Trial
from tunery.v1 import resources_pb2


@dataclass(frozen=True)
class Setup:
    """The parent's first message. Each later one is a `Task`."""

    path: list[str]
    argv: list[str]
    connection: Connection


@dataclass(frozen=True)
class Task:
    objectives: list[str]
    trial: bytes


@dataclass(frozen=True)
class Raised:
    line: str
    classes: list[str]
    traceback: str
    pickled: bytes

    @classmethod
    def of(cls, error: Exception) -> "Raised":
        return cls(error_line(error), class_names(error), traceback_text(error), pickled(error))


@dataclass(frozen=True)
class Reply:
    """The first is for the loading of the function, and each later one for a task."""

    raised: Raised | None = None
    is_interrupted: bool = False


def main() -> None:
    """The arguments are the file descriptor of the channel to the parent, and the path of the pickled function."""
    channel, function_file = Channel(int(sys.argv[1])), sys.argv[2]
    stand_in_for_script(function_file)
    os.set_inheritable(channel.fileno(), False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    # The parent closes the channel when it has no more trials.
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        setup: Setup = channel.recv()
        sys.path[:], sys.argv[:] = setup.path, setup.argv
        try:
            with open(function_file, "rb") as file:
                function = pickling.load(file).function
        except Exception as error:
            channel.send(Reply(Raised.of(error)))
            return
        channel.send(Reply())
        while True:
            channel.send(_run(function, setup.connection, channel.recv()))


def _run(function: Function, connection: Connection, task: Task) -> Reply:
    trial = Trial(connection, task.objectives, resources_pb2.Trial.FromString(task.trial))._bind_to_run(None)
    try:
        error = call_function(function, trial)
    except KeyboardInterrupt:
        return Reply(is_interrupted=True)
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, ValueError):  # The function may have replaced or closed it.
                stream.flush()
    return Reply(None if error is None else Raised.of(error))
