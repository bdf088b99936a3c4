"""Assembles a manager: the store, the workers, the driver, trackers, notifiers, and the gRPC and HTTP servers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tunery.clock import AWAKE
from tunery.errors import InvalidArgumentError, UnavailableError
from tunery.transport.addresses import Address
from tunery_server.api.auth.access import Access
from tunery_server.api.auth.named_tokens import NamedTokens
from tunery_server.api.dispatch import Dispatcher
from tunery_server.api.grpc.server import GrpcServer
from tunery_server.api.http.listener import HttpListener
from tunery_server.api.methods.agents import AgentMethods
from tunery_server.api.methods.analysis import AnalysisMethods
from tunery_server.api.methods.dashboard import DashboardMethods
from tunery_server.api.methods.outputs import OutputMethods
from tunery_server.api.methods.streams import StreamMethods
from tunery_server.api.methods.studies import StudyMethods
from tunery_server.api.methods.tensorboard import TensorBoardMethods
from tunery_server.api.methods.tokens import TokenMethods
from tunery_server.api.methods.trials import TrialMethods
from tunery_server.api.methods.workers import WorkerMethods
from tunery_server.api.tls import ServerTls
from tunery_server.config import Config
from tunery_server.execution.driver import Driver
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.notifications.notifiers import Notifiers
from tunery_server.store import schema
from tunery_server.store.engine.database import DATABASE_FILE, Database
from tunery_server.studies.repository import Repository
from tunery_server.tokens import ensure_token
from tunery_server.tracking.trackers import Trackers

if TYPE_CHECKING:
    from starlette.types import ASGIApp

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
        http: Sequence[Address] | None = None,
        open_http: bool = False,
        tls: ServerTls | None = None,
    ) -> None:
        """It listens on the first free address of `listen`. An `embedded` one drives studies only on request.

        HTTP takes the first free address of `http`, by default the port after gRPC's or else any. It does so at once
        with `open_http`, and otherwise when a client asks for the dashboard.
        """
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.token = ensure_token(home)
        except OSError as error:
            raise InvalidArgumentError(f"cannot use {home} as TUNERY_HOME: {error.strerror}") from None
        AWAKE.now()  # From here on it watches for pauses.
        with ExitStack() as parts:
            self.database = Database(database or str(home / DATABASE_FILE), idle_limit=config.settings.lease)
            parts.callback(self.database.close)
            installation = schema.prepare(self.database)
            repository = Repository(
                self.database, lease_grace=0 if embedded else min(RECONNECT_GRACE, config.settings.lease)
            )
            pool = WorkerPool(config, self.database, installation, home)
            pool.is_embedded = embedded
            parts.callback(pool.close)
            driver = Driver(repository, pool, config.settings, drives_all=not embedded)
            trackers = Trackers(config, repository, pool)
            notifiers = Notifiers(config, repository, pool)
            streams = StreamMethods(repository, driver, trackers)
            tokens = list(filter(None, (self.token, extra_token))) if auth else None
            named_tokens = NamedTokens(self.database, [name for name, member in pool.members.items() if member.host])
            access = Access(tokens, installation.signing_key, self.database, named_tokens)
            listener = HttpListener(lambda: _web_app(dispatcher, self.database), tls.for_http() if tls else None)
            self.dashboard = DashboardMethods(repository, access, listener.open)
            methods = [
                StudyMethods(repository, pool, driver, trackers, notifiers),
                TrialMethods(repository, pool, driver),
                WorkerMethods(self.database, pool, driver),
                AgentMethods(pool),
                self.dashboard,
                AnalysisMethods(repository, pool),
                TensorBoardMethods(repository, pool),
                OutputMethods(repository, pool),
                TokenMethods(named_tokens, pool.members),
                streams,
            ]
            dispatcher = Dispatcher(methods, access)
            server = GrpcServer(dispatcher, self.database)
            self.address = _bind(server, listen, tls)
            pool.address = str(self.address.as_seen_from_here())
            parts.callback(lambda: server.grpc.stop(STOP_GRACE).wait())
            if tls:
                # A trial here has no client certificate, and may not know the manager by its certificate's name.
                beside = GrpcServer(dispatcher, self.database, for_trials=True)
                pool.address = str(_bind_as_before(beside, home / f"trials-port-{self.address.port}"))
                pool.authority = tls.authority
                parts.callback(lambda: beside.grpc.stop(STOP_GRACE).wait())
                beside.grpc.start()
            listener.choices = _beside(self.address, listen) if http is None else http
            parts.callback(listener.stop)
            if open_http and listener.choices:
                listener.open()
            parts.callback(notifiers.stop)
            parts.callback(trackers.stop)
            parts.callback(driver.stop)
            parts.callback(streams.close)
            parts.callback(server.health.enter_graceful_shutdown)
            self.database.start_monitor()
            driver.start()
            trackers.start()
            notifiers.start()
            server.grpc.start()
            self.database.outages.are_logged = True
            self._parts, self._driver, self._trackers, self._notifiers = parts.pop_all(), driver, trackers, notifiers

    def finish_sending(self, while_waiting: Callable[[], None]) -> None:
        """For a manager that no other may follow. It starts no more trials, and sends what has yet to be sent."""
        if self._notifiers.names or self._trackers.names:
            self._driver.stop()
            self._notifiers.flush(while_waiting)
            self._trackers.flush(while_waiting)

    def stop(self) -> None:
        """Calls in progress finish. Jobs carry on, for the next manager to adopt."""
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _web_app(dispatcher: Dispatcher, database: Database) -> "ASGIApp":
    from tunery_server import dashboard
    from tunery_server.api.http.app import make_app

    return make_app(dispatcher, database, dashboard.routes)


def _beside(address: Address, asked: Sequence[Address]) -> list[Address]:
    after = [address.port + 1] if address.port in [each.port for each in asked] and address.port < 65535 else []
    return [Address(address.host, port) for port in (*after, 0)]


def _bind_as_before(server: GrpcServer, port_file: Path) -> Address:
    """On loopback. Jobs that outlive a manager still hold its address."""
    ports = [0]
    with suppress(OSError, ValueError):
        ports.insert(0, int(port_file.read_text()))
    address = _bind(server, [Address("127.0.0.1", port) for port in ports])
    # On a full disk the manager still starts, and a write would only empty the file.
    if address.port != ports[0]:
        with suppress(OSError):
            port_file.write_text(str(address.port))
    return address


def _bind(server: GrpcServer, choices: Sequence[Address], tls: ServerTls | None = None) -> Address:
    for address in choices:
        try:
            if tls:
                return Address(address.host, server.grpc.add_secure_port(address.host_and_port, tls.for_grpc()), True)
            return Address(address.host, server.grpc.add_insecure_port(address.host_and_port))
        except RuntimeError:
            continue
    raise UnavailableError(f"cannot listen on {choices[-1]}: the port is in use, or the host is not this machine")
