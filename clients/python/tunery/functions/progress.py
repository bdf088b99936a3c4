"""The progress bar of `optimize`, in a terminal or a notebook. A log gets none."""

import html
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import NamedTuple

from tunery.functions.loop import Limits, Loop
from tunery.functions.runner import OptimizedStudy
from tunery.replies import StudyStatus

INTERVAL = 0.25


class Frame(NamedTuple):
    share: float | None
    """How much is done, from 0 to 1. None if the end is not known."""
    text: str


Draw = Callable[[Frame], None]


@contextmanager
def progress_bar(
    study: OptimizedStudy, loop: Loop, limits: Limits, *, is_wanted: bool | None, is_serial: bool
) -> Iterator[Callable[[], None]]:
    """Gives a function to call whenever there may be news."""
    display = _choose_display(is_wanted, is_serial)
    if display is None:
        yield lambda: None
        return
    began, due, total = time.monotonic(), 0.0, _expected_trials(study.status(), limits)
    with display as draw:

        def show() -> None:
            nonlocal due
            if time.monotonic() >= due:
                draw(_frame(study, loop, total, began, limits.deadline))
                due = time.monotonic() + INTERVAL

        yield show
        if loop.started:
            draw(_frame(study, loop, loop.finished, began, limits.deadline))


def _expected_trials(status: StudyStatus, limits: Limits) -> float:
    """Infinite where no limit counts them. Trials that confirm the leaders wait beyond the budget."""
    budget = status.spec.budget.max_trials or math.inf
    return min(limits.max_trials, max(budget - status.done, status.counts["pending"]))


def _choose_display(is_wanted: bool | None, is_serial: bool) -> AbstractContextManager[Draw] | None:
    if is_wanted is not None and not is_wanted:
        return None
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _in_notebook()
    # A function that runs in this process has the terminal to itself, for its own bars or a debugger.
    if is_wanted or (not is_serial and sys.stderr and sys.stderr.isatty()):
        return _in_terminal()
    return None


def _frame(study: OptimizedStudy, loop: Loop, total: float, began: float, deadline: float) -> Frame:
    best, now, total = study.best_trial(), time.monotonic(), max(total, loop.finished)
    shares = [loop.finished / max(total, 1)] if total < math.inf else []
    if deadline < math.inf:
        shares.append(min(1, (now - began) / max(deadline - began, INTERVAL)))
    parts = [f"{loop.finished}/{total:.0f} trials" if total < math.inf else f"{loop.finished} trials"]
    if loop.failed:
        parts.append(f"{loop.failed} failed")
    if best:
        values = ", ".join(f"{name}={best.metrics[name]:.6g}" for name in best._objectives if name in best.metrics)
        parts.append(f"best {values} (trial {best.number})")
    parts.append(str(timedelta(seconds=int(now - began))))
    return Frame(max(shares, default=None), f"{study.name}: {', '.join(parts)}")


@contextmanager
def _in_terminal() -> Iterator[Draw]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    # What is printed meanwhile goes above the bar, as it is. Output that is meant for a file or a pipe stays there.
    console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    is_shared = console.is_terminal and bool(sys.stdout and sys.stdout.isatty())
    with Progress(*columns, console=console, auto_refresh=False, redirect_stdout=is_shared) as bar:
        task = bar.add_task("", total=None, visible=False)

        def draw(frame: Frame) -> None:
            total = None if frame.share is None else 1
            bar.update(task, total=total, completed=frame.share, description=frame.text, visible=True, refresh=True)

        yield draw


@contextmanager
def _in_notebook() -> Iterator[Draw]:
    """rich's live display needs ipywidgets there, and a display that is updated needs nothing."""
    handle = sys.modules["IPython"].display.DisplayHandle()
    send = handle.display

    def draw(frame: Frame) -> None:
        nonlocal send
        value = "" if frame.share is None else f' value="{frame.share:.3f}"'
        send(
            {"text/plain": frame.text, "text/html": f"<progress{value}></progress> {html.escape(frame.text)}"}, raw=True
        )
        send = handle.update

    yield draw
