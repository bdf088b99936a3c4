"""Each trial runs pinned code in a folder of its own: on `local`, on a real sshd, and on an agent."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import tunery
from tests import rig
from tests.rig import managed, until, write_files
from tests.workers.ssh.sshd import Sshd
from tunery_cli.main import tunery as commands

LARGE = 300 << 20
everywhere = pytest.mark.parametrize("worker", ["local", "ssh", "agent"], indirect=True)
here_and_by_ssh = pytest.mark.parametrize("worker", ["local", "ssh"], indirect=True)
where_data_is_seen = pytest.mark.parametrize("worker", ["local", "ssh with shared storage"], indirect=True)


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def worker(request, tmp_path_factory, monkeypatch):
    """The settings of the one worker, which is called `local` whatever its kind."""
    kind = getattr(request, "param", "local")
    if not kind.startswith("ssh"):
        yield {"kind": kind, "poll_interval": 0.02}
        return
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with Sshd(tmp_path_factory.mktemp("sshd")) as sshd:
        yield {"kind": "ssh", **sshd.settings(shared_storage="shared" in kind)}


@pytest.fixture
def client(worker, start_manager, connect, spawn):
    manager = start_manager({"workers": {"local": worker}})
    if worker["kind"] == "agent":
        spawn(rig.TUNERY, "agent", "--address", manager.address, "--worker", "local", "--slots", 2)
    return connect(manager)


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {})


@pytest.fixture
def apply(client, project):
    """Writes the study's file in the project, and applies it."""

    def apply(command, trials=1, parallel=1, run=None, **sections):
        study = managed(command, trials, {"parallel": parallel}, run, **sections)
        return client.apply_study(rig.write_study(project, study))

    return apply


@pytest.fixture
def cli(client):
    def run(command, *arguments):
        result = CliRunner().invoke(commands, [command, "--address", client.address, *map(str, arguments)])
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def meeting(folder):
    """A script in which two trials wait for each other."""
    return f"touch {folder}/at-$TUNERY_TRIAL; until [ -e {folder}/at-1 ] && [ -e {folder}/at-2 ]; do sleep 0.05; done"


def waiting(folder, trial):
    """A script in which that trial waits for `rig.open_gate`."""
    return f"[ $TUNERY_TRIAL != {trial} ] || {{ {rig.gated(folder)}; }} >/dev/null"


def losses(study):
    return [trial.metrics.get("loss", trial.message) for trial in study.wait().list_trials()]


def outputs_of(trial):
    return [each.path for each in trial.list_outputs() if each.kind == "file"]


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)


@everywhere
def test_parallel_trials_each_read_their_own_checkpoint_and_the_best_is_fetched(apply, project, tmp_path, cli):
    write_files(project, {"checkpoint.pt": "9", ".gitignore": "model.json\n", "model.json": "9"})
    script = f"echo $TUNERY_TRIAL | tee model.json > checkpoint.pt; {meeting(tmp_path)}; echo loss=$(cat checkpoint.pt)"
    assert losses(apply(script, 2, 2).study) == [1, 2]
    cli("fetch", "s", "best", tmp_path / "best")
    assert {path.name: path.read_text() for path in (tmp_path / "best").iterdir()} == dict.fromkeys(
        ("checkpoint.pt", "model.json"), "1\n"
    )
    assert (project / "checkpoint.pt").read_text() == (project / "model.json").read_text() == "9"


@everywhere
def test_a_relative_metrics_path_finds_the_trials_own_file_and_not_an_old_one(apply, project, tmp_path):
    write_files(project, {"logs/version_0/metrics.csv": "step,loss\n7,0.093\n"})
    script = "mkdir logs/version_1; printf 'step,loss\\n1,%s\\n' $TUNERY_TRIAL > logs/version_1/metrics.csv; "
    metrics = {"source": "file", "path": "logs/*/metrics.csv"}
    study = apply(script + meeting(tmp_path), 2, 2, metrics=metrics).study.wait()
    assert [[point.value for point in trial.metric_log()] for trial in study.list_trials()] == [[1], [2]]


