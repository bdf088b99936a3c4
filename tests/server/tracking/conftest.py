"""MLflow's own server, in a thread. Its store is the file store, which keeps a value as often as it is sent."""

import os
import threading
import uuid
from unittest import mock

import pytest

TOKEN = "the-trackers-own-token"


class Gate:
    """Stands before the server, as a proxy with a login would."""

    def __init__(self, app):
        self._app = app
        self.is_down = False
        self.replies_to_lose = []
        """The ends of paths. The next request for each is carried out, and answered with an error."""

    def __call__(self, environ, start_response):
        if self.is_down or environ.get("HTTP_AUTHORIZATION") != f"Bearer {TOKEN}":
            start_response("503 Down" if self.is_down else "401 Unauthorized", [])
            return [environ.get("HTTP_AUTHORIZATION", "").encode()]
        if "too-large" in environ["PATH_INFO"]:
            start_response("413 Content Too Large", [])
            return []
        if lost := next(filter(environ["PATH_INFO"].endswith, self.replies_to_lose), None):
            self.replies_to_lose.remove(lost)
            list(self._app(environ, lambda *_: None))
            start_response("502 Bad Gateway", [])
            return []
        return self._app(environ, start_response)


class Server:
    def __init__(self, uri, gate, client, artifacts):
        self.uri, self.gate, self.client, self._artifacts = uri, gate, client, artifacts
        self.experiment = uuid.uuid4().hex
        self.config = {"kind": "mlflow", "uri": uri, "experiment": self.experiment, "token": {"env": "TEAM_TOKEN"}}

    def runs(self):
        """By name."""
        experiment = self.client.get_experiment_by_name(self.experiment)
        found = self.client.search_runs([experiment.experiment_id]) if experiment else []
        assert len({run.info.run_name for run in found}) == len(found)
        return {run.info.run_name: run for run in found}

    def curve(self, run, metric):
        return [(each.step, each.value) for each in self.client.get_metric_history(run.info.run_id, metric)]

    def files(self, uri):
        return self._artifacts / uri.removeprefix("mlflow-artifacts:/")


@pytest.fixture(scope="session")
def _served(tmp_path_factory):
    from mlflow import MlflowClient
    from mlflow.server import app, constants, handlers
    from werkzeug.serving import make_server

    folder = tmp_path_factory.mktemp("mlflow")
    store, gate = (folder / "store").as_uri(), Gate(app)
    settings = {
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        constants.ARTIFACTS_DESTINATION_ENV_VAR: str(folder / "artifacts"),
    }
    with mock.patch.dict(os.environ, MLFLOW_ALLOW_FILE_STORE="true"):
        handlers.initialize_backend_stores(store, store, "mlflow-artifacts:/")
        client = MlflowClient(store, store)
        client.search_registered_models()  # Its registry is opened by the first call.
    server = make_server("127.0.0.1", 0, gate, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield settings, (f"http://127.0.0.1:{server.port}", gate, client, folder / "artifacts")
    server.shutdown()


@pytest.fixture
def tracker(_served, monkeypatch):
    settings, parts = _served
    for name, value in {**settings, "TEAM_TOKEN": TOKEN}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("tunery_server.tracking.trackers.INTERVAL", 0.05)
    monkeypatch.setattr("tunery_server.tracking.trackers.LONGEST_PAUSE", 0.2)
    monkeypatch.setattr("tunery_server.tracking.sender.STORE_PAUSES", (0.05, 0.2))
    server = Server(*parts)
    server.gate.is_down, server.gate.replies_to_lose = False, []
    return server
