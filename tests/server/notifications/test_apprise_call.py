import re

import pytest
import requests
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from tests import rig
from tests.server.notifications.conftest import SECRET
from tunery_server.notifications import apprise_call
from tunery_server.notifications.apprise_call import Request, perform
from tunery_server.notifications.events import Event
from tunery_server.notifications.message import compose

HOSTILE = "Zoë <!channel> &lt;!here&gt; @everyone <@1> <b>x</b>"
EVENT = Event(study=HOSTILE, kind="failed", reason=f"{HOSTILE}\r\nBcc: eve@example.org", time=0)


def test_a_plain_webhook_gets_json_at_its_very_address(hook):
    path = "/a%2Fb/c:d/?sig=x%2By&format=raw&user=1"
    assert perform(Request(f"http://ada:p%40ss@127.0.0.1:{hook.server_port}{path}", "T", "B", "s", "failed")) == ""
    assert (hook.requests[0].path, hook.requests[0].headers["Authorization"]) == (path, "Basic YWRhOnBAc3M=")
    wanted = {"title": "T", "message": "B", "text": "T\nB", "study": "s", "event": "failed", "type": "failure"}
    assert hook.taken[0].items() >= wanted.items()


@pytest.mark.parametrize("options", ["", "?format=markdown"])
@pytest.mark.parametrize(
    ("service", "attribute", "url"),
    [
        (NotifySlack, "webhook_url", "https://hooks.slack.com/services/T1/B2/c3"),
        (NotifyDiscord, "notify_url", "https://discord.com/api/webhooks/12/c3"),
    ],
)
def test_a_chats_own_address_works_and_nobody_is_called(hook, monkeypatch, service, attribute, url, options):
    def only_here(adapter, request, **settings):
        assert request.url.startswith(hook.url), "it must not leave this machine"
        return send(adapter, request, **settings)

    send = requests.adapters.HTTPAdapter.send
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", only_here)
    monkeypatch.setattr(service, attribute, hook.url)
    assert perform(Request(url + options, *compose(EVENT, is_mail=False), kind="failed")) == ""
    (payload,) = hook.taken
    assert hook.requests[0].path.endswith("/c3")
    assert "Zoë" in str(payload)
    assert not re.search(r"<[!@b]|@everyone|allow_mentions|\.png", str(payload))


def test_a_mail_shows_users_text_exactly_and_gains_no_header(mailbox):
    assert perform(Request(f"{mailbox.url}&format=html", *compose(EVENT, is_mail=True))) == ""
    ((recipients, mail),) = mailbox.mails
    assert (recipients, mail["Subject"], mail["Bcc"]) == (["ada@example.org"], f"Study `{HOSTILE}` failed", None)
    page = mail.get_body(["html"]).get_content()
    assert "<b>" not in page
    assert "&lt;b&gt;x" in page


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        (SECRET, "cannot read the address"),
        (f"unheard://{SECRET}", "cannot read the address"),
        (f"slack://{SECRET}", "cannot read the address"),
        (f"http://127.0.0.1:{SECRET}", "cannot read the address"),
        (f"http://[{SECRET}", "cannot read the address"),
        (f"json://127.0.0.1/{SECRET}\njson://127.0.0.1", "give one address"),
        (f"https://team.slack.com/archives/{SECRET}", "copy the webhook's whole URL from Slack"),
    ],
)
def test_a_bad_address_gets_advice_and_is_not_repeated(url, advice):
    problem = perform(Request(url))
    assert advice in problem
    assert SECRET not in problem


def test_a_failure_is_named_by_its_cause(hook, mailbox, monkeypatch):
    def problem(url):
        return perform(Request(url, "T", "B"))

    hook.status, mailbox.answer = 404, f"554 {SECRET}"
    assert problem(hook.url) == "it answered with HTTP status 404"
    assert problem(hook.url.replace("http:", "https:")) == "it did not agree on TLS"
    assert problem(f"http://127.0.0.1:{rig.free_port()}/{SECRET}") == "it refused the connection"
    assert problem(mailbox.url) == "the mail server answered with code 554"
    monkeypatch.setattr(apprise_call, "TIMEOUT", 0.05)
    hook.may_answer.clear()
    assert problem(hook.url) == apprise_call.NO_ANSWER
