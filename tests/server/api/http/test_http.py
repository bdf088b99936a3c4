import base64
import http.client
import io
import json
import math
import tarfile
import time
from contextlib import ExitStack, closing
from urllib.parse import parse_qs, urlsplit

import httpx
import jsonschema
import pytest

from tests.rig import gated, managed, on_sqlite, open_gate, spec, until
from tunery.errors import FailedPreconditionError, NotFoundError, UnavailableError
from tunery.transport.addresses import Address
from tunery.transport.request_size import MAX_REQUEST_BYTES
from tunery.v1 import manager_pb2 as pb
from tunery_server.api.auth import sessions
from tunery_server.api.dispatch import SERVICE
from tunery_server.api.methods import streams

pytestmark = on_sqlite

OWN = {"X-Tunery-Request": "1"}
FILE = """\
name: from text
objective: {metric: loss, goal: min}
parameters:
  x: {type: float, min: 1e-5, max: 1}
algorithm: random
"""


class Web(httpx.Client):
    """Holds each call that succeeds, and every reply, to the OpenAPI file that the manager serves."""

    def __init__(self, manager, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=manager.dashboard.links().url, headers=headers, verify=False, trust_env=False)
        self.timeout, self.api = 60, self.get("/openapi.json").json()

    def check(self, value, schema):
        jsonschema.Draft202012Validator(schema | {"components": self.api["components"]}).validate(value)
        return value

    def reply(self, method, text):
        (content,) = self.api["paths"][f"/v1/{method}"]["post"]["responses"]["200"]["content"].values()
        return self.check(json.loads(text, parse_constant=pytest.fail), content["schema"])

    def call(self, method, /, **body):
        response = self.post(f"/v1/{method}", json=body)
        assert response.status_code == 200, response.text
        (content,) = self.api["paths"][f"/v1/{method}"]["post"]["requestBody"]["content"].values()
        self.check(body, content["schema"])
        return self.reply(method, response.text)

    def refusal(self, method, body=b"", status=400, **options):
        content = json.dumps(body) if isinstance(body, dict) else body
        response = self.post(f"/v1/{method}", content=content, **options)
        assert response.status_code == status, response.text
        return self.check(response.json(), {"$ref": "#/components/schemas/Error"})["error"]


@pytest.fixture
def browse():
    with ExitStack() as clients:
        yield lambda manager, token="": clients.enter_context(closing(Web(manager, token)))


@pytest.fixture
def web(manager, browse):
    return browse(manager, manager.token)


def test_every_rpc_is_reachable_and_needs_the_token(web, manager, browse):
    stranger = browse(manager)
    assert set(web.api["paths"]) == {f"/v1/{name}" for name in SERVICE.methods_by_name}
    for method in SERVICE.methods:
        assert stranger.refusal(method.name, status=401)["code"] == "UNAUTHENTICATED"
        stranger.refusal(method.name, status=401, headers={"Authorization": "Bearer wrong"})
        names_a_study = "study" in method.input_type.fields_by_name
        response = web.post(f"/v1/{method.name}", content='{"study": "absent"}' if names_a_study else "")
        if response.status_code == 200:
            web.reply(method.name, response.text)
        else:
            assert response.status_code in (400, 404), response.text
            assert "no such method" not in response.text
    assert "did you mean `GetStudy`" in web.refusal("getstudy", status=404)["message"]
    wrong_verb, nowhere = web.get("/v1/GetStudy"), web.get("/nowhere")
    assert (wrong_verb.status_code, wrong_verb.headers["Allow"]) == (405, "POST")
    assert nowhere.json()["error"]["code"] == "NOT_FOUND"
    for response in wrong_verb, nowhere, web.get("/"), web.post("/v1/ListStudies", headers={"Origin": "http://a.test"}):
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert (response.headers["Referrer-Policy"], response.headers["X-Frame-Options"]) == ("no-referrer", "DENY")
        assert "Access-Control-Allow-Origin" not in response.headers


def test_a_new_cost_limit_brings_its_unit_and_a_cleared_one_leaves_it(web):
    def budget_after(budget):
        reply = web.call("UpdateStudy", study="s", spec={"budget": budget}, update_mask="budget.max_cost")
        return {key: value for key, value in reply["study"]["spec"]["budget"].items() if "cost" in key}

    web.call("CreateStudy", spec=spec(budget={"max_cost": 5, "cost_metric": "dollars"}))
    assert budget_after({}) == {"cost_metric": "dollars"}
    assert budget_after({"max_cost": "2h"}) == {"max_cost": "2h"}


