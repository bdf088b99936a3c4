"""Turns what ssh prints when it cannot log in into what happened, and what to do."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tunery_workers.interface import SettingsError, WorkerError
from tunery_workers.shell.settings import Destination, ShellSettings

_AFTERMATH = re.compile(r"kex_exchange_identification|Connection closed by UNKNOWN|stdio forwarding failed|@@@")


class LoginRefusedError(SettingsError):
    """The host is the right one, and took none of the keys."""


class Hop(NamedTuple):
    """The host, or one of its jump hosts."""

    entry: Destination
    options: Mapping[str, str]
    """As `ssh -G` prints them."""

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        host, port = self.options["hostname"], self.options["port"]
        return self.options.get("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}")


def login_error(said: str, hops: Sequence[Hop], settings: ShellSettings) -> WorkerError:
    """`hops` starts with the host itself."""
    name = hops[0].entry.name

    def hop_known_as(known_as: str) -> Hop:
        return next((hop for hop in hops if hop.known_as == known_as), hops[0])

    if found := re.search(r"host key is known for (\S+) and", said):
        return SettingsError(_unknown_key(hop_known_as(found[1]), settings))
    if found := re.search(r"(?s)Offending \S+ key in ([^\n]+):\d+\n.*ost key for (\S+) has changed", said):
        removal = shlex.join(["ssh-keygen", "-f", found[1], "-R", found[2]])
        return SettingsError(
            f"the host key of {hop_known_as(found[2]).entry.name} has changed from the one in {found[1]}; if its "
            f"administrator confirms that, run `{removal}` and log in once with ssh"
        )
    if "Host key verification failed" in said:
        return SettingsError(f"the host key of {name} is not trusted: {summary(said)}; ask its administrator")
    if found := re.search(r"(?m)^(?:(\S+)@(\S+): )?Permission denied \(|Too many authentication failures", said):
        hop = next((hop for hop in hops if hop.options["hostname"] == found[2]), hops[0])
        return LoginRefusedError(
            f"{hop.entry.name} refused the login of {found[1] or hop.options['user']}; {_fix(said)}"
        )
    if re.search(r"Unable to negotiate|percent_expand|invalid environment variable", said):
        return SettingsError(f"mend the ssh config of {name}: {summary(said)}")
    return WorkerError(f"cannot reach {name}: {summary(said)}")


def summary(said: str) -> str:
    """The last lines, less those that only follow from a jump host's failure."""
    lines = [line.strip().removeprefix("ssh: ") for line in said.splitlines() if line.strip()]
    causes = [line for line in lines if not _AFTERMATH.match(line)]
    return "; ".join(causes[-2:])[:400].rstrip(".") or "the connection was closed before the login"


def _unknown_key(hop: Hop, settings: ShellSettings) -> str:
    entry = hop.entry
    command = ["ssh", *(["-F", str(settings.config)] if settings.config else [])]
    command += ["-o", f'UserKnownHostsFile="{settings.known_hosts}"'] if settings.known_hosts else []
    command += ["-p", str(entry.port)] if entry.port else []
    command.append(f"{entry.user}@{entry.host}" if entry.user else entry.host)
    files = settings.known_hosts or hop.options.get("userknownhostsfile", "none")
    if str(files) in ("none", "/dev/null"):
        return (
            f"the host key of {entry.name} cannot be checked, since its UserKnownHostsFile is {files}; give the "
            "worker a file of its own in `known_hosts`"
        )
    return (
        f"the host key of {entry.name} is not in {files}; run `{shlex.join(command)}` once, and check the "
        "fingerprint that it shows"
    )


def _fix(said: str) -> str:
    if found := re.search(r'Load key "(.*)": bad permissions', said):
        return f"ssh ignores a key that others can read, so run `{shlex.join(['chmod', '600', found[1]])}`"
    if "Too many authentication failures" in said:
        return "it was offered too many keys, so name the right one in `key`"
    unreadable = re.search(r'Load key (".*)', said)
    return (f"ssh could not load the key {unreadable[1]}; " if unreadable else "") + (
        "check `user` and `key`, add the public key to that user's authorized_keys, and load a key that has a "
        "passphrase with `ssh-add`"
    )
