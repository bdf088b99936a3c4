"""The process that runs one job, and outlives the manager. It reads a request on stdin, and answers in one line.

It keeps the job's folder, which appears whole and already locked:

    lock     locked for as long as this process lives
    mark     the value of MARK_VARIABLE in the program's environment
    cancel   the same file, renamed by the worker to ask for the end, which takes no room
    log*     the program's output, with its secrets masked; see `job_log`
    started  `TIME STEP_TIME PID`: when the job began, and the step that runs now
    waiting  there while the job waits for room on the disk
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
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Sequence
    from typing import Any

    from tunery_workers.local.working_folder import OwnFolder
else:
    import _signal as signal
if TYPE_CHECKING or __package__:
    from tunery_workers.local import disk, job_log, output_claim, processes, records
else:  # By their paths, since importing the package would take far longer than the rest of a start.
    sys.path.append(os.path.dirname(__file__))
    import disk
    import job_log
    import output_claim
    import processes
    import records

MARK_VARIABLE = "TUNERY_JOB_MARK"
ACCEPTED = b"accepted\n"
TICK = 0.1
"""Seconds between looks at the clock and for `cancel`. Output and exits are noticed at once."""
LONGEST_STEP = 1.0
"""Seconds. A longer time between two looks at the clock means that the machine slept, or was frozen."""
BLAME_INTERVAL = 60.0
"""Seconds between looks at whether a program that waits for room has filled the disk itself."""
READER_SECONDS = 10.0
"""After so long a wait at the log's bound with no new segment, no manager is reading."""
HELD_TIMEOUTS = 10
"""For how many times its timeout a program may wait for a manager that reads. Endless output must end."""