def test_a_study_from_start_to_end(web, client, raw):
    options = [None, True, 1, 1.0, "1", 2**62 + 1, [1, "é"], {"a": {}}]
    parameters = {"x": {"type": "categorical", "values": options}}
    study = web.call("CreateStudy", spec=spec(parameters=parameters, budget={"max_trials": 2}))["study"]
    assert study["spec"] == client.get_study("s").spec
    assert (study["state"], study["limit"], study["best_trial"], study["message"]) == ("active", None, 0, "")
    more = web.call("UpdateStudy", study="s", spec={"budget": {"max_trials": 9}}, update_mask="budget.max_trials")
    assert more["changes"] == ["budget.max_trials: 2 -> 9"]

    trials = web.call("GetSuggestion", study="s", count=8, lease="1h30m", request_id="once")["trials"]
    assert sorted(repr(trial["parameters"]["x"]) for trial in trials) == sorted(map(repr, options))
    assert trials[0]["create_time"] == client.get_study("s").get_trial(1).create_time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    assert (trials[0]["step"], trials[0]["end_time"]) == (None, None)
    assert web.call("GetSuggestion", study="s", count=8, lease=5400, request_id="once")["trials"] == trials
    assert len(raw.GetSuggestion(study="s", count=8, lease={"seconds": 5400}, request_id="once").trials) == 8

    odd = {"a": "NaN", "b": "Infinity", "c": "-Infinity", "loss": 0.1 + 0.2}
    reported = web.call("ReportMetrics", study="s", trial=1, reports=[{"metrics": odd, "step": 0}])
    assert (reported["trial"]["metrics"], reported["trial"]["step"], reported["should_stop"]) == (odd, 0, False)
    assert math.isnan(client.get_study("s").get_trial(1).metrics["a"])
    assert web.call("CompleteTrial", study="s", trial=1)["trial"]["state"] == "succeeded"
    assert web.call("CompleteTrial", study="s", trial=2, state="failed")["trial"]["state"] == "failed"
    assert len(web.call("GetMetrics", study="s", trial=1)["points"]) == 4
    assert web.call("GetCurves", study="s", trials=[1], metric="loss")["curves"][0]["values"] == [0.1 + 0.2]
    as_protojson = {"study": "s", "pageSize": "1", "states": ["TRIAL_STATE_FAILED", "Running"], "pageToken": None}
    assert [trial["number"] for trial in web.post("/v1/ListTrials", json=as_protojson).json()["trials"]] == [2]

    assert web.refusal("CreateStudy", {"spec": spec()}, 409)["code"] == "ALREADY_EXISTS"
    assert web.refusal("CompleteTrial", {"study": "s", "trial": 3, "run": 7})["code"] == "FAILED_PRECONDITION"
    assert web.refusal("GetTrial", {"study": "s", "trial": 99}, 404)["code"] == "NOT_FOUND"


def test_a_spec_may_be_a_files_text_and_reads_no_file(web, tmp_path):
    made = web.call("CreateStudy", spec=FILE)["study"]["spec"]
    for text in "\ufeff" + FILE.replace("\n", "\r\n"), json.dumps(made, indent="\t"):
        assert web.call("CreateStudy", spec=text)["created"] is False
    (secret := tmp_path / "secret.yaml").write_text("kind: hidden")
    for text, start in {
        FILE.replace("max: 1", "max: 0"): "line 4: parameters.x.min: ",
        FILE.replace("loss", '""'): "line 2: objective.metric: ",
        FILE + "budgit: {}": "line 6: budgit: unknown key; did you mean `budget`?",
        FILE + "\tbudget: {}": "line 6: YAML does not allow a tab",
        FILE + f"run: {{template: {secret}}}": "line 6: run.template: the manager reads no client's file",
        FILE + "run: {command: 'true', directory: .}": "line 6: run.directory: must be an absolute path",
        "apiVersion: kubeflow.org/v1beta1\nkind: Experiment": "line 1: this is a Katib file",
        "# nothing": "spec: the text is empty",
        "#" * (2 << 20): "spec: the text is larger",
    }.items():
        assert web.refusal("CreateStudy", {"spec": text})["message"].startswith(start)


