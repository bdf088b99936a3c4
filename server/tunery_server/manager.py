"""Assembles a manager: the store, the workers, the driver and the gRPC server."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tunery.addresses import Address
from tunery.errors import InvalidArgumentError, UnavailableError
from tunery_server.api.access import Access
from tunery_server.api.agent_methods import AgentMethods
from tunery_server.api.server import GrpcServer
from tunery_server.api.stream_methods import StreamMethods
from tunery_server.api.study_methods import StudyMethods
from tunery_server.api.trial_methods import TrialMethods
from tunery_server.api.worker_methods import WorkerMethods
from tunery_server.config import Config
from tunery_server.execution.directories import Directories
from tunery_server.execution.driver import Driver
from tunery_server.execution.fleet import Fleet
from tunery_server.store import schema
from tunery_server.store.database import Database
from tunery_server.studies.ledger import Ledger
from tunery_server.tokens import ensure_token

DATABASE_FILE = "tunery.db"
STOP_GRACE = 3.0
RECONNECT_GRACE = 3.0


class Manager:
    """Serves from the moment it is made until `stop`."""

    def __init__(
        self,
        *,
        home: Path,
        config: Config,
        listen: Sequence[Address],
        database: str | None = None,
        embedded: bool = False,
        auth: bool = True,
        extra_token: str = "",
    ) -> None:
        """It listens on the first free address of `listen`. An `embedded` one drives studies only on request."""
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.token = ensure_token(home)
        except OSError as error:
            raise InvalidArgumentError(f"cannot use {home} as TUNERY_HOME: {error.strerror}") from None
        with ExitStack() as parts:
            self.database = Database(database or str(home / DATABASE_FILE), idle_limit=config.settings.lease)
            parts.callback(self.database.close)
            installation = schema.prepare(self.database)
            ledger = Ledger(self.database, lease_grace=0 if embedded else min(RECONNECT_GRACE, config.settings.lease))
            directories = Directories(self.database, home, config.settings.max_directory_size)
            fleet = Fleet(config.workers, self.database, installation, home, directories)
            fleet.is_embedded = embedded
            parts.callback(fleet.close)
            driver = Driver(ledger, fleet, config.settings, drives_all=not embedded)
            streams = StreamMethods(ledger, driver)
            methods = [
                StudyMethods(ledger, fleet, driver),
                TrialMethods(ledger, fleet, driver),
                WorkerMethods(self.database, fleet, driver),
                AgentMethods(fleet),
                streams,
            ]
            tokens = list(filter(None, (self.token, extra_token))) if auth else None
            server = GrpcServer(methods, Access(tokens, installation.signing_key, self.database))
            self.address = _bind(server, listen)
            fleet.address = str(self.address.as_seen_from_here())
            parts.callback(lambda: server.grpc.stop(STOP_GRACE).wait())
            parts.callback(driver.stop)
            parts.callback(streams.close)
            parts.callback(server.health.enter_graceful_shutdown)
            driver.start()
            server.grpc.start()
            self._parts = parts.pop_all()

    def stop(self) -> None:
        """Calls in progress finish. Jobs carry on, for the next manager to adopt."""
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _bind(server: GrpcServer, choices: Sequence[Address]) -> Address:
    for address in choices:
        try:
            return Address(address.host, server.grpc.add_insecure_port(str(address)))
        except RuntimeError:
            continue
    raise UnavailableError(f"cannot listen on {choices[-1]}: the port is in use, or the host is not this machine")
