"""`connect`, and the `Client` that it returns: a manager's studies, workers and tokens."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tunery import host, loader
from tunery.artifacts.upload import send_directory
from tunery.errors import InvalidArgumentError, NotFoundError, hint
from tunery.home import home
from tunery.integrations.worker_kinds import choose_workers
from tunery.replies import Preview, StudyStatus, Token, WorkerStatus
from tunery.study import Study
from tunery.transport.addresses import parse_addresses, reachable_url
from tunery.transport.connection import Connection
from tunery.transport.endpoints import EmbeddedEndpoint, ManagerEndpoint
from tunery.transport.leases import LEASE_RENEWER
from tunery.transport.tls import Credentials, Pem
from tunery.v1 import manager_pb2 as pb
from tunery.values import decode_map
from tunery.warning import warn

if TYPE_CHECKING:
    import optuna

    from tunery.analysis.comparison import Comparison

StudySource = Mapping[str, Any] | str | os.PathLike[str] | loader.StudyFile
"""A study as a dict, or the path of its file."""


class Applied(NamedTuple):
    study: Study
    created: bool
    changes: list[str]
    warnings: list[str]


def connect(
    address: str | Sequence[str] | None = None,
    *,
    token: str | None = None,
    config: str | os.PathLike[str] | None = None,
    patience: float = 60,
    tls_ca: Pem | None = None,
    tls_cert: Pem | None = None,
    tls_key: Pem | None = None,
) -> "Client":
    """Reaches the manager at `address`, else at `TUNERY_ADDRESS`, else starts an embedded one with this `config`.

    Several managers of one database are given as a list, or with commas between; a call moves on to one that answers.
    A call waits `patience` seconds for a manager that has gone away to come back.

    An address that starts with `tls://`, or any of the `tls_` arguments, asks for TLS. `tls_ca` is whom to trust, and
    the other two are the client's own certificate. Each is a PEM file or its text; by default
    `TUNERY_TLS_CA`, `TUNERY_TLS_CERT` and `TUNERY_TLS_KEY`.
    """
    tls = Credentials.of_client(tls_ca, tls_cert, tls_key) if tls_ca or tls_cert or tls_key else None
    if not (address := address or os.environ.get("TUNERY_ADDRESS")):
        if tls:
            raise InvalidArgumentError("TLS is for a served manager; give its address")
        return Client(Connection(EmbeddedEndpoint(config), patience))
    served, *others = (dataclasses.replace(each, tls=each.tls or bool(tls)) for each in parse_addresses(address))
    if config is not None:
        raise InvalidArgumentError(
            f"the manager at {served} has a config file of its own; give this one to `tunery serve`"
        )
    connection = Connection(ManagerEndpoint(served, token, others, tls), patience)
    try:
        connection.check_health()
    except BaseException:
        connection.close()
        raise
    return Client(connection)


class Client:
    """Thread-safe. It, its studies and its trials survive a fork, and can be pickled for another process."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __repr__(self) -> str:
        return f"Client({self.address!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        return str(self._connection.endpoint.address)

    @property
    def embedded(self) -> bool:
        return isinstance(self._connection.endpoint, EmbeddedEndpoint)

    def drives(self, status: StudyStatus) -> bool:
        """Whether the study's jobs depend on this client's own embedded manager, and on no other."""
        endpoint = self._connection.endpoint
        return isinstance(endpoint, EmbeddedEndpoint) and status.driver in (
            "",
            f"{host.name(home())}:{endpoint.pid}",
        )

    def close(self) -> None:
        """Ends an embedded manager. Jobs carry on, and unfinished trials under a lease go to the next caller."""
        try:
            LEASE_RENEWER.release_all(self._connection)
        finally:
            self._connection.close()

    def create_study(self, source: StudySource, *, name: str | None = None) -> Study:
        """Returns a study of that name if its spec is the same; otherwise `AlreadyExistsError` says what differs."""
        with self._prepared(source, name) as (file, _):
            reply = self._connection.call("CreateStudy", pb.CreateStudyRequest(spec=file.spec, source=file.source))
        warn(reply.warnings)
        return Study(self._connection, reply.study)

    def apply_study(
        self, source: StudySource, *, name: str | None = None, take_over: bool = False, pause: bool = False
    ) -> Applied:
        """Creates the study, or updates it with what has changed in its file since that was last applied."""
        with self._prepared(source, name) as (file, warnings):
            request = pb.ApplyStudyRequest(spec=file.spec, source=file.source, take_over=take_over, pause=pause)
            reply = self._connection.call("ApplyStudy", request)
        warn(reply.warnings)
        return Applied(
            Study(self._connection, reply.study), reply.created, list(reply.changes), [*warnings, *reply.warnings]
        )

    def preview_study(self, source: StudySource, *, name: str | None = None) -> Preview:
        """Checks the study against the manager's workers, and stores nothing."""
        with self._prepared(source, name, dry=True) as (file, _):
            reply = self._connection.call("PreviewStudy", pb.PreviewStudyRequest(spec=file.spec))
        warn(reply.warnings)
        return Preview(decode_map(reply.parameters), decode_map(reply.requests))

    def import_optuna(self, optuna_study: "optuna.Study", name: str | None = None) -> Study:
        """Copies an Optuna study, or what of it an earlier call has not. Warns of what it cannot carry over."""
        return import_optuna_study(self, optuna_study, name)[0]

    def get_study(self, name: str) -> Study:
        return Study(self._connection, self._connection.call("GetStudy", pb.GetStudyRequest(study=_text(name))).study)

    def list_studies(self) -> list[Study]:
        """Oldest first."""
        studies = self._connection.pages("ListStudies", pb.ListStudiesRequest(), "studies")
        return [Study(self._connection, study) for study in studies]

    def compare(self, *studies: "str | Study") -> "Comparison":
        """Sets 2 to 8 studies side by side."""
        from tunery.analysis.comparison import Comparison

        names = [_text(study.name if isinstance(study, Study) else study) for study in studies]
        return Comparison(self._connection.call("CompareStudies", pb.CompareStudiesRequest(studies=names)))

    def list_workers(self) -> list[WorkerStatus]:
        plain = [field.name for field in dataclasses.fields(WorkerStatus) if field.name != "slots"]
        return [
            WorkerStatus(slots=w.slots if w.HasField("slots") else None, **{name: getattr(w, name) for name in plain})
            for w in self._connection.pages("ListWorkers", pb.ListWorkersRequest(), "workers")
        ]

    def create_token(self, name: str, role: str = "user", workers: Sequence[str] = ()) -> str:
        """Returns its secret, which is never shown again. `role` is viewer, user, admin or agent."""
        roles = {word.removeprefix("ROLE_").lower(): number for word, number in pb.Role.items() if number}
        if role not in roles:
            raise InvalidArgumentError(f"there is no role {role!r}; {hint(str(role), roles)}", "role")
        names = map(_text, [workers] if isinstance(workers, str) else workers)
        request = pb.CreateTokenRequest(name=_text(name), role=roles[role], workers=names)
        return str(self._connection.call("CreateToken", request).secret)

    def list_tokens(self) -> list[Token]:
        return [
            Token(
                name=token.name,
                role=pb.Role.Name(token.role).removeprefix("ROLE_").lower(),
                workers=list(token.workers),
                create_time=token.create_time.ToDatetime(UTC),
            )
            for token in self._connection.pages("ListTokens", pb.ListTokensRequest(), "tokens")
        ]

    def revoke_token(self, name: str) -> None:
        self._connection.call("RevokeToken", pb.RevokeTokenRequest(name=_text(name)))

    def dashboard_url(self, study: str = "", *, sign_in: bool = False) -> str:
        """A study's page, or the list of studies. With `sign_in`, it also lets one browser in without the token."""
        reply = self._connection.call("OpenDashboard", pb.OpenDashboardRequest(study=_text(study)))
        return reachable_url(reply.sign_in_url if sign_in else reply.url, self._connection.endpoint.address.host)

    @contextmanager
    def _prepared(
        self, source: StudySource, name: str | None, *, dry: bool = False
    ) -> Iterator[tuple[loader.StudyFile, list[str]]]:
        """Reads the study and sends its folder, with warnings. An error that names a field gets the field's line."""
        file = source if isinstance(source, loader.StudyFile) else loader.load(source)
        if name is not None:
            file.spec.name = _text(name)
        try:
            if file.converted and file.spec.run.workers:
                kinds = {worker.name: worker.kind for worker in self.list_workers()}
                choose_workers(file.spec.run, file.converted.workers, kinds)
            warn(warnings := send_directory(self._connection, file.spec.run, dry=dry))
            yield file, warnings
        except InvalidArgumentError as error:
            raise (error if name is not None and error.field == "name" else file.locate(error)) from None


