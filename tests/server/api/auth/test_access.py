import json
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import grpc
import httpx
import pytest
import sqlalchemy as sa
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from starlette.applications import Starlette

from tests.rig import Raw, managed, on_sqlite, refused, spec, until
from tunery import PermissionDeniedError, loader
from tunery.artifacts import archive
from tunery.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, UnauthenticatedError
from tunery.v1.manager_pb2_grpc import ManagerServiceStub
from tunery_server.api.auth import access, named_tokens, policy
from tunery_server.api.auth.caller import Caller, Role
from tunery_server.api.auth.sessions import Sessions
from tunery_server.api.dispatch import SERVICE
from tunery_server.api.http import app
from tunery_server.store import schema
from tunery_server.tokens import AgentGrant, RunGrant

WORKERS = {
    "workers": {
        "local": {"poll_interval": 0.02},
        "far": {"kind": "far", "poll_interval": 0.02},
        "agents": {"kind": "agent"},
    }
}

OWNERS = {"owner", "admin"}
USERS = OWNERS | {"user"}
READERS = USERS | {"viewer"}
AGENTS = {"agent", "admin"}
EVERYONE = READERS | {"none", "revoked", "trial", "agent", "other agent", "started agent"}

# Written apart from the policy, so that a change to either must be made in both.
ALLOWED = {
    method: roles
    for roles, methods in [
        (READERS, "ListStudies WatchStudy ListTrials ListBestTrials GetMetrics GetCurves GetImportance"),
        (READERS, "GetCommand GetConfig PredictBest GetSummary CompareStudies"),
        (READERS, "StreamLogs OpenDashboard ListWorkers"),
        (READERS | {"trial"}, "GetStudy GetTrial"),
        (USERS, "PreviewStudy CheckDirectory UploadDirectory"),
        (OWNERS, "CreateStudy ApplyStudy UpdateStudy PauseStudy ResumeStudy ConfirmStudy StopStudy DeleteStudy"),
        (OWNERS, "GetSuggestion RenewLease CreateTrial RunTrial RegisterRun CompleteTrials UpdateTrial StopTrial"),
        (OWNERS, "RetryTrial FetchOutputs StartTensorBoard StopTensorBoard"),
        (OWNERS | {"trial"}, "ReportMetrics CompleteTrial"),
        (AGENTS | {"started agent"}, "SyncAgent"),
        (AGENTS, "DownloadDirectory SendOutputs"),
        ({"admin"}, "CreateToken ListTokens RevokeToken"),
    ]
    for method in methods.split()
}
ROUTES = {
    "/v1/{name:path}": ("/v1/ListStudies", READERS),
    "/session": ("/session", EVERYONE - {"none", "revoked"}),
    "/trials.csv": ("/trials.csv?study=s", READERS),
    "/study-file": ("/study-file?study=s", READERS | {"trial"}),
    "/metrics": ("/metrics", READERS),
    "/openapi.json": ("/openapi.json", EVERYONE),
    "/": ("/", EVERYONE),
    "/static/{name:path}": ("/static/main.js", EVERYONE),
}
DENIALS = {"none": "UNAUTHENTICATED", "revoked": "UNAUTHENTICATED"}
STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}


@pytest.fixture
def manager(start_manager, far_kind):
    return start_manager(WORKERS, embedded=True)


@pytest.fixture
def user(manager, client, connect):
    return lambda name, *workers: connect(manager, token=client.create_token(name, "user", workers))


def browse(manager):
    return httpx.Client(base_url=manager.dashboard.links().url, verify=False, trust_env=False, timeout=60)


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def fields_of(method, study):
    """They name the owner's study, and are otherwise too empty to do much."""
    given = {"study": study, "trial": 1, "worker": "agents", "take_over": True}
    if method.name == "SyncAgent":
        given["name"] = "a1"
    if method.name in ("CreateStudy", "ApplyStudy", "PreviewStudy"):
        given["spec"] = spec(name=study)
    return {name: value for name, value in given.items() if name in method.input_type.fields_by_name}


