"""The config file that `ssh` is given: the worker's own rules, and then the user's file.

They are in a file because ssh passes that on to its jump hosts, and does not pass on its command line's options.
"""

import contextlib
import math
import os
import pwd
import re
import shutil
import tempfile
import time
import weakref
from pathlib import Path

from tunery_workers.interface import SettingsError, WorkerError
from tunery_workers.shell.settings import Destination, ShellSettings

SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_PREFIX = "tunery-ssh-"
_ABANDONED_SECONDS = 3600
_USUAL_KEYS = ("id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk")
# ssh takes the first value that it reads, so no later line changes these.
_RULES = (
    "BatchMode yes",
    "StrictHostKeyChecking yes",
    "NoHostAuthenticationForLocalhost no",
    "UpdateHostKeys no",
    "ForwardAgent no",
    "ForwardX11 no",
    "PermitLocalCommand no",
    "RequestTTY no",
    "ControlMaster no",
    "ControlPersist no",
    "LogLevel INFO",
)


class ConfigFolder:
    """A private temporary folder, with the config file and the connection's socket. It is made anew for each login."""

    def __init__(self, host: Destination, settings: ShellSettings) -> None:
        self._source = settings.config or _usual_config()
        text = _read(self._source, host) if settings.config or self._source.exists() else b""
        problem = ""
        # ssh puts the path in a shell's command as it is, and that of a socket may have only about 100 bytes.
        for parent in (os.environ.get("TMPDIR", "/tmp"), "/tmp", "/var/tmp", "/dev/shm"):
            if re.fullmatch(r"/[\w./-]{1,55}", parent, re.ASCII):
                try:
                    self._write(Path(parent), text, settings)
                    return
                except OSError as error:
                    problem = problem or f"cannot write in {parent} to log in to {host.name}: {error.strerror}"
        raise WorkerError(f"{problem}; make room there, or set TMPDIR")

    def with_real_paths(self, message: str) -> str:
        return message.replace(str(self._folder / "user"), str(self._source))

    def _write(self, parent: Path, text: bytes, settings: ShellSettings) -> None:
        _remove_abandoned(parent)
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self.remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.config, self.socket, copy = (self._folder / name for name in ("config", "socket", "user"))
        try:
            # A copy, since `Include` takes a pattern, and refuses modes that `ssh -F` accepts.
            copy.touch(0o600)
            copy.write_bytes(text)
            self.config.write_bytes(os.fsencode("".join(f"{line}\n" for line in _lines(settings, copy))))
        except OSError:
            self.remove()
            raise


def destination_arguments(host: Destination) -> list[str]:
    """The host's own settings, which hold for no jump host."""
    arguments = [*(["-p", str(host.port)] if host.port else []), *(["-l", host.user] if host.user else [])]
    if host.key:
        arguments += ["-o", f"IdentityFile={_quoted(host.key)}"]
        # The agent's other keys would go first, and could use up the attempts that sshd allows. But ssh cannot tell
        # which of them is a locked PEM file's.
        if b"ENCRYPTED" not in _read(host.key, host):
            arguments += ["-o", "IdentitiesOnly=yes"]
    return [*arguments, "--", host.host]


def _remove_abandoned(parent: Path) -> None:
    """A manager that was killed left its folders. Their sockets went when its connections ended."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            status = folder.lstat()
            is_old = status.st_uid == os.getuid() and time.time() - status.st_mtime > _ABANDONED_SECONDS
            if is_old and sorted(os.listdir(folder)) == ["config", "user"]:
                shutil.rmtree(folder)


def _lines(settings: ShellSettings, users_file: Path) -> list[str]:
    lines = [*_RULES, f"ServerAliveInterval {math.ceil(settings.timeout / 2)}", "ServerAliveCountMax 2"]
    if settings.known_hosts:
        lines += [f"UserKnownHostsFile {_quoted(settings.known_hosts)}", "GlobalKnownHostsFile /dev/null"]
    lines.append(f"Include {users_file}")
    if not settings.config:
        lines.append(f"Include {SYSTEM_CONFIG}")
    if (own := Path.home() / ".ssh") != _account_folder() and own.is_dir():
        lines.append(f"UserKnownHostsFile {_quoted(own / 'known_hosts')} ~/.ssh/known_hosts")
        lines += [f"IdentityFile {_quoted(own / name)}" for name in _USUAL_KEYS if (own / name).exists()]
    # Most systems send these. The manager's locale could make a trial print its numbers with commas.
    return [*lines, "SendEnv -LANG* -LC_*"]


def _usual_config() -> Path:
    own = Path.home() / ".ssh" / "config"
    return own if own.exists() else _account_folder() / "config"


def _account_folder() -> Path:
    """ssh looks only here, and ignores HOME, which a container or a service may have set to another folder."""
    with contextlib.suppress(KeyError):
        return Path(pwd.getpwuid(os.getuid()).pw_dir) / ".ssh"
    raise SettingsError(f"ssh needs an entry in /etc/passwd for the manager's user id {os.getuid()}; add one")


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path.absolute())).replace("%", "%%") + '"'


def _read(path: Path, host: Destination) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        advice = "mend the path or its permissions"
        raise SettingsError(f"cannot read {path} for {host.name}: {error.strerror}; {advice}") from None
