"""Finds the credentials in an environment, by a variable's name and by the form of its value. Pure.

Masking replaces a text wherever it is printed, so a mistake here would garble a metric. A value that a log could hold
by chance, such as the password `1234`, is therefore masked only together with what marks it as a credential.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

MASK = "***"
LONGEST_VALUE = 1 << 16

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(r"\w*(password|passwd|passphrase)|pass|pwd|pw")
_SECRET = re.compile(r"\w*(secret|token|credential|apikey)|secrets|credentials|creds|webhook")
_KEY = re.compile(r"\b(api|access|private|secret|account|auth|license|signing|encryption|master|storage) key\b")
_PERHAPS_SECRET = re.compile(r"\w*key|keys|tokens|auth|authorization|pat|cookie|jwt|sas|sig|signature")
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|folder|sock|name|id|type|length|len|size|limit|count|budget|pattern|endpoint|uri|host|store|mode"
)
"""As a name's last word."""
_OTHER_MEANING = re.compile(
    r"\b(pad|eos|bos|unk|sep|cls|mask|start|end|stop|special|image|max|min|per) token\b"
    r"|\b(forward|backward|first|second|single|multi|low|high) pass\b"
    r"|\b(metric|sort|label|target|input|output|loss|score|monitor) keys?\b"
)

_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2})/[\w./@ -]*")
_NUMBER = re.compile(r"[-+]?[\d.]{1,15}(e[-+]?\d{1,3})?", re.I)
_COMMON_WORDS = {"password", "postgres", "accuracy", "training", "validation", "precision", "checkpoint", "learning"}
_PLACES = ("USER", "LOGNAME", "HOME", "HOSTNAME", "PATH", "PWD")
"""Their values are in every log's paths."""

_PAIR = re.compile(r"""(?<![\w.-])(?P<name>[A-Za-z_][\w.-]{0,63})(?:=["']?|["']\s*:\s*["'])(?P<value>[^\s;&,"']+)""")
_KNOWN_FORM = re.compile(
    r"(?<![\w/.-])(?:(?:hf|gh[pousr]|github_pat|tunery)_\w{30,}|(?:sk|glpat|xox[abpr])-[\w-]{20,}"
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+|(?<=Bearer )[\w.~+/=-]{8,})"
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(.*?)(?:-----END|$)", re.DOTALL)


class Credential(NamedTuple):
    value: str
    contexts: tuple[str, ...] = ()
    """Texts around it that show what it is."""


def credentials_in(name: str, value: str) -> Iterator[Credential]:
    """The whole of a variable's value, or parts of it, such as the password in a URL."""
    value = value.strip()[:LONGEST_VALUE]
    if _is_credential(name, value):
        forms = ("{}={}", "{}='{}'", '{}="{}"', "{}: {}", "'{}': '{}'", '"{}": "{}"')
        yield Credential(value, tuple(form.format(name, value) for form in forms))
    for url in value.split("://")[1:]:
        yield from _in_url(re.split(r"[\s,]", url, maxsplit=1)[0])
    for pair in _PAIR.finditer(value):
        if _is_credential(pair["name"], pair["value"]):
            yield Credential(pair["value"], (pair[0],))
    yield from map(Credential, filter(_looks_random, _KNOWN_FORM.findall(value)))
    # Line by line, since a program may print the line breaks as `\n`.
    for body in _PRIVATE_KEY.findall(value):
        yield from map(Credential, re.findall(r"[A-Za-z0-9+/=]{16,}", body.replace("\\n", "\n")))


def texts_to_mask(environ: Mapping[str, str]) -> tuple[str, ...]:
    """Longest first."""
    return _texts_to_mask(tuple(environ.items()))


def masked(text: str, environ: Mapping[str, str]) -> str:
    for each in texts_to_mask(environ) if text else ():
        text = text.replace(each, MASK)
    return text


@functools.lru_cache(maxsize=8)
def _texts_to_mask(variables: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    places = "\n".join(value for name, value in variables if name in _PLACES)
    texts: set[str] = set()
    for variable in variables:
        for value, contexts in credentials_in(*variable):
            texts.update([value] if _is_distinctive(value) and value not in places else contexts)
    return tuple(sorted(texts, key=len, reverse=True))


def _in_url(rest: str) -> Iterator[Credential]:
    """`rest` follows the scheme. People leave `/` and `@` in a password unescaped, so it is read in both ways."""
    for part in {rest.partition("/")[0], rest}:
        user, _, password = part.rpartition("@")[0].partition(":")
        if "/" not in user and password and not re.match(r"\d+/", password):
            yield from (Credential(each, (f":{each}@",)) for each in {password, unquote(password)})
        if "/" not in user and _looks_random(user):
            yield Credential(user)


def _is_credential(name: str, value: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not (words and value) or name == "PWD" or _OTHER_MEANING.search(" ".join(words)):
        return False
    if _ABOUT_A_SECRET.fullmatch(words[-1]) and words[-2:] != ["key", "id"]:
        return False
    # A key in base64 may start with a slash.
    if _SWITCH.fullmatch(value) or (
        _PATH.fullmatch(value) and (re.search(r"[._-]", value) or not _looks_random(value))
    ):
        return False
    if _PASSWORD.fullmatch(words[-1]) and (len(words[-1]) > 4 or not _NUMBER.fullmatch(value)):
        return True
    if _SECRET.fullmatch(words[-1]) or _KEY.search(" ".join(words)):
        return not _NUMBER.fullmatch(value)
    # `HF_TOKEN_2` and `OPENAI_KEY` may be credentials, and `TOKEN_METRIC` and `SORT_KEY` are not.
    kinds = _PASSWORD, _SECRET, _PERHAPS_SECRET
    return any(kind.fullmatch(word) for word in words for kind in kinds) and _looks_random(value)


def _looks_random(text: str) -> bool:
    """Whether it has a long run of letters and digits that is neither words nor a number."""
    for run in re.findall(r"[A-Za-z0-9+]{12,}", text):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run)
        if len(run) < 5 * len(pieces) or (len(run) >= (20 if len(pieces) == 1 else 32) and not run.isdigit()):
            return True
    return False


def _is_distinctive(value: str) -> bool:
    if _NUMBER.fullmatch(value) or value.lower() in _COMMON_WORDS:
        return False
    return len(value) >= (8 if value.isalpha() else 6)
