"""What a program sees, and how its end is reported."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tunery_workers import JobState, RefusedError, Resources
from tunery_workers.local import LocalSettings
from tunery_workers.local.job_log import StreamMasker
from tunery_workers.local.status import ended_status

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def python(code):
    return (sys.executable, "-S", "-c", code)


def variables(bench, **fields):
    _, log = bench.run(command=("env", "-0"), **fields)
    return dict(entry.split("=", 1) for entry in os.fsdecode(log).split("\0")[:-1])


def test_defaults():
    settings = LocalSettings()
    assert (settings.slots, settings.poll_interval, settings.grace) == (max(os.cpu_count(), 4), 0.1, 10)


def test_a_plain_failure_leaves_the_message_to_the_manager(bench):
    status, log = bench.run("echo oops >&2; exit 127")
    assert (status.state, status.exit_code, status.message, log) == (JobState.FAILED, 127, "", b"oops\n")


@pytest.mark.parametrize(
    ("script", "code", "message"),
    [
        ("kill -KILL $$", 137, "killed by SIGKILL (out of memory?)"),
        ("kill -PIPE $$", 141, "killed by SIGPIPE"),
        ("kill 0", 143, "killed by SIGTERM"),
    ],
)
def test_a_program_killed_by_a_signal_fails(bench, script, code, message):
    status, _ = bench.run(script)
    assert (status.state, status.exit_code, status.message) == (JobState.FAILED, code, message)


@pytest.mark.parametrize(("seconds", "text"), [(5.0, "5s"), (5400.0, "1h30m"), (0.25, "0.25s")])
def test_a_timeout_reads_well(seconds, text):
    assert ended_status(f"timeout -15 {seconds}", None).message == f"timed out after {text}"


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("pyhton", "command not found: pyhton"),
        ("./missing.sh", "command not found: ./missing.sh"),
        ("two\nlinés", "command not found: two\\nlinés"),
        ("./plain", "command is not executable: ./plain"),
        ("./folder", "command is not executable: ./folder"),
        ("./crlf", "cannot run ./crlf: the interpreter on its #! line does not exist, or that line ends in CRLF"),
        ("./text", "cannot run ./text: it is not a program for this machine, and has no #! line"),
    ],
)
def test_a_program_that_cannot_start_fails_with_the_reason(bench, tmp_path, program, message):
    (tmp_path / "plain").write_text("#!/bin/sh\n")
    (tmp_path / "folder").mkdir()
    for name, content in {"crlf": b"#!/bin/sh\r\n", "text": b"import os\n"}.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    status, log = bench.run(command=(program,), directory=tmp_path)
    assert (status.state, status.message, status.exit_code, log) == (JobState.FAILED, message, None, b"")


def test_a_command_past_the_systems_limit_fails_with_the_reason(bench):
    status, _ = bench.run(command=("true", "x" * 8_000_000))
    assert (status.state, status.message) == (JobState.FAILED, "cannot run true: Argument list too long")


def test_a_missing_directory_fails_with_the_reason(bench, tmp_path):
    status, _ = bench.run(directory=tmp_path / "gone")
    assert (status.state, status.message) == (JobState.FAILED, f"directory not found: {tmp_path}/gone")


def test_no_directory_means_the_managers_own(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert bench.run("pwd -P")[1] == f"{tmp_path.resolve()}\n".encode()


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"command": ()}, "command"),
        ({"command": ("echo", "a\0b")}, "command"),
        ({"command": ("echo", "\ud800")}, "command"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"env": {"": "c"}}, "env"),
        ({"private_env": {"A": "hidden\0"}}, "env"),
        ({"directory": Path("a\0b")}, "directory"),
        ({"workdir": "a\0b"}, "directory"),
        ({"name": "../job"}, ""),
    ],
)
def test_what_no_program_can_be_given_is_refused(bench, fields, setting):
    for call in (bench.worker.check, bench.worker.submit):
        with pytest.raises(RefusedError) as refusal:
            call(bench.job(**fields))
        assert refusal.value.setting == setting
        assert "hidden" not in str(refusal.value)
    assert bench.worker.poll() == {}


def test_an_image_and_resources_are_passed_over(bench):
    assert bench.worker.check(bench.job(image="image", resources=Resources(cpu=64, memory=2**40))) == []


def test_every_byte_of_both_streams_arrives_in_order(bench):
    _, log = bench.run(command=python("import os\nfor n in range(4000): os.write(1 + n % 2, bytes(range(256)))"))
    assert log == bytes(range(256)) * 4000


@pytest.mark.parametrize(
    "command",
    [
        ("perl", "-e", 'print "ready\\n"; sleep 600'),
        ("awk", 'BEGIN { print "ready"; while (1) {} }'),
        python("import time; print('ready', end=''); time.sleep(600)"),
    ],
    ids=["perl", "awk", "python"],
)
def test_output_is_not_held_back(bench, command):
    if not shutil.which(command[0]):
        pytest.skip(f"no {command[0]}")
    assert bench.log(bench.start(command=command)).strip() == b"ready"


def test_nothing_waits_for_a_person(bench):
    status, log = bench.run('cat; (: </dev/tty) 2>/dev/null || echo "$TERM $PAGER $GIT_PAGER"')
    assert (status.state, log) == (JobState.SUCCEEDED, b"vt100 cat cat\n")


@linux_only
def test_signals_are_at_their_defaults_whatever_the_managers_are(bench):
    job = bench.job(command=("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"))
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGHUP, signal.SIGQUIT)}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR1})
    try:
        bench.worker.submit(job)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    bench.wait(job)
    # The C library keeps two signals to itself, and leaves them ignored in whatever `make` starts.
    settable = sum(1 << (number - 1) for number in signal.valid_signals())
    assert [int(bits, 16) & settable for bits in bench.log(job).split()[1::2]] == [0, 0]


@linux_only
def test_the_program_has_three_descriptors(bench):
    assert bench.run("ls -1 /proc/$$/fd; true")[1].split() == [b"0", b"1", b"2"]


def test_the_managers_variables_are_inherited_less_its_credentials(bench, monkeypatch):
    credentials = {"TUNERY_TOKEN", "TUNERY_DB", "TUNERY_ADDRESS", "PGPASSWORD"}
    for name in (*credentials, "KEPT", "REPLACED"):
        monkeypatch.setenv(name, f"secret {name}" if name in credentials else "manager's")
    assert not credentials & variables(bench).keys()
    seen = variables(bench, env={"REPLACED": "job's", "odd.name": "1"}, private_env={"TUNERY_TOKEN": "trial's"})
    expected = {"KEPT": "manager's", "REPLACED": "job's", "odd.name": "1", "TUNERY_TOKEN": "***"}
    assert {name: seen[name] for name in expected} == expected


def test_a_secrets_source_is_not_inherited(make_bench, monkeypatch):
    monkeypatch.setenv("SOURCE", "value")
    monkeypatch.setenv("KEY", "another value")
    bench = make_bench(secrets={"KEY": {"env": "SOURCE"}})
    assert not {"KEY", "SOURCE"} & variables(bench).keys()
    seen = variables(bench, secrets=("KEY",))
    assert (seen["KEY"], seen.get("SOURCE")) == ("***", None)


def test_the_raw_log_holds_no_secret(make_bench, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    script = "printf 'a %.3s' $KEY; sleep 0.2; echo ${KEY#???} $KEY; printf hunt"
    assert make_bench(secrets=["KEY"]).run(script, secrets=("KEY",))[1] == b"a *** ***\nhunt"


@pytest.mark.parametrize("size", range(1, 12))
def test_secrets_are_masked_wherever_reads_split_them(size):
    mask, text = StreamMasker([b"abab", b"ababXY\nZ\n", b"1"]), b"aabab ababXY\nZ ababX loss=1\n"
    pieces = [mask.apply(text[at : at + size]) for at in range(0, len(text), size)]
    assert b"".join(pieces) == b"a*** *** ***X loss=1\n"


@pytest.mark.parametrize("name", ["python", "python3"])
class TestPython:
    def test_is_the_one_on_the_users_path(self, bench, tmp_path, monkeypatch, name):
        (tmp_path / name).write_text("#!/bin/sh\necho mine\n")
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        assert bench.run(command=(name,))[1] == bench.run(name)[1] == b"mine\n"

    def test_falls_back_on_the_managers_own(self, bench, tmp_path, monkeypatch, name):
        monkeypatch.setenv("PATH", str(tmp_path))
        code = "import sys; print(sys.prefix)"
        for command in ((name, "-c", code), ("/bin/sh", "-c", f"{name} -c '{code}'")):
            assert bench.run(command=command)[1] == f"{sys.prefix}\n".encode()

    def test_falls_back_outside_a_virtual_environment_too(self, bench, tmp_path, monkeypatch, name):
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(sys, "executable", os.path.realpath(sys.executable))
        monkeypatch.setattr(sys, "prefix", sys.base_prefix)
        _, log = bench.run(command=(name, "-c", "import os, sys; print(os.path.realpath(sys.executable))"))
        assert log == f"{sys.executable}\n".encode()
