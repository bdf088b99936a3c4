"""Checks the arguments of `Study.optimize`, chooses its runner, and says why a study had nothing to run."""

import math
import time
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery.functions import pickling
from tunery.functions.call import Function
from tunery.functions.cores import usable_cores
from tunery.functions.job_spec import Interpreter, job_spec
from tunery.functions.jobs import JobRunner
from tunery.functions.loop import Limits, Loop
from tunery.functions.processes import ProcessRunner
from tunery.functions.progress import progress_bar
from tunery.functions.runner import OptimizedStudy, Runner
from tunery.functions.serial import SerialRunner
from tunery.replies import StudyState, StudyStatus
from tunery.studyfile.durations import parse_duration
from tunery.transport.connection import Connection
from tunery.warning import warn


def optimize(
    study: OptimizedStudy,
    connection: Connection,
    function: Function,
    *,
    max_trials: int | None,
    timeout: object,
    catch: Any,
    n_jobs: int | None,
    workers: str | Sequence[str] | None,
    python: Interpreter | Mapping[str, Interpreter] | None,
    run: Mapping[str, Any] | None,
    progress: bool | None,
) -> None:
    _check_function(function)
    limits = _limits(max_trials, timeout, catch)
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise InvalidArgumentError(f"must be a whole number, 1 or more, or -1 for every core; not {n_jobs!r}", "n_jobs")
    runner: Runner
    if workers is not None:
        if n_jobs is not None and n_jobs < 0:
            raise InvalidArgumentError("with `workers`, it is how many jobs run at once: 1 or more", "n_jobs")
        own = study.status().spec
        spec = job_spec(workers, python, run or {}, own.run)
        runner = JobRunner(study, connection, function, spec, int(n_jobs or own.budget.parallel))
    elif python is not None or run is not None:
        raise InvalidArgumentError('is for jobs, so it needs `workers`, such as ["local"]', "run" if run else "python")
    elif n_jobs in (None, 1):
        runner = SerialRunner(function)
    else:
        assert n_jobs is not None
        runner = ProcessRunner(connection, function, int(n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)))
    loop = Loop(study, runner, limits)
    with progress_bar(study, loop, limits, is_wanted=progress, is_serial=isinstance(runner, SerialRunner)) as show:
        loop.run(show)
    if not loop.started and limits.max_trials:
        warn(why_nothing_ran(study.status()))


def why_nothing_ran(status: StudyStatus) -> list[str]:
    """A warning, if the study has ended or reached a limit."""
    if not (status.state.ended or status.limit):
        return []
    state = "has ended" if status.state.ended else "has reached its limit"
    return [f"`optimize` ran no trial, since study `{status.name}` {state}: {status.message}. {_way_on(status)}"]


def _way_on(status: StudyStatus) -> str:
    afresh = "To start afresh, create a study with another name, or call study.delete() first"
    if status.state == StudyState.STOPPED:
        return f"To go on, call study.resume(). {afresh}"
    more = 2 * max(status.spec.budget.max_trials, status.done)
    ways = {
        "max_trials": f'raise the budget: study.update(budget={{"max_trials": {more}}})',
        "max_failed": "mend the function and call study.retry(failed=True), or raise budget.max_failed",
        "target": "set a harder target, or none: study.update(objective=...)",
        "exhausted": "widen the search space: study.update(parameters=...)",
    }
    lift = f'raise that limit, or lift it: study.update(budget={{"{status.limit}": None}})'
    way = ways.get(status.limit or "", lift)
    if status.counts["failed"] and status.limit in ("max_trials", "exhausted"):
        way += ". To run the failed trials again, call study.retry(failed=True)"
    return f"To go on, {way}. {afresh}"


def _check_function(function: object) -> None:
    if pickling.IS_LOADING.get():
        raise FailedPreconditionError(
            "importing the function's module calls `optimize`, and each process would do so again; "
            'move that call out of the module, or under `if __name__ == "__main__":`'
        )
    if not callable(function):
        raise InvalidArgumentError(f"must be a function of a trial, not a {type(function).__name__}", "function")


def _limits(max_trials: object, timeout: object, catch: Any) -> Limits:
    count = math.inf if max_trials is None else float(max_trials) if isinstance(max_trials, Real) else -1.0
    if not (count == math.inf or (count >= 0 and count.is_integer())):
        raise InvalidArgumentError(f"must be a whole number, 0 or more, not {max_trials!r}", "max_trials")
    classes = tuple(catch) if isinstance(catch, list | tuple | set) else (catch,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise InvalidArgumentError(f"must be an exception's class, or a tuple of those, not {catch!r}", "catch")
    seconds = math.inf if timeout in (None, math.inf) else parse_duration(timeout, "timeout")
    return Limits(max_trials=count, deadline=time.monotonic() + seconds, catch=classes)
