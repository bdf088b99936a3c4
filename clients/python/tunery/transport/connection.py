"""Calls a manager: each write once, through restarts, failovers and forks, with statuses raised as tunery's errors."""

import itertools
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import IO, Any

import grpc
from google.protobuf.message import Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tunery.errors import FailedPreconditionError, InvalidArgumentError, TuneryError, UnavailableError, error_of
from tunery.transport import tls
from tunery.transport.addresses import Address
from tunery.transport.backoff import Backoff
from tunery.transport.endpoints import ManagerEndpoint
from tunery.transport.request_size import check_size
from tunery.v1.manager_pb2_grpc import ManagerServiceStub

FIRST_PATIENCE = 4.0
"""Long enough for a manager that was started a moment ago."""
PAGE_SIZE = 1000
FAULT_KEY = "tunery-fault"
"""In the trailing metadata of a health check."""

# gRPC reports a connection that broke during a call under any of these. The manager sends only the first.
_TRANSIENT = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # A forked child must not be handed its parent's socket.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.http2.max_pings_without_data", 0),
]
# Pings find a manager that is frozen, or vanished without closing its socket.
_PINGS = [
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
]
_FAILOVER_PINGS = [
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    # Despite its name, the time allowed for connecting. A frozen manager's system still accepts connections.
    ("grpc.min_reconnect_backoff_ms", 3000),
]


class Connection:
    """Thread-safe. A forked or pickled copy opens a channel of its own."""

    def __init__(self, endpoint: ManagerEndpoint, patience: float) -> None:
        """`patience` is how long a call waits for a manager that has gone away."""
        self.endpoint = endpoint
        self.closed = False
        self._patience = patience
        self._inherited: list[object] = []
        self._channels: dict[Address, _Channel] = {}
        self._lock = threading.Lock()
        _ALL.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.endpoint, self._patience)

    def check_health(self) -> str:
        """Fails soon where no manager answers. Returns what is wrong with one that does, if anything."""
        patience = min(self._patience, FIRST_PATIENCE)
        reply, call = self._retry(
            lambda channel: channel.health.Check.with_call(HealthCheckRequest(), timeout=patience or 1), patience
        )
        fault: str = dict(call.trailing_metadata() or ()).get(FAULT_KEY, "")
        return fault or ("" if reply.status == HealthCheckResponse.SERVING else "it is shutting down")

    def call(self, method: str, request: Any, *, timeout: float | None = None) -> Any:
        """With a `timeout`, there is one attempt for each address."""
        if hasattr(request, "request_id"):
            # Ids in order of time stay together in the manager's index.
            request.request_id = f"{time.time_ns():x}{os.urandom(12).hex()}"
        return self._retry(lambda channel: channel.invoke(method, request, timeout), 0 if timeout else self._patience)

    def upload(self, method: str, chunks: Callable[[], Iterator[Any]]) -> Any:
        return self._retry(lambda channel: channel.invoke(method, chunks()), self._patience)

    def download(self, method: str, request: Any, file: IO[bytes]) -> None:
        def attempt(channel: "_Channel") -> None:
            file.seek(0)
            file.writelines(reply.data for reply in channel.invoke(method, request))

        self._retry(attempt, self._patience)

    def pages(self, method: str, request: Any, field: str) -> Iterator[Any]:
        for reply in self.page_replies(method, request):
            yield from getattr(reply, field)

    def page_replies(self, method: str, request: Any) -> Iterator[Any]:
        request.page_size = request.page_size or PAGE_SIZE
        while True:
            reply = self.call(method, request)
            yield reply
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token

    def stream(self, method: str, request: Any, timeout: float | None = None) -> Iterator[Any]:
        """Carries on from the last reply's cursor where the stream breaks. Raises `TimeoutError` after `timeout`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        outage = _Outage(self._patience)
        while True:
            channel, opened = self._open(), time.monotonic()
            replies = channel.invoke(method, request, None if deadline is None else max(deadline - opened, 0.1))
            try:
                for reply in replies:
                    request.cursor, outage = reply.cursor, _Outage(self._patience)
                    yield reply
                return
            except grpc.RpcError as error:
                if deadline is not None and time.monotonic() >= deadline and error.code() in _TRANSIENT:
                    raise TimeoutError from None
                if time.monotonic() - opened > self._patience:
                    # A stream that was open, if silent, for so long had reached the manager.
                    outage.restart()
                self._await_retry(channel, error, outage)
            finally:
                replies.cancel()

    def replies(self, method: str, request: Any) -> Generator[Any, None, None]:
        """For a stream that has no cursor, and so fails where it breaks."""

        def begin(channel: "_Channel") -> tuple[Any, list[Any]]:
            calls.callback((rest := channel.invoke(method, request)).cancel)
            return rest, list(itertools.islice(rest, 1))

        with ExitStack() as calls:
            rest, first = self._retry(begin, self._patience)
            try:
                yield from itertools.chain(first, rest)
            except grpc.RpcError as error:
                if error.code() not in _TRANSIENT:
                    raise _translate(error, self.endpoint) from None
                raise UnavailableError(f"the transfer from the manager at {self.endpoint.address} broke off") from None

    def close(self) -> None:
        with self._lock:
            self.closed, channels, self._channels = True, self._channels, {}
        for channel in channels.values():
            channel.close()
        self.endpoint.close()

    def _retry(self, attempt: Callable[["_Channel"], Any], patience: float) -> Any:
        outage = _Outage(patience)
        while True:
            channel = self._open()
            try:
                return attempt(channel)
            except grpc.RpcError as error:
                self._await_retry(channel, error, outage)

    def _await_retry(self, channel: "_Channel", error: grpc.RpcError, outage: "_Outage") -> None:
        if error.code() not in _TRANSIENT:
            raise _translate(error, self.endpoint) from None
        with self._lock:
            # Another thread may have moved on already.
            if not self.closed and channel.address == self.endpoint.address:
                self.endpoint.recover()
            addresses = {self.endpoint.address, *self.endpoint.others}
        mismatch = tls.mismatch(channel.address, self.endpoint.tls, error.details() or "")
        # Only when seen twice: a manager that dies in mid-handshake looks like one that refuses a certificate.
        if mismatch and len(addresses) == 1 and outage.causes.get(channel.address) == mismatch:
            raise UnavailableError(f"cannot reach the manager at {channel.address}: {mismatch}") from None
        outage.causes[channel.address] = mismatch or _cause(error)
        is_round_done = len(addresses) == 1 or addresses <= outage.causes.keys()
        if not outage.wait() and is_round_done:
            if len(addresses) == 1 and _cause(error).startswith("the database "):
                raise UnavailableError(_cause(error)) from None
            causes = [
                f"at {each}: {cause}" for each, cause in outage.causes.items() if each in addresses | {channel.address}
            ]
            raise UnavailableError(f"cannot reach the manager {'; nor '.join(causes)}") from None

    def _open(self) -> "_Channel":
        with self._lock:
            if self.closed:
                raise FailedPreconditionError("the client has been closed; connect again")
            if (address := self.endpoint.address) not in self._channels:
                kept = {each: self._channels[each] for each in self.endpoint.others if each in self._channels}
                self._channels = kept | {address: _Channel(self.endpoint)}
            return self._channels[address]

    def _after_fork(self) -> None:
        # Kept, since closing the parent's channel from here would close it for the parent too.
        self._inherited.append(self._channels)
        self._channels, self._lock = {}, threading.Lock()


class _Channel:
    """A gRPC channel to one address, whose calls carry the token."""

    def __init__(self, endpoint: ManagerEndpoint) -> None:
        self.address = endpoint.address
        self._endpoint = endpoint
        self._metadata: tuple[tuple[str, str], ...] = ()
        pings = _FAILOVER_PINGS if endpoint.others else _PINGS
        proxy = ("grpc.enable_http_proxy", int(not self.address.is_loopback))
        self._grpc = tls.open_channel(self.address, endpoint.tls, [*_OPTIONS, *pings, proxy])
        self.health: Any = HealthStub(self._grpc)
        self._stub = ManagerServiceStub(self._grpc)

    def invoke(self, method: str, request: Any, timeout: float | None = None) -> Any:
        if isinstance(request, Message):
            check_size(method, request)
        self._metadata = self._metadata or (("authorization", f"Bearer {self._endpoint.token()}".strip()),)
        return getattr(self._stub, method)(request, timeout=timeout, metadata=self._metadata)

    def close(self) -> None:
        self._grpc.close()


class _Outage:
    """Patience counts from the first failure, not from the start of a call that may have been long."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._end: float | None = None
        self._backoff = Backoff(first=0.02, longest=0.25)
        self.causes: dict[Address, str] = {}

    def restart(self) -> None:
        self._end = None

    def wait(self) -> bool:
        self._end = self._end or time.monotonic() + self._patience
        if time.monotonic() >= self._end:
            return False
        time.sleep(self._backoff.fail())
        return True


