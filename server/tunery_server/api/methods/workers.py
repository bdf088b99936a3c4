"""The methods of `ManagerService` that concern workers, and the folders that they run."""

from collections.abc import Iterator, Mapping, Sequence

from tunery.artifacts import archive
from tunery.v1 import manager_pb2 as pb
from tunery.v1.resources_pb2 import Worker, WorkerUse
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.api.methods import pagination
from tunery_server.api.methods.call import Call
from tunery_server.execution.driver import Driver
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.store import runs, studies
from tunery_server.store.engine.database import Database, Transaction
from tunery_server.studies.transaction import one_line
from tunery_workers.gpus import gpus_problem


class WorkerMethods:
    def __init__(self, database: Database, pool: WorkerPool, driver: Driver) -> None:
        self._database = database
        self._pool = pool
        self._driver = driver

    def CheckDirectory(self, request: pb.CheckDirectoryRequest, call: Call) -> pb.CheckDirectoryResponse:
        directories = self._pool.directories
        may_look = call.caller.is_trusted and bool(request.path and request.identity)
        return pb.CheckDirectoryResponse(
            in_place=may_look and archive.identity(request.path) == request.identity,
            uploaded=bool(request.digest) and directories.has(request.digest, call.caller.confined_to),
            max_bytes=directories.max_bytes,
        )

    def UploadDirectory(self, pieces: Iterator[pb.UploadDirectoryRequest], call: Call) -> pb.UploadDirectoryResponse:
        digest = self._pool.directories.store((piece.data for piece in pieces), call.caller.confined_to)
        return pb.UploadDirectoryResponse(digest=digest)

    def ListWorkers(self, request: pb.ListWorkersRequest, call: Call) -> pb.ListWorkersResponse:
        size, (after,) = pagination.page_size(request.page_size), pagination.decode(request.page_token, "")
        names = sorted(name for name in self._pool.members if name > after)
        self._driver.probe(names[:size])
        page, last = pagination.fill(names, size, self._view)
        return pb.ListWorkersResponse(workers=page, next_page_token=pagination.encode(last) if last else "")

    def _view(self, name: str) -> Worker:
        member = self._pool.members[name]
        with self._database.read() as tx:
            uses = _uses(tx, by_study := runs.claims_by_study(tx, name, member.host))
        claims = [claim for own in by_study.values() for claim in own]
        machines = member.worker.machines()
        away = {each.name: reason for each in machines or () if (reason := member.worker.is_away(each.name))}
        present = [each for each in machines or () if each.name not in away]
        limits = [] if member.slots is None else [member.slots]
        if machines is not None and all(each.slots for each in present):
            limits.append(sum(each.slots or 0 for each in present))
        why_away = one_line("; ".join(away.values()))
        if machines is not None and not present:
            why_away = why_away or "no agent is available; start one with `tunery agent`"
        gpus_trouble = one_line(gpus_problem(present))
        healths = {
            "failing": member.health.failure,
            "backed off": member.health.trouble,
            "unknown": not member.health.polled.is_set(),
            "unreachable": why_away and not present,
            "degraded": away or gpus_trouble,
        }
        return Worker(
            name=name,
            kind=member.kind,
            slots=member.slots if machines is None else min(limits, default=None),
            used=len(claims),
            error=member.health.trouble or why_away or gpus_trouble,
            health=next((health for health, holds in healths.items() if holds), "healthy"),
            last_error=member.health.last_error,
            gpus=sum(len(each.gpus or ()) for each in present),
            gpus_used=_count_gpus(claims),
            uses=uses,
        )


def _uses(tx: Transaction, by_study: Mapping[int, Sequence[runs.Claim]]) -> list[WorkerUse]:
    uses = []
    for study, _ in filter(None, (studies.find(tx, study_id) for study_id in by_study)):
        claims, spec = by_study[study.id], StudySpec.FromString(studies.spec(tx, study.id, study.revision) or b"")
        use = WorkerUse(
            study=study.name or "", owner=study.owner, spec_owner=spec.owner, runs=len(claims), gpus=_count_gpus(claims)
        )
        uses.append(use)
    return sorted(uses, key=lambda use: (-use.runs, use.study))


def _count_gpus(claims: Sequence[runs.Claim]) -> int:
    return len({(claim.machine, gpu) for claim in claims for gpu in claim.gpus})
