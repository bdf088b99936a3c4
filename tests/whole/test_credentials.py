"""Credentials reach no stored log and no other machine: on `local`, on a real sshd, and on an agent."""

import json
import os
import re
import stat
import subprocess
import sys

import pytest
import sqlalchemy as sa

from tests import rig
from tests.rig import managed, until, write_files
from tests.workers.ssh.sshd import Sshd, write_key
from tunery.errors import InvalidArgumentError

INHERITED = {
    "AWS_SECRET_ACCESS_KEY": "made/up+aws+secret",
    "HF_TOKEN": "hf_made_up_token",
    "DATA_URL": "postgresql://reader:made-up-password@data.invalid/sets",
    "WEAK_PASSWORD": "1234",
    "DB_PASSWORD_PROD": "made-up-2024",
    "SSHPASS": "made-up-2025",
    "DB_PASS": "739184620",
    "OPENAI_KEY": "73918462-2222-4333-8444-555555555555",
    "MAX_TOKENS": "512",
    "TOKENIZERS_PARALLELISM": "false",
}
OWN = {"TUNERY_DB_PASSWORD": "made-up-own", "POSTGRES_PASSWORD": "made-up-own", "PGSSLPASSWORD": "made-up-phrase"}
PRINTS = """\
import json, os, subprocess, sys
json.dump(dict(os.environ), open(sys.argv[1], "w"))
subprocess.run(["sh", "-c", sys.argv[2]], stdout=subprocess.DEVNULL)
subprocess.run("env")
print(os.environ)
print("loss=0.1234 tokens=512")
sys.exit("ConnectionError: cannot reach " + os.environ["DATA_URL"] + " as " + os.environ["NAMED"])
"""


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def sshd(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with Sshd(tmp_path_factory.mktemp("sshd"), "zsh") as sshd:
        yield sshd


@pytest.fixture
def settings_of(request):
    def settings(kind, **more):
        own = request.getfixturevalue("sshd").settings(**more) if kind == "ssh" else {"poll_interval": 0.02, **more}
        return {"workers": {"local": {"kind": kind, **own}}}

    return settings


@pytest.mark.parametrize("kind", ["local", "ssh", "agent"])
def test_a_trial_keeps_inherited_credentials_and_an_adopting_manager_stores_none(
    kind, settings_of, start_manager, connect, spawn, request, monkeypatch, tmp_path
):
    config, variables = settings_of(kind, secrets=["NAMED"]), INHERITED | OWN | {"TUNERY_TLS_KEY": "/absent.key"}
    with monkeypatch.context() as first:
        first.setenv("NAMED", "made-up-named")
        for name, value in variables.items() if kind == "local" else ():
            first.setenv(name, value)
        manager = start_manager(config, port=(port := rig.free_port()))
        if kind == "ssh":
            profile = request.getfixturevalue("sshd").home / ".zshenv"
            profile.write_text("".join(f"export {name}={value}\n" for name, value in variables.items()))
        elif kind == "agent":
            token = connect(manager).create_token("lab", role="agent", workers=["local"])
            environ = os.environ | variables | {"TUNERY_TOKEN": token, "COPY": token, "NAMED": ""}
            spawn(rig.TUNERY, "agent", "--address", manager.address, "--worker", "local", env=environ)
        command = [sys.executable, "-c", PRINTS, f"{tmp_path}/seen", rig.gated(tmp_path)]
        connect(manager).create_study(managed(command, run={"secrets": ["NAMED"]}))
        until(lambda: rig.starts(tmp_path))
        manager.stop()
    if kind == "ssh":
        profile.unlink()
    rig.open_gate(tmp_path)
    study = connect(start_manager(config, port=port)).get_study("s")
    trial = until(lambda: next((each for each in study.list_trials() if each.state == "failed"), None))

    withheld = [*OWN, "TUNERY_TLS_KEY"] if kind == "local" else OWN
    seen = json.loads((tmp_path / "seen").read_text())
    assert {name: seen.get(name) for name in variables} == variables | dict.fromkeys(withheld)
    assert "COPY" not in seen
    stored = "".join(trial.logs()) + trial.message
    assert [line for line in stored.splitlines() if re.search("made.up|73918462", line)] == []
    assert seen.get("TUNERY_TOKEN", "none on ssh") not in stored
    assert "WEAK_PASSWORD=1234" not in stored
    for harmless in "MAX_TOKENS=512", "TOKENIZERS_PARALLELISM=false", "loss=0.1234 tokens=512":
        assert harmless in stored
    assert "postgresql://reader:***@data.invalid/sets as ***" in trial.message


def test_the_password_in_a_database_url_is_withheld_under_any_name(postgres, home, spawn, tmp_path):
    url = sa.make_url(postgres).set(password="made-up-own").render_as_string(hide_password=False)
    served = rig.Served(spawn, "--db", url, env=os.environ | {"DATABASE_URL": url})
    file = rig.write_study(tmp_path, managed('[ -z "$DATABASE_URL" ] && cat "$TUNERY_HOME/token" && echo loss=1'))
    rig.cli("run", "--address", served.address, file)
    assert rig.cli("logs", "--address", served.address, "s", 1).stdout.split() == ["***", "loss=1"]


def test_a_clients_own_message_is_masked(client, monkeypatch):
    monkeypatch.setenv("DATA_URL", INHERITED["DATA_URL"])
    trial = client.create_study(rig.spec()).suggest()
    trial.fail(ConnectionError(INHERITED["DATA_URL"]))
    assert trial.message == "postgresql://reader:***@data.invalid/sets"


def test_a_credential_in_a_workers_env_is_masked(settings_of, start_manager, connect):
    client = connect(start_manager(settings_of("ssh", env={"HF_TOKEN": "made-up-token", "DB_PASS": "1234"})))
    trial = client.create_study(managed("echo $HF_TOKEN; echo loss=1")).wait().best_trial()
    assert "".join(trial.logs()) == "***\nloss=1\n"
    env = client.preview_study(managed("true")).requests["local"]["env"]
    assert (env["HF_TOKEN"], env["DB_PASS"]) == ("***", "***")


def test_a_config_file_that_stays_behind_is_refused_with_the_reason(settings_of, start_manager, connect, tmp_path):
    folder = write_files(tmp_path / "project", {"train.toml": "password = 'Summer2024'"})
    study = managed("true", run={"directory": str(folder), "config": "train.toml"})
    with pytest.raises(InvalidArgumentError, match="stayed behind for a credential"):
        connect(start_manager(settings_of("ssh"))).apply_study(study)


def test_a_credential_in_the_spec_gets_a_warning(client):
    env = {"HF_TOKEN": "made-up-token", "MAX_TOKENS": "512", "MY_TOKEN": "{{ trial.number }}"}
    (warning,) = client.apply_study(managed("true", run={"env": env}), pause=True).warnings
    assert warning.startswith("`HF_TOKEN` in `env` looks like a credential")


@pytest.fixture
def project(tmp_path):
    files = {
        ".env": f"TUNERY_TOKEN={'a1' * 32}",
        ".gitignore": "*.csv",
        ".tuneryignore": "notes\n!ca.pem\n!wanted.csv",
        **dict.fromkeys(["patients.csv", "wanted.csv", "notes", "ca.pem", "own/settings"], ""),
    }
    folder = write_files(tmp_path / "project", files)
    write_key(folder / "deploy")
    for name, mode in {"ca.pem": 0o600, "own": 0o700, "own/settings": 0o640}.items():
        (folder / name).chmod(mode)
    return folder


@pytest.mark.parametrize(
    ("kind", "route"),
    [("ssh", "snapshot"), ("ssh", "in place"), ("ssh", "upload"), ("agent", "in place"), ("local", "upload")],
)
def test_credentials_and_what_git_ignores_stay_behind_and_modes_are_kept(
    kind, route, project, settings_of, start_manager, connect, spawn, monkeypatch, tmp_path
):
    manager = start_manager(settings_of(kind))
    if kind == "agent":
        spawn(rig.TUNERY, "agent", "--address", manager.address, "--worker", "local")
    if route == "upload":
        monkeypatch.setattr("tunery.artifacts.upload.identity", lambda _: "another machine's")
    command = f"find . -mindepth 1 ! -name '.*ignore' -printf '%P %m\\n' >{tmp_path}/seen; echo loss=1"
    study = managed(command, run={"in_place": route == "in place", "directory": str(project)})
    applied = connect(manager).apply_study(study)
    (warning,) = [each for each in applied.warnings if "credentials" in each]
    assert warning.startswith("these look like credentials, and stay behind: .env, deploy;")
    applied.study.wait()
    seen = dict(line.split() for line in (tmp_path / "seen").read_text().splitlines())
    assert seen == {"ca.pem": "600", "own": "700", "own/settings": "640", "deploy.pub": "644", "wanted.csv": "644"}


@pytest.mark.parametrize("kind", ["local", "ssh"])
def test_a_fetched_file_is_no_more_open_than_it_was(kind, project, settings_of, start_manager, connect, tmp_path):
    study = managed("umask 077; echo >private; echo loss=1", run={"directory": str(project)})
    trial = connect(start_manager(settings_of(kind))).apply_study(study).study.wait().best_trial()
    trial.fetch(tmp_path / "outputs")
    trial.fetch(tmp_path / "code", code=True)
    modes = [stat.S_IMODE((tmp_path / each).stat().st_mode) for each in ("outputs/private", "code/ca.pem")]
    assert modes == [0o600, 0o600]
    assert not {".env", "deploy"} & set(os.listdir(tmp_path / "code"))


def test_a_snapshot_arrives_whole_on_a_host_that_sees_the_folder(project, settings_of, start_manager, connect):
    write_files(
        project, {".gitignore": "*.sh", "run.sh": "test -s .env && . ./secrets.sh", "secrets.sh": "echo loss=1"}
    )
    for arguments in ["init", "-q"], ["add", "-f", "run.sh", "secrets.sh"]:
        subprocess.run(["git", *arguments], cwd=project, check=True)
    client = connect(start_manager(settings_of("ssh", shared_storage=True)))
    study = client.apply_study(managed(["sh", "run.sh"], run={"directory": str(project)})).study
    assert study.wait().best_trial().metrics == {"loss": 1}


@pytest.mark.parametrize("kind", ["local", "ssh"])
def test_what_a_gitignore_above_lists_is_not_stored_and_is_read_only_in_place(
    kind, settings_of, start_manager, connect, tmp_path
):
    files = {".gitignore": "notes.txt\ndata/", "exp/notes.txt": "a\n", "exp/data/x.csv": "b\n", "exp/train.py": ""}
    subprocess.run(["git", "init", "-q"], cwd=write_files(tmp_path / "repo", files), check=True)
    study = managed("cat notes.txt data/x.csv 2>/dev/null; echo loss=1", run={"directory": f"{tmp_path}/repo/exp"})
    trial = connect(start_manager(settings_of(kind))).apply_study(study).study.wait().best_trial()
    assert "".join(trial.logs()).split() == (["a", "b", "loss=1"] if kind == "local" else ["loss=1"])
    trial.fetch(tmp_path / "code", code=True)
    assert [each for each in os.listdir(tmp_path / "code") if each[0] != "."] == ["train.py"]