def import_optuna_study(client: Client, source: "optuna.Study", name: str | None) -> tuple[Study, int]:
    """Returns the study, and how many trials this call brought in."""
    from tunery.integrations.optuna.importer import Importer

    importer, added = Importer(source, name), 0
    try:
        study = client.get_study(importer.name)
    except NotFoundError:
        plan = importer.plan_new()
        study = client.create_study(plan.sections, name=importer.name)
    else:
        plan = importer.plan_update(study.spec, study.list_trials())
        for change in study.update(plan.sections):
            importer.caveats.add(f"the study has changed to hold the new trials: {change}")
    try:
        for trial, waiting in plan.missing:
            if waiting and trial.state:
                study.get_trial(waiting)._end_as(trial.state, trial.message, trial.metrics, trial.reports)
                added += 1
                continue
            try:
                study.add_trial(
                    trial.point, trial.metrics, state=trial.state, message=trial.message, reports=trial.reports
                )
                added += 1
            except InvalidArgumentError as error:
                importer.caveats.add(f"left out: {error}", trial.number)
    finally:
        warn(importer.caveats.lines())
    return study, added


def _text(name: object) -> str:
    if not isinstance(name, str) or not name.isprintable():
        raise InvalidArgumentError(f"a name is printable text, not {name!r}")
    return name
