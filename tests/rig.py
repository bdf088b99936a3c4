"""Real managers, databases and commands for the tests."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import psutil
import pytest

from tests import forks
from tunery.v1.manager_pb2_grpc import ManagerServiceStub

ROOT = Path(__file__).resolve().parent.parent
TUNERY = forks.TUNERY
PATIENCE = 60

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
"""For a test in which the kind of database plays no part."""


def missing(reason):
    """For a test whose outside part is not here."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def until(condition):
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + PATIENCE, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(pause := min(pause * 1.3, 0.3))
    return value


def spec(**sections):
    return {
        "name": "s",
        "objective": {"metric": "loss", "goal": "minimize"},
        "parameters": {"x": {"type": "float", "min": 0, "max": 1}},
        "algorithm": "random",
        **sections,
    }


def managed(command, trials=1, budget=None, run=None, **sections):
    return spec(budget={"max_trials": trials, **(budget or {})}, run={"command": command, **(run or {})}, **sections)


def finish(study, *values):
    trials = []
    for value in values:
        trials.append(trial := study.suggest(lease=None))
        trial.fail("no") if value is None else trial.complete(value)
    return trials


def gated(folder):
    """A script that notes its start in `folder`, and ends once `open_gate` is called."""
    return (
        f'echo $TUNERY_TRIAL >> "{folder}/starts"; echo $$ > "{folder}/pid-$TUNERY_TRIAL"; echo loss=2; '
        f'until [ -e "{folder}/gate" ]; do sleep 0.05; done; echo loss=1'
    )


def open_gate(folder):
    (folder / "gate").touch()


def starts(folder):
    path = folder / "starts"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def pid_of(folder, trial):
    path = folder / f"pid-{trial}"
    return int(until(lambda: path.exists() and path.read_text()))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_study(folder, study, name="study.json"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(study, indent=1))
    return str(folder / name)


def write_quick_digits(folder, run_lines):
    """The digits example, cut to four trials, with these lines added to its `run`. Returns the study file."""
    file = shutil.copytree(ROOT / "examples/digits", folder / "digits") / "study.yaml"
    text = re.sub(r"max_trials: \d+", "max_trials: 4", file.read_text())
    # Each trial costs seconds. Two are quick and good, one is slow and hopeless, and the algorithm chooses the last.
    good = {"layers": 1, "width": 128, "batch": 64, "optimizer": "adam"}
    hopeless = {"lr": 1e-5, "layers": 3, "width": 256, "batch": 16, "optimizer": "sgd", "momentum": 0}
    initial = json.dumps([good | {"lr": 0.003}, good | {"lr": 0.01}, hopeless])
    file.write_text(f"{text}{run_lines}initial: {initial}\n")
    return file


def write_files(folder, texts):
    """Returns the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def _run(command, input=None, **options):
    streams = {
        "stdin": None if input is None else subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    with forks.popen(command, text=True, **streams | options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=150)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def cli(*arguments, code=0, **options):
    done = _run([TUNERY, *map(str, arguments)], **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout, parse_constant=pytest.fail)


def python(script, *arguments, **options):
    done = _run([sys.executable, "-c", script, *map(str, arguments)], **options)
    assert done.returncode == 0, done.stderr
    return done


class Served:
    """A `tunery serve` process."""

    def __init__(self, spawn, *options, **popen):
        self._start = lambda listen: spawn(TUNERY, "serve", "--listen", listen, *options, **popen)
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        self.process = self._start(self.address)
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), line + self.process.stdout.read()
        self.address = line.split()[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Raw:
    """Calls through the generated stub alone."""

    def __init__(self, channel, token):
        self._stub = ManagerServiceStub(channel)
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def __getattr__(self, method):
        from tunery.v1 import manager_pb2

        def call(**fields):
            return getattr(self._stub, method)(
                getattr(manager_pb2, f"{method}Request")(**fields), metadata=self._metadata
            )

        return call


@contextmanager
def refused(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()
