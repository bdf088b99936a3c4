"""Uploads what a function's jobs run: its pickle, the user's own modules, and the script that starts it.

To the manager it is a folder like any other, which it stores and sends on, and never imports or unpickles.
"""

import json
import sys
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
from tunery.functions.linked_folder import Folder
from tunery.functions.own_modules import import_root
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery.warning import warn

MEBIBYTE = 1 << 20


def upload_function(connection: Connection, function: Function, objectives: Sequence[str], directory: str) -> str:
    """With the content of `directory`, if there is one. Returns the upload's digest."""
    pickled = pickling.dump(function, barred=(Connection,), stays_behind=_stays_behind)
    limit = connection.call("CheckDirectory", pb.CheckDirectoryRequest()).max_bytes
    if len(pickled.data) > limit:
        sizes = f"{len(pickled.data) / MEBIBYTE:,.1f} MiB, and the manager takes {limit / MEBIBYTE:,.1f} MiB at most"
        advice = "have it load its data from a file, or raise the manager's `max_directory_size`"
        raise InvalidArgumentError(f"with the values that it uses it takes {sizes}; {advice}", "function")
    root = Path(directory).resolve()
    places = _places(pickled.sources, root)
    folders = [Folder(str(folder), folder.stat().st_ino, place) for folder, place in places.items()]
    settings = {"objectives": list(objectives), "folders": folders}
    files = {
        **_module_files(pickled.sources, places),
        ending.PICKLE: pickled.data,
        ending.SETTINGS: json.dumps(settings).encode(),
        ending.START_SCRIPT: Path(__file__).with_name("start_job.py").read_bytes(),
    }
    listing = archive.list_folder(root, limit) if directory else archive.Listing([], [])
    warn(archive.about_credentials(listing.credentials))
    with tempfile.TemporaryFile() as packed:
        digest = archive.pack_chosen(root, set(listing.names) - set(files), files, packed)
        upload_archive(connection, packed, digest)
    return digest


def _places(sources: dict[str, Path], directory: Path) -> dict[Path, str]:
    """Where in a job the current folder is, and each that modules are from, in the order of `sys.path`.

    The latter have places of their own, so that a module finds its data by `__file__`, and a relative path does not.
    """
    folders = {Path.cwd(), *(import_root(name, path) for name, path in sources.items())}
    searched = [Path(entry).resolve() for entry in sys.path]
    in_order = dict.fromkeys(folder for folder in [*searched, *sorted(folders)] if folder in folders)
    return {
        folder: "." if folder in (Path.cwd(), directory) else f"{ending.FOLDER}/modules-{index}"
        for index, folder in enumerate(in_order)
    }


def _module_files(sources: dict[str, Path], places: dict[Path, str]) -> dict[str, bytes]:
    withheld = sorted(name for name, path in sources.items() if _stays_behind(name, path))
    if withheld:
        problem = f"these modules are ignored or look like credentials, and stay behind: {', '.join(withheld)}"
        warn([f"{problem}; use `run.secrets`, or write `!NAME` in {IGNORE_FILE} to send one that is ignored"])
    sent = {name: path for name, path in sorted(sources.items()) if name not in withheld}
    return {str(Path(places[import_root(name, path)], name)): path.read_bytes() for name, path in sent.items()}


def _stays_behind(name: str, path: Path) -> bool:
    """By the rules for a study's folder, which is here the one that the module was imported from."""
    at = import_root(name, path)
    rules = IgnoreRules.above(at)
    for part in Path(name).parts:
        rules, at = rules.inside(at), at / part
        if rules.ignores(at, at.is_dir()):
            return True
    return has_credential_name(name) or holds_credential(path)