def over_grpc(channel, method, fields, token):
    if "spec" in fields:
        fields = fields | {"spec": loader.load(fields["spec"]).spec}
    request = GetMessageClass(method.input_type)(**fields)
    stub = getattr(ManagerServiceStub(channel), method.name)
    try:
        reply = stub(iter([request]) if method.client_streaming else request, metadata=tuple(bearer(token).items()))
        if method.server_streaming:
            next(reply, None)
            reply.cancel()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def over_http(web, method, fields, headers):
    with web.stream("POST", f"/v1/{method.name}", content=json.dumps(fields), headers=headers) as response:
        return STATUSES.get(response.status_code, "INTERNAL" if response.status_code >= 500 else "OK")


@on_sqlite
def test_every_method_and_route_with_every_role(manager, client, connect, channel, monkeypatch):
    assert policy.NEEDED.keys() == set(SERVICE.methods_by_name), "give each method its right in the policy"
    assert ALLOWED.keys() == set(SERVICE.methods_by_name), "say here who may call each method"
    served = []
    monkeypatch.setattr(app, "Starlette", lambda **options: served.append(Starlette(**options)) or served[-1])

    key = schema.prepare(manager.database).signing_key
    tokens = {
        "none": "",
        "revoked": client.create_token("gone", "admin"),
        "started agent": AgentGrant("agents", "a1").token(key),
        "other agent": client.create_token("other", "agent", ["far"]),
        "agent": client.create_token("agent", "agent", ["agents"]),
        "viewer": client.create_token("viewer", "viewer"),
        "user": client.create_token("bob", "user", ["local", "agents"]),
        "owner": client.create_token("alice", "user", ["local", "agents"]),
        "admin": client.create_token("root", "admin"),
    }
    client.revoke_token("gone")
    alice, wrong = connect(manager, token=tokens["owner"]), []

    def start_over():
        for study in alice.list_studies():
            study.delete()
        study = alice.create_study(spec())
        study.suggest(lease=None)
        tokens["trial"] = RunGrant(study.last_status.uid, 1, 1).token(key)

    def note(what, role, allowed, code):
        expected = "let in" if role in allowed else DENIALS.get(role, "PERMISSION_DENIED")
        if (code if code in (*STATUSES.values(), "INTERNAL") else "let in") != expected:
            wrong.append(f"{what} as {role}: {code}, not {expected}")

    start_over()
    assert tokens.keys() == EVERYONE
    with ExitStack() as clients:
        web, browsers = clients.enter_context(browse(manager)), {}
        for role, token in tokens.items():
            reply = web.post("/session", json={"token": token})
            note("signing in", role, READERS, STATUSES.get(reply.status_code, "OK"))
            if cookie := reply.headers.get("set-cookie"):
                browsers[role] = {"cookie": cookie.partition(";")[0], "X-Tunery-Request": "1"}
        web.cookies.clear()

        assert {route.path for route in served[0].routes} == ROUTES.keys(), "say here who may get each route"
        for path, allowed in ROUTES.values():
            for role, headers in [*((role, bearer(token)) for role, token in tokens.items()), *browsers.items()]:
                status = web.request("POST" if path.startswith("/v1/") else "GET", path, headers=headers).status_code
                note(path, role, allowed, "OK" if status == 200 else STATUSES.get(status, "INTERNAL"))

        for method in SERVICE.methods:
            allowed, fields = ALLOWED[method.name], fields_of(method, "s")
            # Those who are to be refused come first, while the study is surely there.
            for role in sorted(tokens, key=lambda role: role in allowed):
                note(method.name, role, allowed, over_grpc(channel, method, fields, tokens[role]))
                note(f"HTTP {method.name}", role, allowed, over_http(web, method, fields, bearer(tokens[role])))
                if role in browsers:
                    note(f"a browser's {method.name}", role, allowed, over_http(web, method, fields, browsers[role]))
            if method.name == "DeleteStudy":
                start_over()

    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    for role, token in tokens.items():
        question = reflection_pb2.ServerReflectionRequest(list_services="")
        replies = reflect(iter([question]), metadata=tuple(bearer(token).items()))
        note("reflection", role, READERS, replies.code().name if role not in READERS else next(replies) and "OK")
    assert wrong == []

    monkeypatch.delitem(policy.NEEDED, "ListStudies")
    with pytest.raises(PermissionDeniedError, match="ListStudies takes admin"):
        alice.list_studies()
    assert len(client.list_studies()) == 1


