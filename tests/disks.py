"""Small disks that a test can fill. Use `with disks.mounted(folder) as disk`, and `with disk.full()`."""

import contextlib
import errno
import os
import subprocess
from pathlib import Path

from tests import rig


class Disk:
    def __init__(self, path):
        self.path = Path(path)
        self._filler = self.path / ".filler"

    def fill(self, leave=0):
        """Takes all the room but `leave` bytes. Call it again to take what has been freed since."""
        with open(self._filler, "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(0, filler.tell() - leave))

    def fill_inodes(self):
        """Then not even an empty file can be made."""
        status = os.statvfs(self.path)
        _mount("-o", f"remount,nr_inodes={status.f_files - status.f_ffree}", self.path)

    def resize(self, size):
        _mount("-o", f"remount,size={size}", self.path)

    def free(self):
        self._filler.unlink(missing_ok=True)
        _mount("-o", "remount,nr_inodes=100k", self.path)

    @contextlib.contextmanager
    def full(self, *, inodes=False):
        self.fill()
        if inodes:
            self.fill_inodes()
        try:
            yield
        finally:
            self.free()

    def used(self):
        status = os.statvfs(self.path)
        return (status.f_blocks - status.f_bfree) * status.f_frsize


@contextlib.contextmanager
def mounted(folder, size="32m"):
    """A tmpfs over the folder, which is made if need be."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:
        _mount("-t", "tmpfs", "-o", f"size={size},nr_inodes=100k,mode=700", "tmpfs", folder)
    except (OSError, subprocess.CalledProcessError):
        rig.missing("cannot mount a tmpfs: it takes root, on Linux")
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def _mount(*arguments):
    subprocess.run(["mount", *arguments], check=True, capture_output=True)
