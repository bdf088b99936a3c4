"""Each config is given to the real `ssh`, and to the worker."""

import getpass
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import rig
from tests.workers.ssh.sshd import Sshd, write_key
from tunery_workers import Job, SettingsError

JOB = Job(name="job", command=("true",), outputs="study/1")
KEY = "IdentityFile {f}/key\n"
DEFAULTS = """
Host gate
  Port {gate_port}
  IdentityFile {gate}/key
Host *
  HostName 127.0.0.1
  Port {port}
  UserKnownHostsFile {f}/known
  IdentityAgent none
  IdentitiesOnly yes
"""
ACCEPTED = {
    "a public key whose private key is in the agent": "IdentityFile {f}/only.pub\nIdentityAgent {agent}",
    "a public key, and the agent's other keys": "IdentityFile {f}/key.pub\nIdentityAgent {agent}\nIdentitiesOnly no",
    "a missing certificate": KEY + "CertificateFile {f}/absent-cert.pub",
    "a certificate": "IdentityFile {f}/signed\nCertificateFile {f}/signed-cert.pub",
    "a locked key, before the right one": "IdentityFile {f}/locked\n" + KEY,
    "a file that is no key, before the right one": "IdentityFile {f}/known\n" + KEY,
    "tokens and variables in a key's path": 'IdentityFile "${{KEYS}}/for %r at %n"',
    "the agent by its variable's name": "IdentityAgent SSH_AUTH_SOCK\nIdentitiesOnly no",
    "the agent by a variable": "IdentityAgent $SSH_AUTH_SOCK\nIdentitiesOnly no",
    "a token in ProxyJump": KEY + "ProxyJump %r@gate",
    "two jump hosts, one as a URI": KEY + "ProxyJump gate,ssh://{user}@gate:{gate_port}",
    "no jump host": KEY + "ProxyJump none",
    "a ProxyCommand": KEY + "ProxyCommand sh -c 'exec ssh -F {config} -W %h:%p gate'",
    "the home folder in known hosts": KEY + "UserKnownHostsFile %d/{from_home}/known",
    "several known hosts, one with a space": KEY + 'UserKnownHostsFile {f}/absent "{f}/known hosts"',
    "hashed known hosts with a broken line": KEY + "UserKnownHostsFile {f}/hashed",
    "a command for known hosts": KEY + "UserKnownHostsFile none\nKnownHostsCommand /bin/cat {f}/known",
    "an alias for the host key": KEY + "HostKeyAlias Other\nUserKnownHostsFile {f}/aliased",
    "trailing comments and equals signs": "IdentityFile={f}/key # mine\nPort = {port} # not 22",
    "an included file": "Include {f}/conf.d/*",
    "Match": 'Match originalhost lab exec "test %n = lab" !user nobody\n' + KEY + "Match final all\nCompression yes",
    "options of another system": "IgnoreUnknown UseKeychain\nUseKeychain yes\nAddKeysToAgent yes\n" + KEY,
    "lists of algorithms": KEY + "Ciphers ^aes256-gcm@openssh.com\nMACs -*sha1*\nHostKeyAlgorithms +ssh-rsa",
    "a shared connection": KEY + "ControlMaster auto\nControlPath {f}/%C\nControlPersist 1",
}
FOR_A_PERSON = {
    "a terminal and a command": "RequestTTY force\nRemoteCommand tmux attach\nLogLevel DEBUG3",
    "a tunnel": "SessionType none\nStdinNull yes\nForkAfterAuthentication yes",
    "a port that is taken": "LocalForward 127.0.0.1:{port} 127.0.0.1:1\nExitOnForwardFailure yes",
    "what would reach the trial": "ForwardAgent yes\nSendEnv LC_*\nPermitLocalCommand yes\nLocalCommand touch {f}/ran",
}
REFUSED = {
    "a misspelt option": (KEY + "Prot 22", r"mend the ssh config of lab: \S+/ssh_config: line 3: Bad .* prot"),
    "an unknown token": ("IdentityFile %z", "mend the ssh config of lab: .*%z"),
    "no common cipher": (KEY + "Ciphers 3des-cbc", "mend the ssh config of lab: .*no matching cipher"),
    "a revoked host key": (KEY + "RevokedHostKeys {f}/host_key.pub", "host key of lab is not trusted: .*revoked"),
    "a jump host that refuses": (KEY + "ProxyJump nobody@gate", "refused the login of nobody"),
}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """The values for a config, with every file that one names."""
    with Sshd(tmp_path_factory.mktemp("lab")) as lab, Sshd(tmp_path_factory.mktemp("gate")) as gate:
        f, user = lab.folder, getpass.getuser()
        known = (f / "known_hosts").read_text() + (gate.folder / "known_hosts").read_text()
        for name in ("known", "known hosts", "hashed"):
            (f / name).write_text(known)
        subprocess.run(["ssh-keygen", "-H", "-f", f / "hashed"], check=True, capture_output=True)
        (f / "hashed").write_text("broken\n@unknown marker x y\n" + (f / "hashed").read_text())
        (f / "aliased").write_text(f"other {(f / 'host_key.pub').read_text()}")
        shutil.copy(f / "key.pub", f / "only.pub")
        shutil.copy(f / "key", f / f"for {user} at lab")
        write_key(f / "locked", "passphrase", "-a", "1")
        write_key(f / "signed")
        with open(f / "authorized_keys", "a") as keys:
            keys.write(f"cert-authority {write_key(f / 'ca')}")
        subprocess.run(["ssh-keygen", "-q", "-s", f / "ca", "-I", "me", "-n", user, f / "signed.pub"], check=True)
        (f / "conf.d").mkdir()
        (f / "conf.d/key").touch(0o600)
        (f / "conf.d/key").write_text(KEY.format(f=f))
        with open(f / "sshd_config", "a") as config:
            config.write("AcceptEnv LC_*\n")
        agent = tmp_path_factory.mktemp("a") / "s"
        with subprocess.Popen(["ssh-agent", "-D", "-a", agent], stdout=subprocess.DEVNULL) as process:
            try:
                env = {**os.environ, "SSH_AUTH_SOCK": str(agent)}
                rig.until(lambda: subprocess.run(["ssh-add", f / "key"], env=env, capture_output=True).returncode == 0)
                yield {
                    "f": f,
                    "user": user,
                    "agent": agent,
                    "port": lab.port,
                    "gate": gate.folder,
                    "gate_port": gate.port,
                    "config": f / "ssh_config",
                    "from_home": os.path.relpath(f, os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir)),
                }
            finally:
                process.kill()


