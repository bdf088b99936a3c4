"""`POST /v1/NAME`, for each method of the service."""

import asyncio
import threading
import zlib
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tunery.errors import InvalidArgumentError, NotFoundError, TuneryError, UnavailableError, hint
from tunery.transport.request_size import MAX_REQUEST_BYTES, too_large
from tunery_server.api.auth.caller import Caller
from tunery_server.api.dispatch import MAX_CALLS, SERVICE, Dispatcher
from tunery_server.api.http import authentication, errors
from tunery_server.api.http.decoder import RequestDecoder, parse
from tunery_server.api.http.encoder import encode

T = TypeVar("T")

_GZIP_FORMAT = 16 + zlib.MAX_WBITS


class RpcRoute:
    """An ASGI application. As under gRPC, a call has one thread from its request's decoding to its last reply."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._threads = ThreadPoolExecutor(max_workers=MAX_CALLS, thread_name_prefix="http-call")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        loop, name = asyncio.get_running_loop(), request.path_params["name"]
        caller = await loop.run_in_executor(
            self._threads, authentication.authenticate, request, self._dispatcher.access
        )
        if name not in SERVICE.methods_by_name:
            raise NotFoundError(f"there is no such method; {hint(name, SERVICE.methods_by_name)}")
        if request.method != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        call = _HttpCall(self._dispatcher, SERVICE.methods_by_name[name], caller, request, send)
        await call.run(self._threads)

    def call(self, request: Request, method: str, message: Message) -> Any:
        """For the dashboard's own routes: runs a method with one reply, as whoever sent `request`. It blocks."""
        caller = authentication.authenticate(request, self._dispatcher.access)
        return self._dispatcher.call(method, message, caller, lambda: True)


async def read_body(request: Request, limit: int, explain: Callable[[int | None], object] | None = None) -> bytes:
    """`explain` is given the size of one that is too large, if that is known."""

    def refusal(size: int | None) -> HTTPException:
        return HTTPException(413, str(explain(size)) if explain else f"this request may have {limit:,} bytes at most")

    if (size := int(request.headers.get("content-length", 0))) > limit:
        raise refusal(size)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise refusal(None)
    return bytes(body)


class _HttpCall:
    def __init__(
        self, dispatcher: Dispatcher, method: MethodDescriptor, caller: Caller, request: Request, send: Send
    ) -> None:
        self._dispatcher = dispatcher
        self._method = method
        self._caller = caller
        self._request = request
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._disconnected = threading.Event()

    async def run(self, threads: ThreadPoolExecutor) -> None:
        work: Callable[..., bytes | None] = self._many_replies if self._method.server_streaming else self._one_reply
        body = watching = None
        if not self._method.client_streaming:
            body = await read_body(self._request, MAX_REQUEST_BYTES, partial(too_large, self._method.name))
            watching = asyncio.create_task(self._watch_for_disconnect())
        try:
            if (reply := await self._loop.run_in_executor(threads, work, body)) is not None:
                response = Response(reply, media_type="application/json")
                await response(self._request.scope, self._request.receive, self._send)
        finally:
            self._disconnected.set()
            if watching:
                watching.cancel()

    async def _watch_for_disconnect(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._disconnected.set()

    def _is_active(self) -> bool:
        return not self._disconnected.is_set()

    def _one_reply(self, body: bytes | None) -> bytes:
        decoder = RequestDecoder()
        request = self._chunks() if body is None else decoder.message(self._method.input_type, parse(body))
        try:
            return encode(self._dispatcher.call(self._method.name, request, self._caller, self._is_active))
        except InvalidArgumentError as error:
            raise decoder.locate(error) from None

    def _chunks(self) -> Iterator[Message]:
        chunks = self._request.stream()
        chunk_type: Any = GetMessageClass(self._method.input_type)

        async def next_chunk() -> bytes:
            return await anext(chunks)

        try:
            while data := self._wait_for(next_chunk):
                yield chunk_type(data=data)
        except ClientDisconnect:
            raise UnavailableError("the upload was cut short") from None

    def _many_replies(self, body: bytes) -> None:
        """The status waits for the first reply, so that a call that is refused has its own."""
        request = RequestDecoder().message(self._method.input_type, parse(body))
        lines = map(encode, self._dispatcher.stream(self._method.name, request, self._caller, self._is_active))
        line = next(lines, b"")
        # The second header asks a proxy not to hold lines back.
        headers = [(b"content-type", b"application/x-ndjson"), (b"x-accel-buffering", b"no")]
        # An older Starlette holds lines back as it compresses them, but it leaves an encoded reply alone.
        gzip = None
        if "gzip" in self._request.headers.get("accept-encoding", ""):
            gzip = zlib.compressobj(level=1, wbits=_GZIP_FORMAT)
            headers.append((b"content-encoding", b"gzip"))

        def packed(data: bytes, flush: int) -> bytes:
            return gzip.compress(data) + gzip.flush(flush) if gzip else data

        with suppress(ClientDisconnect):
            self._write(type="http.response.start", status=200, headers=headers)
            try:
                while line:
                    self._write(type="http.response.body", body=packed(line, zlib.Z_SYNC_FLUSH), more_body=True)
                    line = next(lines, b"")
            except TuneryError as error:
                line = errors.line(error)
            self._write(type="http.response.body", body=packed(line, zlib.Z_FINISH))

    def _write(self, **message: object) -> None:
        async def send() -> None:
            await self._send(message)

        self._wait_for(send)

    def _wait_for(self, step: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """From the call's thread, which so keeps to the client's pace."""
        if self._is_active():
            result = asyncio.run_coroutine_threadsafe(step(), self._loop)
            # A loop that stops meanwhile may never run the step.
            while self._is_active():
                with suppress(TimeoutError, CancelledError):
                    return result.result(timeout=0.5)
        raise ClientDisconnect
