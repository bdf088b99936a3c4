"""Starts `tunery` by forking a process that has loaded its libraries, which take most of a short command's time.

A fork is a process of its own, with the arguments, environment, folder and streams that it was given, and so is the
embedded manager that it starts. It differs from a new Python in what it has loaded, in its parent and its hash seed,
and in what `ps` shows of it. A test of those needs `forked=False`.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import inspect
import os
import pickle
import pkgutil
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import types
from pathlib import Path

TUNERY = str(Path(sys.executable).with_name("tunery"))

_EMBEDDED = [sys.executable, "-P", "-m", "tunery_server.embedded"]
_LOADED = (
    "tunery_cli.main",
    "tunery.client",
    "tunery_server.manager",
    "tunery_server.api.http.app",
    "tunery_server.dashboard",
    "alembic.command",
    "alembic.config",
    "filelock",
    "grpc_status.rpc_status",
    "numpy.random",
    "optuna",
    "pathspec",
    "psycopg",
    "rich.live",
    "rich.table",
    "ruamel.yaml",
    "scipy.stats",
    "uvicorn",
)
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "GRPC_", "OPENBLAS_", "OMP_")
"""Python or a library has read these variables before the fork."""
_OPTIONS = {"stdin", "stdout", "stderr", "text", "env", "cwd", "start_new_session"}
_NUMBER = struct.Struct("i")

_ENVIRONMENT = dict(os.environ)
_STARTING = threading.Lock()


def popen(command, forked=None, **options):
    """As `subprocess.Popen`. It forks `tunery` unless told not to, and `python -c` only if told to."""
    forked = command[0] == TUNERY if forked is None else forked
    return (_Fork if forked and options.keys() <= _OPTIONS else subprocess.Popen)(command, **options)


@functools.cache
def _server():
    """The socket on which it takes requests."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__]
        process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, env=_ENVIRONMENT, cwd="/")
    for step in process.wait, process.kill, ours.close:
        atexit.register(step)
    return ours


