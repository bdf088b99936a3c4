"""The `ssh` kind: jobs are processes on hosts that need nothing but sshd and a POSIX shell."""

from tunery_workers.ssh.settings import SshSettings
from tunery_workers.ssh.worker import SshWorker

__all__ = ["SshSettings", "SshWorker"]
