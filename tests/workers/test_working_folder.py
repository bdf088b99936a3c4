"""One suite for both ways to open and close a working folder: the supervisor's Python, and the sh script."""

import os
import shutil
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from tests import rig
from tunery_server.execution.snapshots import data_script
from tunery_server.execution.snapshots.survey import Layout
from tunery_workers.interface import WorkingFolder
from tunery_workers.launch.working_folder import command
from tunery_workers.local.working_folder import DATA_SCRIPT, OwnFolder

AWKWARD = "-a b'c\"$d*\\e"


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".tunery-" not in str(path))
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


class Trial:
    """A snapshot with its study's folder, and the output folder of one trial."""

    def __init__(self, base, way):
        self.way, self.env = way, os.environ
        self.code, self.data, self.outputs = base / "snapshot", base / "home/me/project", base / "outputs/s/1"
        rig.write_files(self.code, {"train.py": "code", "model.json": "old", "lib/a.py": "a", AWKWARD: "odd"})
        rig.write_files(self.data, {".env": "key", "images/1": "one", "corpus": "large", "../tables/t": "beside"})
        layout = Layout(copied=[".env", "gone"], linked=["corpus", "images", "gone too"], folders=["logs"])
        (self.code / DATA_SCRIPT).write_bytes(data_script.write(layout))
        self.outputs.mkdir(parents=True)
        self.settings = {"data": str(self.data), "shared": ()}
        if way == "busybox":
            (tools := base / "bin").mkdir()
            subprocess.run([shutil.which("busybox") or rig.missing("no busybox"), "--install", "-s", tools], check=True)
            self.env = {"PATH": str(tools)}

    @property
    def folder(self):
        outputs = str(self.outputs)
        return WorkingFolder(
            root=f"{outputs}.work", inner="home/me/project", outputs=outputs, mark="m", **self.settings
        )

    def sh(self, *arguments, cwd):
        done = subprocess.run(["sh", *arguments], cwd=cwd, env={**self.env, "OUT": self.outputs}, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    def step(self, mode):
        if self.way != "python":
            return self.sh(*command(mode, self.folder)[1:], cwd=self.code)
        own = OwnFolder(**asdict(self.folder))
        return own.open(str(self.code)) if mode == "open" else own.close()

    def run(self, script, is_killed=False):
        """Returns what the program and the closing printed."""
        if self.way == "around":
            return self.sh(*command("run", self.folder)[1:], "sh", "-ec", script, cwd=self.code)
        assert self.step("open") == ""
        return self.sh("-ec", script, cwd=self.folder.path) + ("" if is_killed else self.step("close"))


@pytest.fixture(params=["python", "sh", "busybox", "around"])
def trial(request, tmp_path):
    return Trial(tmp_path, request.param)


def test_the_program_sees_its_code_its_data_and_its_neighbours(trial):
    seen = trial.run("ls -A | sort; cat train.py lib/a.py .env corpus images/1 ../tables/t; echo")
    names = sorted([AWKWARD, ".env", "corpus", "images", "lib", "logs", "model.json", "train.py"])
    assert sorted(seen.splitlines()[: len(names)]) == names
    assert "\ncodeakeylargeonebeside\n" in seen


def test_a_program_that_writes_nothing_leaves_nothing(trial):
    trial.run("mkdir lib/__pycache__; touch lib/__pycache__/a.pyc")
    assert [path.name for path in trial.outputs.parent.rglob("*")] == ["1"]


def test_what_it_writes_becomes_its_outputs_and_changes_nothing_else(trial):
    before = files(trial.code), files(trial.data.parent)
    trial.run(
        "printf old > model.json; printf 1 > logs/curve; printf 2 > lib/b; printf 3 > .env; cp -p train.py copy.py"
    )
    assert files(trial.outputs) == {
        "model.json": "old",
        "logs/curve": "1",
        "lib/b": "2",
        ".env": "3",
        "copy.py": "code",
    }
    assert (files(trial.code), files(trial.data.parent)) == before
    assert os.listdir(trial.outputs.parent) == ["1"]


def test_any_name_is_kept(trial):
    names = [AWKWARD, "two\nlines", "lib/-rf", "..dots", "ünï"]
    trial.env = {**trial.env, **{f"N{index}": name for index, name in enumerate(names)}}
    trial.run('for name in "$N0" "$N1" "$N2" "$N3" "$N4"; do printf new > "./$name"; done')
    trial.run('for name in "$N0" "$N1" "$N2" "$N3" "$N4"; do printf er >> "./$name"; done')
    assert files(trial.outputs) == dict.fromkeys(names, "newer")


def test_the_next_run_finds_each_file_where_it_was_written(trial):
    places = "model.json lib/b both logs/own ../up $OUT/direct $OUT/both $OUT/logs/other"
    for _ in range(2):
        trial.run(
            f"mkdir -p $OUT/logs; [ ! -e direct ]; [ ! -e logs/other ]; for f in {places}; do printf x >> $f; done"
        )
    moved = ["lib/b", "working-folder/both", "logs/own", "above-working-folder/home/me/up"]
    assert files(trial.outputs) == {
        "model.json": "oldxx",
        **dict.fromkeys([*moved, "direct", "both", "logs/other"], "xx"),
    }


@pytest.mark.parametrize("way", ["python", "sh"])
def test_a_run_that_was_killed_loses_nothing(tmp_path, way):
    trial = Trial(tmp_path, way)
    trial.run("printf 1 > checkpoint; printf 1 > model.json", is_killed=True)
    (trial.code / "train.py").write_text("mended")
    assert trial.run("cat checkpoint model.json train.py; echo").startswith("11mended\n")
    assert files(trial.outputs) == {"checkpoint": "1", "model.json": "1"}


@pytest.mark.parametrize("way", ["python", "sh"])
def test_an_opening_that_was_cut_off_leaves_no_outputs(tmp_path, way):
    trial = Trial(tmp_path, way)
    trial.run("printf 1 > checkpoint")
    rig.write_files(Path(trial.folder.root), {".working-folder/old": "", "home/me/project/train.py": "half"})
    assert trial.step("close") == ""
    assert files(trial.outputs.parent) == {"1/checkpoint": "1"}


@pytest.mark.parametrize("age", [0, 7, 3600])
def test_a_file_that_a_later_run_only_reads_or_renames_is_kept(trial, age):
    trial.run("printf trained > model.json; printf last > last")
    for name in "model.json", "last":
        os.utime(trial.outputs / name, (time.time() - age,) * 2)
    trial.run('[ "$(cat model.json)" = trained ]; mv last lib/a.py')
    assert files(trial.outputs).items() >= {"model.json": "trained", "lib/a.py": "last"}.items()


def test_an_omitted_file_is_absent_and_a_superseded_one_is_the_codes(trial):
    trial.run("printf own | tee model.json lib/a.py > $OUT/train.py")
    trial.settings |= {"omitted": (".env", AWKWARD), "superseded": ("lib/a.py", "train.py")}
    assert trial.run("ls -A | wc -l | tr -d ' '; cat model.json lib/a.py; echo").startswith("6\nowna\n")
    assert files(trial.outputs) == {"model.json": "own", "train.py": "own"}


def test_a_link_by_the_full_path_still_leads_to_its_file(trial):
    trial.run('printf 1 > logs/epoch-3; mkdir a; ln -s "$PWD/logs/epoch-3" a/last')
    assert (trial.outputs / "a/last").read_text() == "1"


@pytest.mark.parametrize("sees_the_folder", [True, False])
def test_what_is_named_as_shared_is_shared_and_is_no_output(trial, sees_the_folder):
    trial.settings = {
        "data": str(trial.data) * sees_the_folder,
        "shared": ("cache", "lib", "images/cache", "a/b.db", "v1.0/", "../up"),
    }
    script = "for f in cache/f lib/f images/cache/f a/b.db v1.0/f ../up/f; do printf x >> $f; cat $f; done; echo"
    trial.run(script)
    assert trial.run(script).startswith("xx" * 6 + "\n")
    assert files(trial.outputs) == {}
    assert ((trial.data / "cache/f").exists(), (trial.data / "images/1").exists()) == (sees_the_folder, True)
    assert os.listdir(trial.code / "lib") == ["a.py"]


def test_closing_names_the_large_folders_that_it_made(trial):
    said = trial.run("mkdir small large; touch small/f; head -c 11000000 /dev/zero > large/f")
    assert [line for line in said.splitlines() if " made]" in line] == ["[m made] large"]


@pytest.mark.parametrize("way", ["python", "sh"])
def test_closing_names_the_links_that_were_not_followed(tmp_path, way):
    if os.statvfs(tmp_path).f_flag & os.ST_NOATIME:
        pytest.skip("this file system keeps no access times")
    assert Trial(tmp_path, way).run("cat images/1 >/dev/null") == "[m unused] ./corpus\n"


def test_around_a_program_it_saves_when_stopped_and_passes_on_the_exit_code(tmp_path, spawn):
    trial = Trial(tmp_path, "around")
    program = "trap 'printf saved > state; exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    process = spawn(*command("run", trial.folder), "sh", "-c", program, cwd=trial.code)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert (process.wait(), files(trial.outputs)) == (7, {"state": "saved"})


def test_a_replica_that_only_reads_a_checkpoint_does_not_save_it_over_a_newer_one(tmp_path):
    trial = Trial(tmp_path, "around")
    trial.run("printf old > checkpoint")
    trial.run('[ "$(cat checkpoint)" = old ]; printf newer > $OUT/checkpoint')
    assert files(trial.outputs) == {"checkpoint": "newer"}


@pytest.fixture
def mount():
    """Binds one folder to another, as a platform does with a volume."""
    mounted = []

    def bind(source, target):
        target.mkdir()
        if subprocess.run(["mount", "--bind", source, target], capture_output=True).returncode:
            rig.missing("cannot mount a folder: it needs root")
        mounted.append(target)

    yield bind
    for target in mounted:
        subprocess.run(["umount", target], check=True)


@pytest.mark.parametrize("way", ["python", "sh"])
def test_closing_leaves_a_volume_that_was_mounted_in_the_folder(tmp_path, way, mount):
    trial, volume = Trial(tmp_path, way), rig.write_files(tmp_path / "volume", {"data": "1"})
    trial.step("open")
    mount(volume, Path(trial.folder.path, "volume"))
    if way == "python":
        said = trial.step("close")
    else:
        said = subprocess.run(command("close", trial.folder), capture_output=True, text=True).stdout
    assert ("mounted" in said, files(volume), files(trial.outputs)) == (True, {"data": "1"}, {})


def test_in_a_containers_own_folder_a_volume_is_not_touched(tmp_path, mount):
    trial, volume = Trial(tmp_path, "around"), rig.write_files(tmp_path / "volume", {"data": "1"})
    mount(volume, trial.code / "volume")
    before = (volume / "data").stat().st_mtime_ns
    around = command("run", WorkingFolder(root="", inner=".", outputs=str(trial.outputs)))
    assert trial.sh(*around[1:], "cat", "volume/data", cwd=trial.code).endswith("is not kept]\n1")
    assert (volume / "data").stat().st_mtime_ns == before
