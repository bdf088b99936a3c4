import importlib.util
import json
import sqlite3
from contextlib import closing

import psutil
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from tests import rig
from tests.rig import finish, managed, on_sqlite, spec
from tests.server.notifications.conftest import SECRET, config, rows, told
from tunery.analysis.estimates import with_error
from tunery.errors import InvalidArgumentError, UnavailableError
from tunery_cli.commands import test_notifier as command
from tunery_server.notifications import sender
from tunery_server.store import backup, outbox, tables
from tunery_server.store.engine.database import Database
from tunery_server.studies.study_import import import_study

SUCCEEDED = "Study `s` succeeded"


def one_trial(**sections):
    return spec(**{"budget": {"max_trials": 1}, "notify": "chat", **sections})


def test_each_end_is_told_once_by_two_managers(in_process, hook, start_manager, connect):
    first, second = start_manager(config()), start_manager(config())
    study = connect(first).create_study(one_trial(notify=["chat", "chat"]))
    finish(study, None)
    study.update(budget={"max_trials": 2})
    (trial,) = finish(connect(second).get_study("s"), 0.25)
    study.update(budget={"max_trials": 3})
    study.pause()
    study.stop("enough")
    study.update(description="It stays stopped.")
    study.delete()
    assert told(first, hook) == ["Study `s` failed", SUCCEEDED, "Study `s` was stopped"]
    assert hook.taken[1]["message"].splitlines()[:4] == [
        "Why: `reached max_trials (2)`",
        "Trials: 1 succeeded, 1 failed",
        "Best: trial 2, `loss=0.25`",
        f"Parameters: `x={trial.parameters['x']:.6g}`",
    ]


@on_sqlite
def test_a_confirmed_study_ends_again_with_its_estimate_and_a_change_of_notify_leaves_it_so(
    in_process, hook, start_manager, connect
):
    manager = start_manager(config())
    objective = {"metric": "loss", "goal": "maximize", "target": 0.9}
    study = connect(manager).create_study(spec(objective=objective, notify="chat"))
    finish(study, 0.1, 1.0)
    study.confirm(top=1, repeats=3)
    while trial := study.suggest(lease=None):
        trial.complete(0.4 + trial.number / 100)
    assert told(manager, hook) == [SUCCEEDED] * 2
    estimate = study.best_trial().estimate["loss"]
    assert f"`loss={with_error(estimate)}` on a new seed (from {estimate.count} runs)" in hook.taken[1]["message"]
    for names in [], ["chat"]:
        study.update(notify=names)
        assert study.status().state == "succeeded"
    assert told(manager, hook) == [SUCCEEDED] * 2


@on_sqlite
def test_an_import_and_a_restored_backup_send_nothing(in_process, hook, start_manager, connect, tmp_path):
    hook.status = 503
    manager = start_manager(config())
    finish(connect(manager).create_study(one_trial()), 1)
    backup.export_study(manager.database, "s", tmp_path / "s.tunery", overwrite=False)
    backup.back_up(manager.database, tmp_path / "backup", overwrite=False)
    import_study(manager.database, tmp_path / "s.tunery", "copy")
    assert [row.event["study"] for row in rows(manager)] == ["s"]
    with closing(Database(str(tmp_path / "restored.db"))) as restored:
        backup.restore(tmp_path / "backup", restored, promote=True)
        with restored.read() as tx:
            assert outbox.next_entry(tx, "chat") is None
    connect(manager).get_study("s").update(notify=[])
    assert rows(manager) == []


@on_sqlite
def test_a_notifier_that_cannot_work_is_refused_at_once(in_process, hook, start_manager, connect, monkeypatch, caplog):
    monkeypatch.setenv("BAD_URL", f"unheard://{SECRET}")
    entries = {name: {"url": {"env": f"{name.upper()}_URL"}} for name in ("chat", "bad", "unset")}
    client = connect(start_manager({"notifiers": entries}))
    rig.until(lambda: all(f"notifier `{name}` cannot be used" in caplog.text for name in ("bad", "unset")))
    study = client.create_study(spec())
    for name, problem in {
        "chta": "no notifier `chta`; did you mean `chat`",
        "bad": "notifier `bad`: Apprise cannot read the address",
        "unset": "set UNSET_URL where the manager starts",
        hook.url: "must be only a notifier's name",
    }.items():
        with pytest.raises(InvalidArgumentError, match=problem) as created:
            client.create_study(spec(name="t", notify=name))
        with pytest.raises(InvalidArgumentError, match=problem):
            study.update(notify=[name])
        assert SECRET not in str(created.value)
    with pytest.raises(InvalidArgumentError, match="found a mapping; its address and settings belong under"):
        study.update(notify={"url": hook.url})
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "apprise" else find_spec(name, *rest)
    )
    with pytest.raises(InvalidArgumentError, match=r"pip install 'tunery\[notify\]'"):
        study.update(notify=["chat"])


