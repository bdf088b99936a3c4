"""Makes one `run` section out of another: for a worker, a client-launched trial or an evaluation."""

from collections.abc import Collection

from google.protobuf.message import Message

from tunery.v1.spec_pb2 import RunSpec

LEVELS_ABOVE = 3
"""How many of the folders above the study's a trial can reach by `..`."""

_ALSO_REPLACES = {"command": "shell_command", "shell_command": "command", "directory": "directory_digest"}


def merged(base: RunSpec, changes: Message, *, without: Collection[str] = ()) -> RunSpec:
    """`base`, less the fields `without`, with each field that `changes` sets in place of its own. `env` is added to.

    Of `changes`, only the fields that a `run` section also has count.
    """
    given = {
        field.name: value for field, value in changes.ListFields() if field.name in RunSpec.DESCRIPTOR.fields_by_name
    }
    replaced = {*without, *given, *map(_ALSO_REPLACES.get, given)} - {"env"}
    run = RunSpec(**{field.name: value for field, value in base.ListFields() if field.name not in replaced})
    run.MergeFrom(RunSpec(**given))
    return run


def specialised(run: RunSpec, worker: str) -> RunSpec:
    """A `run` section as it is on one worker."""
    return merged(run, run.overrides[worker], without=["overrides"]) if worker in run.overrides else run


def is_pinned(run: RunSpec, on_manager_host: bool) -> bool:
    """Whether its trials run a snapshot, each in a working folder of its own. `run` is as it is on one worker.

    With no `directory`, a worker on the manager's machine has the manager's own folder, and any other has none.
    """
    has_folder = run.directory or run.directory_digest or on_manager_host
    return bool(has_folder and (run.command or run.shell_command)) and not (run.in_place or run.workdir or run.job)


def stored_archive(run: RunSpec) -> str:
    """The digest of its snapshot, or else of its uploaded folder. Empty if it has neither."""
    return run.snapshot.archive or run.directory_digest