def claim(folder: str, mark: str) -> tuple[int, int] | None:
    """Makes the job exist, and returns its lock and its log; None where another supervisor was first."""
    draft = f"{os.path.dirname(folder)}/.new-{mark}"
    os.mkdir(draft, 0o700)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        lock, log = (os.open(f"{draft}/{name}", flags, 0o600) for name in ("lock", "log"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        records.create(f"{draft}/mark", mark.encode())
        records.reserve(draft)
        os.rename(draft, folder)
    except OSError as error:
        for name in os.listdir(draft):
            os.unlink(f"{draft}/{name}")
        os.rmdir(draft)
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return None
    return lock, log


def prepare(
    started: int, folder: "OwnFolder | None", probe: list[bytes], directory: bytes, env: dict[bytes, bytes]
) -> str:
    """Opens the working folder and runs the probe, side by side, since each takes as long as the rest of a start."""
    # With no exec, this child would hold the job's lock if the supervisor were killed.
    os.closerange(3, max(started + 1, 256))
    study_folder = os.fsencode(folder.data) if folder and folder.data else directory
    if probe and (probing := os.fork()) == 0:
        processes.execute(probe, study_folder, env)
        os._exit(0)
    problem = folder.open(os.fsdecode(directory)) if folder else ""
    if probe:
        os.waitpid(probing, 0)
    os.write(2, os.fsencode(problem))
    os._exit(bool(problem))


def load_working_folder(fields: "dict[str, Any]") -> "OwnFolder":
    if TYPE_CHECKING:
        from tunery_workers.local import working_folder
    else:
        import working_folder
    return working_folder.OwnFolder(**fields)


class Supervisor:
    def __init__(self, folder: str, outputs: disk.Outputs, lock: int, log: job_log.LogWriter, signals: int) -> None:
        self.folder = folder
        self.outputs = outputs
        self.lock = lock
        self.log = log
        self.signals = signals
        self.adopts = processes.adopt_orphans()
        # The writing end stays open here too: macOS drops unread output when the last one closes.
        self.output, self.terminal = processes.open_terminal()
        os.set_blocking(self.output, False)
        self.pid = 0
        self.code: int | None = None
        self.end_reason: tuple[str, str] | None = None
        """The first reason to end, and its detail."""
        self.signalled = ""
        self.is_waiting = False
        self.unrecorded_start = ""
        self.last_look = time.monotonic()
        self.awake = 0.0
        """Seconds since the start, less those for which the machine slept or was frozen."""
        self.stalled = 0.0
        """Those of them for which the program may have been waiting for room on the disk, or in the log."""
        self.held = 0.0
        """Those of the latter for which a manager was reading."""
        self.last_growth = (0, 0.0)
        """The log's number of segments, and when it got there."""
        self.output_claim: output_claim.OutputClaim | None = None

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
        claim_path: bytes = b"",
    ) -> None:
        if claim_path:
            self.claim_outputs(claim_path)
        started = time.time()
        own = load_working_folder(working_folder) if working_folder else None

        def step(action: "Callable[[int], str]") -> bool:
            """Runs it in a child, as the job. True if the next step may follow."""
            self.code = self.end_reason = None
            self.pid, problem = processes.start(action, self.terminal)
            if problem:
                self.end("unstartable", problem)
                os.waitpid(self.pid, 0)
                return False
            self.unrecorded_start = f"{started} {time.time()} {self.pid}"
            self.record_start()
            self.watch(timeout)
            # A checkpoint that it saved on SIGTERM would replace the later run's.
            self.stop_tree(0 if self.is_superseded() else grace)
            return self.has_succeeded()

        is_ready = not copy_of_parent or step(lambda _: processes.execute([*copy_of_parent], b"/", env))
        if is_ready and (own or probe):
            is_ready = step(lambda started: prepare(started, own, [*probe], directory, env))
        if is_ready:
            step(lambda _: processes.execute(command, os.fsencode(own.path) if own else directory, env))
        for _ in range(1024):  # Bounded, in case a process outside the tree was handed the terminal.
            if not self.copy_output():
                break
        self.finish(None if self.is_superseded() else own)

    def claim_outputs(self, path: bytes) -> None:
        self.output_claim = output_claim.OutputClaim(path, os.path.basename(self.folder))
        if self.output_claim.take():
            time.sleep(2 * output_claim.LOOK_SECONDS)

    def is_superseded(self) -> bool:
        return self.output_claim is not None and self.output_claim.is_lost()

    def finish(self, own: "OwnFolder | None") -> None:
        """Closes the working folder, completes the log and records the result. Each may have to wait for room."""
        assert self.end_reason is not None
        (reason, detail), self.log.is_bounded = self.end_reason, False
        if reason == "exited" and self.code != 0 and self.has_run_out_of_room():
            reason = self.outputs.blame()
        may_wait = reason != "filled"
        is_closed = not own or self.retry(lambda: self.close(own), may_wait)
        if self.output_claim:
            self.output_claim.release()
        self.log.add(b"", final=True)
        if not (self.retry(self.log.flush, may_wait) and is_closed) and may_wait:
            reason, detail = ("signalled", self.signalled) if self.signalled else ("filled", "")
        # This outweighs a clean exit: the result may be in the part that was lost.
        if self.log.problem:
            reason, detail = "lost", self.log.problem
        if reason == "no-room":
            self.set_flag(f"{self.outputs.folders[0]}/{disk.RAN_OUT}", True)

        def record() -> bool:
            why, more = ("cancelled", "") if self.cancelled() else (reason, detail)
            return records.write(f"{self.folder}/result", f"{why} {'-' if self.code is None else self.code} {more}")

        self.retry(record, may_wait)

    def close(self, own: "OwnFolder") -> bool:
        """False if that needs room. A folder that is left open loses nothing: the next run or `fetch` finds it."""
        try:
            notes = own.save()
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                return False
            notes = own.close()
        self.log.add(os.fsencode(notes))
        return True

    def retry(self, action: "Callable[[], bool]", may_wait: bool) -> bool:
        """Until there is room for it. False if the job is to end sooner, or has taken the room itself."""
        next_blame = 0.0
        while not action():
            if records.release_spare(self.folder):
                continue
            if not may_wait or self.cancelled() or self.signalled:
                return False
            if self.awake >= next_blame:
                next_blame = self.awake + BLAME_INTERVAL
                if self.outputs.has_filled_disk():
                    return False
            self.wait(lacks_room=True)
        return True

    def has_run_out_of_room(self) -> bool:
        """Not every program says so, and the room may be back by the time that one has ended."""
        return disk.complains(self.log.end) or self.outputs.is_full()

    def record_start(self) -> None:
        if self.unrecorded_start and records.write(f"{self.folder}/started", self.unrecorded_start):
            self.unrecorded_start = ""

    @staticmethod
    def set_flag(path: str, is_set: bool) -> None:
        """An empty file, which the job can do without."""
        try:  # noqa: SIM105
            records.create(path, b"") if is_set else os.unlink(path)
        except OSError:
            pass

    def has_succeeded(self) -> bool:
        return self.end_reason == ("exited", "") and self.code == 0 and not self.cancelled()

    def end(self, reason: str, detail: str = "") -> None:
        self.end_reason = self.end_reason or (reason, detail)

    def cancelled(self) -> bool:
        # A job whose folder was deleted could never be seen or stopped again.
        return os.path.exists(f"{self.folder}/cancel") or os.fstat(self.lock).st_nlink == 0

    def watch(self, timeout: float | None) -> None:
        next_blame, next_look = self.stalled + BLAME_INTERVAL, 0.0
        while self.end_reason is None:
            self.wait()
            self.reap()
            if self.code is not None:
                self.read_signals()  # A shutdown signals everything at once, and the program may die first.
                self.end("exited")
            elif self.cancelled():
                self.end("cancelled")
            elif self.log.problem:
                self.end("lost", self.log.problem)
            elif timeout is not None and max(self.awake - self.stalled, self.held / HELD_TIMEOUTS) >= timeout:
                self.end("timeout", str(timeout))
            elif self.stalled >= next_blame:
                next_blame = self.stalled + BLAME_INTERVAL
                if self.outputs.has_filled_disk():
                    self.end("filled")
            elif time.monotonic() >= next_look:
                next_look = time.monotonic() + output_claim.LOOK_SECONDS
                if self.is_superseded():
                    self.end("lost", "a later run has taken over its outputs")

    def stop_tree(self, grace: float) -> None:
        deadline = self.awake + grace
        warned: set[int] = set()
        next_sweep = 0.0
        while self.reap():
            if (now := self.awake) >= next_sweep:
                next_sweep = now + TICK
                # While the program shuts down, what it starts in order to do so gets no SIGTERM.
                if not warned or self.code is not None:
                    for group in self.groups() - warned:
                        processes.signal_group(group, signal.SIGTERM)
                        processes.signal_group(group, signal.SIGCONT)
                        warned.add(group)
                if now >= deadline:
                    for group in self.groups():
                        processes.signal_group(group, signal.SIGKILL)
            self.wait()

    def groups(self) -> set[int]:
        return processes.groups_below(os.getpid()) if self.adopts else {self.pid}

    def reap(self) -> bool:
        """Collects the children that have ended, and says whether any of the tree is left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.pid and self.code is None:
                    self.code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return not self.adopts and processes.signal_group(self.pid, 0)
        return True

    def wait(self, *, lacks_room: bool = False) -> None:
        """For output, a signal or the next tick. While the log wants no more, the program's writes block."""
        reads = self.log.wants_more
        ready = select.select([self.output, self.signals] if reads else [self.signals], [], [], TICK)[0]
        now = time.monotonic()
        passed = now - self.last_look if now - self.last_look <= LONGEST_STEP else TICK
        self.last_look, self.awake = now, self.awake + passed
        if self.log.segments != self.last_growth[0]:
            self.last_growth = self.log.segments, self.awake
        if not reads:
            self.stalled += passed
            if not self.log.lacks_room and self.awake < self.last_growth[1] + READER_SECONDS:
                self.held += passed
        if self.output in ready:
            self.copy_output()
        if self.signals in ready:
            self.read_signals()
        self.log.flush()
        self.record_start()
        if self.is_waiting != (lacks_room or self.log.lacks_room):
            self.is_waiting = not self.is_waiting
            self.set_flag(f"{self.folder}/waiting", self.is_waiting)

    def read_signals(self) -> None:
        try:
            numbers = os.read(self.signals, 4096)
        except BlockingIOError:
            return
        for number in numbers:
            if number != signal.SIGCHLD:
                self.signalled = str(number)
                self.end("signalled", self.signalled)

    def copy_output(self) -> bool:
        try:
            data = os.read(self.output, 65536)
        except OSError:
            return False
        self.log.add(data)
        return bool(data)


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
        records.write(f"{folder}/result", "cancelled - ")
    elif claimed:
        lock, log = claimed
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        os.dup2(log, 2)
        os.close(log)
        writer = job_log.LogWriter(folder, 2, request.pop("secrets"))
        Supervisor(folder, disk.Outputs([*map(os.fsdecode, request.pop("outputs"))]), lock, writer, signals).run(
            **request
        )


if __name__ == "__main__":
    main()
    os._exit(0)  # Tearing the interpreter down would only hold the lock longer.
