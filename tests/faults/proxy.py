"""Stands before a manager, at a port that outlasts it, and cuts a connection where a reply would have passed."""

import contextlib
import socket
import threading

FRAME_HEADER = 9
DATA_FRAME = 0


class Proxy:
    def __init__(self, manager, drops):
        self._manager, self._drops = manager, drops
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _cut(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError):
            if not (port := self._manager.port):
                return
            with socket.create_connection(("127.0.0.1", port)) as server:
                for end in client, server:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                requests = threading.Thread(target=_forward, args=(client, server), daemon=True)
                requests.start()
                with contextlib.suppress(OSError):
                    self._pass_replies(server, client)
                for end in client, server:
                    with contextlib.suppress(OSError):
                        end.shutdown(socket.SHUT_RDWR)
                requests.join()

    def _pass_replies(self, server, client):
        """By HTTP/2 frames, since only one with data shows that a call has been carried out."""
        with server.makefile("rb") as frames:
            while len(header := frames.read(FRAME_HEADER)) == FRAME_HEADER:
                body = frames.read(int.from_bytes(header[:3]))
                if header[3] == DATA_FRAME and self._drops.take():
                    return
                client.sendall(header + body)


def _forward(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _cut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


class Drops:
    """The replies that are still to be dropped."""

    def __init__(self):
        self._wanted = []

    def drop_one(self):
        self._wanted.append(True)

    def take(self):
        with contextlib.suppress(IndexError):
            return self._wanted.pop()
        return False

    @property
    def is_done(self):
        return not self._wanted
