"""JSON files."""

import json
import re
from typing import Any

from tunery_server.templates.config_file.tree import ConfigSyntaxError, ConfigTree

_STRING_OR_MANTISSA = re.compile(r'"(?:[^"\\]|\\.)*+"|(?<![\d.])(\d+)(?=e)')


class JsonTree(ConfigTree):
    def __init__(self, text: str) -> None:
        try:
            self.root = json.loads(text)
        except json.JSONDecodeError as error:
            raise ConfigSyntaxError(_cause(error), error.lineno) from None
        except ValueError:
            raise ConfigSyntaxError("a number is too long") from None
        self.check_depth(self.root)

    def dump(self) -> str:
        return json_text(self.root, "  ") + "\n"


def json_text(value: Any, indent: str | None = None) -> str:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    # The program may read it with PyYAML, which takes 1e-05 for text.
    text = _STRING_OR_MANTISSA.sub(lambda found: f"{found[1]}.0" if found[1] else found[0], text)
    return text.encode(errors="backslashreplace").decode()  # Half of a character exists only as an escape.


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "JSON allows no comma before a closing bracket"
    return error.msg.removesuffix(" at") if error.doc.strip() else "it is empty; write {}"
