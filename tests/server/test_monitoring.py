import json
import logging
import subprocess
import urllib.request
from urllib.error import HTTPError

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import Raw, managed, on_sqlite, python, spec, until
from tunery import NotFoundError
from tunery_cli.output import log_format
from tunery_server.api.auth.named_tokens import PREFIX
from tunery_server.store import counts, managers
from tunery_server.store.records import ManagerRecord


def scrape(client, token):
    return scrape_url(client.dashboard_url(), token)


def scrape_url(dashboard, token):
    url = dashboard.partition("#")[0] + "metrics"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        families = text_string_to_metric_families(reply.read().decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_tell_of_calls_studies_and_workers(start_manager, connect, monkeypatch):
    manager = start_manager({"workers": {"local": {"slots": 3}}})
    client = connect(manager)
    study = client.create_study(spec(name="private-name"))
    study.suggest().complete({"loss": 1})
    study.suggest(lease=None)
    with pytest.raises(NotFoundError):
        client.get_study("absent")
    next(watching := study.watch())
    found = scrape(client, manager.token)
    expected = {
        ("tunery_calls_total", "OK", "GetSuggestion"): 2,
        ("tunery_calls_total", "NOT_FOUND", "GetStudy"): 1,
        ("tunery_call_seconds_bucket", "+Inf", "GetSuggestion"): 2,
        ("tunery_open_streams",): 1,
        ("tunery_studies", "active"): 1,
        ("tunery_studies", "failed"): 0,
        ("tunery_trials", "succeeded"): 1,
        ("tunery_trials", "running"): 1,
        ("tunery_undriven_studies",): 0,
        ("tunery_worker_slots", "local"): 3,
        ("tunery_worker_slots_used", "local"): 0,
        ("tunery_worker_health", "healthy", "local"): 1,
        ("tunery_database_errors_total", "full"): 0,
        ("tunery_database_up",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    for name in "tunery_database_bytes", "process_resident_memory_bytes", "process_cpu_seconds_total":
        assert found[name,] > 0
    assert "private-name" not in repr(found)
    watching.close()
    until(lambda: scrape(client, manager.token)["tunery_open_streams",] == 0)

    def fail(_):
        raise manager.database.outages.explain(OSError("gone"))

    monkeypatch.setattr(counts, "read", fail)
    found = scrape(client, manager.token)
    assert (found["tunery_database_up",], found["tunery_database_errors_total", "unavailable"]) == (0, 1)
    for token in "wrong", f"{PREFIX}wrong", "":
        with pytest.raises(HTTPError, match="401"):
            scrape(client, token)
    assert scrape(client, manager.token)["tunery_wrong_tokens_total",] == 2


def test_the_log_has_a_line_for_each_change_and_no_secret(serve, connect, home):
    served = serve("--log-format", "json", "--log-level", "debug", stderr=subprocess.PIPE)
    token = (home / "token").read_text().strip()
    with grpc.insecure_channel(served.address) as channel:
        secret = Raw(channel, token).CreateToken(name="ada", role="ROLE_USER", workers=["local"]).secret
    client = connect(served, token=secret)
    client.create_study(managed("exit 3", name="broken")).wait()
    study = client.create_study(spec(name='"s"'))
    study.update(budget={"max_trials": 5})
    study.stop('why\n{"level": "error"}')
    study.delete()
    served.process.terminate()
    log = served.process.communicate()[1]
    assert not [text for text in (secret, token) if text in log]
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(line["event"], line["by"]) for line in lines if line.get("study") == '"s"'] == [
        (f"study_{verb}", "ada") for verb in ("created", "changed", "stopped", "deleted")
    ]
    events = {line["event"]: line for line in lines if line.get("study") != '"s"'}
    assert (events["token_created"]["token"], events["token_created"]["by"]) == ("ada", "admin")
    assert {"study": "broken", "trial": 1, "worker": "local", "level": "info"}.items() <= events["job_ended"].items()
    assert events["job_ended"]["job"] == events["job_submitted"]["job"]
    assert "by" not in events["study_failed"]


@on_sqlite
def test_a_takeover_is_logged_with_the_manager_that_fell_silent(manager, client, caplog):
    caplog.set_level(logging.INFO)
    client.create_study(spec())
    with manager.database.write() as tx:
        tx.exec_driver_sql("UPDATE studies SET driver = 'gone'")
        managers.put(tx, ManagerRecord(id="gone", host="far", pid=1, pid_space="", renew_time=0, expire_time=1))
    (line,) = until(lambda: [each for each in caplog.records if getattr(each, "event", "") == "takeover"])
    assert (line.study, line.manager) == ("s", "gone")


def test_text_cannot_forge_a_line():
    forged = "x\r\n2030-01-01T00:00:00.000Z ERROR \x1b[2J\u2028forged"
    record = logging.makeLogRecord({"msg": forged, "study": f'a" by=admin {forged}', "levelname": "INFO"})
    record.exc_info = (ValueError, ValueError(forged), None)
    first, *rest = log_format._TextFormatter().format(record).splitlines()
    assert first.isprintable()
    assert r'[study="a\" by=admin x' in first
    assert rest
    assert all(line.startswith("    ") and line.isprintable() for line in rest)
    assert json.loads(*log_format._JsonFormatter().format(record).splitlines())["message"] == forged


def test_a_manager_loads_prometheus_only_for_http():
    python("import sys, tunery_cli.main, tunery_server.manager; assert 'prometheus_client' not in sys.modules")
