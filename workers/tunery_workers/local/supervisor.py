"""The process that runs one job, and outlives the manager. It reads a request on stdin, and answers in one line.

It keeps the job's folder, which appears whole and already locked:

    lock     locked for as long as this process lives
    mark     the value of MARK_VARIABLE in the program's environment
    log      the program's output, with its secrets masked
    started  `TIME STEP_TIME PID`: when the job began, and the step that runs now
    cancel   made by the worker, to ask for the end
    result   `REASON CODE DETAIL`, once the whole tree is gone and the log is complete

Its start-up time is paid by every trial. So it is run by path with `python -I -S`, and imports only what is
built in or tiny: no `subprocess`, `json`, `contextlib` or `typing`, and `_signal` because `signal` loads `enum`.
"""

import errno
import fcntl
import marshal
import os
import select
import sys
import termios
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Sequence
    from typing import Any

    from tunery_workers.local.working_folder import OwnFolder
else:
    import _signal as signal

MARK_VARIABLE = "TUNERY_JOB_MARK"
ACCEPTED = b"accepted\n"
TICK = 0.1
"""Seconds between looks at the clock and for `cancel`. Output and exits are noticed at once."""
WINDOW = (50, 240)
"""Rows and columns. Progress bars cut off the metrics that do not fit."""
PR_SET_CHILD_SUBREAPER = 36
MASK = b"***"
SHORTEST_SECRET = 4
"""Masking a shorter value would garble the metrics."""


def write_record(path: str, text: str) -> None:
    """A reader sees all of it or no file."""
    draft = f"{path}.{os.urandom(4).hex()}"
    with open(draft, "wb") as file:
        file.write(os.fsencode(text))
    os.rename(draft, path)


