"""Which host this is. The name that the system gives is not enough: a Mac changes it with every network."""

import functools
import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def machine_id() -> str:
    """The same after a restart, and after a change of name."""
    return _digest(os.environ.get("TUNERY_HOST_ID") or _system_id() or socket.gethostname())


def kernel_id() -> str:
    """On Linux it lasts until a restart, as jobs do. Containers share it, and machines made from one image do not."""
    if os.environ.get("TUNERY_HOST_ID") or not _BOOT_ID.exists():
        return machine_id()
    return _digest(_BOOT_ID.read_text())


def pid_space() -> str:
    """The same for two processes to which a process id means the same."""
    with suppress(OSError):
        return f"{kernel_id()} {os.readlink('/proc/self/ns/pid')}"
    return kernel_id()


def name(home: Path) -> str:
    """The name that this host had when it first used this home. On Linux, that is since it started."""
    # A link is made whole or not at all, and needs no room on a full disk.
    link = home / "hosts" / kernel_id()
    with suppress(OSError):
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(socket.gethostname())
    with suppress(OSError):
        return os.readlink(link)
    return socket.gethostname()


@functools.cache
def _system_id() -> str:
    import machineid

    with suppress(machineid.MachineIdNotFound):
        return str(machineid.id())
    return ""


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