def test_a_token_is_stored_hashed_and_its_revocation_reaches_every_manager(
    manager, start_manager, client, connect, database, monkeypatch
):
    monkeypatch.setattr(named_tokens, "FRESH_SECONDS", 0.05)
    token, other = client.create_token("alice", "user", ["far", "local"]), start_manager(WORKERS, embedded=True)
    assert [(each.name, each.role, each.workers) for each in client.list_tokens()] == [
        ("alice", "user", ["far", "local"])
    ]
    with manager.database.read() as tx:
        assert token[-20:] not in str(tx.execute(sa.text("SELECT * FROM tokens")).all())
    for arguments, error, text in [
        (["alice"], AlreadyExistsError, "revoke it first"),
        (["admin"], InvalidArgumentError, "the manager's own token"),
        (["Al ice"], InvalidArgumentError, "small letters"),
        (["bob", "boss"], InvalidArgumentError, "no role"),
        (["bob", "user", ["locl"]], InvalidArgumentError, "`local`"),
        (["bob", "viewer", ["local"]], InvalidArgumentError, "runs nothing"),
        (["bob", "agent"], InvalidArgumentError, "name the worker"),
    ]:
        with pytest.raises(error, match=text):
            client.create_token(*arguments)

    alice = connect(other, token=token)
    study = alice.create_study(spec(owner="someone else"))
    assert study.last_status.owner == "alice"
    study.suggest(lease=None)
    with browse(other) as browser, grpc.insecure_channel(str(other.address)) as channel:
        (ticket,) = parse_qs(urlsplit(alice.dashboard_url(sign_in=True)).query)["ticket"]
        browser.post("/session", json={"ticket": ticket})
        assert browser.get("/session").json() == {"auth": True, "name": "alice", "role": "user"}
        ((name, cookie),) = browser.cookies.items()
        assert browser.get("/session", headers={"cookie": f"{name}={cookie.rpartition('.')[0]}"}).status_code == 401
        # All that a backup holds.
        copied = Sessions(["another token"], schema.prepare(manager.database).signing_key, None, None)
        forged = copied.for_token("", Caller(name="alice", role=Role.USER, digest=named_tokens.digest_of(token)), "")
        assert browser.get("/session", headers={"cookie": f"{name}={forged}"}).status_code == 401
        watching = Raw(channel, token).WatchStudy(study="s")
        silent = Raw(channel, token).StreamLogs(study="s", trial=1, follow=True)
        next(watching)

        client.revoke_token("alice")
        for stream in watching, silent:
            with refused("UNAUTHENTICATED", "revoked"):
                list(stream)
        with pytest.raises(UnauthenticatedError, match="revoked"):
            alice.list_studies()
        with pytest.raises(NotFoundError):
            client.revoke_token("alice")
        connect(other, token=client.create_token("alice")).get_study("s").stop()
        assert browser.get("/session").status_code == 401