@on_sqlite
def test_a_notifier_that_hangs_or_refuses_holds_up_no_other(
    in_process, hook, start_hook, mailbox, start_manager, connect, monkeypatch, caplog
):
    monkeypatch.setattr(sender, "PAUSES", (0.01, 1000))
    hook.status, slow = 503, start_hook("SLOW_URL")
    slow.may_answer.clear()
    entries = {name: {"url": {"env": f"{name.upper()}_URL"}} for name in ("slow", "chat", "mail")}
    manager = start_manager({"notifiers": entries})
    client = connect(manager)
    finish(study := client.create_study(one_trial(name="a@b", notify=list(entries))), 1)
    rig.until(lambda: [(row.notifier, row.failures) for row in rows(manager)] == [("slow", 0), ("chat", 2)])
    assert [mail["Subject"] for _, mail in mailbox.mails] == ["Study `a@b` succeeded"]
    assert caplog.text.count("cannot tell notifier `chat` of study `a@b`: it answered with HTTP status 503") == 1
    client.create_study(one_trial())
    assert "notifier `chat` has not taken an earlier message: it answered with HTTP status 503" in caplog.text

    hook.status = 200
    slow.may_answer.set()
    study.update(budget={"max_trials": 2})
    study.stop()
    told(manager, hook)
    for each in hook, slow:
        assert [message["event"] for message in each.taken] == ["succeeded", "stopped"]


@on_sqlite
def test_a_message_is_given_up_after_its_tries_or_when_it_is_old(
    in_process, hook, start_manager, connect, monkeypatch, caplog
):
    monkeypatch.setattr(sender, "PAUSES", (0.01, 0.01))
    hook.status = 500
    manager = start_manager(config())
    client = connect(manager)
    finish(client.create_study(one_trial()), 1)
    assert (told(manager, hook), len(hook.requests)) == ([], 3)
    assert "HTTP status 500; it is given up" in caplog.text
    client.create_study(one_trial(name="old"))
    manager.stop()

    without_notifiers, hook.status = start_manager(), 200
    finish(connect(without_notifiers).get_study("old"), 1)
    with without_notifiers.database.write() as tx:
        tx.execute(sa.update(tables.outbox).values(create_time=tables.outbox.c.create_time - 8 * 24 * 3600))
    assert told(start_manager(config()), hook) == []
    assert "over a week old; it is given up" in caplog.text


@on_sqlite
def test_a_database_that_is_away_after_a_delivery_doubles_nothing(
    in_process, hook, start_manager, connect, monkeypatch
):
    def remove(tx, entry):
        if outages:
            raise outages.pop()
        real(tx, entry)

    real, outages = outbox.remove, [UnavailableError("the database is away")]
    monkeypatch.setattr(outbox, "remove", remove)
    manager = start_manager(config() | {"manager": {"lease": 0.2}})
    finish(connect(manager).create_study(one_trial()), 1)
    assert told(manager, hook) == [SUCCEEDED]


def test_a_slow_delivery_keeps_its_lease_against_another_manager(hook, start_manager, connect, monkeypatch):
    monkeypatch.setattr("tunery_server.notifications.process.check_address", lambda url: None)
    monkeypatch.setattr("tunery_server.notifications.process.HEARTBEAT", 0.02)
    monkeypatch.setattr("tunery_server.notifications.notifiers.INTERVAL", 0.02)
    monkeypatch.setattr(sender, "RENEWALS_IN_A_LEASE", 1e6)
    hook.may_answer.clear()
    first, _ = (start_manager(config() | {"manager": {"lease": 100}}) for _ in range(2))
    finish(connect(first).create_study(one_trial()), 1)
    rig.until(lambda: hook.requests)
    expiry = rows(first)[0].due_time
    rig.until(lambda: rows(first)[0].due_time > expiry + 0.1)
    hook.may_answer.set()
    assert (told(first, hook), len(hook.requests)) == ([SUCCEEDED], 1)


