"""Puts the HTTP routes together, behind what every request and reply must pass."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tunery.errors import InvalidArgumentError, NotFoundError, ResourceExhaustedError, TuneryError, UnavailableError
from tunery_server.api.dispatch import Dispatcher
from tunery_server.api.http import authentication, errors, metrics, session
from tunery_server.api.http.rpc_route import RpcRoute
from tunery_server.store.engine.database import Database

OPENAPI = Path(__file__).with_name("openapi.json")

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
"""A route may set its own."""


def make_app(
    dispatcher: Dispatcher, database: Database, pages: Callable[[Callable[..., Any]], Sequence[BaseRoute]]
) -> ASGIApp:
    """`pages` is given `RpcRoute.call`, and returns the dashboard's routes."""
    rpcs = RpcRoute(dispatcher)
    routes = [
        Route("/v1/{name:path}", rpcs),
        Route("/session", partial(session.session, dispatcher.access), methods=["GET", "POST", "DELETE"]),
        Route("/openapi.json", lambda _: FileResponse(OPENAPI)),
        Route("/metrics", metrics.Exporter(dispatcher, database).scrape),
        *pages(rpcs.call),
    ]
    handlers = dict.fromkeys((TuneryError, HTTPException, ClientDisconnect, Exception), _failed)
    # A higher level saves little more, and takes longer than the bytes take to send.
    inner = GZipMiddleware(Starlette(routes=routes, exception_handlers=handlers), minimum_size=4096, compresslevel=1)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answering: ASGIApp = inner
        try:
            if not dispatcher.access.asks_for_token:
                authentication.check_host(Request(scope))
        except TuneryError as error:
            answering = errors.reply(error)
        await answering(scope, receive, send_with_headers)

    return app


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case TuneryError():
            return errors.reply(error)
        case ClientDisconnect():
            return errors.reply(UnavailableError("the request was cut short"))
        case HTTPException(status_code=404):
            return errors.reply(NotFoundError("there is no such page; a method is at /v1/NAME, as in /v1/GetStudy"))
        case HTTPException(status_code=413):
            return errors.reply(ResourceExhaustedError(error.detail), 413)
        case HTTPException():
            allowed = (error.headers or {}).get("Allow")
            response = errors.reply(
                InvalidArgumentError(f"use {allowed}" if allowed else error.detail), error.status_code
            )
            response.headers.update(error.headers or {})
            return response
    # Starlette raises this one again, and uvicorn logs it.
    return errors.reply(TuneryError(f"the manager failed ({type(error).__name__}); its log says more"))
