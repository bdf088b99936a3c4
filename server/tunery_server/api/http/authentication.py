"""Who an HTTP request comes from, and what keeps other sites' pages from using a browser's rights."""

from contextlib import suppress

from starlette.requests import Request

from tunery.errors import InvalidArgumentError, PermissionDeniedError, UnauthenticatedError
from tunery.transport.addresses import Address
from tunery_server.api.auth.access import SESSION_ENDED, Access
from tunery_server.api.auth.caller import Caller

OWN_HEADER = "X-Tunery-Request"


def authenticate(request: Request, access: Access) -> Caller:
    """It may wait for the database."""
    header = request.headers.get("authorization", "")
    if not access.asks_for_token:
        check_site(request)
    elif not header.lower().startswith("bearer"):
        if not (session := request.cookies.get(access.sessions.cookie)):
            raise UnauthenticatedError(
                "a token is needed; send `Authorization: Bearer TOKEN`, "
                "with one from `tunery token create`, or the content of the file `token` in the manager's TUNERY_HOME"
            )
        if not (caller := access.sessions.holder(session)):
            raise UnauthenticatedError(SESSION_ENDED)
        check_site(request)
        # Another site's page can send a header of its own only with the server's leave, which is never given.
        if request.method not in ("GET", "HEAD") and request.headers.get(OWN_HEADER) != "1":
            raise PermissionDeniedError(f"a request with the session's cookie needs the header `{OWN_HEADER}: 1`")
        return caller
    return access.authenticate(header)


def check_site(request: Request) -> None:
    """SameSite is not enough: to a browser, every port of a host is the same site."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        # Browsers send Sec-Fetch-Site only to loopback and over TLS.
        is_own = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not is_own:
        raise PermissionDeniedError("this request came from a page of another site")


def check_host(request: Request) -> None:
    """Without a token, a site whose name has been pointed at loopback would pass for the dashboard itself."""
    with suppress(InvalidArgumentError):
        if Address.parse(request.headers.get("host", "")).is_loopback:
            return
    raise PermissionDeniedError("a manager with --no-auth answers only as localhost, or by a loopback address")
