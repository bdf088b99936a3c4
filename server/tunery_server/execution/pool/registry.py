"""This manager's workers by name, and how their jobs reach the manager."""

import hmac
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from tunery.artifacts.archive import identity
from tunery.transport import tls
from tunery.transport.addresses import TLS_SCHEME
from tunery.v1.spec_pb2 import RunSpec, Snapshot
from tunery_server.config import Config
from tunery_server.execution.jobs.builder import JobOrder, make_job
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.snapshots import pinning
from tunery_server.execution.uploads import Directories
from tunery_server.store import runs as stored_runs
from tunery_server.store.engine.database import Database
from tunery_server.store.installation import Installation
from tunery_server.store.records import RunState
from tunery_server.tokens import RunGrant
from tunery_workers import Job, WorkerContext
from tunery_workers.secrets import login_variables, secret_files


class WorkerPool:
    def __init__(self, config: Config, database: Database, installation: Installation, home: Path) -> None:
        def jobs(worker: str, *states: RunState) -> list[str]:
            with database.read() as tx:
                return [run.job for run in stored_runs.open_on_worker(tx, worker) if run.state in states]

        self.members: dict[str, PoolMember] = {}
        of_workers = [entry.settings for entry in config.workers.values()]
        all_settings = [*of_workers, *config.trackers.values(), *config.notifiers.values()]
        logins = {name for settings in all_settings for name in login_variables(settings)}
        passwords = database.engine.url.password, database.engine.url.query.get("password")
        for name, entry in config.workers.items():
            context = WorkerContext(
                name=name,
                scope=installation.scope,
                home=home,
                open_jobs=partial(jobs, name, *RunState),
                submitted_jobs=partial(jobs, name, RunState.SUBMITTED),
                withheld=logins,
                credentials=[each for each in passwords if isinstance(each, str)],
                key=hmac.digest(installation.signing_key, b"workers", "sha256"),
            )
            self.members[name] = PoolMember(entry, context, installation.signing_key)
        self.directories = Directories(database, home, config.settings.max_directory_size, secret_files(all_settings))
        self.address = ""
        """How a job on this machine reaches this manager, once it listens."""
        self.authority = ""
        """The certificate that a job trusts, to reach this manager over TLS."""
        self.is_embedded = False
        self.home, self.installation = home, installation

    def pin(self, run: RunSpec, old: RunSpec, fetched: Collection[str] = ()) -> tuple[Snapshot | None, list[str]]:
        """As `pinning.pin`. What is wrong with the workers' names or the folder's is left for the preflight to say."""
        if not (self.members.keys() >= set(run.workers) and (run.directory_digest or identity(run.directory or "."))):
            return None, []
        self.directories.check_upload(run)
        workers = {name: self.members[name].worker for name in run.workers}
        return pinning.pin(run, old, workers, self.directories, fetched)

    def job(self, member: PoolMember, order: JobOrder) -> Job:
        """Raises `InvalidArgumentError` where a template fails on these parameters, and what the worker does."""
        address = member.worker.settings.manager_address or (self.address if member.host else "")
        job = make_job(member.worker, order)
        if not address and member.worker.agent_hub is None:
            return job
        # An agent adds the address at which it reaches the manager.
        env = {**job.env, "TUNERY_ADDRESS": address} if address else job.env
        if self.authority and address.startswith(TLS_SCHEME):
            env = {**env, tls.CA: " ".join(self.authority.split())}
        return replace(job, env=env, private_env={"TUNERY_TOKEN": self.token(order.run)})

    def token(self, run: RunGrant) -> str:
        return run.token(self.installation.signing_key)

    def close(self) -> None:
        for member in self.members.values():
            member.worker.close()
