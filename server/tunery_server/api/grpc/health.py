"""gRPC's standard health service. It needs no token, and never waits for the database."""

import threading
from typing import Any

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from tunery.transport.connection import FAULT_KEY
from tunery_server.api.dispatch import SERVICE
from tunery_server.store.engine.database import Database
from tunery_server.store.engine.outages import Fault

LIVENESS = "liveness"
"""The service that is serving whenever the process answers, since a restart does not mend a database."""
WATCH_INTERVAL = 0.5


class Health(health.HealthServicer):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._updating = threading.Lock()
        self._status: int | None = None
        self._is_watched = False
        self._stopped = threading.Event()
        self.set(LIVENESS, HealthCheckResponse.SERVING)
        self._update()

    def Check(self, request: Any, context: Any) -> Any:
        if fault := self._update():
            context.set_trailing_metadata([(FAULT_KEY, fault.value)])
        return super().Check(request, context)

    def Watch(self, request: Any, context: Any, send_response_callback: Any = None) -> Any:
        self._update()
        with self._updating:
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._keep_updating, name="health", daemon=True).start()
        return super().Watch(request, context, send_response_callback)

    def enter_graceful_shutdown(self) -> None:
        self._stopped.set()
        super().enter_graceful_shutdown()

    def _keep_updating(self) -> None:
        while not self._stopped.wait(WATCH_INTERVAL):
            self._update()

    def _update(self) -> Fault | None:
        """On a full disk it still serves. A load balancer must let through the calls that stop and delete studies."""
        with self._updating:
            fault = self._database.fault
            status = HealthCheckResponse.SERVING if fault in (None, Fault.FULL) else HealthCheckResponse.NOT_SERVING
            if status != self._status:
                self._status = status
                for service in "", SERVICE.full_name:
                    self.set(service, status)
            return fault
