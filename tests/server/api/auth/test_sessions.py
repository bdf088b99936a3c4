import json
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import sqlalchemy as sa

from tests.rig import on_sqlite, spec, until
from tunery_server.api.auth import named_tokens, sessions
from tunery_server.store.tables import ended_sessions

OWN = {"X-Tunery-Request": "1"}


@pytest.fixture(autouse=True)
def _short_caches(monkeypatch):
    for module in sessions, named_tokens:
        monkeypatch.setattr(module, "FRESH_SECONDS", 0.1)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


class Browser:
    """Keeps its cookie whatever the manager says, as whoever has copied it would."""

    def __init__(self, stack, manager, token):
        self._stack, self._cookie = stack, {}
        self.sign_in(manager, token=token)

    def sign_in(self, manager, **body):
        reply = self.send(manager, "POST", "session", json=body)
        self._cookie = {"Cookie": reply.raise_for_status().headers["Set-Cookie"].partition(";")[0]}

    def send(self, manager, method, path, **options):
        url = manager.dashboard.links().url + path
        return httpx.request(method, url, headers=OWN | self._cookie, verify=False, trust_env=False, **options)

    def is_signed_in(self, manager):
        return self.send(manager, "POST", "v1/ListStudies").status_code == 200

    def watch(self, manager):
        url, options = manager.dashboard.links().url + "v1/WatchStudy", {"verify": False, "trust_env": False}
        stream = httpx.stream("POST", url, headers=OWN | self._cookie, json={"study": "s"}, timeout=60, **options)
        replies = map(json.loads, self._stack.enter_context(stream).iter_lines())
        assert "study" in next(replies)
        return replies


def ending(replies):
    """A stream that stays open sends a heartbeat every 2 seconds."""
    return next((reply["error"]["code"] for _, reply in zip(range(10), replies, strict=False) if "error" in reply), "")


@pytest.mark.parametrize("how", ["sign out", "revoke"])
def test_an_ended_session_is_refused_by_every_manager_and_others_go_on(start_manager, connect, stack, how):
    one, other = start_manager(), start_manager()
    client = connect(one)
    study, token = client.create_study(spec()), client.create_token("alice", role="viewer")
    leaving = Browser(stack, one, token)
    staying = Browser(stack, one, token if how == "sign out" else one.token)
    streams, kept = [leaving.watch(one), leaving.watch(other)], staying.watch(other)

    leaving.send(one, "DELETE", "session") if how == "sign out" else client.revoke_token("alice")
    assert not leaving.is_signed_in(one)
    assert list(map(ending, streams)) == ["UNAUTHENTICATED"] * 2
    until(lambda: not leaving.is_signed_in(other))
    restarted = start_manager()
    assert (leaving.is_signed_in(restarted), staying.is_signed_in(restarted)) == (False, True)
    study.stop()
    assert not ending(kept)


@on_sqlite
def test_signing_out_ends_the_browsers_older_tabs_and_its_unused_links(manager, client, stack):
    client.create_study(spec())
    browser = Browser(stack, manager, manager.token)
    older_tab = browser.watch(manager)
    browser.sign_in(manager, token=manager.token)
    link = browser.send(manager, "POST", "v1/OpenDashboard").json()["sign_in_url"]
    browser.send(manager, "DELETE", "session")
    assert ending(older_tab) == "UNAUTHENTICATED"
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        browser.sign_in(manager, ticket=parse_qs(urlsplit(link).query)["ticket"][0])
    browser.sign_in(manager, token=manager.token)
    assert browser.is_signed_in(manager)


@on_sqlite
def test_a_stream_ends_when_its_session_expires(manager, client, stack, monkeypatch):
    client.create_study(spec())
    replies = Browser(stack, manager, manager.token).watch(manager)
    later = sessions.time.time() + sessions.SESSION_SECONDS
    monkeypatch.setattr(sessions, "time", type("Clock", (), {"time": lambda: later}))
    assert ending(replies) == "UNAUTHENTICATED"


@on_sqlite
def test_only_sessions_that_could_still_be_used_are_remembered(manager, stack):
    with manager.database.write() as tx:
        tx.execute(sa.insert(ended_sessions), {"id": "old", "expire_time": 1})
    browser = Browser(stack, manager, manager.token)
    for _ in range(2):
        assert browser.send(manager, "DELETE", "session").status_code == 200
    with manager.database.read() as tx:
        (remembered,) = tx.execute(sa.select(ended_sessions.c.id)).scalars()
    assert remembered != "old"
