"""A shell in a container, over the API server's WebSocket."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import websocket
from kubernetes.stream import ws_client

from tunery_workers.interface import WorkerError
from tunery_workers.kubernetes.client.api import KubernetesApi
from tunery_workers.kubernetes.client.credentials import Login
from tunery_workers.kubernetes.client.session import check_logged_in
from tunery_workers.kubernetes.objects.resources import PODS

SILENCE = 300
"""Seconds. A folder on a slow volume may take long to list."""
_INPUT, _OUTPUT = b"\0", b"\1"
"""A message's first byte names its channel."""


@contextmanager
def shell_in(
    api: KubernetesApi, namespace: str, pod: str, container: str
) -> Iterator[tuple[Callable[[bytes], None], Callable[[], bytes]]]:
    """Gives a function that writes to it, and one that returns some of its output, or none once it has ended."""

    @contextmanager
    def errors() -> Iterator[None]:
        try:
            yield
        except websocket.WebSocketBadStatusException as error:
            check_logged_in(error.status_code, (error.resp_body or b"").decode(errors="replace"))
            raise WorkerError(f"the cluster answered {error.status_code} to `pods/exec` in {pod}") from None
        except (websocket.WebSocketException, OSError) as error:
            raise WorkerError(f"lost the connection to the Pod {pod}: {error}") from None

    def send(data: bytes) -> None:
        with errors():
            socket.send_binary(_INPUT + data)

    def receive() -> bytes:
        with errors():
            while True:
                opcode, data = socket.recv_data()
                if opcode == websocket.ABNF.OPCODE_CLOSE:
                    return b""
                if data[:1] == _OUTPUT and len(data) > 1:
                    return bytes(data[1:])

    def connect(login: Login) -> Any:
        query = urlencode({"container": container, "command": "sh", "stdin": "true", "stdout": "true"})
        url = f"ws{login.configuration.host.rstrip('/').removeprefix('http')}{PODS.path(namespace, pod)}/exec?{query}"
        with errors():
            headers = {name.lower(): text for name, text in login.headers().items()}
            return ws_client.create_websocket(login.configuration, url, headers)

    socket = api.session.call(connect)
    try:
        socket.settimeout(SILENCE)
        yield send, receive
    finally:
        socket.shutdown()