@here_and_by_ssh
def test_a_metrics_path_that_parallel_trials_would_share_is_refused(apply, project):
    script = "mkdir -p logs; echo loss=$TUNERY_TRIAL > logs/metrics.log"
    absolute = {"source": "file", "path": f"{project}/logs/metrics.log"}
    relative = {"source": "file", "path": "logs/metrics.log"}
    for metrics, run in (absolute, {}), (absolute, {"in_place": True}), (relative, {"shared": "logs"}):
        with pytest.raises(tunery.InvalidArgumentError, match=r"metrics\.path.*would read each other's metrics"):
            apply(script, 2, 2, run, metrics=metrics)
    study = apply(script, 2, metrics=absolute).study
    assert losses(study) == [1, 2]
    with pytest.raises(tunery.InvalidArgumentError, match="would read each other's metrics"):
        study.update(budget={"parallel": 2})


@everywhere
def test_an_edit_counts_only_once_it_is_applied_and_is_then_a_revision(apply, project, tmp_path, caplog):
    write_files(project, {"train.sh": "echo loss=5"})
    command = f"{waiting(tmp_path, 1)}; . ./train.sh; [ ! -e added.py ]"
    study = apply(command, 2).study
    until(lambda: rig.starts(tmp_path))
    write_files(project, {"train.sh": "echo loss=1", "added.py": ""})
    study.update(budget={"max_trials": 3})
    rig.open_gate(tmp_path)
    assert losses(study) == [5, 5, 5]
    assert (study.best_trial().number, "mixes revisions" in caplog.text) == (1, False)

    (project / "added.py").unlink()
    applied = apply(command, 4)
    assert "run.directory: its content changed" in applied.changes
    assert "the code has changed: train.sh" in applied.warnings
    assert "trials now run or report differently, so earlier results may no longer compare" in applied.warnings
    assert losses(study) == [5, 5, 5, 1]
    caplog.clear()
    best, first = study.best_trial(), study.get_trial(1)
    assert (best.number, best.revision, best.code.digest == first.code.digest) == (4, 3, False)
    assert "mixes revisions whose code or command differs" in caplog.text
    for trial, text in (first, "echo loss=5"), (best, "echo loss=1"):
        trial.fetch(tmp_path / text, code=True)
        assert (tmp_path / text / "train.sh").read_text() == text


@here_and_by_ssh
def test_a_budget_a_log_and_fetched_outputs_are_no_change_of_code(apply, project, caplog):
    write_files(project, {"train.sh": "echo loss=1 | tee model.json"})
    study = apply(["sh", "train.sh"]).study.wait()
    assert apply(["sh", "train.sh"]).changes == []
    study.best_trial().fetch(project / "model")
    study.best_trial().fetch(project / "source", code=True)
    write_files(project, {"run.log": "...", "NOTES.md": "so far"})
    assert apply(["sh", "train.sh"], 2).warnings == []
    assert len({trial.code for trial in study.wait().list_trials()}) == 1
    assert (study.best_trial().number, caplog.text) == (1, "")


@here_and_by_ssh
def test_a_script_that_is_mended_runs_again(apply, client, project):
    write_files(project, {"train.sh": "exit 3"})
    assert losses(apply(["sh", "train.sh"]).study) == ["exit code 3"]
    write_files(project, {"train.sh": "echo loss=1"})
    assert losses(client.create_study(project / "study.json")) == [1]


@here_and_by_ssh
def test_the_winner_runs_again_with_its_own_code_config_and_interpreter(apply, project, cli, tmp_path):
    config = '# The rate.\nx: 0.5  # tuned\nshift: 1\nout: "{{ trial.output_dir }}"\n'
    program = "import sys, yaml; c = yaml.safe_load(open(sys.argv[1])); print('loss=%r' % (c['x'] + c['shift']))"
    write_files(project, {"train.py": program, "train.yaml": config})
    run = {"config": "train.yaml", "env": {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}}
    command = ["python", "train.py", "{{ trial.config }}"]
    best = apply(command, run=run).study.wait().best_trial()
    write_files(project, {"train.py": program.replace("+", "-"), "train.yaml": config.replace("1", "100")})
    apply(command, run={"config": "train.yaml"})

    again = subprocess.run(["sh"], input=cli("best", "s", "--format", "command"), capture_output=True, text=True)
    assert again.stdout == f"loss={best.metrics['loss']!r}\n" == f"loss={best['x'] + 1!r}\n", again.stderr
    assert cli("best", "s", "--format", "config") == config.replace("0.5", repr(best["x"]))
    assert sorted(os.listdir(project)) == ["study.json", "train.py", "train.yaml"]


