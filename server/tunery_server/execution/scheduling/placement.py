"""Finds a worker, a machine and GPUs for a trial. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tunery_server.execution.jobs.lineage import Parent
from tunery_server.store.runs import Claim
from tunery_workers import Machine
from tunery_workers.gpus import gpus_problem

Claims = Mapping[str, Sequence[Claim]]
"""By worker, what its runs hold. It must have the workers that `workers_to_count` names."""


@dataclass(frozen=True, kw_only=True)
class WorkerSnapshot:
    """A worker as it stands for one run spec of one study."""

    name: str
    slots: int | None = None
    machines: tuple[Machine, ...] | None = None
    """None where the platform places jobs itself."""
    away: frozenset[str] = frozenset()
    """The machines that the last poll could not see."""
    trouble: str = ""
    gpus_needed: int = 0
    """How many of a machine's GPUs the manager must claim for a trial."""
    has_gpu_turn: bool = True
    """Whether the study is first in the worker's `GpuQueue`, or would be on joining it."""
    machines_share_outputs: bool = False
    machines_may_join: bool = False

    @property
    def has_own_queue(self) -> bool:
        """Whether it takes any number of jobs, so that there is nothing to count."""
        return self.slots is None and self.machines is None


@dataclass(frozen=True, kw_only=True)
class LastRun:
    worker: str
    machine: str = ""
    has_started: bool = True
    was_moved: bool = False
    lost_runs: int = 0
    """Of its trial, since the last that got further."""
    got_further: bool = False
    """Its trial has a curve, and likely a checkpoint to go with it."""
    is_pausing: bool = False
    """It found the disk full so lately that its worker is not to be tried yet."""

    @property
    def is_to_be_avoided(self) -> bool:
        """A run that has started may have left a checkpoint, which is worth one more try in the same place."""
        return self.was_moved or self.lost_runs > (1 if self.has_started else 0)


@dataclass(frozen=True, kw_only=True)
class PlacementRequest:
    """One trial's need of a place."""

    names: tuple[str, ...]
    """The workers of its run spec, in order of preference."""
    workers: Mapping[str, WorkerSnapshot]
    """Those of them that this manager has."""
    gpus: int = 0
    """As the run spec asks, before any worker's overrides."""
    parent: Parent | None = None
    last_run: LastRun | None = None
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Placement:
    worker: str
    machine: str = ""
    gpus: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlacementResult:
    placement: Placement | None
    gpu_queues: frozenset[str] = frozenset()
    """The workers in whose `GpuQueue` the study takes, or keeps, a place."""


def is_hybrid(workers: Iterable[str]) -> bool:
    """Whether a run spec gives its trials a choice of workers."""
    return len(set(workers)) > 1


def workers_to_count(requests: Iterable[PlacementRequest]) -> set[str]:
    """Whose claims it may take to place the first of these that fits. Where there are none, no lock is needed."""
    names = set[str]()
    for request in requests:
        for worker in _workers_in_order(request):
            if worker.has_own_queue:
                return names
            if worker.has_gpu_turn or not _competes_for_gpus(worker, request.parent):
                names.add(worker.name)
    return names


def place(request: PlacementRequest, claims: Claims) -> PlacementResult:
    """On the first of its workers that has room."""
    gpu_queues = frozenset[str]()
    for worker in _workers_in_order(request):
        if worker.has_own_queue:
            return PlacementResult(Placement(worker.name), gpu_queues)
        # Before the slots are counted, or a study would lose its turn whenever they are all taken.
        if _competes_for_gpus(worker, request.parent):
            gpu_queues |= {worker.name}
            if not worker.has_gpu_turn:
                continue
        if placement := _place_on(worker, request, claims[worker.name]):
            return PlacementResult(placement, gpu_queues)
    return PlacementResult(None, gpu_queues)


