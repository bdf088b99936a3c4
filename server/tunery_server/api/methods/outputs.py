"""The methods of `ManagerService` that bring a trial's outputs from its worker."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tunery.artifacts.archive import MAX_PATH_BYTES
from tunery.artifacts.chunk_reader import rechunked
from tunery.errors import FailedPreconditionError, ResourceExhaustedError
from tunery.v1 import manager_pb2 as pb
from tunery.v1.spec_pb2 import RunSpec
from tunery_server.api.methods.call import Call
from tunery_server.execution.jobs import working_folder
from tunery_server.execution.outputs import selection, unclosed
from tunery_server.execution.outputs.tar_stream import archive
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.store import runs, studies
from tunery_server.store.records import Holder, RunRecord, TrialRecord
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.transaction import one_line
from tunery_server.studies.trials.run_names import outputs_key
from tunery_workers import RefusedError, WorkerError
from tunery_workers.interface import WORKING_SUFFIX
from tunery_workers.reading import Entry, Kind, OutputReader
from tunery_workers.reading.folder import open_folder
from tunery_workers.reading.reader import MAX_ENTRIES

MAX_FETCHES = 32
ENTRIES_A_REPLY = 250
MAX_WARNINGS = 50


class OutputMethods:
    def __init__(self, repository: Repository, pool: WorkerPool) -> None:
        self._repository = repository
        self._pool = pool
        self._fetches = threading.Semaphore(MAX_FETCHES)

    def FetchOutputs(self, request: pb.FetchOutputsRequest, call: Call) -> Iterator[pb.FetchOutputsResponse]:
        selection.check_patterns(request.paths)
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, request.study, request.trial, request.study_uid)
            definition = self._repository.definition(tx, study)
            run = runs.find(tx, study.id, trial.number, trial.run)
            spec = self._repository.definition(tx, study, run.revision if run else 0).run_spec_for(trial.run_spec)
        key = outputs_key(definition.spec.name, study.uid, trial.number, trial.timeline)
        if request.code:
            source = self._open_code(trial, spec)
        else:
            run = self._run_with_outputs(definition, trial, run, key)
            call.caller.check_worker(run.worker)
            source = self._open_outputs(trial, run, spec, key, call)
        self._note_folder(study.id, definition.spec.run, request.new_folder)
        with self._fetching(trial), source as (reader, own_paths):
            found = list(itertools.islice(reader.entries(), MAX_ENTRIES + 1))
            if len(found) > MAX_ENTRIES:
                raise RefusedError(f"they hold more than {MAX_ENTRIES:,} files and folders")
            chosen = selection.select(found, [*own_paths, *reader.aliases], request.paths)
            warnings = list(map(one_line, chosen.warnings[:MAX_WARNINGS]))
            if more := len(chosen.warnings) - len(warnings):
                warnings.append(f"{more:,} more are left out")
            if trial.holder == Holder.WORKER and not request.code:
                warnings.append(f"trial {trial.number} is still running, so a file may be half written")
            yield pb.FetchOutputsResponse(warnings=warnings)
            for start in range(0, len(chosen.entries), ENTRIES_A_REPLY):
                yield pb.FetchOutputsResponse(entries=map(_view, chosen.entries[start : start + ENTRIES_A_REPLY]))
            for data in () if request.list_only else rechunked(archive(reader, chosen.entries)):
                yield pb.FetchOutputsResponse(data=data)

    def SendOutputs(self, request: pb.SendOutputsRequest, call: Call) -> pb.SendOutputsResponse:
        member = self._pool.members.get(request.worker)
        hub = member.worker.agent_hub if member else None
        return pb.SendOutputsResponse(wanted=hub is not None and hub.receive_outputs(request))

    @contextmanager
    def _open_code(self, trial: TrialRecord, spec: RunSpec) -> Iterator[tuple[OutputReader, list[str]]]:
        if not trial.code:
            why = (
                "it has not run on a worker" if not trial.worker else "it ran in place, or from an image or a `workdir`"
            )
            raise FailedPreconditionError(f"trial {trial.number} has no pinned code: {why}")
        with self._pool.directories.borrowed(spec) as folder:
            assert folder
            with open_folder(folder) as reader:
                yield reader, []

    @contextmanager
    def _open_outputs(
        self, trial: TrialRecord, run: RunRecord, spec: RunSpec, key: str, call: Call
    ) -> Iterator[tuple[OutputReader, list[str]]]:
        """With the path by which the job knew the folder."""
        worker = self._pool.members[run.worker].worker
        with ExitStack() as readers:
            reader = readers.enter_context(worker.open_outputs(key, run.machine, call.is_active))
            own_path = worker.output_dir_on(run.machine, key) if run.machine else worker.output_dir(key)
            if trial.code and worker.makes_working_folders:
                with suppress(WorkerError):  # There is none, once it has been closed.
                    work = readers.enter_context(worker.open_outputs(key + WORKING_SUFFIX, run.machine, call.is_active))
                    inner = working_folder.locate(worker, spec, run.job, own_path, run.machine).inner
                    reader = unclosed.WithWorkingFolder(reader, work, inner)
            yield reader, [own_path]

    def _note_folder(self, study_id: int, spec: RunSpec, new_folder: str) -> None:
        own = spec.snapshot.data_folder or spec.directory
        if own and new_folder.startswith(f"{own}/") and new_folder.isprintable() and len(new_folder) < MAX_PATH_BYTES:
            with self._repository.database.write() as tx:
                studies.add_fetch_folder(tx, study_id, new_folder.removeprefix(f"{own}/"))

    def _run_with_outputs(
        self, definition: Definition, trial: TrialRecord, run: RunRecord | None, key: str
    ) -> RunRecord:
        """`run` is the trial's latest. Says why it has no outputs, if so."""
        if run is None:
            why = (
                "it has not started" if trial.queued else "it did not run on a worker, so they are with whoever ran it"
            )
        elif (member := self._pool.members.get(run.worker)) is None:
            why = f"they are on the worker `{run.worker}`, which this manager's config file does not have"
        elif run.host and member.host and run.host != member.host and not _is_here(member.worker.output_folder(key)):
            why = f"they are on the machine {run.host}, and this manager is on {member.host}"
        elif trial.outputs is not None:
            return run
        elif definition.run_spec_for(trial.run_spec).job:
            why = "a client launched its job, which had no output folder"
        elif member.worker.output_location(key, run.machine) is None:
            why = f"the worker `{run.worker}` keeps none after a job has ended; its page in the manual says how it can"
        else:
            kept = definition.spec.run.keep_outputs if definition.spec.run.HasField("keep_outputs") else None
            why = "they are no longer kept" if kept is None else f"`keep_outputs: {kept}` has removed them"
        raise FailedPreconditionError(f"cannot fetch the outputs of trial {trial.number}: {why}")

    @contextmanager
    def _fetching(self, trial: TrialRecord) -> Iterator[None]:
        """A worker's failure is not UNAVAILABLE, which a client takes for a manager that is away."""
        if not self._fetches.acquire(blocking=False):
            raise ResourceExhaustedError(f"the manager is already sending {MAX_FETCHES} trials' outputs; try later")
        try:
            yield
        except WorkerError as error:
            what = f"the outputs of trial {trial.number} from the worker `{trial.worker}` ({trial.outputs})"
            raise FailedPreconditionError(f"cannot fetch {what}: {one_line(str(error))}") from None
        finally:
            self._fetches.release()


def _view(entry: Entry) -> pb.OutputEntry:
    size = entry.size if entry.kind is Kind.FILE else 0
    view = pb.OutputEntry(
        path=entry.path, kind=pb.OutputKind.Value(f"OUTPUT_KIND_{entry.kind.upper()}"), size=size, target=entry.target
    )
    with suppress(ValueError):  # A program may set a time that no calendar has.
        view.update_time.FromSeconds(entry.modified)
    return view


def _is_here(folder: Path | None) -> bool:
    """The home may be shared between hosts, or its host renamed."""
    return folder is not None and folder.is_dir()
