"""The methods of `ManagerService` that concern workers, and the folders that they run."""

from collections.abc import Iterator

from tunery import directory
from tunery.v1 import manager_pb2 as pb
from tunery.v1.resources_pb2 import Worker
from tunery_server.api import paging
from tunery_server.api.call import Call
from tunery_server.execution.fleet import Fleet
from tunery_server.store import runs
from tunery_server.store.database import Database


class WorkerMethods:
    def __init__(self, database: Database, fleet: Fleet) -> None:
        self._database = database
        self._fleet = fleet

    def CheckDirectory(self, request: pb.CheckDirectoryRequest, call: Call) -> pb.CheckDirectoryResponse:
        directories = self._fleet.directories
        return pb.CheckDirectoryResponse(
            in_place=bool(request.path and request.identity) and directory.identity(request.path) == request.identity,
            uploaded=bool(request.digest) and directories.has(request.digest),
            max_bytes=directories.max_bytes,
        )

    def UploadDirectory(self, pieces: Iterator[pb.UploadDirectoryRequest], call: Call) -> pb.UploadDirectoryResponse:
        return pb.UploadDirectoryResponse(digest=self._fleet.directories.store(piece.data for piece in pieces))

    def ListWorkers(self, request: pb.ListWorkersRequest, call: Call) -> pb.ListWorkersResponse:
        size, (after,) = paging.page_size(request.page_size), paging.decode(request.page_token, "")
        names = sorted(name for name in self._fleet.members if name > after)
        page, last = paging.fill(names, size, self._view)
        return pb.ListWorkersResponse(workers=page, next_page_token=paging.encode(last) if last else "")

    def _view(self, name: str) -> Worker:
        member = self._fleet.members[name]
        with self._database.read() as tx:
            used = runs.used_slots(tx, name, member.host)
        return Worker(name=name, kind=member.kind, slots=member.slots, used=used, error=member.error)