def test_the_winner_runs_again_where_the_manager_lent_its_python(apply, project, tmp_path, monkeypatch):
    (tools := tmp_path / "bin").mkdir()
    for name in ("sh", "cp", "ln", "mkdir", "mktemp", "rm"):
        (tools / name).symlink_to(f"/bin/{name}")
    monkeypatch.setenv("PATH", str(tools))
    write_files(project, {"train.py": "import tunery; print('loss=1')", "train.sh": "python train.py"})
    for trials, command in enumerate((["python", "train.py"], ["sh", "train.sh"]), 1):
        script = apply(command, trials).study.wait().get_trial(trials).command()
        assert subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout == "loss=1\n"


def test_with_no_config_file_the_winners_config_is_its_parameters(apply, cli):
    parameters = {"a.b": {"type": "discrete", "values": [1e-5]}, "on": {"type": "categorical", "values": ["no"]}}
    apply("echo loss=1", parameters=parameters).study.wait()
    assert cli("best", "s", "--format", "config") == 'a.b: 1.0e-05\n"on": "no"\n'


@here_and_by_ssh
def test_a_large_model_that_is_fetched_into_the_folder_fails_no_trial(apply, project, tmp_path):
    command = f"{waiting(tmp_path, 2)}; touch weights; echo loss=1"
    study = apply(command, 3).study
    until(lambda: rig.starts(tmp_path))
    study.best_trial().fetch(project / "model")
    sparse(project / "model/weights", LARGE)
    rig.open_gate(tmp_path)
    assert losses(study) == [1, 1, 1]
    assert losses(apply(command, 4).study) == [1, 1, 1, 1]


@here_and_by_ssh
def test_a_change_at_the_end_of_a_large_pinned_file_is_a_change_of_code(apply, project):
    for ending in "12":
        write_files(project, {"table.csv": "1" * 3_000_000 + ending})
        warnings = apply("echo loss=1").warnings
    assert "the code has changed: table.csv" in warnings


@everywhere
def test_a_retry_and_a_child_find_what_was_written_and_keep_outputs_removes_it(apply, client):
    script = "echo x >> state; [ $(wc -l < state) != 1 ] && echo loss=$(wc -l < state)"
    algorithm = {"name": "pbt", "settings": {"population": 2}}
    study = apply(script, 3, run={"retries": 1}, algorithm=algorithm).study
    assert losses(study) == [2, 2, 3]
    assert outputs_of(study.get_trial(3)) == ["state"]
    study.update(algorithm="random", run={"keep_outputs": 1})
    with pytest.raises(tunery.FailedPreconditionError, match="`keep_outputs: 1` has removed them"):
        study.get_trial(3).list_outputs()


@everywhere
def test_the_files_of_a_running_and_of_a_stopped_trial_can_be_fetched(apply, project, tmp_path):
    write_files(project, {"train.py": "", "logs/old": ""})
    study = apply(f"echo 1 | tee $TUNERY_OUTPUT_DIR/a > logs/new; {rig.gated(tmp_path)}").study
    until(lambda: rig.starts(tmp_path))
    (trial := study.get_trial(1)).fetch(tmp_path / "early")
    assert (outputs_of(trial), (tmp_path / "early/logs/new").read_text()) == (["a", "logs/new"], "1\n")
    trial.stop()
    assert outputs_of(trial.wait()) == ["a", "logs/new"]