def test_bad_requests_name_their_cause(web):
    for method, body, field, cause in [
        ("GetStudy", {"stduy": "s"}, "stduy", "did you mean `study`?"),
        ("GetStudy", {"study": 1}, "study", "expected text"),
        ("GetStudy", {"study": "a\0"}, "study", "printable"),
        ("GetStudy", {"study": "\ud800"}, "study", "half of a character"),
        ("GetStudy", b"study=s", "", "not JSON"),
        ("GetStudy", b"\xff", "", "not UTF-8"),
        ("GetStudy", b"[]", "", "expected a JSON object"),
        ("GetStudy", b"[" * 100_000, "", "nested too deeply"),
        ("GetStudy", b'{"study": "a", "study": "b"}', "", "given twice"),
        ("GetTrial", {"trial": 1.5}, "trial", "whole number"),
        ("GetTrial", {"trial": 2**31}, "trial", "out of range"),
        ("GetTrial", {"drive": "yes"}, "drive", "true or false"),
        ("GetSuggestion", {"lease": "soon"}, "lease", "not a duration"),
        ("GetSuggestion", {"algorithm": {"nam": "tpe"}}, "algorithm.nam", "did you mean `name`?"),
        ("ListTrials", {"states": ["runing"]}, "states[0]", "did you mean `running`?"),
        ("ListTrials", {"states": "running"}, "states", "expected a list"),
        ("ListTrials", {"page_size": 1, "pageSize": 2}, "", "not both"),
        ("CompleteTrial", {"metrics": {"loss": None}}, "metrics.loss", "expected a number"),
        ("CreateTrial", {"parameters": {"x": 2**63}}, "parameters.x", "64 bits"),
        ("SyncAgent", {"jobs": [{"log": "?"}]}, "jobs[0].log", "base64"),
        ("CreateStudy", {"spec": 1}, "", "expected a mapping"),
        ("UploadDirectory", b"no archive", "run.directory", "archive"),
    ]:
        error = web.refusal(method, body)
        assert (error["code"], error["field"], cause in error["message"]) == ("INVALID_ARGUMENT", field, True), error

    # The length alone is enough: no body is ever sent.
    connection = http.client.HTTPConnection(web.base_url.host, web.base_url.port, timeout=60)
    connection.request("POST", "/v1/GetStudy", headers={**web.headers, "Content-Length": MAX_REQUEST_BYTES + 1})
    assert connection.getresponse().status == 413
    connection.close()
    assert web.refusal("GetStudy", iter([b" " * (1 << 20)] * 17), 413)["code"] == "RESOURCE_EXHAUSTED"


def test_an_uploaded_folder_runs_and_streams_come_as_they_happen(web, manager, browse, tmp_path):
    script = f'printf "\\377 $TUNERY_TOKEN\\n" | tee {tmp_path}/token; {gated(tmp_path)}'.encode()
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        (entry := tarfile.TarInfo("train.sh")).size = len(script)
        tar.addfile(entry, io.BytesIO(script))
    digest = web.reply("UploadDirectory", web.post("/v1/UploadDirectory", content=archive.getvalue()).text)["digest"]
    web.call("CreateStudy", spec=managed(["false"], run={"directory_digest": digest}))
    mended = web.call("UpdateStudy", study="s", spec={"run": {"command": "sh train.sh"}}, update_mask=["run.command"])
    assert web.call("UpdateStudy", study="s", spec=mended["study"]["spec"])["changes"] == []

    with web.stream("POST", "/v1/WatchStudy", json={"study": "s", "drive": True}) as watch:
        assert (watch.headers["Content-Type"], watch.headers["Content-Encoding"]) == ("application/x-ndjson", "gzip")
        replies = (web.reply("WatchStudy", line) for line in watch.iter_lines())
        next(reply for reply in replies if reply["trials"] and reply["trials"][0]["metrics"] == {"loss": 2})

        job = browse(manager, (tmp_path / "token").read_bytes().split()[1].decode())
        assert job.call("GetTrial", study="s", trial=1)["runs"][0]["worker"] == "local"
        job.refusal("OpenDashboard", status=403)
        assert job.post("/session", json={"token": job.headers["Authorization"].split()[1]}).status_code == 403

        open_gate(tmp_path)
        assert [*replies][-1]["study"]["state"] == "succeeded"
    lines = web.post("/v1/StreamLogs", json={"study": "s", "trial": 1}).text.splitlines()
    log = b"".join(base64.b64decode(web.reply("StreamLogs", line)["data"]) for line in lines)
    assert (log[:2], log[-14:]) == (b"\xff ", b"loss=2\nloss=1\n")