def regain(
    slots: int | None, machine: Machine | None, held: Sequence[str], claims: Sequence[Claim]
) -> list[str] | None:
    """The GPUs of a run that needs a slot again, on the `machine` that has its outputs. None while there is no room."""
    if _is_full(slots, claims):
        return None
    return list(held) if machine is None else _free_gpus(machine, claims, len(held))


def describe_wait(request: PlacementRequest) -> str:
    if request.last_run and request.last_run.is_pausing:
        return f"waiting for disk space on {request.last_run.worker}"
    reasons = {name: worker.trouble or _gpus_problem(worker) for name, worker in request.workers.items()}
    troubles = {name: f" ({reason})" for name, reason in reasons.items() if reason}
    gpus = f" with {request.gpus} GPU(s)" if request.gpus else ""
    return f"waiting for a slot{gpus} on {', '.join(name + troubles.get(name, '') for name in request.names)}"


def _gpus_problem(worker: WorkerSnapshot) -> str:
    return gpus_problem(worker.machines or ()) if worker.gpus_needed else ""


def _workers_in_order(request: PlacementRequest) -> Iterator[WorkerSnapshot]:
    """A child goes only where its parent ran.

    If that worker has left the run spec, it goes anywhere. Its job then finds the outputs, or says that it cannot.
    """
    names, parent, last = list(request.names), request.parent, request.last_run
    if parent and parent.is_writing:
        return
    if parent and parent.worker in names:
        names = [parent.worker]
    if last and last.is_pausing:
        names = [name for name in names if name != last.worker]
    if last and last.is_to_be_avoided:
        names.sort(key=lambda name: name == last.worker)
    elif last and last.got_further:
        names.sort(key=lambda name: name != last.worker)
    for name in names:
        worker = request.workers.get(name)
        if worker and name not in request.excluded and not (worker.trouble and is_hybrid(request.names)):
            yield worker


def _usable_machines(worker: WorkerSnapshot, parent: Parent | None) -> list[Machine]:
    machines = list(worker.machines or ())
    if parent and parent.worker == worker.name and not worker.machines_share_outputs:
        parents = [machine for machine in machines if machine.name == parent.machine]
        if parents or worker.machines_may_join:
            machines = parents
    return [machine for machine in machines if machine.name not in worker.away]


def _competes_for_gpus(worker: WorkerSnapshot, parent: Parent | None) -> bool:
    """A trial that no machine here could ever hold keeps no other waiting."""
    needed = worker.gpus_needed
    return needed > 0 and any(len(machine.gpus or ()) >= needed for machine in _usable_machines(worker, parent))


def _place_on(worker: WorkerSnapshot, request: PlacementRequest, claims: Sequence[Claim]) -> Placement | None:
    """On the emptiest machine that has room, unless the trial's last run speaks for or against one."""
    if _is_full(worker.slots, claims):
        return None
    if worker.machines is None:
        return Placement(worker.name)
    last, used = request.last_run, Counter(claim.machine for claim in claims)

    def rank(machine: Machine) -> tuple[int, float]:
        load = used[machine.name] / (machine.slots or 1)
        if last is None or machine.name != last.machine:
            return 0, load
        if last.is_to_be_avoided:
            return 1 if worker.name == last.worker else 0, load
        return -1, load

    for machine in sorted(_usable_machines(worker, request.parent), key=rank):
        if (gpus := _free_gpus(machine, claims, worker.gpus_needed)) is not None:
            return Placement(worker.name, machine.name, tuple(gpus))
    return None


def _free_gpus(machine: Machine, claims: Sequence[Claim], count: int) -> list[str] | None:
    """Its least used ones. None where it has too few, or no free slot."""
    taken = [claim for claim in claims if claim.machine == machine.name]
    users = Counter(gpu for claim in taken for gpu in claim.gpus)
    free = sorted((gpu for gpu in machine.gpus or () if users[gpu] < machine.trials_per_gpu), key=users.__getitem__)
    return free[:count] if len(free) >= count and not _is_full(machine.slots, taken) else None


def _is_full(slots: int | None, claims: Sequence[Claim]) -> bool:
    return slots is not None and len(claims) >= slots
