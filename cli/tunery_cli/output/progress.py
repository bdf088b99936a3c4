"""Shows a study as it runs: a line for each event and, on a terminal, a live view below them."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from tunery import Client, Study, StudyStatus, Trial
from tunery.analysis.cost import spent_text
from tunery.analysis.escaping import printable
from tunery.analysis.estimates import is_noisy, result_text
from tunery.studyfile.durations import format_duration
from tunery.values import brief
from tunery_cli.output.terminal import pairs, say

if TYPE_CHECKING:
    from rich.console import RenderableType

MOST_SHOWN = 12
T = TypeVar("T")

NO_DRIVER_SECONDS = 12
"""A little longer than a manager's lease, after which a dead one's studies are taken on."""

_COLOURS = {"succeeded": "green", "failed": "red", "stopped": "yellow", "infeasible": "magenta", "running": "cyan"}


class StudyProgress:
    """What is known of the study, and what is new in each update. Pure."""

    def __init__(self, status: StudyStatus) -> None:
        self.status = status
        self.unfinished: dict[int, Trial] = {}
        self.best: Trial | None = None
        self._since = status.update_time
        self._shown: dict[int, tuple[int, str, str]] = {}
        self._shown_best = (0, 0)

    def lacks_best(self, status: StudyStatus, trials: list[Trial]) -> bool:
        """Whether this update leaves the best trial unknown, or its estimate out of date."""
        if not status.best_trial or any(trial.number == status.best_trial for trial in trials):
            return False
        has_moved = any(status.noise.values()) and any(trial.state.ended for trial in trials)
        is_known = self.best is not None and self.best.number == status.best_trial
        return not is_known or has_moved or status.noise != self.status.noise

    def update(self, status: StudyStatus, trials: list[Trial], *, live: bool) -> list[tuple[str, str]]:
        """Returns lines, each with the state that it tells of. A `live` view shows unfinished trials by itself."""
        before, self.status = self.status, status
        unfinished, lines = dict(self.unfinished), []
        for trial in trials:
            unfinished[trial.number] = trial
            if trial.state.ended:
                del unfinished[trial.number]
            if trial.number == status.best_trial:
                self.best = trial
            current = (trial.run_number, trial.state, trial.message)
            is_old = trial.end_time is not None and trial.end_time <= self._since
            is_queued_repeat = trial.repeat_of is not None and trial.state == "pending" and not trial.message
            is_routine = not trial.state.ended and (live or is_queued_repeat or trial.message.startswith("starting"))
            if self._shown.get(trial.number) != current and not is_old and not is_routine:
                lines.append((self._line(trial), str(trial.state)))
            self._shown[trial.number] = current
        self.unfinished = unfinished
        if not live and not status.state.ended:
            lines += self._best_lines()
        if not status.state.ended and (status.state, status.message) != (before.state, before.message):
            lines.append((status.message or f"the study is {status.state}", ""))
        return lines

    def result(self, trial: Trial) -> str:
        return pairs({name: trial.metrics[name] for name in self.status.objectives if name in trial.metrics})

    def _best_lines(self) -> list[tuple[str, str]]:
        """Under noise the best is a point, and it may take the lead when another point's repeat ends."""
        if not ((best := self.best) and best.number == self.status.best_trial and is_noisy(best)):
            return []
        before, self._shown_best = self._shown_best, (best.number, max(each.count for each in best.estimate.values()))
        return [] if self._shown_best == before else [(f"best so far: trial {best.number}, {result_text(best)}", "")]

    def _line(self, trial: Trial) -> str:
        is_best = trial.number == self.status.best_trial and trial.state.ended and not is_noisy(trial)
        mark = "(best so far)" if is_best else _repeat_mark(trial)
        parts = (self.result(trial) if trial.state.ended else "", mark, f"[{pairs(trial.parameters)}]", trial.message)
        return f"trial {trial.number} {trial.state}: {' '.join(filter(None, parts))}"


def _repeat_mark(trial: Trial) -> str:
    return f"(repeat of {trial.repeat_of})" if trial.repeat_of else ""


