"""Uploads what a function's jobs run: its pickle, the user's own modules, and the script that starts it.

To the manager it is a folder like any other, which it stores and sends on, and never imports or unpickles.
"""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tunery.artifacts import archive
from tunery.artifacts.credential_files import has_credential_name, holds_credential
from tunery.artifacts.ignore import IGNORE_FILE, IgnoreRules
from tunery.artifacts.upload import upload_archive
from tunery.errors import InvalidArgumentError
from tunery.functions import ending, pickling
from tunery.functions.call import Function
from tunery.functions.own_modules import own_sources
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery.warning import warn

MEBIBYTE = 1 << 20


def upload_function(connection: Connection, function: Function, objectives: Sequence[str], directory: str) -> str:
    """With the content of `directory`, if there is one. Returns the upload's digest."""
    pickled = pickling.dump(function, barred=(Connection,))
    limit = connection.call("CheckDirectory", pb.CheckDirectoryRequest()).max_bytes
    if len(pickled.data) > limit:
        sizes = f"{len(pickled.data) / MEBIBYTE:,.1f} MiB, and the manager takes {limit / MEBIBYTE:,.1f} MiB at most"
        advice = "have it load its data from a file, or raise the manager's `max_directory_size`"
        raise InvalidArgumentError(f"with the values that it uses it takes {sizes}; {advice}", "function")
    settings = {"objectives": list(objectives), "folder": os.getcwd(), "inode": os.stat(".").st_ino}
    files = {
        **_module_files(pickled.modules),
        ending.PICKLE: pickled.data,
        ending.SETTINGS: json.dumps(settings).encode(),
        ending.START_SCRIPT: Path(__file__).with_name("start_job.py").read_bytes(),
    }
    root = Path(directory).resolve()
    listing = archive.list_folder(root, limit) if directory else archive.Listing([], [])
    warn(archive.about_credentials(listing.credentials))
    with tempfile.TemporaryFile() as packed:
        digest = archive.pack_chosen(root, set(listing.names) - set(files), files, packed)
        upload_archive(connection, packed, digest)
    return digest


def _module_files(modules: set[str]) -> dict[str, bytes]:
    sources = own_sources(modules)
    withheld = sorted(name for name, path in sources.items() if _stays_behind(name, path))
    if withheld:
        problem = f"these modules are ignored or look like credentials, and stay behind: {', '.join(withheld)}"
        warn([f"{problem}; use `run.secrets`, or write `!NAME` in {IGNORE_FILE} to send one that is ignored"])
    return {name: path.read_bytes() for name, path in sorted(sources.items()) if name not in withheld}


def _stays_behind(name: str, path: Path) -> bool:
    """By the rules for a study's folder, which is here the one that the module was imported from."""
    parts = Path(name).parts
    at = path.absolute().parents[len(parts) - 1].resolve()
    rules = IgnoreRules.above(at)
    for part in parts:
        rules, at = rules.inside(at), at / part
        if rules.ignores(at, at.is_dir()):
            return True
    return has_credential_name(name) or holds_credential(path)
