"""Keeps what users wrote from acting on a terminal or a notebook."""

import html
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def html_text(text: str) -> str:
    # MathJax, which notebooks run over their output, takes no pair of signs in different elements for a formula.
    return html.escape(text).replace("$", "<span>$</span>")