def follow(client: Client, study: Study, only: Collection[int] = ()) -> None:
    """Returns when the study has ended and its jobs are gone.

    Given `only` some trials, it returns when those have ended, unless the rest need this command's own manager.
    """
    progress, live = StudyProgress(study.last_status), sys.stdout.isatty()
    driven_at, driver, has_shown_source = time.monotonic(), "", bool(only)
    awaited = set(only)
    with _screen(progress, live) as show:
        for status, trials in _from_another_thread(study.watch()):
            if status.best_trial and progress.lacks_best(status, trials):
                progress.best = study.get_trial(status.best_trial)
            for line, state in progress.update(status, trials, live=live):
                show(line, state)
            results = (trial for trial in trials if trial.state in ("succeeded", "stopped") and progress.result(trial))
            if not has_shown_source and (first := min(results, key=lambda trial: trial.number, default=None)):
                has_shown_source = True
                for metric, line in first.result_lines().items():
                    show(f"  trial {first.number}'s {metric} was read from the line: {line}", "")
            if client.embedded and not client.drives(status) and status.driver != driver:
                show(f"another manager, {status.driver}, runs this study; following it", "")
            driver = status.driver
            if driver or not status.needs_driver:
                driven_at = time.monotonic()
            elif time.monotonic() > driven_at + NO_DRIVER_SECONDS:
                driven_at = float("inf")
                show("no manager has taken the study on; one needs all its workers in its config file", "")
            awaited -= {trial.number for trial in trials if trial.state.ended}
            if only and not awaited and not client.drives(status):
                return


def _from_another_thread(items: Iterable[T]) -> Iterator[T]:
    """Ctrl-C then lands here, and not inside gRPC, where it can leave a lock held."""
    results: queue.SimpleQueue[list[T] | BaseException] = queue.SimpleQueue()

    def feed() -> None:
        try:
            for item in items:
                results.put([item])
            results.put([])
        except BaseException as error:
            results.put(error)

    threading.Thread(target=feed, name="watch", daemon=True).start()
    while True:
        # With no time-out, the wait would miss a signal that another thread received.
        with suppress(queue.Empty):
            if isinstance(result := results.get(timeout=0.2), BaseException):
                raise result
            if not result:
                return
            yield result[0]


@contextmanager
def _screen(progress: StudyProgress, live: bool) -> Iterator[Callable[[str, str], None]]:
    if not live:
        yield lambda line, _: say(line)
        return
    from rich.live import Live
    from rich.text import Text

    with Live(get_renderable=lambda: _render(progress), transient=True, redirect_stderr=False) as screen:

        def show(line: str, state: str) -> None:
            text = Text(printable(line))
            text.highlight_regex(rf"^trial \d+ {state}", _COLOURS.get(state, ""))
            screen.console.print(text, soft_wrap=True)

        yield show


def _render(progress: StudyProgress) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def line(text: str, style: str = "") -> Text:
        return Text(printable(text), style, no_wrap=True, overflow="ellipsis")

    status, budget = progress.status, progress.status.spec.budget
    # Repeats that confirm the leaders may go past the budget.
    total = max(budget.max_trials, status.counts["total"] - status.abandoned) if budget.max_trials else None
    cost = f", cost {spent}" if (spent := spent_text(status)) else ""
    shares = [done / most for done, most in ((status.done, total), (status.cost, budget.max_cost)) if most]
    time_taken = format_duration(round(status.active_time))
    failed = f", {status.counts['failed']} failed" if status.counts["failed"] else ""
    header = Table.grid(padding=(0, 1))
    header.add_row(
        line(status.name, "bold"),
        ProgressBar(total=1 if shares else None, completed=max(shares, default=0), width=30),
        line(f"{status.done}{f'/{total}' if total else ''} trials{failed}, {time_taken}{cost}"),
    )
    lines = [line(status.message, "yellow")] if status.message else []
    unfinished = sorted(progress.unfinished.values(), key=lambda trial: (trial.state != "running", trial.number))
    for trial in unfinished[:MOST_SHOWN]:
        step = "" if trial.step is None else f"step {brief(trial.step)}"
        parts = (trial.message, step, progress.result(trial), _repeat_mark(trial), f"[{pairs(trial.parameters)}]")
        lines.append(line(f"  trial {trial.number} {trial.state}: {' '.join(filter(None, parts))}", "cyan"))
    if len(unfinished) > MOST_SHOWN:
        lines.append(line(f"  and {len(unfinished) - MOST_SHOWN} more"))
    if (best := progress.best) and best.number == status.best_trial:
        lines.append(line(f"  best: trial {best.number}, {result_text(best)} [{pairs(best.parameters)}]", "green"))
    return Group(line(""), header, *lines)
