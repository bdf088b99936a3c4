"""Managers as real processes. The traps and the sabotage are patched in here, so the product has no switch for them."""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from pathlib import Path

import psutil

from tests.rig import until

TOKEN = "the-fault-tests-own-token"

# Forked from a process that has loaded the server, a manager starts in a tenth of the time.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "tunery_server.manager",
        "tunery_workers.agents",
        "tunery_workers.local",
        "tunery_workers.ssh",
        "tunery.client",
        "alembic.config",
        "psycopg",
        "unittest.mock",
        "pytest",
    ]
)


class ManagerProcess:
    def __init__(self, folder, database, config, *, host="", hides_pid=False, without="", has_traps=True):
        """With `host`, it plays another machine. With `hides_pid`, only its lease can tell the others of its death."""
        self.folder, self._port = folder, _FORKS.RawValue("i", 0)
        self._arguments = (folder, database, config, host, hides_pid, without, has_traps)
        self.start()

    def start(self):
        self._port.value = 0
        self._process = _FORKS.Process(target=_serve, args=(self._port, *self._arguments), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def port(self):
        """0 until it listens."""
        return self._port.value

    @property
    def address(self):
        return f"127.0.0.1:{until(lambda: self.port)}"

    @property
    def exit_code(self):
        return self._process.exitcode

    @property
    def is_frozen(self):
        return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED

    def freeze(self):
        os.kill(self.pid, signal.SIGSTOP)
        until(lambda: self.is_frozen)

    def wake(self):
        os.kill(self.pid, signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.join()


def set_trap(folder, place):
    """The first manager to come to the place, `submit` or `commit`, freezes itself there."""
    (folder / f"sprung-{place}").unlink(missing_ok=True)
    (folder / f"trap-{place}").touch()


def sprung(folder, place):
    """The pid of that manager, and the name of the job that it was about to submit."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        pid, job = (folder / f"sprung-{place}").read_text().split()
        return int(pid), job
    return None


def _spring(folder, place, job="-"):
    with contextlib.suppress(FileNotFoundError):
        (folder / f"trap-{place}").unlink()
        (folder / f"sprung-{place}").write_text(f"{os.getpid()} {job}")
        # Sent to the process, it would let this thread run on for a moment.
        signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)


def _serve(port, folder, database, config, host, hides_pid, without, has_traps):
    from unittest.mock import patch

    from tunery.errors import UnavailableError
    from tunery.transport.addresses import Address
    from tunery_server.api import dispatch
    from tunery_server.config import parse_config
    from tunery_server.manager import Manager
    from tunery_server.store import runs
    from tunery_server.studies.repository import Repository
    from tunery_server.studies.transaction import StudyTransaction
    from tunery_workers.local import LocalWorker

    gc.freeze()  # Or the collector would copy every page that the fork shares.
    logging.basicConfig(filename=folder / "managers.log", format="%(asctime)s %(process)d %(message)s")
    submit, commit, begin = LocalWorker.submit, StudyTransaction.commit, Repository.transaction
    if has_traps:
        patch.object(
            LocalWorker, "submit", lambda self, job: _spring(folder, "submit", job.name) or submit(self, job)
        ).start()
        patch.object(StudyTransaction, "commit", lambda self: (commit(self), _spring(folder, "commit"))[0]).start()
    if host:
        patch.object(socket, "gethostname", lambda: host).start()
        os.environ["TUNERY_HOST_ID"] = host
    if hides_pid:
        patch("tunery.host.pid_space", lambda: f"of {os.getpid()}").start()
    if without == "request-ids":
        patch.object(dispatch, "identify", lambda *_: None).start()
    if without == "fencing":
        patch.object(Repository, "transaction", lambda *given, fence=None, **more: begin(*given, **more)).start()
    if without == "removed-jobs":
        patch("tunery_workers.local.removed_jobs.RemovedJobs.note", lambda *_: None).start()
    if without == "slots":
        patch.object(runs, "claims", lambda *_: []).start()
    home, listen = Path(folder, host or "home"), [Address("127.0.0.1", 0)]
    while not port.value:
        try:
            manager = Manager(
                home=home, config=parse_config(config), listen=listen, database=database, extra_token=TOKEN
            )
            port.value = manager.address.port
        except UnavailableError:
            time.sleep(0.1)
    multiprocessing.parent_process().join()
    os._exit(0)
