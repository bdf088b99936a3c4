"""Pickles a function with all that it uses, and loads it in another process."""

import dis
import functools
import importlib
import io
import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from tunery.errors import InvalidArgumentError
from tunery.functions import generators, module_variables
from tunery.functions.call import Function, error_line
from tunery.functions.own_modules import is_unfindable, own_sources
from tunery.warning import warn

IS_LOADING = ContextVar("is_loading", default=False)
"""Loading a function imports its module, which may call `optimize` at its top level."""

_CACHED_FUNCTION: type[Any] = type(functools.cache(len))


@dataclass(frozen=True)
class Pickled:
    data: bytes
    sources: dict[str, Path]
    """The user's own modules that it imports, when it is loaded or when it is called."""


@dataclass(frozen=True)
class Loaded:
    function: Function
    main_definitions: dict[str, object]
    """The classes and functions of the script or the notebook that it uses, by name."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], barred: tuple[type, ...]) -> None:
        super().__init__(file)
        self._barred = barred
        self._registered: list[ModuleType] = []
        self.modules: set[str] = set()
        self.late_imports: set[str] = set()
        self.main_definitions: dict[str, object] = {}
        self.source_lines: dict[str, dict[int, str]] = {}
        self.generators: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, self._barred):
            raise pickle.PicklingError("a client, a study or a trial holds your token, which is sent to no worker")
        if value is os.environ:
            # It stands for the environment of whichever process uses it. This one's holds secrets.
            return getattr, (os, "environ")
        if generators.is_generator(value):
            if name := generators.name_of_default(value):
                return _imported, name
            self.generators.append(value)
        if isinstance(value, CodeType):
            self._note_code(value)
            # cloudpickle would drop the name of its file, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType):
            self._note_module(value.__name__)
        elif callable(value):
            return self._reduce_definition(value)
        return super().reducer_override(value)

    def dump(self, value: object) -> None:
        try:
            super().dump(value)
        finally:
            # cloudpickle's list of the modules to pickle by value is the whole process's.
            while self._registered:
                cloudpickle.unregister_pickle_by_value(self._registered.pop())

    def _note_module(self, name: str) -> None:
        if name in self.modules or name == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
            return
        if (module := sys.modules.get(name)) and is_unfindable(module):
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)
        else:
            self.modules.add(name)

    def _note_code(self, code: CodeType) -> None:
        self.late_imports.update(_names_in(code, "IMPORT_NAME"))
        # For tracebacks, as a notebook's cell is in no file. The rest of the cell or the script stays here.
        numbers = {number for each in _with_nested(code) for _, _, number in each.co_lines() if number}
        lines = self.source_lines.setdefault(code.co_filename, {})
        lines.update({number: linecache.getline(code.co_filename, number) for number in sorted(numbers)})

    def _reduce_definition(self, value: Any) -> Any:
        """A function or a class, also one that a decorator has made an object."""
        module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
        # A closure or a lambda is pickled by value, and needs nothing of its module.
        if isinstance(module, str) and isinstance(name, str) and "<" not in name:
            self._note_module(module)
            if module == "__main__" and vars(sys.modules[module]).get(name) is value:
                self.main_definitions[name] = value
        if isinstance(value, _CACHED_FUNCTION) and module not in self.modules:
            # It would be pickled by its name alone, which another process does not know.
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def dump(
    function: Function, *, barred: tuple[type, ...] = (), stays_behind: Callable[[str, Path], bool] | None = None
) -> Pickled:
    """Refuses a function that holds an object of a `barred` class.

    `stays_behind` is for a pickle that leaves this machine, and tells of a module's file whether it is private.
    """
    pickler = _Pickler(file := io.BytesIO(), barred)
    try:
        pickler.dump(function)
    except Exception as error:
        culprit = _unpicklable_variable(function, barred, set())
        advice = "Create it inside the function, or keep only the values that the function needs from it"
        problem = f"it uses {f'`{culprit}`' if culprit else 'an object'}, which cannot go to another process"
        raise InvalidArgumentError(f"{problem} ({error_line(error)}). {advice}", "function") from None
    # The same pickler, so that these are the very objects that the function uses.
    pickler.dump((dict(pickler.main_definitions), dict(pickler.source_lines), list(pickler.generators)))
    sources = own_sources(pickler.modules | pickler.late_imports)
    return Pickled(pickle.dumps(_variables_to_send(sources, stays_behind)) + file.getvalue(), sources)


def load(file: IO[bytes]) -> Loaded:
    unpickler, token = pickle.Unpickler(file), IS_LOADING.set(True)
    try:
        module_variables.assign(pickle.load(file))
        function: Function = unpickler.load()
        main_definitions, source_lines, captured_generators = unpickler.load()
    finally:
        IS_LOADING.reset(token)
    # Plain pickle, as in `torch.save(model)`, looks a class up in its module.
    vars(sys.modules["__main__"]).update(main_definitions)
    for path, lines in source_lines.items():
        if not os.path.exists(path):
            text = [lines.get(number) or "\n" for number in range(1, max(lines, default=0) + 1)]
            linecache.cache[path] = (0, None, text, path)
    return Loaded(generators.Reseeded(function, captured_generators), main_definitions)


def _variables_to_send(
    sources: dict[str, Path], stays_behind: Callable[[str, Path], bool] | None
) -> list[module_variables.Variable]:
    sent = {name: path for name, path in sources.items() if not (stays_behind and stays_behind(name, path))}
    variables = module_variables.changed_variables(sent)
    if stays_behind:
        variables = [variable for variable in variables if not variable.holds_credential]
    if variables:
        # A file that was edited after its import looks the same.
        names = ", ".join(map(str, variables))
        warn([f"trials get these values from this process, not from their files: {names}. After an edit, reload them"])
    return variables


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _cached(function: Any, settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def _unpicklable_variable(function: object, barred: tuple[type, ...], seen: set[object]) -> str:
    """The name of a global or an enclosing function's variable, also in the functions that this one calls."""
    if isinstance(function, functools.partial):
        function = function.func
    if not isinstance(function, FunctionType) or function in seen:
        return ""
    seen.add(function)
    for name, value in _outer_variables(function).items():
        try:
            _Pickler(io.BytesIO(), barred).dump(value)
        except Exception:
            if not isinstance(value, FunctionType):
                return name
            if inner := _unpicklable_variable(value, barred, seen):
                return inner
    return ""


def _outer_variables(function: FunctionType) -> dict[str, object]:
    found = {name: function.__globals__.get(name) for name in _names_in(function.__code__, "LOAD_GLOBAL")}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            found[name] = cell.cell_contents
    return found


def _names_in(code: CodeType, operation: str) -> list[str]:
    steps = (step for each in _with_nested(code) for step in dis.get_instructions(each))
    return [step.argval for step in steps if step.opname == operation]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
