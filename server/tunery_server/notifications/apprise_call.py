"""The child process that makes one call to Apprise: a `Request` on standard input, and its problem, if any, back.

A problem is put in words of our own, since any of Apprise's, or of a server's, may repeat the address.
"""

import json
import logging
import os
import re
import smtplib
import socket
import ssl
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from apprise import NotifyBase

NO_ANSWER = "it gave no answer in time"
TIMEOUT = 15.0
"""Apprise's own 4 s would take a slow endpoint for a dead one, and each further try would reach it too."""

_UNREADABLE = (
    "Apprise cannot read the address, or lacks a library for its service; give one address, such as a webhook's "
    "https://..., or mailtos://USER:PASSWORD@HOST?to=ADDRESS, with each special sign in a password written as %XX"
)
_CHATS = {"slack.com": "Slack", "discord.com": "Discord", "discordapp.com": "Discord"}
_CAUSES = {
    TimeoutError: NO_ANSWER,
    ConnectionRefusedError: "it refused the connection",
    socket.gaierror: "its host's name is not known",
    ssl.SSLCertVerificationError: "its certificate is not trusted",
    ssl.SSLError: "it did not agree on TLS",
    ConnectionError: "it closed the connection",
    smtplib.SMTPRecipientsRefused: "the mail server refused the recipients",
    smtplib.SMTPNotSupportedError: "the mail server offers no TLS, or no login",
}


class Request(NamedTuple):
    url: str
    title: str = ""
    """With none, the address is only read."""
    body: str = ""
    study: str = ""
    kind: str = ""


class _Diagnosis(logging.Handler):
    """Apprise returns only that it failed. Why is in its log, or in the exception that it is handling as it logs."""

    problem = "Apprise could not send it"

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and (status := re.search(r"error=(\d{3})\b", record.getMessage())):
            self.problem = f"it answered with HTTP status {status[1]}"
        self.note(sys.exception())

    def note(self, error: BaseException | None) -> None:
        for cause in _chain(error):
            if isinstance(cause, smtplib.SMTPResponseException):
                self.problem = f"the mail server answered with code {cause.smtp_code:d}"
                return
            if known := next((text for kind, text in _CAUSES.items() if isinstance(cause, kind)), None):
                self.problem = known
                return


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def perform(request: Request) -> str:
    """Returns the problem."""
    import apprise

    apprise.URLBase.socket_read_timeout = TIMEOUT
    try:
        service = _service(request)
    except ValueError:
        service = _UNREADABLE
    if isinstance(service, str):
        return service
    if not request.title:
        return ""
    types = apprise.NotifyType
    colours = {"succeeded": types.SUCCESS, "failed": types.FAILURE, "stuck": types.WARNING}
    logger, diagnosis = logging.getLogger("apprise"), _Diagnosis()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(diagnosis)
    try:
        # As text, Apprise escapes it for a service that takes HTML.
        sent = apprise.Apprise(service).notify(
            request.body, request.title, colours.get(request.kind, types.INFO), apprise.NotifyFormat.TEXT
        )
    finally:
        logger.removeHandler(diagnosis)
    return "" if sent else diagnosis.problem


def _service(request: Request) -> "NotifyBase | str":
    """Or why there is none."""
    import apprise
    from apprise.plugins.custom_json import NotifyJSON

    if re.search(r"\s", request.url):
        return "the address has a space or a line break; give one address, and write a space as %20"
    # With no images, no chat loads Apprise's logo from the web.
    asset = apprise.AppriseAsset(
        app_id="tunery", app_desc="tunery", image_url_mask="", image_url_logo="", async_mode=False
    )
    if service := apprise.Apprise.instantiate(request.url, asset):
        return service
    url = urlsplit(request.url)
    if url.scheme not in ("http", "https") or not url.hostname:
        return _UNREADABLE
    if chat := _CHATS.get(".".join(url.hostname.split(".")[-2:])):
        return f"the address is {chat}'s, but not that of a webhook; copy the webhook's whole URL from {chat}"
    return NotifyJSON(  # type: ignore[no-untyped-call]
        asset=asset,
        secure=url.scheme == "https",
        host=f"[{url.hostname}]" if ":" in url.hostname else url.hostname,
        port=url.port,
        user=url.username and unquote(url.username),
        password=url.password and unquote(url.password),
        fullpath=url.path + (url.query and f"?{url.query}"),
        # `text` is what the many chats that imitate Slack's webhooks show.
        payload={"text": f"{request.title}\n{request.body}", "study": request.study, "event": request.kind},
    )


def _end_with_parent() -> None:
    """The next manager sends the message of one that has died, so this process must not go on to do so too."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    to_parent = os.dup(1)
    os.dup2(2, 1)  # A service's library may print.
    request = Request(*json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        problem = perform(request)
    except Exception as error:
        problem = f"Apprise failed with {type(error).__name__}"
    os.write(to_parent, json.dumps(problem).encode() + b"\n")


if __name__ == "__main__":
    main()
