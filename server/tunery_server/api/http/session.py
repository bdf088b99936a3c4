"""`/session`: a browser's cookie."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tunery.errors import InvalidArgumentError, PermissionDeniedError, UnauthenticatedError
from tunery_server.api.auth.access import Access
from tunery_server.api.auth.policy import HELD, Right
from tunery_server.api.auth.sessions import SESSION_SECONDS
from tunery_server.api.http import authentication
from tunery_server.api.http.decoder import parse
from tunery_server.api.http.rpc_route import read_body

MAX_BYTES = 16 << 10


async def session(access: Access, request: Request) -> Response:
    authentication.check_site(request)
    response = JSONResponse({"auth": access.asks_for_token})
    cookie = request.cookies.get(access.sessions.cookie, "")
    if request.method == "DELETE":
        await run_in_threadpool(access.sessions.end, cookie)
        response.delete_cookie(access.sessions.cookie, httponly=True, samesite="strict")
    elif request.method != "POST":
        caller = await run_in_threadpool(authentication.authenticate, request, access)
        return JSONResponse({"auth": access.asks_for_token, "name": caller.name, "role": caller.role})
    elif access.asks_for_token:
        response.set_cookie(
            access.sessions.cookie,
            await run_in_threadpool(_sign_in, access, parse(await read_body(request, MAX_BYTES)), cookie),
            max_age=SESSION_SECONDS,
            secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
    return response


def _sign_in(access: Access, body: object, old_cookie: str) -> str:
    match body:
        case {"ticket": str(ticket)}:
            return access.sessions.for_ticket(ticket, old_cookie)
        case {"token": str(token)}:
            try:
                caller = access.authenticate(f"Bearer {token.encode(errors='replace').decode()}")
            except UnauthenticatedError:
                raise UnauthenticatedError("the token is wrong") from None
            if Right.READ not in HELD[caller.role]:
                raise PermissionDeniedError("a trial's or an agent's token is not good for signing in")
            return access.sessions.for_token(token.strip(), caller, old_cookie)
    raise InvalidArgumentError('send {"token": "..."} or {"ticket": "..."}')