def _translate(error: Any, endpoint: ManagerEndpoint) -> TuneryError:
    code, text = error.code(), error.details() or ""
    if code == grpc.StatusCode.INVALID_ARGUMENT:
        from google.rpc import error_details_pb2
        from grpc_status import rpc_status

        bad_request, status = error_details_pb2.BadRequest(), rpc_status.from_call(error)
        if status and any(detail.Unpack(bad_request) for detail in status.details):
            violation = bad_request.field_violations[0]
            return InvalidArgumentError(violation.description, violation.field)
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "metadata size" in text:
        text = "the token is far longer than any that a manager gives out; copy it again"
    if code == grpc.StatusCode.UNIMPLEMENTED:
        text = f"what answers at {endpoint.address} is not a tunery manager, or is an older one than this client needs"
    if code == grpc.StatusCode.UNAUTHENTICATED:
        text = f"the manager at {endpoint.address} refused the call: {text}"
    return error_of(code.name)(text)


def _cause(error: Any) -> str:
    """gRPC's own account is several lines of its internals."""
    text = error.details() or ""
    if text.startswith("the "):
        return text
    if re.search(r"resolv|DNS|lookup", text):
        return "the host's name is not known"
    if re.search(r"refused", text, re.IGNORECASE):
        return "connection refused; is `tunery serve` running there?"
    return "no answer"


def _after_fork() -> None:
    for connection in _ALL:
        connection._after_fork()


_ALL: "weakref.WeakSet[Connection]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
