"""A stand-in for OpenPAI v1.4 to v1.8, whose requests and replies are checked against v1.8's own specification."""

import base64
import functools
import html
import json
import os
import re
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

import jsonschema
from ruamel.yaml import YAML

from tests import rig
from tests.workers.polling.standin import Container, Platform, as_kubernetes_passes

USER = "alice"
BODY_LIMIT = 100 << 10
_AMOUNT = {"cpu": 4, "memory": 8192, "gpu": 1, "vCores": 4, "GPUs": 1}
_JOB = "/api/v2/jobs/{user}~{job}"
_LOGS = _JOB + "/attempts/{jobAttemptId}/taskRoles/{taskRoleName}/taskIndex/{taskIndex}/attempts/{taskAttemptId}/logs"
# The server refuses other keys, which the published schema lets pass.
_TOP_KEYS = {"protocolVersion", "name", "type", "version", "contributor", "description", "prerequisites", "parameters"}
_TOP_KEYS |= {"secrets", "jobRetryCount", "taskRoles", "deployments", "defaults", "extras"}
_ROLE_KEYS = {"instances", "completion", "taskRetryCount", "prerequisites", "dockerImage", "data", "output", "script"}
_ROLE_KEYS |= {"extraContainerOptions", "resourcePerInstance", "commands"}
_RESTARTED = (130, 131, 137, 143)
_EXIT_TYPES = {
    0: "USER_SUCCESS",
    -210: "USER_STOP",
    255: "UNKNOWN_FAILURE",
    **dict.fromkeys((220, 254, -1200), "USER_FAILURE"),
    -1202: "PLATFORM_FAILURE",
}


