"""A real sshd on loopback, with throwaway keys and a home folder of its own."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import psutil

from tests import rig


def write_key(path, passphrase="", *options):
    """Returns the public key's line, which is also in PATH.pub."""
    if not shutil.which("ssh-keygen"):
        rig.missing("no ssh: install openssh-client")
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", *options, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Sshd:
    """Each connection gets an `sshd -i`, so the port stays ours while the host is away."""

    def __init__(self, folder, shell="sh"):
        self._program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
        self._shell = shutil.which(shell)
        if not self._program:
            rig.missing("no sshd: install openssh-server")
        if not self._shell:
            rig.missing(f"no {shell}: install it")
        self.folder = Path(folder).absolute()
        self.home = self.folder / "home"
        self.root = self.home / ".tunery"
        self.hangs = False
        """New connections are taken, and never answered."""
        self.logins = 0
        self._away = False
        self._lock = threading.Lock()
        self._sockets, self._servers = [], []

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        if os.getuid() == 0:  # As root, sshd needs the folder that its service would make.
            os.makedirs("/run/sshd", 0o755, exist_ok=True)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {write_key(self.folder / 'host_key')}")
        (self.folder / "authorized_keys").write_text(write_key(self.folder / "key"))
        (self.folder / "ssh_config").touch()
        (self.folder / "sshd_config").write_text(
            f'HostKey "{self.folder}/host_key"\nAuthorizedKeysFile "{self.folder}/authorized_keys"\n'
            f'SetEnv "HOME={self.home}" SHELL={self._shell}\n'
            'ForceCommand cd && exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"\n'
            "KexAlgorithms curve25519-sha256\nAuthenticationMethods publickey\n"
            "StrictModes no\nUsePAM no\nPermitUserRC no\nPermitOpen 127.0.0.1:*\n"
        )
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self.away = True
        for server in self._servers:
            server.kill()
            server.wait()
        for process in self.job_processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def host(self, **more):
        user, key = getpass.getuser(), str(self.folder / "key")
        return {"host": "127.0.0.1", "port": self.port, "user": user, "key": key, "slots": 2, **more}

    def settings(self, **more):
        """A worker's settings, less `kind`."""
        files = {"known_hosts": str(self.folder / "known_hosts"), "config": str(self.folder / "ssh_config")}
        return {"hosts": [self.host()], **files, "poll_interval": 0.05, **more}

    @property
    def away(self):
        """While it is set, connections are cut and refused. Jobs live on."""
        return self._away

    @away.setter
    def away(self, away):
        with self._lock:
            self._away = away
            while away and self._sockets:
                with self._sockets.pop() as connection, contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def frozen(self):
        """Connections stay open, and are not answered."""
        servers = [psutil.Process(server.pid) for server in self._servers if server.poll() is None]
        with contextlib.ExitStack() as thaw:
            for process in [*servers, *(child for server in servers for child in server.children(recursive=True))]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    if process.name().startswith("sshd"):
                        process.suspend()
                        thaw.callback(process.resume)
            yield

    def live_jobs(self):
        """The names of the jobs that still run, or have not been cleaned up."""
        kept = {path.parent.name for path in self.root.glob("jobs/*/*/*/[!.]*/owner")}
        return sorted(kept | set(self.job_processes().values()))

    def job_processes(self):
        found = {}
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if (env := process.environ()).get("HOME") == str(self.home):
                    if "tunery-job" in (command := process.cmdline()):
                        found[process] = Path(command[command.index("tunery-job") + 1]).name
                    elif mark := env.get("TUNERY_JOB_MARK"):
                        found[process] = mark.partition(".")[0]
        return found

    def _accept(self):
        command = [self._program, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with self._lock:
                if self._away:
                    connection.close()
                    continue
                self._sockets.append(connection)
                if not self.hangs:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.logins += 1
                    self._servers.append(subprocess.Popen(command, stdin=connection, stdout=connection, env={}))
