"""The script that copies a parent's outputs, run as a job would run it."""

import os
import shutil
import signal

import pytest

from tests.rig import until
from tunery_workers import Job, JobState, parents


@pytest.fixture
def study(tmp_path):
    (parent := tmp_path / "it's a $study [1]" / "1").mkdir(parents=True)
    (parent / "model").write_text("weights\n")
    return parent.parent


@pytest.fixture
def start(study, spawn):
    def start(script="cat model", name="job", trial="2", parent="1", **options):
        job = Job(name=name, command=("sh", "-c", f'cd "$0"; {script}', study / trial), outputs=trial, parent=parent)
        return spawn(*parents.with_copy(job, lambda key: str(study / key)).command, **options)

    return start


@pytest.fixture
def with_cp(tmp_path):
    """Variables under which `cp` runs a script first."""

    def make(script):
        (tmp_path / "cp").write_text(f'#!/bin/sh\ncd "{tmp_path}"; {script}\nexec {shutil.which("cp")} "$@"\n')
        (tmp_path / "cp").chmod(0o755)
        return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return make


def output(process):
    return process.communicate(timeout=30)[0]


def test_the_copy_has_every_name_and_time_and_no_link_to_the_parent(study, start):
    parent, names = study / "1", [".hidden", "..odd", "-a b\n*"]
    for name in names:
        (parent / name).mkdir()
    os.utime(parent / "model", (5, 5))
    (parent / "latest").symlink_to(parent / "model")
    (parent / "dangling").symlink_to("nowhere")
    assert output(start("true")) == ""
    assert (study / "2/model").stat().st_mtime == 5
    assert output(start("echo more >> latest; cat model", trial="3", parent="2")) == "weights\nmore\n"
    assert set(os.listdir(study / "3")) == {*names, "model", "latest", "dangling", ".tunery-parent"}
    assert (parent / "model").read_text() == (study / "2/model").read_text() == "weights\n"


def test_a_retry_keeps_what_it_wrote_and_needs_no_parent(study, start):
    output(start("echo more >> model"))
    shutil.rmtree(study / "1")
    assert output(start(name="retry")) == "weights\nmore\n"


def test_replicas_wait_for_one_copy(start, with_cp, tmp_path):
    env = with_cp("echo >> copies; sleep 0.3")
    assert [output(each) for each in [start(env=env) for _ in range(3)]] == ["weights\n"] * 3
    assert (tmp_path / "copies").read_text() == "\n"


@pytest.mark.parametrize("name", ["retry", "job"])
def test_an_interrupted_copy_is_made_again_also_by_the_same_job(study, start, with_cp, monkeypatch, name):
    monkeypatch.setattr(parents, "SILENCE", 0)
    first = start(env=with_cp('touch "$3/half"; sleep 60'), start_new_session=True)
    until((study / "2/half").exists)
    os.killpg(first.pid, signal.SIGKILL)
    assert output(start("ls; cat model", name)) == "model\nweights\n"


def test_storage_that_keeps_no_modes_will_do(start, with_cp):
    assert output(start(env=with_cp('[ "$1" = -RP ] || exit 1'))) == "weights\n"


def test_a_copy_that_fails_starts_no_program_and_may_work_next_time(start, with_cp):
    failed = start(env=with_cp("echo 'cp: No space left' >&2; exit 1"))
    problem = "cannot copy the outputs of its parent, trial 1: cp: No space left"
    assert (parents.complaint(output(failed).encode()), failed.returncode) == ((JobState.LOST, problem), 1)
    assert output(start()) == "weights\n"