@on_sqlite
def test_nobody_gets_anothers_study_by_a_replay_a_stale_owner_or_driving(manager, client, channel, monkeypatch):
    monkeypatch.setattr(access, "FRESH_SECONDS", 1000)
    alice, bob = (Raw(channel, client.create_token(name, "user", ["far"])) for name in ("alice", "bob"))
    first = alice.CreateStudy(spec=loader.load(spec()).spec, request_id="create")
    with refused("PERMISSION_DENIED", "belongs to `alice`"):
        bob.CreateStudy(spec=first.study.spec, request_id="create")
    assert bob.CreateStudy(spec=loader.load(spec(name="b")).spec, request_id="create").study.owner == "bob"

    alice.GetSuggestion(study="s")
    alice.DeleteStudy(study="s")
    bob.CreateStudy(spec=first.study.spec)
    for method, fields in [
        ("GetSuggestion", {}),
        ("StopStudy", {"request_id": "stop"}),
        ("UpdateStudy", {"update_mask": {"paths": ["description"]}}),
        ("RenewLease", {"trial": 1}),
        ("StopTensorBoard", {}),
    ]:
        with refused("PERMISSION_DENIED", "belongs to `bob`"):
            getattr(alice, method)(study="s", **fields)

    bob.CreateStudy(spec=loader.load(managed("echo loss=1", name="m", run={"workers": ["far"]})).spec)
    driven = []
    monkeypatch.setattr("tunery_server.execution.driver.Driver.drive_study", lambda _, study: driven.append(study))
    for caller, count in (alice, 0), (bob, 1):
        next(watching := caller.WatchStudy(study="m", drive=True))
        watching.cancel()
        assert len(driven) == count