@where_data_is_seen
def test_data_is_reached_and_not_copied_whether_ignored_or_not(apply, project, home):
    write_files(project, {f"{top}/{number}": "1" for top in ("images", "ignored") for number in range(600)})
    write_files(project, {".gitignore": "ignored/\n", "../tables/t": "1"})
    (project / "elsewhere").symlink_to(project.parent / "tables")
    sparse(project / "corpus.bin", 50 << 30)
    paths = ["corpus.bin", "images/599", "ignored/599", "elsewhere/t"]
    checks = " && ".join(f"[ {path} -ef {project}/{path} ]" for path in paths)
    study = apply(f"{checks} && echo loss=$TUNERY_TRIAL", 2).study
    assert [(trial.state, trial.message) for trial in study.wait().list_trials()] == [("succeeded", "")] * 2
    assert (
        "read these where they are: corpus.bin, elsewhere, ignored, images"
        in study.last_status.spec.run.snapshot.summary
    )
    assert sum(path.stat().st_size for path in home.glob("directories/**/*") if path.is_file()) < 10_000


@where_data_is_seen
@pytest.mark.parametrize(
    ("change", "state", "said"),
    [
        ("echo x >> corpus.bin", "failed", "corpus.bin, which all trials share, was rewritten"),
        ("echo x > images/7", "failed", "images/7, which all trials share, was rewritten"),
        ("echo x > images/cache", "succeeded", "images/cache changed while it ran"),
        ("echo x > images/new; mv images/new images/model.pt", "failed", "images/model.pt, which all trials share"),
        ("echo x > ../tables/7", "failed", "../tables/7, which all trials share, was rewritten"),
        ("rm images/7", "succeeded", "images changed while it ran"),
    ],
)
def test_a_change_to_shared_data_does_not_pass_in_silence(apply, project, change, state, said):
    write_files(project, {f"{top}/{number}": "1" for number in range(600) for top in ("images", "../tables")})
    for path in project.parent.glob("**/*"):
        os.utime(path, (1e9, 1e9))
    sparse(project / "corpus.bin", 2 << 30)
    os.utime(project / "corpus.bin", (1e9, 1e9))
    (trial,) = apply(f"sleep 0.05; {change}; echo loss=1").study.wait().list_trials()
    assert (trial.state, trial.message[: len(said)]) == (state, said)
    assert "`run.shared`" in trial.message


def test_a_change_to_data_that_the_trial_never_touched_is_not_held_against_it(apply, project, home):
    if os.statvfs(home).f_flag & os.ST_NOATIME:
        pytest.skip("this file system keeps no access times")
    sparse(project / "download.iso", 2 << 30)
    (trial,) = apply(f"sleep 0.05; echo x >> {project}/download.iso; echo loss=1").study.wait().list_trials()
    assert (trial.state, trial.message) == ("succeeded", "")


def test_a_large_checkpoint_that_was_there_before_is_still_the_trials_own(apply, project):
    sparse(project / "checkpoints/last.ckpt", 40 << 20)
    trial = apply("echo loss=1 | tee checkpoints/last.ckpt").study.wait().best_trial()
    assert (outputs_of(trial), (project / "checkpoints/last.ckpt").stat().st_size) == (
        ["checkpoints/last.ckpt"],
        40 << 20,
    )


@everywhere
def test_trials_that_each_make_a_large_folder_are_told_to_share_it(apply):
    script = "mkdir -p data; [ -e data/f ] || { head -c 11000000 /dev/zero > data/f; made=1; }; echo loss=${made:-0}"
    trials = apply(script, 3).study.wait().list_trials()
    assert ["trials each make their own large folder data" in trial.message for trial in trials] == [False, True, False]
    study = apply(script, 5, run={"shared": "data"}).study
    assert losses(study)[3:] == [1, 0]
    assert outputs_of(study.get_trial(4)) == []


def test_a_study_file_in_a_home_folder_runs_and_says_what_was_pinned(apply, project, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(project))
    program = "import mine.net; print('loss=' + open('Documents/n').read())"
    texts = {
        "train.py": program,
        "mine/net.py": "",
        "Documents/n": "1",
        "other/a.py": "",
        ".ssh/id": "key",
        ".netrc": "x",
    }
    write_files(project, texts)
    applied = apply([sys.executable, "train.py"])
    (warning,) = applied.warnings
    assert "is a home folder, so only part of it is pinned: train.py, mine, in all 2 files" in warning
    pinned = applied.study.wait().best_trial().list_outputs(code=True)
    assert [each.path for each in pinned] == ["mine", "mine/net.py", "train.py"]


