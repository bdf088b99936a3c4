import json
import os
from typing import Any

K = json.loads(os.environ.get("K", "{}"))


def k(name: str, default: Any) -> Any:
    return K.get(name, default)
