"""Katib's conditions, which are GJSON paths, as JMESPath."""

import json
import re

from tunery.integrations.fields import Field

_STRING = r'"(?:\\.|[^"\\])*"'
_KEY = r"(?:\\.|[\w/-])+"
_PART = re.compile(
    rf"(?:(?P<wrap>\[@this\])|@this|(?P<key>{_KEY})"
    rf"|#\(\s*(?P<path>{_KEY}(?:\.{_KEY})*)\s*"
    rf"(?:(?P<operator>==?|!=|<=?|>=?)\s*(?P<value>{_STRING}|[-+.\w]+)\s*)?\)(?P<all>#)?)"
    r"(?P<then>[.|]|\Z)"
)


def has_condition(name: str) -> str:
    """The form of Katib's defaults."""
    return f'status.conditions.#(type=="{name}")#|#(status=="True")#'


def to_jmespath(field: Field, default: str = "") -> str:
    source, position, expression, joint = field.text(default).strip(), 0, "", ""
    while position < len(source):
        if not (part := _PART.match(source, position)):
            problem = f"cannot translate the GJSON from `{source[position:][:40]}` on"
            raise field.error(f'{problem}; keys, [@this] and queries such as #(type=="Complete")# can be')
        position = part.end()
        if part["key"] and not part["key"].isdecimal():
            expression += joint + _key(part["key"])
        elif part["key"] or part["path"]:
            expression += joint.strip(".") + (f"[{part['key']}]" if part["key"] else _query(part))
        elif part["wrap"]:
            expression += f"{joint and ' | '}[@]"
        joint = expression and (" | " if part["then"] == "|" or part["wrap"] else ".")
    return expression


def _query(part: re.Match[str]) -> str:
    test = ".".join(map(_key, re.findall(_KEY, part["path"])))
    if operator := part["operator"]:
        test += f" {'==' if operator == '=' else operator} {_literal(part['value'])}"
    else:
        test += " != `null`"
    return f"[?{test}]" + ("" if part["all"] else " | [0]")


def _key(key: str) -> str:
    key = re.sub(r"\\(.)", r"\1", key)
    return key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)


def _literal(source: str) -> str:
    try:
        value = json.loads(source)
    except ValueError:
        value = source.strip('"')
    if isinstance(value, str) and not re.search(r"['\\]", value):
        return f"'{value}'"
    return "`" + json.dumps(value).replace("`", "\\`") + "`"
