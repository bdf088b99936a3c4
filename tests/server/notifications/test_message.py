import re
from dataclasses import replace

from markdown_it import MarkdownIt

from tunery_server.notifications.events import Event, Result
from tunery_server.notifications.message import compose

EVENT = Event(
    study="digits",
    kind="succeeded",
    reason="reached max_trials (20)",
    time=1_800_000_000,
    counts={"succeeded": 17, "failed": 1, "stopped": 2, "running": 0},
    best_trial=7,
    results=[Result("loss", 0.31234, 0.0041, 6)],
    parameters={"lr": 0.000312345678, "optimizer": "adam", "widths": [8, 16]},
)
HOSTILE = "a` <!channel> @everyone <@123> *b* [c](http://d) <b>e</b> &lt;!here&gt;\r\n# f\u2028\u202eBcc: g"


def test_a_message_has_the_state_the_reason_the_counts_and_the_winner():
    title, body = compose(Event.load(EVENT.dump()), is_mail=False)
    assert title == "Study `digits` succeeded"
    assert body.splitlines() == [
        "Why: `reached max_trials (20)`",
        "Trials: 17 succeeded, 1 failed, 2 stopped",
        "Best: trial 7, `loss=0.312 ± 0.004` on a new seed (from 6 runs)",
        "Parameters: `lr=0.000312346`, `optimizer=adam`, `widths=[8, 16]`",
        "Time: 2027-01-15 08:00 UTC",
    ]


def test_a_stuck_study_with_no_trial_says_for_how_long():
    event = Event(study="s", kind="stuck", reason="no slot", time=0, idle_seconds=5432.1)
    title, body = compose(event, is_mail=False)
    assert (title, body.splitlines()[:3]) == (
        "Study `s` is stuck",
        ["No progress for 1h30m.", "Why: `no slot`", "Trials: none"],
    )


def test_users_text_makes_no_markup_no_mention_and_no_line():
    event = replace(EVENT, study=HOSTILE, reason=HOSTILE, results=[Result(HOSTILE, 1)], parameters={HOSTILE: HOSTILE})
    text = "\n".join(compose(event, is_mail=False))
    assert len(text.splitlines()) == 6
    assert not re.search(r"[<>\u202e]|@\w", text)
    _, inline, _ = MarkdownIt().parse(text)
    assert {token.type for token in inline.children} == {"text", "code_inline", "softbreak"}
    assert "channel" not in "".join(token.content for token in inline.children if token.type == "text")


def test_a_large_study_fits_a_chat_and_says_what_is_left_out():
    many = {f"{index}{'n' * 127}": "v" * 5000 for index in range(200)}
    results = [Result(name, 1.0) for name in list(many)[:16]]
    event = replace(EVENT, study="@" * 128, reason="@" * 500, results=results, parameters=many)
    text = "\r\n".join(compose(event, is_mail=False))
    assert len(text) <= 2000
    assert re.search(r"and 13 more\nParameters: .*and \d+ more\nTime", text)
