"""Reads the scripts that ship beside modules, and travel in jobs' commands."""

import functools
import re
from importlib import resources


@functools.cache
def packaged_script(package: str, name: str) -> str:
    """Without its comments and blank lines, and, for sh, its indents."""
    text = re.sub(r"(?m)^ *(#.*)?\n", "", resources.files(package).joinpath(name).read_text())
    return re.sub(r"(?m)^ +", "", text) if name.endswith(".sh") else text