@pytest.fixture
def with_config(hosts, bench_of, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(hosts["agent"]))
    monkeypatch.setenv("KEYS", str(hosts["f"]))

    def make(lines):
        hosts["config"].write_text(f"Host lab\n{lines}\n{DEFAULTS}".format(**hosts))
        return bench_of({"hosts": ["lab"], "config": hosts["config"]})

    return make


def real_ssh(hosts):
    command = ["ssh", "-F", hosts["config"], "-oBatchMode=yes", "-oControlPersist=no", "lab", "true"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, start_new_session=True)


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_openssh_accepts_works(hosts, with_config, case):
    bench = with_config(ACCEPTED[case])
    assert (done := real_ssh(hosts)).returncode == 0, done.stderr
    assert bench.worker.poll() == {}


@pytest.mark.parametrize("case", REFUSED)
def test_what_openssh_refuses_is_explained(hosts, with_config, case):
    lines, problem = REFUSED[case]
    bench = with_config(lines)
    assert real_ssh(hosts).returncode
    with pytest.raises(SettingsError, match=problem):
        bench.worker.verify(JOB)


def test_what_is_set_up_for_a_persons_sessions_is_left_out(hosts, with_config, monkeypatch):
    monkeypatch.setenv("LC_NUMERIC", "de_DE.UTF-8")
    bench = with_config(KEY + "\n".join(FOR_A_PERSON.values()))
    assert bench.run('echo "<$SSH_AUTH_SOCK$LC_NUMERIC>"')[1] == b"<>\n"
    assert not (hosts["f"] / "ran").exists()


def test_jump_hosts_that_lead_in_a_circle_are_refused(with_config):
    with pytest.raises(SettingsError, match="leads in a circle"):
        with_config("ProxyJump gate\nHost gate\nProxyJump lab").worker.verify(JOB)


def test_the_config_cannot_turn_off_the_check_of_a_jump_host(with_config):
    lines = KEY + "ProxyJump gate\nHost gate\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null"
    with pytest.raises(SettingsError, match="host key of gate cannot be checked"):
        with_config(lines).worker.verify(JOB)


def test_a_connection_that_the_user_has_opened_serves_where_no_key_does(hosts, with_config, spawn):
    socket = Path(f"{hosts['agent']}-control")
    bench = with_config(f"IdentityFile none\nControlPath {socket}")
    with pytest.raises(SettingsError, match="refused the login"):
        bench.worker.verify(JOB)
    users = spawn("ssh", "-F", hosts["config"], "-i", hosts["f"] / "key", "-MN", "lab")
    rig.until(socket.exists)
    bench.worker.verify(JOB)
    assert bench.run("echo in")[1] == b"in\n"
    bench.worker.close()
    assert users.poll() is None
