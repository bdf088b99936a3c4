"""The methods of `ManagerService` that run TensorBoard on a worker."""

from collections.abc import Iterator
from contextlib import contextmanager

from tunery.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError, hint
from tunery.v1 import manager_pb2 as pb
from tunery_server.api.methods.call import Call
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.store import runs
from tunery_server.store.records import StudyRecord
from tunery_server.studies.repository import Repository, refuse_read_only
from tunery_server.studies.transaction import one_line
from tunery_server.studies.trials.run_names import folder_name
from tunery_workers import WorkerError


class TensorBoardMethods:
    """Nothing is stored. One is started only on a worker that has the study's outputs, and goes when they do."""

    def __init__(self, repository: Repository, pool: WorkerPool) -> None:
        self._repository = repository
        self._pool = pool

    def StartTensorBoard(self, request: pb.StartTensorBoardRequest, call: Call) -> pb.StartTensorBoardResponse:
        if request.worker and request.worker not in self._pool.members:
            advice = hint(request.worker, self._pool.members)
            raise InvalidArgumentError(
                f"the manager's config file has no worker `{request.worker}`; {advice}", "worker"
            )
        study, folder, used = self._find(request.study)
        names = [name for name in used if request.worker in ("", name)]
        if names and not any(map(call.caller.may_use, names)):
            call.caller.check_worker(names[0])
        problems = []
        for name in filter(call.caller.may_use, names):
            worker = self._pool.members[name].worker
            try:
                board = worker.start_board(folder, request.image)
            except WorkerError as error:
                problems.append(f"worker `{name}`: {error}")
                continue
            try:
                with self._repository.database.read() as tx:
                    self._repository.find(tx, request.study, uid=study.uid)
            except NotFoundError:
                # The study was deleted meanwhile, perhaps before there was anything to remove.
                with _on(name):
                    worker.stop_board(folder)
                raise
            return pb.StartTensorBoardResponse(
                url=board.url, forward_command=board.forward_command, ready=board.ready, message=one_line(board.message)
            )
        where = f"the worker `{request.worker}`" if request.worker else "a worker of this manager"
        raise FailedPreconditionError("; ".join(problems) or f"no trial of study `{request.study}` has run on {where}")

    def StopTensorBoard(self, request: pb.StopTensorBoardRequest, call: Call) -> pb.StopTensorBoardResponse:
        _, folder, used = self._find(request.study)
        for name in used:
            with _on(name):
                self._pool.members[name].worker.stop_board(folder)
        return pb.StopTensorBoardResponse()

    def _find(self, name: str) -> tuple[StudyRecord, str, list[str]]:
        """With its folder's key, and the workers that have run its trials, in its order of preference."""
        with self._repository.database.read() as tx:
            study, _ = self._repository.find(tx, name)
            refuse_read_only(study)
            preferred = self._repository.definition(tx, study).spec.run.workers
            used = runs.workers_used(tx, study.id) & self._pool.members.keys()
        ordered = dict.fromkeys([*preferred, *sorted(used)])
        return study, folder_name(name, study.uid), [each for each in ordered if each in used]


@contextmanager
def _on(worker: str) -> Iterator[None]:
    """Not UNAVAILABLE, which a client takes for a manager that is away."""
    try:
        yield
    except WorkerError as error:
        raise FailedPreconditionError(f"worker `{worker}`: {error}") from None
