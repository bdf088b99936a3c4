import os

import pytest

from tests.rig import cli, gated, is_gone, managed, open_gate, pid_of, starts


def test_sigterm_stops_it_cleanly_and_jobs_carry_on(serve, connect, tmp_path, home):
    served = serve(forked=False)
    study = connect(served).create_study(managed(gated(tmp_path)))
    job = pid_of(tmp_path, 1)
    served.process.terminate()
    output = served.process.communicate()[0]
    assert (served.process.returncode, output.splitlines()[-1]) == (0, "stopped")
    assert (home / "token").read_text().strip() not in output
    assert not is_gone(job)
    served.start()
    open_gate(tmp_path)
    assert (study.wait().state, starts(tmp_path)) == ("succeeded", [1])


def test_a_port_in_use_is_one_line(manager):
    (line,) = cli("serve", "--listen", manager.address, code=1).stderr.splitlines()
    assert f"cannot listen on {manager.address}" in line


@pytest.mark.parametrize(("flags", "advice"), [([], "--insecure"), (["--insecure", "--no-auth"], "loopback only")])
def test_listening_beyond_loopback_is_guarded(flags, advice):
    assert advice in cli("serve", "--listen", "0.0.0.0:0", *flags, code=2).stderr


def test_no_auth_asks_for_no_token(serve, connect):
    assert connect(serve("--no-auth"), token="anything").list_studies() == []


def test_the_managers_credentials_do_not_reach_a_trial(serve, connect, database):
    served = serve(env=os.environ | {"TUNERY_TOKEN": "the-teams-token", "TUNERY_DB": database})
    study = connect(served, token="the-teams-token").create_study(managed("env; echo loss=1")).wait()
    log = study.get_trial(1).logs()
    assert "TUNERY_STUDY=s" in log
    assert not [text for text in ("the-teams-token", "TUNERY_DB", "GRPC_VERBOSITY") if text in log]
