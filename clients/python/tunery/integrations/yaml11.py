"""Values as the tuners read them that use PyYAML, whose YAML 1.1 differs from the 1.2 of study files."""

import math
import re
from typing import Any

from tunery.integrations.converted import Origin

BOOLEANS = {
    spelling: value
    for word, value in {"yes": True, "on": True, "no": False, "off": False}.items()
    for spelling in (word, word.title(), word.upper())
}


def reread(value: Any, origin: Origin, tuner: str) -> Any:
    """What its author is unlikely to have meant is refused. `1e-4` stays a number, though YAML 1.1 has it as text."""
    if isinstance(value, dict):
        return {key: reread(inner, origin.inside(key), tuner) for key, inner in value.items()}
    if isinstance(value, list):
        return [reread(inner, origin.inside(index), tuner) for index, inner in enumerate(value)]
    typed = origin.document.typed(origin.keys) or ""
    if re.fullmatch(r"[-+]?0\d+", typed):
        raise origin.error(f"{tuner} may read {typed} as octal; remove the leading zeros, or put it in quotes")
    if re.fullmatch(r"[-+]?[1-9]\d*(:[0-5]?\d)+", typed):
        raise origin.error(f"{tuner} reads {typed} as a number in base 60; write that number, or put it in quotes")
    if isinstance(value, float) and not math.isfinite(value):
        raise origin.error("this is not a finite number")
    if re.fullmatch(r"[-+]?[1-9][\d_]{1,29}", typed):
        return int(typed.replace("_", ""))
    if re.fullmatch(r"[-+]?\d[\d_]{0,29}\.[\d_]*", typed):
        return float(typed.replace("_", ""))
    return BOOLEANS.get(typed, value)
