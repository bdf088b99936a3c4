"""Links to a PostgreSQL that a test can cut in silence: nothing is refused, and no connection is closed.

with closing(ProxyLink(postgres)) as link:
    manager = serve("--db", link.url)
    link.cut()
    link.mend()
"""

import ctypes
import os
import secrets
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import sqlalchemy as sa

from tests import rig

CLONE_NEWNET = 0x40000000


class ProxyLink:
    """While it is cut, TCP stays alive and new connections are accepted, as by a stuck proxy or a frozen server."""

    def __init__(self, url, listener=None):
        self.lead_to(url)
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        host, port = self._listener.getsockname()
        through = sa.make_url(url).difference_update_query(["host", "port"]).set(host=host, port=port)
        self.url = through.render_as_string(hide_password=False)
        self._is_whole = threading.Event()
        self._is_whole.set()
        self._ends, self._forgotten = set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, url):
        """For new connections only, as when a name moves to another server."""
        self._server = sa.make_url(url)

    def cut(self):
        self._is_whole.clear()

    def mend(self):
        """What was sent meanwhile arrives late."""
        self._is_whole.set()

    def forget(self):
        """The open connections stay silent for ever and new ones work, as behind a firewall that lost its state."""
        self._forgotten |= self._ends.copy()

    def close(self):
        for end in self._listener, *self._ends.copy():
            _shut(end)
        self._listener.close()
        self._is_whole.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), self._connect() as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends.update((client, server))
            requests = threading.Thread(target=self._forward, args=(client, server), daemon=True)
            requests.start()
            self._forward(server, client)
            requests.join()
            self._ends.difference_update((client, server))

    def _connect(self):
        url = self._server
        host, port = url.query.get("host", url.host), int(url.query.get("port", url.port or 5432))
        if not host.startswith("/"):
            return socket.create_connection((host, port))
        server = socket.socket(socket.AF_UNIX)
        try:
            server.connect(f"{host}/.s.PGSQL.{port}")
        except OSError:
            server.close()
            raise
        return server

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                self._is_whole.wait()
                if source not in self._forgotten:
                    target.sendall(data)
        self._is_whole.wait()
        if source not in self._forgotten:
            _shut(target)


class CableLink(ProxyLink):
    """While it is cut, every packet is lost. Its far end is in a network namespace, which takes root to make."""

    def __init__(self, url):
        # A namespace belongs to a thread, and to the sockets and the processes that the thread makes.
        self._far = ThreadPoolExecutor(max_workers=1)
        if self._far.submit(lambda: ctypes.CDLL(None).unshare(CLONE_NEWNET)).result():
            rig.missing("cannot make a network namespace, which takes root")
        # From the range that is set aside for testing networks.
        subnet, self._name = f"198.18.{secrets.randbelow(256)}", f"tunery{secrets.token_hex(4)}"
        first, mac = 4 * secrets.randbelow(64), "02:00:00:00:00:02"
        near, self._address = f"{subnet}.{first + 1}", f"{subnet}.{first + 2}"
        self._far_ip(f"link add far address {mac} type veth peer name {self._name} netns {os.getpid()}")
        self._far_ip("link set far up")
        self.mend()
        _ip(f"address add {near}/30 dev {self._name}")
        _ip(f"link set {self._name} up")
        # Otherwise ARP would notice the cut, and report it.
        _ip(f"neighbour replace {self._address} lladdr {mac} dev {self._name} nud permanent")
        super().__init__(url, self._far.submit(socket.create_server, (self._address, 0)).result())

    def cut(self):
        self._far_ip("address flush dev far")

    def mend(self):
        self._far_ip(f"address replace {self._address}/30 dev far")

    def close(self):
        super().close()
        _ip(f"link delete {self._name}")
        self._far.shutdown()

    def _far_ip(self, words):
        self._far.submit(_ip, words).result()


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
