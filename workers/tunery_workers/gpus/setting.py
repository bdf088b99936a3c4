"""The setting `gpus` of a worker, a host or an agent."""

import re
from typing import Annotated

import pydantic


def _as_ids(setting: object) -> object:
    if setting is None or setting == "auto":
        return None
    if isinstance(setting, int):
        raise ValueError("could be a count or an index; list the GPUs, as in [0, 1], or write `auto`")
    if setting == "":
        return []
    ids = [str(each).strip() for each in (setting if isinstance(setting, list | tuple) else str(setting).split(","))]
    if not all(re.fullmatch(r"\d+|(GPU|MIG)-[-/\w]+", each) for each in ids) or len(set(ids)) < len(ids):
        raise ValueError("list each GPU once, by its index or UUID as `nvidia-smi -L` or `rocminfo` prints it")
    return ids


Gpus = Annotated[tuple[str, ...] | None, pydantic.BeforeValidator(_as_ids)]
"""None, or `auto`, has them discovered."""
