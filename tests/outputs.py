"""An output folder with all that a program may leave in one, and what a fetch must make of it."""

import os
from pathlib import Path

import pytest

import tunery

AWKWARD = "-a 'b' \"$c\" \\n [d]\né"
# $1 is a file outside, on the same file system.
SCRIPT = """cd "$TUNERY_OUTPUT_DIR"
mkdir -p checkpoint-1 checkpoint-2/deep empty .tunery-parent
head -c 3000000 /dev/urandom > checkpoint-2/model.bin
echo one > checkpoint-1/model.bin; echo state > checkpoint-2/deep/state; : > nothing; echo 7 > .tunery-parent/done
printf '#!/bin/sh' > run.sh; chmod +x run.sh
echo odd > "$(printf '%s\\n%s' '-a '"'b'"' "$c" \\n [d]' é)"
echo twice > first; ln first second
ln -s checkpoint-2 best; ln -s best/model.bin last.bin; ln -s "$TUNERY_OUTPUT_DIR/first" checkpoint-1/absolute
ln -s "$1" stolen; ln -s .. above; ln -s ../../secret checkpoint-1/climbs; ln -s loop loop; ln -s absent dangling
ln -s above/secret chain; mkfifo pipe; ln "$1" hard 2>/dev/null
echo loss=1"""
LEFT_OUT = {"stolen", "above", "checkpoint-1/climbs", "loop", "dangling", "chain", "pipe", "hard"}


def command(secret):
    return ["sh", "-c", SCRIPT, "sh", str(secret)]


def tree(folder):
    """Files by content, links by target, and folders as None."""
    found = (Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else path.read_bytes()
        if path.is_file()
        else None
        for path in found
    }


def check_fetch(trial, source, target, caplog):
    """`source` is the trial's folder as this machine sees it."""
    caplog.clear()
    trial.fetch(target)
    assert tree(target) == {
        **dict.fromkeys(("checkpoint-1", "checkpoint-2", "checkpoint-2/deep", "empty")),
        "checkpoint-1/model.bin": b"one\n",
        "checkpoint-1/absolute": "../first",
        "checkpoint-2/model.bin": (source / "checkpoint-2/model.bin").read_bytes(),
        "checkpoint-2/deep/state": b"state\n",
        "nothing": b"",
        "run.sh": b"#!/bin/sh",
        AWKWARD: b"odd\n",
        "first": b"twice\n",
        "second": b"twice\n",
        "best": "checkpoint-2",
        "last.bin": "checkpoint-2/model.bin",
    }
    assert [os.access(target / name, os.X_OK) for name in ("run.sh", "first")] == [True, False]
    assert (target / "first").stat().st_mtime == int((source / "first").stat().st_mtime)
    assert {each.split()[0] for each in caplog.messages if "is left out" in each} == LEFT_OUT


def make_large(source):
    """A file larger than all the buffers on its way, and sparse."""
    os.truncate(model := source / "checkpoint-2" / "model.bin", 1 << 26)
    return model


def check_shrinking_file(trial, source, target):
    model = make_large(source)
    with pytest.raises(tunery.FailedPreconditionError, match=r"changed while it was being read|shrank|short read"):
        trial.fetch(target, "last.bin", progress=lambda *_: os.truncate(model, 5))
    assert not target.exists()


def check_replaced_folder(trial, source, target):
    source.rename(moved := source.with_name("moved"))
    source.symlink_to(moved.name)
    with pytest.raises(tunery.FailedPreconditionError, match="replaced by a link"):
        trial.fetch(target)
    source.unlink()
    with pytest.raises(tunery.FailedPreconditionError, match="its output folder is not there"):
        trial.fetch(target)
    assert not target.exists()
    assert not source.exists()