def test_credentials_and_the_managers_files_are_never_stored_with_the_code(apply, project):
    secrets = [".env", "secrets.yaml", "keys/id_rsa", "kaggle.json", "hf_token.txt"]
    write_files(project, dict.fromkeys([*secrets, "tokenizer.json", "token_utils.py"], "1"))
    trial = apply(f"cat {' '.join(secrets)} >/dev/null && echo loss=1").study.wait().best_trial()
    assert [each.path for each in trial.list_outputs(code=True)] == ["keys", "token_utils.py", "tokenizer.json"]
    assert trial.list_outputs() == []


def test_a_study_with_no_directory_has_the_managers_folder(client, project, monkeypatch):
    monkeypatch.chdir(write_files(project, {"train.sh": "echo loss=1 | tee model"}))
    trial = client.create_study(managed(["sh", "train.sh"])).wait().best_trial()
    assert (outputs_of(trial), os.listdir(project)) == (["model"], ["train.sh"])


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_projects_own_code_is_pinned_also_by_its_full_path_and_on_pythonpath(apply, project, tmp_path, is_wrapped):
    program = f"import os; os.system({waiting(tmp_path, 1)!r}); import mine; print('loss=%d' % (mine.a + 10))"
    write_files(project, {"bin/train.py": program, "src/mine/__init__.py": "a = 1", "run.sh": "python3 bin/train.py"})
    command = ["sh", "run.sh"] if is_wrapped else [sys.executable, f"{project}/bin/train.py"]
    study = apply(command, 2, run={"env": {"PYTHONPATH": f"{project}/src"}}).study
    until(lambda: rig.starts(tmp_path))
    write_files(project, {"bin/train.py": program.replace("10", "20"), "src/mine/__init__.py": "a = 2"})
    rig.open_gate(tmp_path)
    assert losses(study) == [11, 11]
    assert subprocess.run(["sh", "-c", study.best_trial().command()], capture_output=True).stdout == b"loss=11\n"


@here_and_by_ssh
def test_in_place_trials_share_one_folder_and_have_no_code(apply, worker, project):
    script = "echo x >> count; echo loss=$(wc -l < count)"
    study = apply(script, 2, run={"in_place": True}).study
    assert (losses(study), study.best_trial().code) == ([1, 2], None)
    assert (project / "count").exists() == (worker["kind"] == "local")
    with pytest.raises(tunery.FailedPreconditionError, match="has no pinned code: it ran in place"):
        study.best_trial().list_outputs(code=True)


@everywhere
def test_a_trial_records_its_commit_and_its_run_the_host_and_packages(apply, project, cli, home):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.run(["git", *identity, *arguments], cwd=project, capture_output=True, check=True).stdout

    write_files(project, {"train.py": "print('loss=1')", ".gitignore": "study.json\n"})
    git("init"), git("add", "."), git("commit", "-m", "first")
    apply([sys.executable, "train.py"], 2).study.wait()
    write_files(project, {"train.py": "print('loss=2')"})
    study = apply([sys.executable, "train.py"], 3).study.wait()
    commit = git("rev-parse", "HEAD").decode().strip()
    codes = [row["code"] for row in json.loads(cli("trials", "s", "--format", "json"))]
    assert [(code["commit"], code["dirty"]) for code in codes] == [(commit, False), (commit, False), (commit, True)]
    assert codes[0]["digest"] == codes[1]["digest"] == study.best_trial().code.digest != codes[2]["digest"]
    had = study.best_trial().environment()
    assert (had.host, had.image, had.python_version) == (os.uname().nodename, "", sys.version.split()[0])
    assert (os.path.samefile(had.interpreter, sys.executable), had.packages["pytest"]) == (True, pytest.__version__)
    assert f"\npytest=={pytest.__version__}\n" in cli("best", "s", "--format", "requirements")
    assert study.best_trial().logs() == "loss=1\n"
    with closing(sqlite3.connect(home / "tunery.db")) as stored:
        assert stored.execute("SELECT count(*) FROM environments").fetchone() == (1,)