@on_sqlite
def test_a_user_keeps_to_their_workers_and_off_the_managers_machine(manager, client, connect, user, channel, tmp_path):
    token = client.create_token("alice", "user", ["far"])
    alice, raw = connect(manager, token=token), Raw(channel, token)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "c.yaml").write_text("x: 0\nhidden: 7\n")
    far = {"workers": ["far"], "directory": str(tmp_path / "mine"), "config": "c.yaml"}
    study = alice.create_study(managed("cat {{ trial.config }}; echo loss=1", run=far))
    assert study.wait().last_status.counts["succeeded"] == 1
    # The manager sees that very folder, and must not say so.
    assert (digest := study.last_status.spec.run.directory_digest)
    assert not raw.CheckDirectory(path=str(tmp_path), identity=archive.identity(str(tmp_path))).in_place
    assert "hidden: 7" in raw.GetCommand(study="s", trial=1).command
    alice.create_study(spec(name="own")).suggest(lease=None)

    run = {"command": ["true"], "workers": ["far"]}
    forbidden = [
        ({"run": {"command": ["true"]}}, "worker `local`"),
        ({"run": run | {"workers": ["far", "agents"]}}, "worker `agents`"),
        ({"run": run | {"overrides": {"local": {"command": ["true"]}}}}, "worker `local`"),
        ({"run": run | {"directory": str(tmp_path)}}, "run.directory"),
        ({"algorithm": {"service": str(manager.address)}}, "algorithm.service"),
        ({"algorithm": {"name": "theirs"}}, "plug-in"),
        ({"early_stopping": {"name": "theirs"}}, "plug-in"),
    ]
    for sections, text in forbidden:
        wanted = loader.load(spec(name="new")).spec
        for section in sections:
            wanted.ClearField(section)
        wanted.MergeFrom(type(wanted)(**sections))
        calls = [(method, {"spec": wanted}) for method in ("CreateStudy", "ApplyStudy", "PreviewStudy")]
        calls.append(("UpdateStudy", {"study": "own", "spec": wanted, "update_mask": {"paths": list(sections)}}))
        if "run" in sections:
            calls.append(("RunTrial", {"study": "own", "trial": 1, "spec": wanted.run}))
        if "algorithm" in sections:
            calls.append(("GetSuggestion", {"study": "own", "algorithm": wanted.algorithm}))
        for method, fields in calls:
            with refused("PERMISSION_DENIED", text):
                getattr(raw, method)(**fields)
    with refused("PERMISSION_DENIED", "worker `local`"):
        raw.RegisterRun(study="own", trial=1, worker="local", job="j")
    with refused("PERMISSION_DENIED", "run.directory"):
        raw.UpdateStudy(study="s", update_mask={"paths": ["run.directory_digest"]})

    # Every reader sees the digest, and it gets them nothing.
    bob_token = client.create_token("bob", "user", ["far"])
    bob, borrowed = Raw(channel, bob_token), study.last_status.spec
    borrowed.name = "borrowed"
    bob.CreateStudy(spec=loader.load(spec(name="bobs")).spec)
    bob.GetSuggestion(study="bobs")
    assert (raw.CheckDirectory(digest=digest).uploaded, bob.CheckDirectory(digest=digest).uploaded) == (True, False)
    assert ["hidden" in str(each.PreviewStudy(spec=borrowed)) for each in (raw, bob)] == [True, False]
    with refused("INVALID_ARGUMENT", "by `bob`"):
        bob.CreateStudy(spec=borrowed)
    with refused("INVALID_ARGUMENT", "by `bob`"):
        bob.RunTrial(study="bobs", trial=1, spec=borrowed.run)
    with refused("PERMISSION_DENIED", "c.yaml"):
        bob.GetCommand(study="s", trial=1)
    with refused("PERMISSION_DENIED"):
        bob.GetConfig(study="s", trial=1)
    same = connect(manager, token=bob_token).create_study(managed("true", name="same", run=far))
    assert same.last_status.spec.run.directory_digest == digest

    trusted = user("carol", "local").create_study(managed("true", name="c", run={"directory": str(tmp_path)}))
    assert not trusted.last_status.spec.run.directory_digest

    raw.RunTrial(study="own", trial=1, spec={"command": ["false"], "workers": ["far"]})
    until(lambda: alice.get_study("own").last_status.counts["failed"])
    patient = alice.create_study(managed("true", 9, {"patience": 1}, {"workers": ["far"]}, name="patient"))
    for x in 0.1, 0.2:
        patient.add_trial({"x": x}, {"loss": x})
    client.revoke_token("alice")
    raw = Raw(channel, client.create_token("alice"))
    with refused("PERMISSION_DENIED", "it may use none"):
        raw.CreateTrial(study="patient", parameters={"x": {"float_value": 0.5}}, metrics={"loss": 0})
    with refused("PERMISSION_DENIED", "it may use none"):
        raw.RetryTrial(study="own", failed=True)
    for method, fields in [
        ("ResumeStudy", {}),
        ("RetryTrial", {"failed": True}),
        ("CreateTrial", {"parameters": {"x": {"float_value": 0.5}}}),
        ("UpdateStudy", {"spec": {"budget": {"max_trials": 2}}, "update_mask": {"paths": ["budget.max_trials"]}}),
        ("StartTensorBoard", {}),
        ("UpdateTrial", {"trial": 1, "abandon": True}),
        ("CompleteTrials", {"results": [{"trial": 1, "abandon": True}], "correct": True}),
    ]:
        with refused("PERMISSION_DENIED", "it may use none"):
            getattr(raw, method)(study="s", **fields)
    raw.UpdateTrial(study="s", trial=1, metrics={"loss": 2})
    with refused("PERMISSION_DENIED", "it may use none"):
        raw.ConfirmStudy(study="patient")
    with refused("PERMISSION_DENIED", "it may use none"):
        next(raw.FetchOutputs(study="s", trial=1))
    raw.DeleteStudy(study="s")


@on_sqlite
def test_a_users_and_a_trials_calls_ask_the_database_nothing_more(manager, client, channel, monkeypatch):
    for module in access, named_tokens:
        monkeypatch.setattr(module, "FRESH_SECONDS", 1000)
    alice = Raw(channel, client.create_token("alice"))
    uid = alice.CreateStudy(spec=loader.load(spec()).spec).study.uid
    job = Raw(channel, RunGrant(uid, 1, 1).token(schema.prepare(manager.database).signing_key))
    alice.GetSuggestion(study="s")
    monkeypatch.delattr(access, "studies")
    monkeypatch.delattr(named_tokens, "tokens")
    job.ReportMetrics(study="s", trial=1, reports=[{"metrics": {"loss": 1}}])
    alice.GetSuggestion(study="s")
    alice.RenewLease(study="s", trial=2)
    assert alice.CompleteTrial(study="s", trial=2, metrics={"loss": 1}).trial.number == 2
