"""Starts a job's processes, and finds and signals them.

Like the supervisor, in which it runs, this imports only what is built in.
"""

import errno
import os
import sys
import termios

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal

WINDOW = (50, 240)
"""Rows and columns. Progress bars cut off the metrics that do not fit."""
PR_SET_CHILD_SUBREAPER = 36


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