def test_the_environment_is_the_one_that_setup_chose(apply, project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "only_here-1.2.dist-info").mkdir()
    run = {"setup": f". {tmp_path}/env/bin/activate"}
    had = apply("python -c 'print(\"loss=1\")'", run=run).study.wait().best_trial().environment()
    assert (had.interpreter, had.packages) == (f"{tmp_path}/env/bin/python", {"only_here": "1.2"})


@here_and_by_ssh
def test_keep_outputs_keeps_the_whole_pareto_set(apply):
    script = "touch model; echo a=$TUNERY_TRIAL b=$((TUNERY_TRIAL < 4 ? -TUNERY_TRIAL : 0))"
    objectives = [{"metric": name, "goal": "minimize"} for name in "ab"]
    study = apply(script, 4, run={"keep_outputs": 1}, objective=objectives).study.wait()
    assert [bool(trial.outputs) for trial in study.list_trials()] == [True, True, True, False]
    assert [outputs_of(trial) for trial in study.best_trials()] == [["model"]] * 3


@here_and_by_ssh
def test_keep_outputs_keeps_the_checkpoint_of_a_trial_that_stop_cut_short(apply, tmp_path):
    script = f"echo x >> checkpoint; {waiting(tmp_path, 2)}; echo loss=$(wc -l < checkpoint)"
    study = apply(script, 2, run={"keep_outputs": 1}).study
    until(lambda: rig.starts(tmp_path))
    study.stop()
    study.wait()
    rig.open_gate(tmp_path)
    study.resume(rerun=True)
    assert losses(study) == [1, 2]
    assert [bool(trial.outputs) for trial in study.list_trials()] == [True, False]


@where_data_is_seen
def test_what_trials_write_beside_the_studys_folder_is_their_own(apply, project, tmp_path):
    script = f"echo $TUNERY_TRIAL > ../models/model.pt; {meeting(tmp_path)}; echo loss=$(cat ../models/model.pt)"
    write_files(project, {"train.sh": script, "../models/model.pt": "mine"})
    study = apply(["sh", "train.sh"], 2, 2).study
    assert (losses(study), (project / "../models/model.pt").read_text()) == ([1, 2], "mine")
    assert [path.rpartition("/models/")[2] for path in outputs_of(study.best_trial())] == ["model.pt"]


def test_code_that_names_its_folder_by_the_full_path_gets_a_warning(apply, project):
    write_files(project, {"train.py": f"save('{project}/model.pt')"})
    (warning,) = apply("echo loss=1").warnings
    assert warning.startswith("the study's folder is named by its full path in train.py")


@everywhere
def test_a_mended_file_replaces_the_failed_runs_copy_but_its_checkpoint_stays(apply, project):
    script = "echo x >> checkpoint.pt; k=$(cat k); echo $k > k; [ $k != 0 ] && echo loss=$(wc -l < checkpoint.pt)"
    write_files(project, {"k": "0", "checkpoint.pt": ""})
    assert losses(apply(script).study) == ["exit code 1"]
    write_files(project, {"k": "1", "checkpoint.pt": "by\nhand\n"})
    assert losses(apply(script).study) == [2]


@everywhere
@pytest.mark.parametrize("ignored", ["", "*.csv"])
def test_rows_from_a_run_by_hand_are_not_the_trials(apply, project, ignored):
    write_files(project, {"log.csv": "step,loss\n1,0.01\n", ".gitignore": ignored})
    script = "[ -e log.csv ] || echo step,loss > log.csv; echo 2,0.5 >> log.csv"
    trial = apply(script, metrics={"source": "file", "path": "log.csv"}).study.wait().best_trial()
    assert [point.value for point in trial.metric_log()] == [0.5]


@pytest.mark.parametrize("worker", ["ssh"], indirect=True)
def test_credentials_do_not_travel_in_a_snapshot_unless_asked_for(apply, project):
    write_files(project, {".env": "KEY=1", "credentials.json": "", "ca.pem": "", ".tuneryignore": "!ca.pem"})
    applied = apply("echo loss=1")
    assert applied.warnings[0].startswith("these look like credentials, and stay behind: .env, credentials.json;")
    pinned = applied.study.wait().best_trial().list_outputs(code=True)
    assert [each.path for each in pinned] == [".tuneryignore", "ca.pem", "study.json"]
