"""A webhook and a mail server on loopback."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sqlalchemy as sa

from tests import rig
from tunery_server.notifications import apprise_call, process
from tunery_server.notifications.process import NotifierError
from tunery_server.store import tables

SECRET = "the-secret-of-the-hook"


class Hook(ThreadingHTTPServer):
    """It refuses with the path in its answer, as many servers do."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{SECRET}"
        self.status = 200
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.requests, self.taken = [], []

    @property
    def titles(self):
        return [each["title"] for each in self.taken]

    def wait_for(self, count):
        rig.until(lambda: len(self.taken) >= count)
        return self.taken[count - 1]

    def handle_error(self, *_):
        """A sender that was killed reads no answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, payload = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = hook.status
        hook.requests.append(self)
        hook.may_answer.wait()
        if status == 200:
            hook.taken.append(payload)
        answer = b"ok" if status == 200 else self.path.encode()
        self.send_response(status, answer.decode())
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def start_hook(monkeypatch):
    """Its address is in the variable named."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    hooks = []

    def start(variable):
        hooks.append(hook := Hook())
        threading.Thread(target=hook.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv(variable, hook.url)
        return hook

    yield start
    for hook in hooks:
        hook.may_answer.set()
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(start_hook):
    return start_hook("CHAT_URL")


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.answer = rig.free_port(), [], "250 OK"
        self.url = f"mailto://127.0.0.1:{self.port}?from=tunery@example.org&to=ada@example.org"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return self.answer


@pytest.fixture
def mailbox(monkeypatch):
    from aiosmtpd.controller import Controller  # `make lowest` has none, and runs a test of the webhook.

    controller = Controller(box := Mailbox(), hostname="127.0.0.1", port=box.port, server_hostname="here")
    controller.start()
    monkeypatch.setenv("MAIL_URL", box.url)
    yield box
    controller.stop()


@pytest.fixture
def in_process(monkeypatch):
    """For a test in which Apprise's own process plays no part. Starting one costs more than the test does."""

    def call(request, while_waiting=None):
        if problem := apprise_call.perform(request):
            raise NotifierError(problem)

    monkeypatch.setattr(process, "call", call)
    monkeypatch.setattr("tunery_server.notifications.notifiers.INTERVAL", 0.02)
    monkeypatch.setattr("tunery_server.notifications.monitor.SHORTEST_INTERVAL", 0.02)


def config(**settings):
    return {"notifiers": {"chat": {"url": {"env": "CHAT_URL"}, **settings}}}


def rows(manager, table=tables.outbox):
    with manager.database.read() as tx:
        return tx.execute(sa.select(table)).all()


def told(manager, hook):
    """The titles, once no more are to come."""
    rig.until(lambda: not rows(manager))
    return hook.titles
