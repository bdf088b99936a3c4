import math

import pytest

from tunery.functions.ending import Ending


def test_the_last_line_is_read_whatever_surrounds_it():
    ending = Ending(state="succeeded", message='a\n"é"', metrics={"loss": math.inf})
    assert Ending.read(Ending(state="failed").line() + b"50%" + ending.line()[:-1] + b"\r\nbye\n") == ending


def test_a_message_may_quote_the_marker():
    ending = Ending(state="failed", message='tunery-end: {"state": "succeeded"}')
    assert Ending.read(ending.line()) == ending


@pytest.mark.parametrize(
    "text", [b'{"state": "succ', b"[]", b'{"state": "running"}', b'{"state": "failed", "metrics": {"a": "b"}}', b"\xff"]
)
def test_a_damaged_line_says_nothing(text):
    assert Ending.read(b"tunery-end: " + text) is None
