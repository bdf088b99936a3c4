"""What is known of one machine's GPUs, and when to ask again. The worker runs the query, there or over ssh."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tunery.transport.backoff import Backoff
from tunery_workers.gpus import amd, nvidia
from tunery_workers.interface import Machine, PendingError, SettingsError, WorkerError

VARIABLES = (nvidia.MASK, nvidia.ORDER, amd.ROCR_MASK, amd.HIP_MASK, amd.OPENCL_MASK)
"""Those of a machine's variables that say which GPUs may be used."""
QUERY_SECONDS = 60
"""After which nvidia-smi is killed. Without persistence mode it takes several seconds for each card."""
WAIT_SECONDS = 4.0
"""How long a new study waits for the answer. After that, the user is told that there is none yet."""
SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 60.0


class _Finding(NamedTuple):
    gpus: tuple[str, ...] | None = None
    problem: str = ""
    is_amd: bool = False
    environment: Mapping[str, str] = {}


class GpuDiscovery:
    """Threads: one at a time begins and ends a query, and any may read."""

    def __init__(self, listed: tuple[str, ...] | None) -> None:
        self._listed = listed
        self._finding = _Finding(() if listed == () else None)
        self._backoff = Backoff(SHORTEST_PAUSE, LONGEST_PAUSE)
        self._began: float | None = None

    @property
    def gpus(self) -> tuple[str, ...] | None:
        """None while they are not known."""
        return self._finding.gpus

    @property
    def problem(self) -> str:
        """Why they are not known, or what is wrong with the setting."""
        finding = self._finding
        is_late = finding.gpus is None and self.is_slow
        return finding.problem or (_not_known("nvidia-smi has not answered") if is_late else "")

    @property
    def is_slow(self) -> bool:
        return (began := self._began) is not None and time.monotonic() - began >= WAIT_SECONDS

    @property
    def is_due(self) -> bool:
        return self.is_unsettled and not self._backoff.remaining

    @property
    def is_unsettled(self) -> bool:
        """Whether another query could help. There is none beside one that hangs, since that may be beyond killing."""
        return self._began is None and (self.gpus is None or bool(self.problem))

    def check_setting(self) -> None:
        if (finding := self._finding).problem and finding.gpus is not None:
            raise SettingsError(finding.problem)

    def begin(self, path: str | None) -> str:
        """Returns the query: a line of sh, whose output and errors go to `end`. `path` is where nvidia-smi is."""
        self._began = time.monotonic()
        search = "" if path is None else f"PATH={shlex.quote(path)}; "
        limit = f'${{timeout:+"$timeout" -s KILL {QUERY_SECONDS}}}'
        return f"timeout=$(command -v timeout); {nvidia.bus_query()}; {search}{nvidia.query(limit)}; {amd.query()}"

    def end(self, output: str, environment: Mapping[str, str]) -> None:
        try:
            self._settle(_find(output, self._listed, {n: environment[n] for n in VARIABLES if n in environment}))
        except SettingsError as error:
            self._settle(_Finding((), str(error)))

    def fail(self, reason: str) -> None:
        """The query could not be run."""
        self._settle(_Finding(None, _not_known(reason)))

    def variables(self, gpus: Sequence[str]) -> dict[str, str]:
        """For a job that was given these. They may date from before a restart, under another mask."""
        finding = self._finding
        if not gpus:
            return {}
        if finding.gpus is None:
            raise PendingError(self.problem or "looking for the GPUs")
        if gone := [each for each in gpus if each not in finding.gpus]:
            raise WorkerError(finding.problem or f"the GPU {gone[0]} is no longer among those that may be used")
        return amd.variables(gpus) if finding.is_amd else nvidia.variables(gpus, finding.environment)

    def _settle(self, finding: _Finding) -> None:
        if finding.problem:
            self._backoff.fail()
        else:
            self._backoff.reset()
        self._finding, self._began = finding, None


def gpus_problem(machines: Iterable[Machine]) -> str:
    """One line for a person about a worker's machines. Empty if all is well."""
    problems = [f"on {each.name}, " * bool(each.name) + each.gpus_problem for each in machines if each.gpus_problem]
    more = f"; {len(problems) - 1} more machine(s) have trouble with their GPUs" if len(problems) > 1 else ""
    return problems[0] + more if problems else ""


def _find(output: str, listed: tuple[str, ...] | None, environment: Mapping[str, str]) -> _Finding:
    """A trial's program is built for one vendor, so a machine with both hands out only NVIDIA's."""
    if listed == ():
        return _Finding(())
    nvidia_cards, failure, amd_cards = nvidia.parse(output), nvidia.failure(output), amd.parse(output)
    has_amd = any(listed or not card.is_integrated for card in amd_cards)
    if has_amd and not nvidia_cards and not (failure and nvidia.is_on_bus(output)):
        if failure := amd.failure(amd_cards):
            return _Finding(None, _not_known(failure))
        return _Finding(amd.usable(amd_cards, listed, environment), is_amd=True)
    # A list with no mask to check it against needs no nvidia-smi, so one dead card need not idle the others.
    if failure and (listed is None or nvidia.MASK in environment):
        return _Finding(None, _not_known(failure))
    return _Finding(nvidia.usable([] if failure else nvidia_cards, listed, environment), environment=environment)


def _not_known(reason: str) -> str:
    return f"the GPUs are not known yet: {reason}; mend that, or list them in `gpus` (`[]` for none)"
