"""Puts the methods behind gRPC: every call is authenticated here, and every error becomes a status here."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from tunery.errors import InvalidArgumentError, PermissionDeniedError, TuneryError
from tunery.v1 import manager_pb2
from tunery_server.api.access import Access
from tunery_server.api.call import Call, check_texts, identify
from tunery_server.api.stream_methods import MAX_STREAMS
from tunery_server.studies.ledger import Repeated
from tunery_server.tokens import AgentGrant, RunGrant

log = logging.getLogger(__name__)

SERVICE = manager_pb2.DESCRIPTOR.services_by_name["ManagerService"]
MAX_REQUEST_BYTES = 16 << 20
# A status travels in a header, and clients drop one past 8 KiB.
MAX_ERROR_BYTES = 1200

_OPTIONS = [
    # Without this, a second manager on the same port would silently take half the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
]


class GrpcServer:
    def __init__(self, groups: Sequence[object], access: Access) -> None:
        """Each method of the service is the attribute of its name in one of `groups`."""
        self._access = access
        threads = ThreadPoolExecutor(max_workers=MAX_STREAMS + 300, thread_name_prefix="call")
        self.grpc = grpc.server(threads, options=_OPTIONS)
        handlers = {
            method.name: self._handler(method, next(getattr(g, method.name) for g in groups if hasattr(g, method.name)))
            for method in SERVICE.methods
        }
        self.grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])
        self.health = health.HealthServicer()
        for service in "", SERVICE.full_name:
            self.health.set(service, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.grpc)
        self._add_reflection()

    def _handler(
        self, method: MethodDescriptor, function: Callable[[Any, Call], Any]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        request_type = getattr(manager_pb2, method.input_type.name)
        reply_type = getattr(manager_pb2, method.output_type.name)

        def begin(request: Any, context: grpc.ServicerContext) -> Call:
            grant = self._access.authenticate(context.invocation_metadata())
            check_texts(request)
            if grant:
                self._access.authorize(grant, method.name, request)
            return Call(
                request=identify(method.name, request),
                by_job=isinstance(grant, RunGrant),
                by_agent=isinstance(grant, AgentGrant),
                is_active=context.is_active,
            )

        def one_reply(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                return function(request, begin(request, context))
            except Repeated as repeated:
                return reply_type.FromString(repeated.reply)
            except Exception as error:
                _abort(context, method.name, error)

        def many_replies(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            try:
                yield from function(request, begin(request, context))
            except Exception as error:
                _abort(context, method.name, error)

        coding = (request_type.FromString, reply_type.SerializeToString)
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(many_replies, *coding)
        if method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(one_reply, *coding)
        return grpc.unary_unary_rpc_method_handler(one_reply, *coding)

    def _add_reflection(self) -> None:
        access = self._access

        class Guarded(reflection.ReflectionServicer):
            def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
                try:
                    if access.authenticate(context.invocation_metadata()):
                        raise PermissionDeniedError("a trial's token is not good for reflection")
                except TuneryError as error:
                    _abort(context, "ServerReflectionInfo", error)
                return super().ServerReflectionInfo(requests, context)

        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(Guarded(names), self.grpc)  # type: ignore[no-untyped-call]


def _abort(context: grpc.ServicerContext, method: str, error: Exception) -> NoReturn:
    if not isinstance(error, TuneryError):
        if context.is_active():
            log.error("%s failed", method, exc_info=error)
        error = TuneryError(f"the manager failed in {method} ({type(error).__name__}); its log says more")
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
