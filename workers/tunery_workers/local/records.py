"""The small files of a job's folder. Their room is taken when the job is made, so that a full disk stops none.

Like the supervisor, in which it runs, this imports only what is built in.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING or __package__:
    from tunery_workers.local import disk
else:
    import disk

SIZE = 2048
SPARE, SPARE_SIZE = "spare", 64 << 10
"""A file that only holds room, for the end of the log and for closing the working folder."""


def create(path: str, data: bytes) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        while data:
            data = data[os.write(file, data) :]
    finally:
        os.close(file)


def reserve(folder: str) -> None:
    for name, size in ("started.draft", SIZE), ("result.draft", SIZE), (SPARE, SPARE_SIZE):
        create(f"{folder}/{name}", bytes(size))


def release_spare(folder: str) -> bool:
    """False if it is gone already."""
    try:
        os.unlink(f"{folder}/{SPARE}")
    except FileNotFoundError:
        return False
    return True


def write(path: str, text: str) -> bool:
    """It appears whole, and is later changed in place. False for want of room, on a disk that copies on write."""
    data = os.fsencode(text)[:SIZE].ljust(100, b"\0")  # So that it covers a longer one.
    try:
        if os.path.exists(path):
            create(path, data)
        else:
            create(f"{path}.draft", data)
            os.rename(f"{path}.draft", path)
    except OSError as error:
        if error.errno not in disk.NO_ROOM:
            raise
        return False
    return True
