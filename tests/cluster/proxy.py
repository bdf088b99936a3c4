"""Stands between a worker and the real API server, to count calls, and to be away or slow on demand."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, cluster, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster = cluster
        self.kubeconfig = cluster.write_kubeconfig(folder / "proxy", f"http://127.0.0.1:{self.server_port}")
        self.calls, self.connections, self.upstream = [], set(), set()
        self.away = False
        self.intercept = lambda method, path: None
        """May block, and may return a status to answer with."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self):
        """Breaks every open connection."""
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for reply in list(self.upstream):
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                reply.shutdown()

    def close(self):
        self.away = True
        self.shutdown()
        self.cut()
        self.socket.close()

    def handle_error(self, *_):
        pass  # Connections are broken on purpose.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        proxy.connections.add(self.connection)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.calls.append((self.command, self.path))
        if proxy.away:
            raise ConnectionResetError
        if status := proxy.intercept(self.command, self.path):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        reply = proxy.cluster.pool.request(
            self.command,
            proxy.cluster.configuration.host + self.path,
            body=body or None,
            headers={"Content-Type": self.headers["Content-Type"], **proxy.cluster.credentials()},
            preload_content=False,
            timeout=urllib3.Timeout(connect=5, read=None),
        )
        proxy.upstream.add(reply)
        with contextlib.closing(reply):
            self.send_response(reply.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            while data := reply.read1(1 << 16):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
        proxy.upstream.discard(reply)

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass
