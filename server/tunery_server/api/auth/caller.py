"""Who is calling, and what they may have the manager run. Pure."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from tunery.errors import PermissionDeniedError
from tunery.v1.spec_pb2 import Algorithm, RunSpec, StudySpec
from tunery_server.search import registry
from tunery_server.studies.spec.definition import DEFAULT_WORKER
from tunery_server.tokens import AgentGrant, RunGrant


class Role(enum.StrEnum):
    VIEWER = "viewer"
    USER = "user"
    ADMIN = "admin"
    AGENT = "agent"
    TRIAL = "trial"


class Session(NamedTuple):
    id: str
    expire_time: int


@dataclass(frozen=True, kw_only=True)
class Caller:
    name: str
    role: Role
    workers: frozenset[str] = frozenset()
    """An admin may use all."""
    is_trusted: bool = False
    """Whether it can run commands on the manager's machine, so that keeping it from files there would gain nothing."""
    digest: str = ""
    """Of a named token, which may be revoked."""
    session: Session | None = None
    """For a browser, which may sign out."""
    run: RunGrant | None = None
    agent: AgentGrant | None = None
    """For an agent that the manager started."""

    @property
    def confined_to(self) -> str:
        """The owner whose studies and uploads alone it may use. Empty for an admin; a trial is bound to its run."""
        return "" if self.role in (Role.ADMIN, Role.TRIAL) else self.name

    def may_use(self, worker: str) -> bool:
        return self.role is Role.ADMIN or worker in self.workers

    def check_worker(self, worker: str) -> None:
        if not self.may_use(worker):
            allowed = f"only {', '.join(sorted(self.workers))}" if self.workers else "none"
            raise PermissionDeniedError(
                f"the token `{self.name}` may not use the worker `{worker[:128]}`; it may use {allowed}"
            )

    def check_spec(self, spec: StudySpec) -> None:
        """Comes before the spec is read any further, since that loads its plug-ins."""
        self.check_algorithm(spec.algorithm)
        if not registry.is_own_stopper(spec.early_stopping.name):
            self._check_trust(f"`early_stopping: {spec.early_stopping.name[:128]}` is not built in, and a plug-in runs")
        self.check_study_run(spec)

    def check_study_run(self, spec: StudySpec) -> None:
        if spec.HasField("run"):
            self.check_run(spec.run)

    def check_algorithm(self, algorithm: Algorithm) -> None:
        if algorithm.service:
            self._check_trust("`algorithm.service` is called")
        elif not registry.is_own_algorithm(algorithm.name):
            self._check_trust(f"`algorithm: {algorithm.name[:128]}` is not built in, and a plug-in runs")

    def check_run(self, run: RunSpec) -> None:
        for worker in (*(run.workers or [DEFAULT_WORKER]), *run.overrides):
            self.check_worker(worker)
        if run.directory and not run.directory_digest:
            self._check_trust("a `run.directory` that has not been uploaded is read")

    def _check_trust(self, what: str) -> None:
        if not self.is_trusted:
            raise PermissionDeniedError(
                f"{what} on the manager's own machine, where the token `{self.name}` may use no worker"
            )


ADMIN = Caller(name="admin", role=Role.ADMIN, is_trusted=True)
"""Who shows the manager's own token, or needs none."""