@functools.cache
def _specification(folder):
    def as_json_schema(tree):
        if isinstance(tree, list):
            return [as_json_schema(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        tree = {str(key): as_json_schema(value) for key, value in tree.items()}
        return tree | {"type": [tree["type"], "null"]} if tree.get("nullable") is True else tree

    return [as_json_schema(YAML(typ="safe").load(folder / name)) for name in ("swagger.yaml", "schema.yaml")]


def _validate(value, schema, document):
    jsonschema.Draft4Validator({**schema, "components": document["components"]}).validate(value)


def _now():
    return int(time.time() * 1000)


def _error(status, code, message):
    return status, {"code": code, "message": message}


def _mustache(text, values, write):
    def fill(found):
        section, _, key = found[1].strip().partition(".")
        return write(str(values[section].get(key, ""))) if section in values else found[0]

    return re.sub(r"<%(.*?)%>", fill, text, flags=re.DOTALL)


@dataclass
class PaiJob:
    protocol: dict
    text: str
    """As any user can read it."""
    submitted: int = field(default_factory=_now)
    launched: int | None = None
    completed: int | None = None
    attempt: int = 0
    code: int | None = None
    culprit: int = 0
    """The instance that a failure is blamed on."""
    stop: bool = False
    container: Container | None = None
    logs: dict = field(default_factory=dict)
    events: list = field(default_factory=list)

    @property
    def has_ended(self):
        return self.code is not None

    @property
    def roles(self):
        """Only the first is run. The others' logs hold the runtime's lines alone."""
        return [re.sub("[^a-z0-9]", "", role.lower()) for role in self.protocol["taskRoles"]]


class StandIn(Platform):
    """The image `missing` does not exist, and `unpullable` is tried for ever."""

    def __init__(self, folder):
        data = Path(os.environ.get("TUNERY_TEST_PLATFORM_DATA") or rig.ROOT / "../shared/platforms/data", "openpai")
        if not (data / "swagger.yaml").is_file():
            rig.missing("no OpenPAI specification: put openpai/{swagger,schema}.yaml in TUNERY_TEST_PLATFORM_DATA")
        self._swagger, self._schema = _specification(data)
        super().__init__(folder)
        self.log_token = secrets.token_hex(8)
        self.release = (1, 8)
        self.expire_secret()
        self.secret_file.write_text(self.secret + "\n")
        self.lost_logs = set()
        """Attempts whose node has gone."""
        routes = {
            ("GET", "/api/v2/info"): self._info,
            ("GET", "/api/v2/jobs"): self._list,
            ("POST", "/api/v2/jobs"): self._submit,
            ("GET", _JOB): self._detail,
            ("GET", _JOB + "/events"): self._events,
            ("PUT", _JOB + "/executionType"): self._stop,
            ("GET", _LOGS): self._locate,
            ("GET", "/api/v2/storages"): self._storages,
            ("GET", "/api/v2/virtual-clusters/{vc}"): self._virtual_cluster,
        }
        self._routes = [
            (method, path, re.compile("/rest-server" + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/~]+)", path)), handler)
            for (method, path), handler in routes.items()
        ]

    def settings(self):
        storages = [{"name": "nfs", "mount_path": str(self.mount)}]
        return {**super().settings(), "token": {"file": str(self.secret_file)}, "storages": storages}

    def expire_secret(self, user=USER):
        claims = base64.urlsafe_b64encode(json.dumps({"username": user, "application": True}).encode()).decode()
        self.secret = f"e30.{claims.rstrip('=')}.{secrets.token_hex(16)}"

    def preempt(self, name):
        with self.lock:
            job = self.job(name)
            job.container.kill()
            job.container, job.attempt = None, job.attempt + 1

    def end(self, name, code):
        with self.lock:
            self._end(self.job(name), code)

    def rotate(self, name):
        """For a job that is not writing."""
        with self.lock:
            log = (job := self.job(name)).logs[job.attempt]
            log.with_suffix(".1").write_bytes(log.read_bytes())
            log.write_bytes(b"")

    def advance(self, job):
        image = next(each["uri"] for each in job.protocol["prerequisites"] if each["type"] == "dockerimage")
        if job.container:
            if (code := job.container.exit_code()) in _RESTARTED and not job.stop:
                job.container, job.attempt = None, job.attempt + 1
            elif code is not None:
                self._end(job, -210 if job.stop else {0: 0, 127: 220}.get(code, 255))
        elif job.stop or image == "missing":
            self._end(job, -210 if job.stop else 254)
        elif image == "unpullable":
            job.events = [("Failed", "Error: ImagePullBackOff")]
        elif self.full:
            job.events = [("FailedScheduling", "0/2 nodes are available")]
        else:
            self._start(job)

    def _start(self, job):
        protocol, role = job.protocol, next(iter(job.protocol["taskRoles"].values()))
        env = {"PAI_JOB_NAME": f"{USER}~{protocol['name']}", "PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX": "0"}
        script = "\n".join(command.strip() for command in role["commands"])
        script = as_kubernetes_passes(_mustache(script, {"$parameters": protocol.get("parameters", {})}, str), env)
        script = _mustache(script, {"$secrets": protocol.get("secrets", {})}, html.escape)
        folder = self.folder / "pods" / f"{protocol['name']}-{job.attempt}"
        folder.parent.mkdir(exist_ok=True)
        (log := folder.with_suffix(".log")).write_text("[package_cache] loss=99\n")
        job.logs[job.attempt], job.launched = log, job.launched or _now()
        job.container = Container(folder, script, env, log, ("-euo", "pipefail"))

    def _end(self, job, code):
        if job.container:
            job.container.kill()
        job.code, job.completed = code, _now()

    def answer(self, request):
        if request.path.startswith("/log-manager/"):
            return self._log(request)
        if request.headers.get("Authorization") != f"Bearer {self.secret}":
            return _error(401, "UnauthorizedUserError", "Your token is invalid.")
        for method, path, pattern, handler in self._routes:
            if method == request.method and (found := pattern.fullmatch(request.path)):
                return self._checked(request, self._swagger["paths"][path][method.lower()], handler, found.groupdict())
        return _error(404, "NoApiError", "API not found")

    def _checked(self, request, operation, handler, names):
        assert request.query.keys() <= {each.get("name") for each in operation.get("parameters", ())}
        if body := operation.get("requestBody"):
            assert request.headers["Content-Type"] in body["content"]
            if kind := body["content"].get("application/json"):
                _validate(YAML(typ="safe").load(request.body), kind["schema"], self._swagger)
        if "job" in names:
            if names.pop("user") != USER or names["job"] not in self.jobs:
                return _error(404, "NoJobError", "Job is not found.")
            names["job"] = self.jobs[names["job"]]
        status, reply = handler(request, **names)
        if status < 300:
            _validate(
                reply, operation["responses"][str(status)]["content"]["application/json"]["schema"], self._swagger
            )
        if handler == self._detail and (job := names["job"]).code == 255:
            # The server gives an object, where the specification has a string.
            reply["jobStatus"]["appExitMessages"] = {"runtime": {"originUserExitCode": job.container.exit_code()}}
        return status, reply

    def _info(self, _):
        version = "v{}.{}.0".format(*self.release)
        return 200, {"name": "PAI RESTful API", "version": version, "launcherType": "k8s", "authnMethod": "basic"}

    def _submit(self, request):
        if len(request.body) > BODY_LIMIT:
            return 413, {"message": "request entity too large"}
        protocol = YAML(typ="safe").load(request.body)
        try:
            _validate(protocol, {"$ref": "#/components/schemas/JobProtocol"}, self._schema)
        except jsonschema.ValidationError as error:
            return _error(400, "InvalidProtocolError", error.message)
        images = {each["name"] for each in protocol["prerequisites"] if each["type"] == "dockerimage"}
        roles = protocol["taskRoles"].values()
        if protocol.keys() - _TOP_KEYS or any(r.keys() - _ROLE_KEYS or r["dockerImage"] not in images for r in roles):
            return _error(400, "InvalidProtocolError", "should NOT have additional properties")
        if protocol.get("defaults", {}).get("virtualCluster", "default") != "default":
            return _error(403, "ForbiddenUserError", f"User {USER} is not allowed to do operation in that cluster")
        if any(each["name"] != "nfs" for each in protocol.get("extras", {}).get("storages", ())):
            return _error(404, "NoStorageError", "Storage is not found.")
        if protocol["name"] in self.jobs:
            return _error(409, "ConflictJobError", "Job already exists.")
        text = re.sub(r"(?m)^secrets:.*\n(?:\W.*\n)*", 'secrets: "******"\n', request.body.decode())
        self.jobs[protocol["name"]] = PaiJob(protocol, text)
        return 202, {"status": 202, "message": "Update job successfully."}

    def _list(self, request):
        query = request.query
        names = [name for name in self.jobs if query.get("keyword", "") in name and query.get("username", USER) == USER]
        if "state" in query:
            names = [name for name in names if self._summary(self.jobs[name])["state"] in query["state"].split(",")]
        by_end = query.get("order") == "completionTime,DESC" and self.release >= (1, 7)
        names.sort(key=lambda name: -((self.jobs[name].completed or 1 << 62) if by_end else self.jobs[name].submitted))
        page = names[int(query.get("offset", 0)) :][: int(query.get("limit", 5000))]
        return 200, [{"name": name, **self._summary(self.jobs[name])} for name in page]

    def _summary(self, job):
        if job.has_ended:
            state, substate = {0: "SUCCEEDED", -210: "STOPPED"}.get(job.code, "FAILED"), "Completed"
        elif job.container:
            state, substate = ("STOPPING", "AttemptDeleting") if job.stop else ("RUNNING", "AttemptRunning")
        else:
            state, substate = "WAITING", "AttemptPreparing"
        return {
            "username": USER,
            "virtualCluster": "default",
            "state": state,
            "subState": substate,
            "executionType": "STOP" if job.stop else "START",
            "retries": job.attempt,
            "retryDetails": {"user": 0, "platform": job.attempt, "resource": 0},
            "createdTime": job.submitted,
            "launchedTime": job.launched,
            "completedTime": job.completed,
            "appExitCode": job.code,
        }

    def _detail(self, _, job):
        spec = {"code": job.code, "type": _EXIT_TYPES[job.code], "reason": "a reason"} if job.has_ended else None
        times = {"appCreatedTime": job.submitted, "appLaunchedTime": job.launched, "appCompletedTime": job.completed}
        status = {**self._summary(job), **times, "attemptId": job.attempt, "appExitSpec": spec}
        if job.code == 255:
            status["appExitTriggerTaskRoleName"], status["appExitTriggerTaskIndex"] = job.roles[0], job.culprit
        tasks = [{"taskIndex": 0, "attemptId": 0}]
        roles = {role: {"taskRoleStatus": {"name": role}, "taskStatuses": tasks} for role in job.roles}
        return 200, {"name": job.protocol["name"], "jobStatus": status, "taskRoles": roles}

    def _events(self, _, job):
        texts = ("uid", "frameworkName", "podUid", "taskroleName", "taskName", "sourceComponent", "sourceHost")
        rest = dict.fromkeys((*texts, "firstTimestamp", "lastTimestamp"), "x") | {"taskIndex": 0, "count": 1}
        data = [{"type": "Warning", "reason": reason, "message": message, **rest} for reason, message in job.events]
        return 200, {"totalCount": len(data), "data": data}

    def _stop(self, _, job):
        job.stop = True
        if job.container:
            job.container.terminate()
        return 202, {"status": 202, "message": "Execute job successfully."}

    def _storages(self, _):
        return 200, {"storages": [{"name": "nfs", "share": True, "volumeName": "nfs", "default": True}]}

    def _virtual_cluster(self, _, vc):
        if vc != "default":
            return _error(404, "NoVirtualClusterError", f"Vc {vc} not found")
        amounts = dict.fromkeys(("resourcesUsed", "resourcesGuaranteed", "resourcesTotal"), _AMOUNT)
        return 200, {"capacity": 100, "usedCapacity": 0, "maxCapacity": 100, **amounts}

    def _locate(self, _, job, **names):
        attempt = int(names["jobAttemptId"])
        if attempt not in job.logs or names["taskRoleName"] not in job.roles:
            if self.release < (1, 5):
                return _error(500, "UnknownError", "Failed to get log list")
            return _error(404, "NoTaskLogError", "Log of task is not found.")
        files = {"all": ".log"} | ({"all.1": ".1"} if job.logs[attempt].with_suffix(".1").exists() else {})
        if names["taskRoleName"] != job.roles[0]:
            job.logs[attempt].with_suffix(".other").write_text("[package_cache] loss=98\n")
            files = {"all": ".other"}
        uri = f"/log-manager/node:9103/api/v1/logs/user-all?job={job.protocol['name']}&attempt={attempt}"
        return 200, {
            "locations": [{"name": n, "uri": f"{uri}&file={f}&token={self.log_token}"} for n, f in files.items()]
        }

    def _log(self, request):
        assert "Authorization" not in request.headers
        query = request.query
        if query["token"] != self.log_token:
            return 403, "<html>Forbidden</html>"
        if self.logs_down or int(query["attempt"]) in self.lost_logs:
            return 502, "<html>Bad Gateway</html>"
        data = self.jobs[query["job"]].logs[int(query["attempt"])].with_suffix(query["file"]).read_bytes()
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start, end = (int(first), int(last) + 1) if first else (max(0, len(data) - int(last)), len(data))
        if not (part := data[start:end]):
            return 416, "<html>Range Not Satisfiable</html>", {"Content-Range": f"bytes */{len(data)}"}
        return 206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"}
