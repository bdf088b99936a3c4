"""What happens to a trial whose job is lost, or whose client's lease lapses: it runs again, and spends no retry.

Lost runs count toward a limit until one gets further than those before it. So a trial that resumes from checkpoints
may take any number of jobs.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from tunery_server.store import points
from tunery_server.store.records import Fault, Holder, TrialRecord, TrialState
from tunery_server.studies.results import curves
from tunery_server.studies.results.resumption import OPENING, Resumption, Start
from tunery_server.studies.transaction import StudyTransaction

MAX_LOST_RUNS = 5
MAX_RESTARTS = 2
"""After so many runs in a row have started over and met the same end, the next would too."""
BRIEF_SECONDS = 45.0
"""No wall time is under a minute, so a run that is lost sooner than this was only unlucky."""
SAME_LENGTH = 0.9
SLACK_SECONDS = 30.0
"""Two runs have met the same wall time if the shorter lasted this share of the longer, less these seconds.

Slurm looks at time limits only every 30 seconds.
"""

_STARTS_OVER = (
    "it started from nothing {count} times and got no further. The program needs to resume from TUNERY_OUTPUT_DIR: "
    "save a checkpoint there, load it at the start, and count the steps on from it"
)
_MAY_BE_LONG = (
    ". If it is longer than a job, the program needs to resume from TUNERY_OUTPUT_DIR, and to print its step or epoch"
)


@dataclass(frozen=True, kw_only=True)
class LostRun:
    number: int
    start: str
    seconds: float
    lost_before: int
    reach: float | None = None
    """The step that it came to. None if it says nothing of that."""
    drift: float | None = None
    """Without steps, the reach is a count that rises with every run. This is how far the values have moved."""
    restart: int = 0
    """How often the program's steps had started again, but not for a fold."""
    got_further: bool = False


def lose_run(transaction: StudyTransaction, trial: TrialRecord, reason: str, seconds: float = 0) -> None:
    """The run ended through no fault of the parameters, after it had run for so long."""
    state = Resumption.of(trial)
    earlier = [LostRun(**each) for each in state.losses if each["reach"] is not None]
    run = _describe(transaction, trial, state, seconds)
    run = replace(run, got_further=_gets_further(run, earlier))
    state.losses.append(asdict(run))
    state.save(trial)
    trial.holder = Holder.NOBODY
    if run.got_further:
        trial.lost_runs = 0
    elif not _catches_up(run, earlier):
        trial.lost_runs += 1
    if run.reach is not None and (count := _futile_restarts([*earlier, run])) >= MAX_RESTARTS:
        problem = _STARTS_OVER.format(count=count + 1)
    elif trial.lost_runs > MAX_LOST_RUNS:
        may_be_long = run.start != Start.RESUMED and run.seconds >= BRIEF_SECONDS
        problem = f"{trial.lost_runs} runs were lost{_MAY_BE_LONG if may_be_long else ''}"
    else:
        transaction.queue_again(trial, f"{reason}; waiting to run again")
        return
    transaction.end_trial(trial, TrialState.FAILED, f"{reason}; {problem}", Fault.PLATFORM)


def regain_run(trial: TrialRecord) -> None:
    """The latest run was not lost after all."""
    state = Resumption.of(trial)
    trial.lost_runs = LostRun(**state.losses.pop()).lost_before if state.losses else max(0, trial.lost_runs - 1)
    state.save(trial)


def last_advance(trial: TrialRecord) -> int | None:
    """The number of its latest lost run, if that got further than those before it."""
    losses = Resumption.of(trial).losses
    return run.number if losses and (run := LostRun(**losses[-1])).got_further else None


def _gets_further(run: LostRun, earlier: Sequence[LostRun]) -> bool:
    if run.reach is None or (run.drift is not None and any(run.drift <= (each.drift or 0) for each in earlier)):
        return False
    furthest = longest_stride = 0.0
    for reach in (each.reach or 0 for each in earlier):
        furthest, longest_stride = max(furthest, reach), max(longest_stride, reach - furthest)
    if run.start == Start.RESUMED or not earlier:
        return run.reach > furthest
    # A metric file that is appended to is read from its start, as if the run had started over. Such a run gains about
    # as much as the others did. One that is only lucky gains little, and one that repeats itself counts its steps anew.
    return run.reach - furthest > longest_stride / 3 and run.restart <= earlier[-1].restart


def _catches_up(run: LostRun, earlier: Sequence[LostRun]) -> bool:
    """Whether it has got further since the trial last started over, as after a move away from its checkpoint."""
    began = max((index for index, each in enumerate(earlier) if each.start != Start.RESUMED), default=0)
    return run.start == Start.RESUMED and _gets_further(run, earlier[began:])


def _futile_restarts(runs: Sequence[LostRun]) -> int:
    """How many of the latest runs started over, and were lost about where and when the longest before them was."""
    count, longest, furthest = 0, 0.0, 0.0
    for run in runs:
        if run.start == Start.RESUMED:
            count = 0
        if run.start == Start.RESUMED or run.seconds < BRIEF_SECONDS:
            continue
        if run.got_further or not _lasted(longest, run.seconds):
            count = 0
        elif run.start == Start.RESTARTED and _lasted(run.seconds, longest) and (run.reach or 0) >= furthest / 2:
            count += 1
        longest, furthest = max(longest, run.seconds), max(furthest, run.reach or 0)
    return count


def _lasted(seconds: float, as_long_as: float) -> bool:
    return seconds >= SAME_LENGTH * as_long_as - SLACK_SECONDS


def _describe(transaction: StudyTransaction, trial: TrialRecord, state: Resumption, seconds: float) -> LostRun:
    run = LostRun(number=trial.run, start=state.start, seconds=seconds, lost_before=trial.lost_runs)
    if state.start == Start.UNDECIDED:
        # At most it has given the curve's first step.
        has_had_time = state.own_opening and seconds >= BRIEF_SECONDS
        return replace(run, start=Start.RESTARTED, reach=state.own["step"]) if has_had_time else run
    metric = curves.leading_metric(trial, transaction.definition.objectives)
    series = curves.series_of(trial, metric)
    has_moved = len(state.opening) >= OPENING or series.points > 1 or state.start == Start.RESUMED
    if not (has_moved or (state.opening and seconds >= BRIEF_SECONDS)):
        return run
    ends = None if trial.gave_step or state.opening else points.ends(transaction.sql, trial, metric)
    tail = points.tail(transaction.sql, trial, metric) if series.fold is None else None
    drift = abs(ends[1] - ends[0]) if ends else None
    return replace(run, reach=curves.furthest_step(trial), drift=drift, restart=tail.restart if tail else 0)