def claim(folder: str, mark: str) -> tuple[int, int] | None:
    """Makes the job exist, and returns its lock and its log; None where another supervisor was first."""
    draft = f"{os.path.dirname(folder)}/.new-{mark}"
    os.mkdir(draft, 0o700)
    lock, log = (os.open(f"{draft}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) for name in ("lock", "log"))
    fcntl.flock(lock, fcntl.LOCK_EX)
    write_record(f"{draft}/mark", mark)
    try:
        os.rename(draft, folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        for name in os.listdir(draft):
            os.unlink(f"{draft}/{name}")
        os.rmdir(draft)
        return None
    return lock, log


def open_terminal() -> tuple[int, int]:
    """The two ends of the program's output. A terminal, since C's stdio holds back what it writes to a pipe."""
    try:
        reader, writer = os.openpty()
    except OSError:  # Some sandboxes have no terminals, and a machine can run out of them.
        return os.pipe()
    modes = termios.tcgetattr(writer)
    modes[0] = modes[1] = modes[3] = 0  # No input, output or line processing: every byte passes as it is.
    termios.tcsetattr(writer, termios.TCSANOW, modes)
    termios.tcsetwinsize(writer, WINDOW)
    return reader, writer


def adopt_orphans() -> bool:
    """Keeps every process that the program starts below this one, where the system can."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes
    except ImportError:  # Python was built without libffi.
        return False
    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0)


def execute(command: list[bytes], directory: bytes, env: dict[bytes, bytes]) -> str:
    """Becomes the program, or else says why not."""
    try:
        os.chdir(directory)
    except FileNotFoundError:
        return f"directory not found: {os.fsdecode(directory)}"
    except OSError as error:
        return f"cannot enter the directory {os.fsdecode(directory)}: {error.strerror}"
    program, name = command[0], os.fsdecode(command[0])
    if b"/" in program:
        found = [program] if os.path.exists(program) else []
    else:
        found = [path for entry in env[b"PATH"].split(b":") if os.path.isfile(path := os.path.join(entry, program))]
    problem = f"command not found: {name}"
    for path in found:
        try:
            os.execve(path, command, env | {b"PWD": directory})
        except PermissionError:
            problem = f"command is not executable: {name}"
        except FileNotFoundError:
            return f"cannot run {name}: the interpreter on its #! line does not exist, or that line ends in CRLF"
        except OSError as error:
            if error.errno == errno.ENOEXEC:
                return f"cannot run {name}: it is not a program for this machine, and has no #! line"
            return f"cannot run {name}: {error.strerror}"
    return problem


def prepare(
    started: int, folder: "OwnFolder | None", probe: list[bytes], directory: bytes, env: dict[bytes, bytes]
) -> str:
    """Opens the working folder and runs the probe, side by side, since each takes as long as the rest of a start."""
    # With no exec, this child would hold the job's lock if the supervisor were killed.
    os.closerange(3, max(started + 1, 256))
    study_folder = os.fsencode(folder.data) if folder and folder.data else directory
    if probe and (probing := os.fork()) == 0:
        execute(probe, study_folder, env)
        os._exit(0)
    problem = folder.open(os.fsdecode(directory)) if folder else ""
    if probe:
        os.waitpid(probing, 0)
    os.write(2, os.fsencode(problem))
    os._exit(bool(problem))


def load_working_folder(fields: "dict[str, Any]") -> "OwnFolder":
    """By its path, since importing the package would take far longer than the rest of a start."""
    if TYPE_CHECKING:
        from tunery_workers.local import working_folder
    else:
        sys.path.append(os.path.dirname(__file__))
        import working_folder
    return working_folder.OwnFolder(**fields)


def start(action: "Callable[[int], str]", output: int) -> tuple[int, str]:
    """Returns the child's id, and why it could not start, if so.

    The child's `action` returns that reason. It has started once it closes the descriptor that it is given, as by exec.
    """
    reader, writer = os.pipe()
    # Not posix_spawn: glibc's leaves two signals ignored in the child.
    if (pid := os.fork()) == 0:
        try:
            os.setpgid(0, 0)  # So that a script's `kill 0` spares the supervisor.
            os.dup2(output, 1)
            os.dup2(output, 2)
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals():
                if signal.getsignal(number) not in (signal.SIG_DFL, None):
                    signal.signal(number, signal.SIG_DFL)
            os.write(writer, os.fsencode(action(writer)))
        finally:
            os._exit(127)
    os.close(writer)
    with open(reader, "rb") as problem:
        return pid, os.fsdecode(problem.read())


def groups_below(root: int) -> set[int]:
    """The process groups of all descendants. A signal to a group also reaches a child that is being forked."""
    children: dict[int, list[tuple[int, int]]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{entry}/stat", "rb") as file:
                _, parent, group = file.read().rpartition(b")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        children.setdefault(int(parent), []).append((int(entry), int(group)))
    tree = children.pop(root, [])
    for pid, _group in tree:
        tree.extend(children.pop(pid, []))
    return {group for _, group in tree} - {os.getpgrp()}


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class StreamMasker:
    """Hides secrets in a stream. A manager that adopts the job may not know them."""

    def __init__(self, secrets: list[bytes]) -> None:
        values = sorted((secret.strip() for secret in secrets), key=len, reverse=True)
        self.held = {value: b"" for value in values if len(value) >= SHORTEST_SECRET}

    def apply(self, data: bytes, *, final: bool = False) -> bytes:
        """Holds back only an end that may be the start of a secret."""
        for secret, held in self.held.items():
            *parts, last = (held + data).split(secret)
            cut = -1 if final else last.find(secret[:1], max(0, len(last) - len(secret)))
            while cut >= 0 and not secret.startswith(last[cut:]):
                cut = last.find(secret[:1], cut + 1)
            cut = len(last) if cut < 0 else cut
            data, self.held[secret] = MASK.join([*parts, last[:cut]]), last[cut:]
        return data


class Supervisor:
    def __init__(self, folder: str, lock: int, log: int, signals: int, masker: StreamMasker) -> None:
        self.masker = masker
        self.folder = folder
        self.lock = lock
        self.log = log
        self.signals = signals
        self.adopts = adopt_orphans()
        # The writing end stays open here too: macOS drops unread output when the last one closes.
        self.output, self.terminal = open_terminal()
        os.set_blocking(self.output, False)
        self.pid = 0
        self.code: int | None = None
        self.end_reason: tuple[str, str] | None = None
        """The first reason to end, and its detail."""

    def run(
        self,
        command: list[bytes],
        directory: bytes,
        env: dict[bytes, bytes],
        timeout: float | None,
        grace: float,
        copy_of_parent: "Sequence[bytes]" = (),
        probe: "Sequence[bytes]" = (),
        working_folder: "dict[str, Any] | None" = None,
    ) -> None:
        started, clock = time.time(), time.monotonic()
        own = load_working_folder(working_folder) if working_folder else None

        def step(action: "Callable[[int], str]") -> bool:
            """Runs it in a child, as the job. True if the next step may follow."""
            self.code = self.end_reason = None
            self.pid, problem = start(action, self.terminal)
            if problem:
                self.end("unstartable", problem)
                os.waitpid(self.pid, 0)
                return False
            if os.path.exists(record := f"{self.folder}/started"):
                os.unlink(record)  # ext4 would wait for the disk before it let a rename replace a file.
            write_record(record, f"{started} {time.time()} {self.pid}")
            self.watch(clock, timeout)
            self.stop_tree(grace)
            return self.has_succeeded()

        is_ready = not copy_of_parent or step(lambda _: execute([*copy_of_parent], b"/", env))
        if is_ready and (own or probe):
            is_ready = step(lambda started: prepare(started, own, [*probe], directory, env))
        if is_ready:
            step(lambda _: execute(command, os.fsencode(own.path) if own else directory, env))
        for _ in range(4096):  # Bounded, in case a process outside the tree was handed the terminal.
            if not self.copy_output():
                break
        if own:
            self.write_log(self.masker.apply(os.fsencode(own.close())))
        self.write_log(self.masker.apply(b"", final=True))
        assert self.end_reason is not None
        reason, detail = ("cancelled", "") if self.cancelled() else self.end_reason
        write_record(f"{self.folder}/result", f"{reason} {'-' if self.code is None else self.code} {detail}")

    def has_succeeded(self) -> bool:
        return self.end_reason == ("exited", "") and self.code == 0 and not self.cancelled()

    def end(self, reason: str, detail: str = "") -> None:
        self.end_reason = self.end_reason or (reason, detail)

    def cancelled(self) -> bool:
        # A job whose folder was deleted could never be seen or stopped again.
        return os.path.exists(f"{self.folder}/cancel") or os.fstat(self.lock).st_nlink == 0

    def watch(self, started: float, timeout: float | None) -> None:
        while self.end_reason is None:
            self.wait()
            self.reap()
            if self.code is not None:
                self.read_signals()  # A shutdown signals everything at once, and the program may die first.
                self.end("exited")
            elif self.cancelled():
                self.end("cancelled")
            elif timeout is not None and time.monotonic() - started >= timeout:
                self.end("timeout", str(timeout))

    def stop_tree(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        warned: set[int] = set()
        next_sweep = 0.0
        while self.reap():
            if (now := time.monotonic()) >= next_sweep:
                next_sweep = now + TICK
                # While the program shuts down, what it starts in order to do so gets no SIGTERM.
                if not warned or self.code is not None:
                    for group in self.groups() - warned:
                        signal_group(group, signal.SIGTERM)
                        signal_group(group, signal.SIGCONT)
                        warned.add(group)
                if now >= deadline:
                    for group in self.groups():
                        signal_group(group, signal.SIGKILL)
            self.wait()

    def groups(self) -> set[int]:
        return groups_below(os.getpid()) if self.adopts else {self.pid}

    def reap(self) -> bool:
        """Collects the children that have ended, and says whether any of the tree is left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.pid and self.code is None:
                    self.code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return not self.adopts and signal_group(self.pid, 0)
        return True

    def wait(self) -> None:
        ready = select.select([self.output, self.signals], [], [], TICK)[0]
        if self.output in ready:
            self.copy_output()
        if self.signals in ready:
            self.read_signals()

    def read_signals(self) -> None:
        try:
            numbers = os.read(self.signals, 4096)
        except BlockingIOError:
            return
        for number in numbers:
            if number != signal.SIGCHLD:
                self.end("signalled", str(number))

    def copy_output(self) -> bool:
        try:
            data = os.read(self.output, 65536)
        except OSError:
            return False
        self.write_log(self.masker.apply(data))
        return bool(data)

    def write_log(self, data: bytes) -> None:
        try:
            written = 0
            while written < len(data):
                written += os.write(self.log, data[written:])
        except OSError as error:
            # This outweighs a clean exit: the result may be in the part that was lost.
            self.end_reason = ("lost", f"cannot write the job's log: {error.strerror}")


def listen_for_signals() -> int:
    """Returns a pipe on which each signal arrives as a byte."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The mask is that of some thread of the manager.
    return reader


def main() -> None:
    # A manager that dies while it sends the request leaves a part, which fails to load: no job.
    folder, request = marshal.load(sys.stdin.buffer)
    signals = listen_for_signals()
    mark = os.urandom(16).hex()
    request["env"][MARK_VARIABLE.encode()] = mark.encode()
    folder = os.fsdecode(folder)
    claimed = claim(folder, mark)
    try:  # noqa: SIM105
        os.write(1, ACCEPTED)
    except BrokenPipeError:  # The manager is dead, and the next one will find the job.
        pass
    if claimed and os.path.exists(request.pop("removed", "")):
        # A job of this name has come and gone, so its run is over.
        write_record(f"{folder}/result", "cancelled - ")
    elif claimed:
        lock, log = claimed
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        os.dup2(log, 2)
        Supervisor(folder, lock, log, signals, StreamMasker(request.pop("secrets"))).run(**request)


if __name__ == "__main__":
    main()
    os._exit(0)  # Tearing the interpreter down would only hold the lock longer.
