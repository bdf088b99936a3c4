"""Puts the methods behind gRPC, where every error becomes a status."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from tunery.errors import InvalidArgumentError, PermissionDeniedError, TuneryError
from tunery.transport.request_size import MAX_REQUEST_BYTES, too_large
from tunery.v1 import manager_pb2
from tunery_server.api.auth.caller import Caller
from tunery_server.api.auth.policy import HELD, Right
from tunery_server.api.dispatch import MAX_CALLS, SERVICE, Dispatcher
from tunery_server.api.grpc.health import Health
from tunery_server.store.engine.database import Database

# A status travels in a header, and clients drop one past 8 KiB.
MAX_ERROR_BYTES = 1200

_OPTIONS = [
    # Without this, a second manager on the same port would silently take half the calls.
    ("grpc.so_reuseport", 0),
    # Past this, gRPC refuses a request in its own words, before any handler sees it.
    ("grpc.max_receive_message_length", 4 * MAX_REQUEST_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
]


class GrpcServer:
    def __init__(self, dispatcher: Dispatcher, database: Database, *, for_trials: bool = False) -> None:
        """One that is `for_trials` takes no other token."""
        self._dispatcher = dispatcher
        self._for_trials = for_trials
        self.grpc = grpc.server(ThreadPoolExecutor(max_workers=MAX_CALLS, thread_name_prefix="call"), options=_OPTIONS)
        handlers = {method.name: self._handler(method) for method in SERVICE.methods}
        self.grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])
        self.health = Health(database)
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.grpc)
        self._add_reflection()

    def _handler(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        request_type = getattr(manager_pb2, method.input_type.name)
        reply_type = getattr(manager_pb2, method.output_type.name)
        dispatcher = self._dispatcher

        def decode(data: bytes) -> Any:
            if len(data) > MAX_REQUEST_BYTES:
                raise too_large(method.name, len(data))
            try:
                return request_type.FromString(data)
            except DecodeError:
                raise InvalidArgumentError(
                    f"the request is no {method.input_type.name}, or is nested too deep"
                ) from None

        def one_reply(data: Any, context: grpc.ServicerContext) -> Any:
            try:
                caller = self._authenticate(context)
                request = map(decode, data) if method.client_streaming else decode(data)
                return dispatcher.call(method.name, request, caller, context.is_active)
            except TuneryError as error:
                _abort(context, error)

        def many_replies(data: bytes, context: grpc.ServicerContext) -> Iterator[Any]:
            try:
                caller = self._authenticate(context)
                yield from dispatcher.stream(method.name, decode(data), caller, context.is_active)
            except TuneryError as error:
                _abort(context, error)

        coding = (None, reply_type.SerializeToString)
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(many_replies, *coding)
        if method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(one_reply, *coding)
        return grpc.unary_unary_rpc_method_handler(one_reply, *coding)

    def _add_reflection(self) -> None:
        authenticate = self._authenticate

        class Guarded(reflection.ReflectionServicer):
            def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
                try:
                    if Right.READ not in HELD[authenticate(context).role]:
                        raise PermissionDeniedError("a trial's or an agent's token is not good for reflection")
                except TuneryError as error:
                    _abort(context, error)
                return super().ServerReflectionInfo(requests, context)

        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(Guarded(names), self.grpc)  # type: ignore[no-untyped-call]

    def _authenticate(self, context: grpc.ServicerContext) -> Caller:
        header = next((str(value) for key, value in context.invocation_metadata() if key == "authorization"), "")
        caller = self._dispatcher.access.authenticate(header)
        if self._for_trials and caller.run is None:
            raise PermissionDeniedError("this port is for the manager's own trials; use its tls:// address")
        return caller


def _abort(context: grpc.ServicerContext, error: TuneryError) -> NoReturn:
    if isinstance(error, InvalidArgumentError) and error.field:
        from google.rpc import code_pb2, error_details_pb2, status_pb2
        from grpc_status import rpc_status

        violation = {"field": _cut(error.field), "description": _cut(error.problem)}
        status = status_pb2.Status(code=code_pb2.INVALID_ARGUMENT, message=_cut(str(error)))
        status.details.add().Pack(error_details_pb2.BadRequest(field_violations=[violation]))
        context.abort_with_status(rpc_status.to_status(status))
    context.abort(grpc.StatusCode[error.code], _cut(str(error)))


def _cut(text: str) -> str:
    return text.encode(errors="replace")[:MAX_ERROR_BYTES].decode(errors="ignore")