class _Request(subprocess.Popen):
    """A fork takes a channel and its three streams. It reads its command on the channel, and answers with its pid."""

    def _ask(self, taker, arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        ends = [given[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
        streams = [number if end == -1 else end for number, end in enumerate([ends[0], ends[3], ends[5]])]
        env = dict(os.environ if given["env"] is None else given["env"])
        self._channel, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(taker, [b"."], [theirs.fileno(), *streams])
        self._close_pipe_fds(*ends)
        request = self.args, env, os.path.abspath(given["cwd"] or "."), given["start_new_session"]
        self._channel.sendall(pickle.dumps(request))
        self.pid = self._receive()

    def _receive(self):
        number = self._channel.recv(_NUMBER.size)
        assert number, "the fork, or the server of tests/forks.py, has ended without an answer"
        return _NUMBER.unpack(number)[0]


class _Fork(_Request):
    """The server is its parent, and sends its exit code on the channel."""

    def _execute_child(self, *arguments):
        with _STARTING:
            server = _server()
        self._ask(server, arguments)

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            self._channel.settimeout(timeout and max(timeout, 0))
            try:
                self.returncode = self._receive()
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._channel.close()
        return self.returncode

    _wait = wait


class _Embedded(_Request):
    """What a fork starts its embedded manager with. The first is the child that `_fork_spare` made."""

    spare = None

    def _execute_child(self, *arguments):
        if not self.spare or self.args[: len(_EMBEDDED) + 1] != [*_EMBEDDED, str(self.spare[0])]:
            super()._execute_child(*arguments)
            return
        (_, taker), _Embedded.spare = self.spare, None
        with taker:
            self._ask(taker, arguments)
        self._channel.close()
        self._child_created = True


def _serve():
    """Returns only in a fork, with the descriptors of its request."""
    gc.disable()
    for name in _LOADED:
        importlib.import_module(name)
    gc.freeze()  # Or the collector would copy every page that a fork shares.
    gc.enable()
    requests, channels = socket.socket(fileno=os.dup(0)), {}
    endings, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if endings in select.select([requests, endings], [], [])[0]:
            endings.recv(4096)
            while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with channels.pop(ended[0]) as channel, contextlib.suppress(OSError):
                    channel.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(ended[1])))
            continue
        descriptors = _take(requests)
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
            for each in requests, endings, wakeup, *channels.values():
                each.close()
            return descriptors
        channels[pid] = socket.socket(fileno=descriptors[0])
        for descriptor in descriptors[1:]:
            os.close(descriptor)


def _take(requests):
    """Ends this process once nobody can ask any more."""
    return socket.recv_fds(requests, 1, 4)[1] or os._exit(0)


def _fork_spare(descriptors):
    """A command that has started gRPC cannot fork, so its embedded manager is forked first, and waits to be needed.

    Both return, each with the descriptors of its own request.
    """
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        _Embedded.spare = os.getpid(), ours
        endpoints = importlib.import_module("tunery.transport.endpoints")
        endpoints.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": _Embedded})
        return descriptors
    ours.close()
    for descriptor in descriptors:
        os.close(descriptor)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with theirs:
        descriptors = _take(theirs)
    signal.signal(signal.SIGINT, handler)
    return descriptors


def _become(channel, *streams):
    for number, (descriptor, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(descriptor, number)
        os.close(descriptor)
        _reopen(number, name)
    with socket.socket(fileno=channel) as caller, caller.makefile("rb") as request:
        command, env, folder, has_own_session = pickle.load(request)
        os.chdir(folder)
        if has_own_session:
            os.setsid()
        caller.sendall(_NUMBER.pack(os.getpid()))
    asked = [os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
    paths = [path for path in asked if path not in sys.path]
    if _needs_new_python(env, paths):
        os.execve(command[0], command, env)
    os.environ.clear()
    os.environ.update({name: os.fspath(value) for name, value in env.items()})
    sys.path[:0] = paths
    sys.modules["numpy.random"].seed()
    if command[0] == TUNERY:
        sys.argv = command
        runpy.run_path(TUNERY, run_name="__main__")
    elif command[1] == "-c":
        sys.argv = ["-c", *command[3:]]
        sys.path.insert(0, "")
        exec(command[2], {"__name__": "__main__"})
    else:
        sys.argv = command[len(_EMBEDDED) - 1 :]
        runpy.run_module(_EMBEDDED[-1], run_name="__main__")


def _needs_new_python(env, paths):
    """It would start with other settings, or find other modules than are loaded."""
    names = {name for name in (*env, *_ENVIRONMENT) if name.startswith(_READ_AT_START)} - {"PYTHONPATH"}
    found = {module.name for module in pkgutil.iter_modules(paths)}
    return any(env.get(name) != _ENVIRONMENT.get(name) for name in names) or found & {*sys.modules, "sitecustomize"}


def _reopen(number, name):
    """Python chose each stream's buffering for the file that it had at its start."""
    old = getattr(sys, name)
    raw = open(number, "wb" if number else "rb", 0 if number and old.write_through else -1, closefd=False)  # noqa: SIM115
    by_line = not old.write_through and (number == 2 or raw.isatty())
    new = type(old)(raw, old.encoding, old.errors, "\n", by_line, old.write_through)
    setattr(sys, name, new)
    setattr(sys, f"__{name}__", new)


def _main():
    codes = []

    @atexit.register  # The first to be registered runs last.
    def skip_teardown():
        """Unloading the modules would take longer than most commands do."""
        with contextlib.suppress(OSError, IndexError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])

    try:
        _become(*_fork_spare(_serve()))
        sys.exit(0)
    except SystemExit as end:
        if isinstance(end.code, int):
            codes.append(end.code)
        raise


if __name__ == "__main__":
    _main()
