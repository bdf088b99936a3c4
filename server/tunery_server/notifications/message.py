"""An event in words. Pure.

Whatever a user or a program wrote goes between backticks, where Slack, Discord and Markdown apply no markup.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from tunery.analysis.estimates import with_error
from tunery.replies import Estimate
from tunery.studyfile.durations import format_duration
from tunery.values import brief
from tunery_server.notifications.events import STUCK, Event, Result

MAX_BODY = 1700
"""Discord takes 2,000 characters, with the title."""
MAX_VALUE = 100

_COUNTED = ("succeeded", "failed", "stopped", "infeasible", "running", "pending")
_HEADLINES = {"succeeded": "succeeded", "failed": "failed", "stopped": "was stopped", STUCK: "is stuck"}
_LOOK_ALIKES = str.maketrans(
    {
        "`": "'",
        # Slack reads `<!channel>` even as code, and Apprise turns `&lt;!channel&gt;` back into that.
        "<": "\N{FULLWIDTH LESS-THAN SIGN}",
        ">": "\N{FULLWIDTH GREATER-THAN SIGN}",
        # Apprise looks for Discord's mentions anywhere in the text.
        "@": "@\N{ZERO WIDTH SPACE}",
    }
)


class Message(NamedTuple):
    title: str
    body: str


def compose(event: Event, *, is_mail: bool) -> Message:
    """A mail shows users' text exactly. Anything else may end up in a chat, where some signs would call people."""

    def quote(text: str) -> str:
        line = re.sub(" +", " ", "".join(sign if sign.isprintable() else " " for sign in text)).strip()
        return f"`{line if is_mail else line.translate(_LOOK_ALIKES)}`"

    counts = ", ".join(f"{event.counts[state]} {state}" for state in _COUNTED if event.counts.get(state))
    lines = [f"No progress for {_rounded(event.idle_seconds)}."] if event.kind == STUCK else []
    lines += [f"Why: {quote(event.reason)}"] if event.reason else []
    lines.append(f"Trials: {counts or 'none'}")
    time = f"Time: {datetime.fromtimestamp(event.time, UTC):%Y-%m-%d %H:%M} UTC"
    if event.best_trial:
        results = [f"{_cut(each.metric)}={_with_error(each)}" for each in event.results]
        runs = max((each.count for each in event.results if each.error), default=0)
        basis = f" on a new seed (from {runs} run{'s' * (runs > 1)})" if runs else ""
        lines.append(f"Best: trial {event.best_trial}, {_listed(results, quote, MAX_BODY // 4)}{basis}")
        pairs = [f"{_cut(name)}={_cut(brief(value))}" for name, value in event.parameters.items()]
        room = MAX_BODY - len("\n".join([*lines, "Parameters: ", time]))
        lines.append(f"Parameters: {_listed(pairs, quote, room)}")
    return Message(f"Study {quote(event.study)} {_HEADLINES[event.kind]}", "\n".join([*lines, time]))


def _listed(items: list[str], quote: Callable[[str], str], room: int) -> str:
    """As many as fit. A service that cut the text could cut it between two backticks."""
    shown: list[str] = []
    for item in map(quote, items):
        if len(", ".join([*shown, item, f"and {len(items)} more"])) > room:
            return ", ".join([*shown, f"and {len(items) - len(shown)} more"])
        shown.append(item)
    return ", ".join(shown)


def _with_error(result: Result) -> str:
    return with_error(Estimate(mean=result.mean, error=result.error, count=result.count))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_VALUE else text[: MAX_VALUE - 3] + "..."


def _rounded(seconds: float) -> str:
    return format_duration(seconds // 60 * 60 or max(1, int(seconds)))
