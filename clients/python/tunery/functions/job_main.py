"""A function's job on a worker: loads the function, calls it once, and says in the log how its trial ends."""

import atexit
import faulthandler
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from tunery import program
from tunery.functions import ending, pickling
from tunery.functions.call import Function, call_function, error_line
from tunery.functions.ending import Ending
from tunery.functions.exceptions import class_names, traceback_text
from tunery.functions.job_trial import JobTrial
from tunery.functions.linked_folder import Folder, linked_folder
from tunery.functions.spawned_main import stand_in_for_script

MOST_CLASSES = 12


def main() -> None:
    faulthandler.enable()
    last_lines: list[bytes] = []
    # Handlers run in reverse order, so this follows whatever the function's libraries print as they exit.
    atexit.register(_write_in, os.getpid(), last_lines)
    settings = json.loads(Path(ending.SETTINGS).read_bytes())
    trial = JobTrial(settings["objectives"])
    del sys.argv[1:]
    stand_in_for_script(ending.PICKLE)
    folders = [Folder(*each) for each in settings["folders"]]
    # In place of the start script's own folder.
    sys.path[:1] = [os.path.abspath(folder.place) for folder in folders]
    with linked_folder(folders):
        function = _load()
        program.write_line(f"{ending.CALL_MARKER}trial {trial.number}\n".encode())
        error = call_function(function, trial)
    if error:
        print(traceback_text(error), file=sys.stderr)
    end = Ending(
        state=trial.state,
        message=trial.message or (error_line(error)[:200] if error else ""),
        metrics=trial.result,
        raised=class_names(error)[:MOST_CLASSES] if error else [],
    )
    if len(end.line()) > ending.MAX_LINE:
        others = {name: value for name, value in end.metrics.items() if name not in settings["objectives"]}
        program.report(others)
        end = replace(end, metrics={name: value for name, value in end.metrics.items() if name not in others})
    last_lines.append(end.line())
    # Should the line be lost, only a trial that has succeeded may look so.
    sys.exit(0 if end.state == "succeeded" else 1)


def _load() -> Function:
    try:
        with open(ending.PICKLE, "rb") as file:
            return pickling.load(file).function
    except ModuleNotFoundError as error:
        sys.exit(
            f"tunery: error: the function needs the module `{error.name}`, which {sys.executable} on this worker "
            "lacks. Install it there, or name another Python with `python=`"
        )
    except Exception as error:
        print(traceback_text(error), file=sys.stderr)
        sys.exit(
            f"tunery: error: the function cannot be loaded by {sys.executable} on this worker, "
            f"whose libraries may be of other versions: {error_line(error)}"
        )


def _write_in(owner: int, lines: list[bytes]) -> None:
    """Not in a fork of the `owner`, which inherits its handlers."""
    for line in lines if os.getpid() == owner else ():
        program.write_line(line)
