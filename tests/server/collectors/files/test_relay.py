import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests import rig
from tunery.v1.spec_pb2 import METRICS_SOURCE_EVALUATION, METRICS_SOURCE_FILE, MetricsSpec
from tunery_server.collectors import Cursor, Report, RunReader
from tunery_server.collectors.files import relay
from tunery_server.collectors.files.reader import FileChunk


class Wrapped:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def parts(self, kind):
        return [each for each in relay.split("job", self._log.read_bytes(), final=False)[0] if isinstance(each, kind)]

    def read(self, source, size=1 << 30):
        reader, cursor, data = RunReader(MetricsSpec(source=source), ["acc"]), Cursor(), self._log.read_bytes()
        reports, log = [], b""
        for at in range(0, len(data), size):
            last = reader.read("job", cursor, data[at : at + size], final=at + size >= len(data), is_whole=True)
            reports, log = reports + last.reports, log + last.log
        return reports, log


@pytest.fixture(params=["dash", "bash", "busybox"])
def wrap(request, tmp_path):
    if not (shell := shutil.which(request.param)):
        rig.missing(f"no {request.param}")
    environment = {"PATH": os.environ["PATH"]}
    if request.param == "busybox":
        (tmp_path / "bin").mkdir()
        subprocess.run([shell, "--install", "-s", tmp_path / "bin"], check=True)
        shell, environment = tmp_path / "bin/sh", {"PATH": str(tmp_path / "bin")}

    @contextmanager
    def start(script, **options):
        command = [shell, *relay.wrapper("job", **options)[1:], "sh", "-c", script]
        with (tmp_path / "log").open("ab") as log:
            options = {"stdout": log, "stderr": log, "cwd": tmp_path, "env": environment, "start_new_session": True}
            with subprocess.Popen(command, **options) as process:
                try:
                    yield Wrapped(process, tmp_path / "log")
                    process.wait(rig.PATIENCE)
                except BaseException:
                    os.killpg(process.pid, signal.SIGKILL)
                    raise

    return start


def test_files_are_relayed_as_they_grow_and_are_rewritten(wrap, tmp_path):
    (folder := tmp_path / "o ut$x").mkdir()
    (folder / "old.csv").write_text("acc\n9\n")
    file = folder / "new [1] \u00e9.csv"
    script = "printf 'acc=7 half'; trap 'echo \" a line\"; exit 3' TERM; while :; do sleep 0.05; done"
    with wrap(script, files=relay.FileLocation("file", str(folder), "*.csv")) as run:
        rig.until(lambda: b"half" in b"".join(run.parts(bytes)))
        for text in "acc\n1\n", "acc\n2\n":
            file.write_text(text)
            rig.until(lambda text=text: FileChunk(file.name, 0, text.encode()) in run.parts(FileChunk))
        with file.open("a") as more:
            more.write("3\n")
        run.process.terminate()
    assert run.process.returncode == 3
    for size in 1, 7, 1000:
        assert run.read(METRICS_SOURCE_FILE, size) == ([Report({"acc": n}) for n in (1, 2, 3)], b"acc=7 half a line\n")


def test_a_large_binary_file_arrives_whole_beside_a_noisy_program(wrap, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(1_000_003))
    script = "mkdir -p a/b; cp data a/b/x.tfevents.1; yes [tunery- | head -n 5000"
    with wrap(script, files=relay.FileLocation("events", str(tmp_path))) as run:
        pass
    assert run.process.returncode == 0
    assert b"".join(each.data for each in run.parts(FileChunk) if each.path == "a/b/x.tfevents.1") == data
    assert b"".join(run.parts(bytes)) == b"[tunery-\n" * 5000


def test_an_evaluation_runs_beside_the_training_and_after_it(wrap, tmp_path):
    evaluate = ["sh", "-c", 'cat model && printf "<%s>" "$0"', "it's $(a) *"]
    script = "echo epoch=1 acc=9; until [ -e gate ]; do sleep 0.05; done; echo acc=2 > new; mv new model"
    with wrap(script, evaluate=evaluate, every=0.1, after=True) as run:
        rig.until(lambda: relay.EvaluationLine(b"exit code 1\n") in run.parts(relay.EvaluationLine))
        (tmp_path / "model").write_text("acc=1\n")
        rig.until(lambda: relay.EvaluationLine(b"<it's $(a) *>\n") in run.parts(relay.EvaluationLine))
        (tmp_path / "gate").touch()
    reports, log = run.read(METRICS_SOURCE_EVALUATION, 50)
    assert run.process.returncode == 0
    assert (reports[:2], reports[-1]) == ([Report({"training/acc": 9}, 1), Report({"acc": 1})], Report({"acc": 2}))
    assert b"[evaluation] acc=1\n" in log
    assert b"the evaluation follows]\n" in log


def test_an_evaluation_beside_the_training_ends_with_it(wrap, tmp_path):
    evaluate = ["sh", "-c", "sh -c 'echo $$ > pid-1; exec sleep 100'; echo late"]
    with wrap("until [ -s pid-1 ]; do sleep 0.05; done", evaluate=evaluate, every=0.1):
        pid = rig.pid_of(tmp_path, 1)
        rig.until(lambda: rig.is_gone(pid))


@pytest.mark.parametrize(("script", "code", "stages"), [("exit 127", 127, 1), ("true", 4, 2), ("kill -9 $$", -9, 1)])
def test_it_ends_as_the_program_that_failed(wrap, script, code, stages):
    with wrap(script, evaluate=["sh", "-c", "exit 4"], after=True) as run:
        pass
    assert (run.process.returncode, len(run.parts(relay.StageLine))) == (code, stages)
