"""Finds the credentials in an environment, by a variable's name and by the form of its value. Pure.

Masking replaces a text wherever it is printed, so a mistake here would garble a metric. A value that a log could hold
by chance, such as the password `1234`, is therefore masked only together with what marks it as a credential.
"""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

MASK = "***"
SHORTEST_SECRET = 4
LONGEST_VALUE = 1 << 16

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(r"\w*(password|passwd|passphrase)")
_SHORT_PASSWORD = re.compile(r"(?!\w*(ask|band|by|com|high|low|multi|over|sur)pass)\w*pass|(?!old)\w*pwd|pw")
_SECRET = re.compile(r"\w*(secret|token|credential|apikey)|secrets|credentials|creds|webhook|auth")
_KEY = re.compile(r"\b(api|access|private|secret|account|auth|license|signing|encryption|master|storage) key\b")
_PERHAPS_SECRET = re.compile(r"\w*key|keys|tokens|authorization|pat|cookie|jwt|sas|sig|signature")
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|folder|sock|name|id|type|length|len|size|limit|count|budget|pattern|endpoint|uri|host|store|mode"
)
"""As a name's last word."""
_PIECE_OF_TEXT = re.compile(
    r"\b(pad|eos|bos|unk|sep|cls|mask|start|end|stop|special|image|max|min|per|num|total)( new)? token\b"
)
_OTHER_MEANING = re.compile(
    r"\b(forward|backward|first|second|single|multi|low|high) pass\b"
    r"|\b(metric|sort|label|target|input|output|loss|score|monitor) keys?\b"
)

_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2})/[\w./@ -]*")
_NUMBER = re.compile(r"[-+]?[\d.]{1,15}(e[-+]?\d{1,3})?", re.I)
_PIN = re.compile(r"\d{4,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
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
        yield Credential(value, _beside_name(name, value))
    for url in value.split("://")[1:]:
        yield from _in_url(re.split(r"[\s,]", url, maxsplit=1)[0])
    for pair in _PAIR.finditer(value):
        if _is_credential(pair["name"], pair["value"]):
            yield Credential(pair["value"], (pair[0],))
    yield from map(Credential, filter(looks_random, _KNOWN_FORM.findall(value)))
    # Line by line, since a program may print the line breaks as `\n`.
    for body in _PRIVATE_KEY.findall(value):
        yield from map(Credential, re.findall(r"[A-Za-z0-9+/=]{16,}", body.replace("\\n", "\n")))


def texts_to_mask(environ: Mapping[str, str], secrets: Collection[str] = ()) -> tuple[str, ...]:
    """Longest first. `secrets` names the variables whose values the caller masks anyway, whose names then stay."""
    values = {name: value for name in secrets if len(value := environ[name].strip()) >= SHORTEST_SECRET}
    needless = {text for name, value in values.items() for text in _beside_name(name, value) if value in text}
    return tuple(text for text in _texts_to_mask(tuple(environ.items())) if text not in needless)


def masked(text: str, environ: Mapping[str, str]) -> str:
    for each in texts_to_mask(environ) if text else ():
        text = text.replace(each, MASK)
    return text


@functools.lru_cache(maxsize=8)
def _texts_to_mask(variables: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    places = "\n".join(value for name, value in variables if name in _PLACES)
    texts: set[str] = set()
    for name, whole in variables:
        found = list(credentials_in(name, whole))
        for value, contexts in found:
            is_alone = is_distinctive(value) and value not in places
            texts.update([value, repr(value)[1:-1], json.dumps(value)[1:-1]] if is_alone else contexts)
        whole = whole.strip()[:LONGEST_VALUE]
        if _may_be_credential(name, whole) and not any(each.value == whole for each in found):
            texts.update(_beside_name(name, whole))
    return tuple(sorted(texts, key=len, reverse=True))


def _beside_name(name: str, value: str) -> tuple[str, ...]:
    """As `env`, a shell, YAML, Python and JSON print a variable."""
    plain = (form.format(name, value) for form in ("{}={}", "{}='{}'", '{}="{}"', "{}: {}"))
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False))
    return (*plain, f"{name!r}: {value!r}", *(f'"{name}":{space}{each}' for each in quoted for space in ("", " ")))


def _in_url(rest: str) -> Iterator[Credential]:
    """`rest` follows the scheme. People leave `/` and `@` in a password unescaped, so it is read in both ways."""
    for part in {rest.partition("/")[0], rest}:
        user, _, password = part.rpartition("@")[0].partition(":")
        if "/" not in user and password and not re.match(r"\d+/", password):
            yield from (Credential(each, (f":{each}@",)) for each in {password, unquote(password)})
        if "/" not in user and looks_random(user):
            yield Credential(user)


def _words(name: str, value: str) -> list[str]:
    """Without those that mean something else there, as in `EOS_TOKEN`."""
    words = " ".join(_WORD.findall(name)).lower()
    if _PIECE_OF_TEXT.search(words) and not looks_random(value):
        words = _PIECE_OF_TEXT.sub("setting", words)
    return [] if name == "PWD" else _OTHER_MEANING.sub("setting", words).split()


def _has(words: list[str], *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(word) for word in words for kind in kinds)


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash."""
    return bool(_PATH.fullmatch(value) and (re.search(r"[._-]", value) or not looks_random(value)))


def _is_credential(name: str, value: str) -> bool:
    if not (value and (words := _words(name, value))) or _SWITCH.fullmatch(value):
        return False
    if _ABOUT_A_SECRET.fullmatch(words[-1]) and words[-2:] not in (["key", "id"], ["secret", "id"]):
        return False
    if _has(words, _PASSWORD):
        return True
    if _NUMBER.fullmatch(value) or _is_path(value):
        return False
    if _has(words[-1:], _SHORT_PASSWORD, _SECRET) or _KEY.search(" ".join(words)):
        return True
    # `HF_TOKEN_2` and `OPENAI_KEY` may be credentials, and `TOKEN_METRIC` and `CACHE_KEY` are not.
    return _has(words, _SHORT_PASSWORD, _SECRET, _PERHAPS_SECRET) and looks_random(value)


def _may_be_credential(name: str, value: str) -> bool:
    """Enough to mask it beside its name, where a mistake hides only a setting."""
    words = _words(name, value)
    if not (_has(words, _PASSWORD, _SHORT_PASSWORD, _SECRET) or _has(words[-1:], _PERHAPS_SECRET)):
        return False
    is_about_one = bool(_ABOUT_A_SECRET.fullmatch(words[-1]))
    if _NUMBER.fullmatch(value):  # `PASS_RATE=0.5` is also the start of a metric's line.
        return bool(_PIN.fullmatch(value)) and not is_about_one and words[-1] != "tokens"
    if _is_path(value):
        return not is_about_one and words[-1] != "credentials"
    return bool(value) and not _SWITCH.fullmatch(value)


def looks_random(text: str) -> bool:
    """Whether it has a UUID, or a long run of letters and digits that is neither words nor a number."""
    if _UUID.search(text):
        return True
    for run in re.findall(r"[A-Za-z0-9+]{12,}", text):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run)
        if len(run) < 5 * len(pieces) or (len(run) >= (20 if len(pieces) == 1 else 32) and not run.isdigit()):
            return True
    return False


def is_distinctive(value: str) -> bool:
    """Whether a text is unlikely to hold it by chance."""
    if _NUMBER.fullmatch(value) or value.lower() in _COMMON_WORDS:
        return False
    return len(value) >= (8 if value.isalpha() else 6)