def outbox_of(home):
    with closing(sqlite3.connect(home / "tunery.db")) as connection:
        return connection.execute("SELECT failures, holder FROM outbox").fetchall()


def test_a_killed_manager_takes_its_sender_along_and_the_next_one_sends(
    hook, migrated_home, home, serve, connect, monkeypatch
):
    # With this time-out, a sender that outlived its manager would go on waiting.
    monkeypatch.setenv("CHAT_URL", hook.url.replace("http:", "json:") + "?rto=600")
    (home / "config.yaml").write_text(json.dumps(config() | {"manager": {"lease": 1}}))
    hook.status = 503
    hook.may_answer.clear()
    served = serve("--log-level", "debug")
    finish(connect(served).create_study(one_trial()), 1)
    rig.until(lambda: hook.requests)
    children = psutil.Process(served.process.pid).children()
    assert children
    assert not [child for child in children if SECRET in str(child.cmdline())]
    served.kill()
    for child in children:
        rig.until(lambda child=child: rig.is_gone(child.pid))
    log = served.process.stdout.read()
    hook.status = 200
    hook.may_answer.set()
    served.start()
    rig.until(lambda: not outbox_of(home))
    served.kill()
    log += served.process.stdout.read()
    assert hook.titles == [SUCCEEDED]
    assert "notifier `chat` was told of study `s`" in log
    assert SECRET not in log


def test_a_run_sends_before_it_ends_or_else_the_next_command_does(
    hook, start_hook, migrated_home, home, tmp_path, monkeypatch
):
    down = start_hook("DOWN_URL")
    down.status = 404
    (folder := tmp_path / "code").mkdir()
    (folder / "address.txt").write_text(down.url)
    entries = config()["notifiers"] | {"down": {"url": {"file": str(folder / "address.txt")}}}
    (home / "config.yaml").write_text(json.dumps({"notifiers": entries}))
    # A file that the snapshot lacks is linked.
    script = f"env > {tmp_path}/env; test -L address.txt && echo loss=1"
    file = rig.write_study(folder, managed(script, notify=list(entries)))
    monkeypatch.delenv("DOWN_URL")
    done = rig.cli("run", file)
    assert hook.titles == [SUCCEEDED]
    assert "cannot tell notifier `down` of study `s`: it answered with HTTP status 404" in done.stderr
    assert SECRET not in done.stdout + done.stderr + (tmp_path / "env").read_text()
    assert not [path for path in home.glob("tunery.db*") if path.is_file() and SECRET.encode() in path.read_bytes()]

    down.status = 200
    with closing(sqlite3.connect(home / "tunery.db")) as connection, connection:
        connection.execute("UPDATE outbox SET due_time = 0")
    rig.cli("studies")
    assert (hook.titles, down.titles, outbox_of(home)) == ([SUCCEEDED], [SUCCEEDED], [])


def test_an_admin_tries_an_address(in_process, hook, home):
    (home / "config.yaml").write_text(json.dumps(config()))
    assert "took a test message" in CliRunner().invoke(command.test_notifier, ["chat"]).output
    assert hook.titles == ["A test from tunery"]
    hook.status = 403
    assert "HTTP status 403" in str(CliRunner().invoke(command.test_notifier, ["chat"]).exception)


@on_sqlite
def test_a_manager_that_ends_goes_on_while_its_messages_are_taken(
    in_process, hook, start_manager, connect, monkeypatch
):
    monkeypatch.setattr("tunery_server.notifications.notifiers.FLUSH_RETRY_SECONDS", 0)
    manager = start_manager(config(), embedded=True)
    hook.may_answer.clear()
    for name in "abcd":
        connect(manager).create_study(one_trial(name=name)).stop()
    manager.finish_sending(hook.may_answer.set)
    assert len(hook.taken) == 4
