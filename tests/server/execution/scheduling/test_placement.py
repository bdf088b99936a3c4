import pytest

from tunery_server.execution.jobs.lineage import Parent
from tunery_server.execution.scheduling.placement import (
    LastRun,
    Placement,
    PlacementRequest,
    WorkerSnapshot,
    describe_wait,
    place,
    regain,
    workers_to_count,
)
from tunery_server.store.runs import Claim
from tunery_workers import Machine


def request(*workers, **fields):
    names = tuple(worker.name for worker in workers)
    return PlacementRequest(names=names, workers=dict(zip(names, workers, strict=True)), **fields)


def cloud(**fields):
    return WorkerSnapshot(name="cloud", **fields)


def lab(trials_per_gpu=1, **fields):
    machines = tuple(Machine(name=name, slots=3, gpus=("0", "1"), trials_per_gpu=trials_per_gpu) for name in "ab")
    return WorkerSnapshot(name="lab", machines=machines, **fields)


def held(*claims):
    """`a01` is a run on the machine `a` with the GPUs 0 and 1."""
    return [Claim(claim[:1], list(claim[1:])) for claim in claims]


CLOUD, A, B = Placement("cloud"), Placement("lab", "a"), Placement("lab", "b")
CASES = {
    "the first worker is preferred": (request(cloud(), lab()), [], CLOUD),
    "a full worker is skipped": (request(lab(slots=1), cloud()), ["a"], CLOUD),
    "a worker's slots bind though its machines have room": (request(lab(slots=2)), ["a", "b"], None),
    "a worker with slots and no machines": (request(cloud(slots=1)), [], CLOUD),
    "a worker in trouble is skipped": (request(cloud(trouble="down"), lab()), [], A),
    "unless there is no other": (request(cloud(trouble="down")), [], CLOUD),
    "an excluded worker is skipped": (request(cloud(), lab(), excluded={"cloud"}), [], A),
    "the emptiest machine": (request(lab()), ["a"], B),
    "not one that is away": (request(lab(away={"b"})), ["a"], A),
    "not one that is full": (request(lab(away={"b"})), ["a"] * 3, None),
    "a free GPU": (request(lab(gpus_needed=1)), ["a0", "b0"], Placement("lab", "a", ("1",))),
    "GPUs of one machine": (request(lab(gpus_needed=2)), ["a0", "b1"], None),
    "the least used GPU": (request(lab(2, gpus_needed=1, away={"b"})), ["a0"], Placement("lab", "a", ("1",))),
    "a shared GPU": (request(lab(2, gpus_needed=1, away={"b"})), ["a01"], Placement("lab", "a", ("0",))),
    "no GPU out of turn": (request(lab(gpus_needed=1, has_gpu_turn=False), cloud()), [], CLOUD),
    "a trial with no GPU needs no turn": (request(lab(has_gpu_turn=False)), [], A),
    "a retry goes to its checkpoint": (request(lab(), last_run=LastRun(worker="lab", machine="b")), ["b"], B),
    "also after one loss": (request(lab(), last_run=LastRun(worker="lab", machine="b", lost_runs=1)), ["b"], B),
    "but not after two": (request(lab(), last_run=LastRun(worker="lab", machine="a", lost_runs=2)), ["b"], B),
    "a worker that lost a job before it started comes last": (
        request(cloud(), lab(), last_run=LastRun(worker="cloud", has_started=False, lost_runs=1)),
        [],
        A,
    ),
    "a trial that got further goes back to its worker": (
        request(cloud(), lab(), last_run=LastRun(worker="lab", machine="b", got_further=True)),
        [],
        B,
    ),
    "a moved trial goes back only if it must": (
        request(cloud(), lab(slots=1), last_run=LastRun(worker="cloud", was_moved=True)),
        ["a"],
        CLOUD,
    ),
    "a child goes to its parent's machine": (request(cloud(), lab(), parent=Parent(1, "lab", "b")), ["b"], B),
    "and waits for it": (request(cloud(), lab(), parent=Parent(1, "lab", "b")), ["b"] * 3, None),
    "unless outputs are shared": (request(lab(machines_share_outputs=True), parent=Parent(1, "lab", "b")), ["b"], A),
    "or that machine is gone": (request(lab(), parent=Parent(1, "lab", "c")), [], A),
    "and cannot come back": (request(lab(machines_may_join=True), parent=Parent(1, "lab", "c")), [], None),
    "or its worker has left the study": (request(cloud(), parent=Parent(1, "lab", "b")), [], CLOUD),
    "a child waits while its parent writes": (request(cloud(), parent=Parent(1, "cloud", is_writing=True)), [], None),
}


@pytest.mark.parametrize(("asked", "claims", "expected"), CASES.values(), ids=CASES)
def test_where_a_trial_goes(asked, claims, expected):
    counted = {name: held(*claims) if name == "lab" else [] for name in workers_to_count([asked])}
    assert place(asked, counted).placement == expected


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([request(cloud(), lab())], set()),
        ([request(cloud()), request(lab())], set()),
        ([request(lab(), cloud())], {"lab"}),
        ([request(cloud(slots=1)), request(lab())], {"cloud", "lab"}),
        ([request(cloud(trouble="down"), lab())], {"lab"}),
        ([request(lab(gpus_needed=1, has_gpu_turn=False))], set()),
    ],
)
def test_slots_are_counted_only_where_they_can_matter(requests, expected):
    assert workers_to_count(requests) == expected


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (request(lab(gpus_needed=2, slots=1)), {"lab"}),
        (request(lab(gpus_needed=1, has_gpu_turn=False), cloud()), {"lab"}),
        (request(cloud(), lab(gpus_needed=1)), set()),
        (request(lab(gpus_needed=3)), set()),
        (request(lab()), set()),
    ],
)
def test_a_study_queues_only_for_gpus_that_it_reached_and_could_use(asked, expected):
    assert place(asked, {"lab": held("a0")}).gpu_queues == expected


@pytest.mark.parametrize(
    ("slots", "machine", "claims", "expected"),
    [
        (None, None, ["a0"], ["0"]),
        (1, None, ["a"], None),
        (None, lab().machines[0], ["a0"], ["1"]),
        (None, lab().machines[0], ["a01"], None),
    ],
)
def test_a_slot_is_regained_with_any_free_gpus_of_the_same_machine(slots, machine, claims, expected):
    assert regain(slots, machine, ["0"], held(*claims)) == expected


def test_a_wait_names_the_gpus_and_each_workers_trouble():
    waiting = request(cloud(trouble="it hangs"), lab(), gpus=2)
    assert describe_wait(waiting) == "waiting for a slot with 2 GPU(s) on cloud (it hangs), lab"
