"""Stands for the user's script in a process that the function spawns, such as a worker of a `DataLoader`.

`multiprocessing` sends such a process classes and functions by their names, and runs the main module there to define
them. The script itself must not run again, and a notebook has none.
"""

import os
import sys
from importlib.machinery import ModuleSpec

from tunery.functions import pickling

_PICKLE_VARIABLE = "TUNERY_FUNCTION_FILE"


def stand_in_for_script(pickle_path: str) -> None:
    os.environ[_PICKLE_VARIABLE] = os.path.abspath(pickle_path)
    sys.modules["__main__"].__spec__ = ModuleSpec(__name__, None)


if __name__ == "__mp_main__":
    with open(os.environ[_PICKLE_VARIABLE], "rb") as _file:
        globals().update(pickling.load(_file).main_definitions)
