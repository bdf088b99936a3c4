import pytest

from tunery_server.notifications import process
from tunery_server.notifications.apprise_call import Request


def test_a_call_is_ended_at_its_deadline(hook, monkeypatch):
    hook.may_answer.clear()
    monkeypatch.setattr(process, "DEADLINE", 0)
    with pytest.raises(process.NotifierError, match="no answer in time"):
        process.call(Request(hook.url, "T", "B"))