def test_a_stream_ends_with_its_client_its_study_or_its_manager(start_manager, browse, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAMS", 1)
    manager = start_manager()
    web = browse(manager, manager.token)

    def watch(then):
        with web.stream("POST", "/v1/WatchStudy", json={"study": "s"}) as response:
            return response.status_code == 200 and then(response.iter_lines())

    def last_after(action):
        def follow(lines):
            next(lines), action()
            return web.reply("WatchStudy", [*lines][-1])["error"]["code"]

        return until(lambda: watch(follow))

    web.call("CreateStudy", spec=spec())
    assert watch(lambda lines: web.refusal("WatchStudy", {"study": "s"}, 429))
    # The one seat comes free only if the manager notices that its client has left.
    assert last_after(lambda: web.call("DeleteStudy", study="s")) == "NOT_FOUND"
    web.call("CreateStudy", spec=spec())
    assert last_after(manager.stop) == "UNAVAILABLE"
    with pytest.raises(UnavailableError):
        manager.dashboard.links()


def test_a_browser_signs_in_and_other_sites_cannot_use_its_session(start_manager, connect, browse, home, monkeypatch):
    manager = start_manager()
    client, browser = connect(manager), browse(manager)
    client.create_study(spec(name="a/b c"))
    link = client.dashboard_url("a/b c", sign_in=True)
    assert client.dashboard_url("a/b c") == f"{browser.base_url}#/studies/a%2Fb%20c"
    assert (urlsplit(link).fragment, manager.token in link) == ("/studies/a%2Fb%20c", False)
    with pytest.raises(NotFoundError):
        client.dashboard_url("absent")

    def ticket_of(link):
        return {"ticket": parse_qs(urlsplit(link).query)["ticket"][0]}

    assert browser.get("/session").status_code == 401
    for body, status in ({"token": "wrong"}, 401), ({"ticket": "wrong"}, 401), ({"token": 1}, 400):
        assert browser.post("/session", json=body).status_code == status
    cookie = browser.post("/session", json=ticket_of(link)).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, manager.token in cookie) == (True, True, False)
    assert browser.post("/session", json=ticket_of(link)).status_code == 401
    assert browser.get("/session").json() == {"auth": True, "name": "admin", "role": "admin"}

    own, other_port = str(browser.base_url).rstrip("/"), f"http://{manager.address}"
    for headers in {"Origin": own}, {"Sec-Fetch-Site": "same-origin"}:
        assert browser.post("/v1/ListStudies", headers=OWN | headers).status_code == 200
        browser.refusal("ListStudies", status=403, headers=headers)
    for headers in {"Origin": other_port}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        browser.refusal("ListStudies", status=403, headers=OWN | headers)
        assert browser.post("/session", json={"token": manager.token}, headers=headers).status_code == 403

    assert browser.delete("/session").status_code == 200
    assert browser.get("/session").status_code == 401
    assert browser.post("/session", json={"token": f" {manager.token}\n"}).status_code == 200
    ((name, session),) = browser.cookies.items()
    session_id, end, signature = session.split(".")

    def status_with(session, visitor=browser, name=name):
        return visitor.get("/session", headers={"Cookie": f"{name}={session}"}).status_code

    assert (status_with(session), status_with(f"{session_id}.{int(end) + 1}.{signature}")) == (200, 401)
    assert status_with(session, browse(start_manager())) == 200
    (home / "token").unlink()
    visitor = browse(changed := start_manager())
    visitor.post("/session", json={"token": changed.token})
    (new_name,) = visitor.cookies
    assert (new_name != name, status_with(session, visitor, new_name)) == (True, 401)

    unused = ticket_of(client.dashboard_url(sign_in=True))
    monkeypatch.setattr(sessions, "time", type("Later", (), {"time": lambda: time.time() + 8 * 86400}))
    assert (status_with(session), browser.post("/session", json=unused).status_code) == (401, 401)


def test_without_auth_only_other_sites_are_refused(start_manager, browse):
    web = browse(manager := start_manager(auth=False))
    assert (web.call("ListStudies")["studies"], web.get("/session").json()["auth"]) == ([], False)
    assert manager.dashboard.links() == pb.OpenDashboardResponse(url=str(web.base_url), sign_in_url=str(web.base_url))
    assert web.post("/v1/ListStudies", headers={"Host": "localhost:8000"}).status_code == 200
    web.refusal("ListStudies", status=403, headers={"Origin": "http://a.test"})
    rebound = {"Host": "a.test", "Origin": "http://a.test", "Authorization": "Bearer x"}
    web.refusal("ListStudies", status=403, headers=rebound)
    assert web.get("/", headers=rebound).status_code == 403


def test_the_port_and_the_link(start_manager, connect, manager):
    taken, free = manager.address, Address("127.0.0.1", 0)
    assert str(taken) not in connect(start_manager(http=[taken, free])).dashboard_url()
    with pytest.raises(UnavailableError, match=f"cannot listen for HTTP on {taken}"):
        start_manager(http=[taken], open_http=True)
    with pytest.raises(FailedPreconditionError, match="--http off"):
        connect(start_manager(http=[], open_http=True)).dashboard_url()
    everywhere = start_manager(address=Address("0.0.0.0", 0))
    everywhere.address = Address("127.0.0.2", everywhere.address.port)
    assert connect(everywhere).dashboard_url().startswith("http://127.0.0.2:")
