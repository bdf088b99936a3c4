"""Azure Machine Learning on loopback, as far as the worker and the real SDK use it. Jobs really run, in sh."""

import contextlib
import datetime
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import uuid
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from xml.sax.saxutils import escape

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

WORKSPACE = "/subscriptions/sub/resourceGroups/group/providers/Microsoft.MachineLearningServices/workspaces/space"
FINAL = ("Completed", "Failed", "Canceled")
LOG = "user_logs/std_log.txt"
GRACE = 2


@dataclass
class Run:
    name: str
    properties: dict
    folder: Path
    status: str = "Queued"
    error: dict | None = None
    warnings: list = field(default_factory=list)
    logs: list = field(default_factory=list)
    archived: bool = False
    starts: int = 0
    process: subprocess.Popen | None = None


@dataclass
class Fault:
    pattern: str
    outcome: int | str
    times: int
    headers: dict
    message: str


class StandIn:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.jobs = {}
        self.requests = []
        """Each as `METHOD path`, with W for the workspace's."""
        self.away = False
        """Connections fail, and jobs live on."""
        self.full = False
        """New jobs stay in the queue."""
        self.page_size = 50
        self.unlisted = set()
        self.log_lag = 0
        """How many of a log's last bytes have not been uploaded yet."""
        self.signature = uuid.uuid4().hex
        self.environments = {"plain": ["1", "2"]}
        """Each one's versions, the oldest first."""
        self._faults = []
        self._assets = {}
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._threads = []

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.token_file = self.folder / "token"
        self.expire_token()
        certificate, key = _certify(self.folder)
        self._server = _Server(self, certificate, key)
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        self.environment = {"REQUESTS_CA_BUNDLE": str(certificate), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.away = True
        self._server.shutdown()
        self._server.server_close()
        with self._lock:
            for run in self.jobs.values():
                _signal(run.process, signal.SIGKILL)
        for thread in self._threads:
            thread.join()
        if clouds := getattr(sys.modules.get("azure.ai.ml._azure_environments"), "_environments", None):
            for name in [name for name in clouds if name.startswith(f"{self._cloud}-")]:
                del clouds[name]

    def settings(self):
        urls = (
            "resource_manager",
            "azure_portal",
            "active_directory",
            "aml_resource_id",
            "registry_discovery_endpoint",
        )
        return {
            "subscription": "sub",
            "resource_group": "group",
            "workspace": "space",
            "compute": "cpu",
            "environment": "plain:1",
            "datastore": "store",
            "storage_url": f"{self.url}/account",
            "output_root": str(self.folder / "mounts"),
            "token": {"file": str(self.token_file)},
            "cloud": self._cloud,
            "cloud_metadata": {**dict.fromkeys(urls, self.url), "storage_endpoint": "localhost"},
            "poll_interval": 0.2,
            "log_timeout": 3,
        }

    def live_jobs(self):
        with self._lock:
            return [run.name for run in self.jobs.values() if run.status not in FINAL or not run.archived]

    def count(self, pattern):
        return sum(bool(re.fullmatch(pattern, request)) for request in self.requests)

    def fail(self, pattern, outcome, times=1, headers=None, message="a fault of the stand-in"):
        """The next matching requests get a status, or `hang`, or take effect and then `drop` their reply."""
        self._faults.append(Fault(pattern, outcome, times, headers or {}, message))

    def expire_token(self, *, renew_file=True):
        self.secret = f"token-{uuid.uuid4().hex}"
        if renew_file:
            (fresh := self.folder / "token.new").write_text(f"{self.secret}\n")
            fresh.replace(self.token_file)

    def expire_links(self):
        self.signature = uuid.uuid4().hex

    def end(self, name, code, message):
        """Fails a job as the platform would."""
        with self._lock:
            run = self.jobs[name]
            run.status, run.error = "Failed", {"code": code, "message": message}
            _signal(run.process, signal.SIGKILL)

    def preempt(self, name, *, requeue=False):
        with self._lock:
            self.end(name, "UserError", "PreemptionError: the low-priority node was taken back")
            if requeue:
                run = self.jobs[name]
                run.status, run.error, run.process = "Queued", None, None

    def start(self, name, log=LOG):
        """Takes a job out of the queue."""
        with self._lock:
            run = self.jobs[name]
            work, command = run.folder / f"work{run.starts}", run.properties["command"]
            if code := run.properties.get("codeId"):
                shutil.copytree(self._blob(urlsplit(self._assets[code]["properties"]["codeUri"]).path), work)
            work.mkdir(parents=True, exist_ok=True)
            for key, output in (run.properties.get("outputs") or {}).items():
                mount = self._blob("/account/store/" + output["uri"].partition("/paths/")[2])
                mount.mkdir(parents=True, exist_ok=True)
                command = command.replace(f"${{{{outputs.{key}}}}}", str(mount))
            assert "${{" not in command
            (file := self._blob(f"/account/logs/{name}/{log}")).parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            file.write_text("runtime: loss=9\n")
            variables = {"PATH": os.environ["PATH"], **(run.properties.get("environmentVariables") or {})}
            with file.open("ab") as out:
                run.process = subprocess.Popen(
                    ["sh", "-c", command],
                    cwd=work,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=out,
                    start_new_session=True,
                )
            run.status, run.starts, run.logs = "Running", run.starts + 1, list(dict.fromkeys([*run.logs, log]))
            self._threads.append(threading.Thread(target=self._watch, args=(run, run.process), daemon=True))
            self._threads[-1].start()

    @property
    def _cloud(self):
        return f"standin-{self._server.server_port}"

    def _watch(self, run, process):
        # Not reaped yet, so that the group's id is still the job's.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with self._lock:
            _signal(process, signal.SIGKILL)
            code = process.wait()
            if run.process is not process or run.status in FINAL:
                return
            if run.status == "CancelRequested":
                run.status = "Canceled"
            elif code:
                self.end(run.name, "UserError", f"Execution failed. User process 'sh' exited with status code {code}.")
            else:
                run.status = "Completed"

    def _kill(self, process):
        with self._lock:
            _signal(process, signal.SIGKILL)

    def answer(self, method, target, headers, body):
        """Returns the status, body and headers, or None to hang up."""
        url = urlsplit(target)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        request = f"{method} {path.replace(WORKSPACE, 'W').lstrip('/')}"
        with self._lock:
            self.requests.append(request)
            if fault := next((f for f in self._faults if f.times and re.fullmatch(f.pattern, request)), None):
                fault.times -= 1
        if fault and fault.outcome == "hang":
            self._closing.wait()
            return None
        if fault and fault.outcome != "drop":
            return *_error(fault.outcome, "Fault", fault.message)[:2], fault.headers
        with self._lock:
            if path.startswith("/account/"):
                reply = self._storage(method, path, query, headers, body)
            elif path == "/discovery":
                reply = 200, {"api": self.url}, {}
            elif headers.get("Authorization") != f"Bearer {self.secret}":
                reply = _error(401, "InvalidAuthenticationToken", f"{headers.get('Authorization')} is not valid")
            else:
                reply = self._service(request, path, query, json.loads(body or "null"))
        return None if fault else reply

    def _service(self, request, path, query, body):
        method, _, route = request.partition(" ")
        match method, route.split("/"):
            case "GET", ["W"]:
                properties = {"discoveryUrl": f"{self.url}/discovery"}
                return 200, {"id": path, "name": "space", "location": "here", "properties": properties}, {}
            case "GET", ["W", "computes", "cpu"]:
                return 200, {"id": path, "name": "cpu", "properties": {"computeType": "AmlCompute"}}, {}
            case "GET", ["W", "datastores", "store"]:
                place = {"accountName": "account", "containerName": "store", "endpoint": "localhost"}
                kind = {"datastoreType": "AzureBlob", "credentials": {"credentialsType": "Sas"}}
                return 200, {"id": path, "name": "store", "properties": place | kind}, {}
            case "POST", ["W", "datastores", "store", "listSecrets"]:
                return 200, {"secretsType": "Sas", "sasToken": f"sv=1&sig={self.signature}"}, {}
            case "POST", ["W", "codes", _, "versions", _, "startPendingUpload"]:
                uri = f"{self.url}/account/{uuid.uuid4().hex}"
                credential = {"credentialType": "SAS", "sasUri": f"{uri}?sv=1&sig={self.signature}"}
                return 200, {"blobReferenceForConsumption": {"blobUri": uri, "credential": credential}}, {}
            case "PUT", ["W", "codes" | "environments", _, "versions", version]:
                self._assets[path] = body | {"id": path, "name": version}
                return 201, self._assets[path], {}
            case "GET", ["W", "codes" | "environments", _, "versions", _] if path in self._assets:
                return 200, self._assets[path], {}
            case "GET", ["W", "environments", name, "versions", version] if version in self.environments.get(name, ()):
                return 200, _environment(name, version), {}
            case "GET", ["W", "environments", name, "versions"] if name in self.environments:
                versions = self.environments[name][:: -1 if query.get("$orderBy", "").endswith("desc") else 1]
                return 200, {"value": [_environment(name, version) for version in versions]}, {}
            case "GET", ["W", "jobs"]:
                return self._list(query)
            case "PUT", ["W", "jobs", name]:
                return self._put(name, body["properties"])
            case "GET", ["W", "jobs", name] if name in self.jobs:
                return 200, self._resource(self.jobs[name]), {}
            case "POST", ["W", "jobs", name, "cancel"] if name in self.jobs:
                return self._cancel(self.jobs[name])
            case "GET", ["history", "v1.0W", "runs", name, "details"] if name in self.jobs:
                run = self.jobs[name]
                files = {log: f"{self.url}/account/logs/{name}/{log}?sv=1&sig={self.signature}" for log in run.logs}
                facts = {"error": run.error and {"error": run.error}, "warnings": run.warnings, "logFiles": files}
                return 200, {"runId": name, "status": run.status, **facts}, {}
            case "PATCH", ["history", "v1.0W", "experiments", _, "runs", name] if name in self.jobs:
                self.jobs[name].archived = body["hidden"]
                return 200, {"runId": name}, {}
        return _error(404, "ResourceNotFound", f"{path} was not found")

    def _list(self, query):
        runs = [run for run in self.jobs.values() if query["tag"] in run.properties["tags"]]
        runs = [run for run in runs if not run.archived and run.name not in self.unlisted]
        start = int(query.get("$skip", 0))
        end = start + self.page_size
        page = {"value": [self._resource(run) for run in runs[start:end]]}
        if end < len(runs):
            page["nextLink"] = f"{self.url}{WORKSPACE}/jobs?{urlencode(query | {'$skip': end})}"
        return 200, page, {}

    def _put(self, name, properties):
        if run := self.jobs.get(name):
            if any(properties.get(key) != run.properties.get(key) for key in ("command", "environmentVariables")):
                return _error(400, "UserError", "A job with this name already exists")
            run.archived = properties.get("isArchived", False)
            return 200, self._resource(run), {}
        if not (compute := properties.get("computeId") or "/cpu").endswith("/cpu"):
            return _error(400, "UserError", f"Unknown compute target '{compute.rpartition('/')[2]}'.")
        run = self.jobs[name] = Run(name, properties, self.folder / "jobs" / name)
        reply = 201, self._resource(run), {}
        if not self.full:
            self.start(name)
        return reply

    def _cancel(self, run):
        if run.status in FINAL:
            return _error(400, "UserError", "The job has ended")
        run.status = "CancelRequested" if run.process else "Canceled"
        _signal(run.process, signal.SIGTERM)
        (timer := threading.Timer(GRACE, self._kill, [run.process])).daemon = True
        timer.start()
        return 200, b"", {}

    def _resource(self, run):
        services = {"Studio": {"jobServiceType": "Studio", "endpoint": f"{self.url}/studio/runs/{run.name}?wsid=space"}}
        properties = run.properties | {"status": run.status, "isArchived": run.archived, "services": services}
        return {"id": f"{WORKSPACE}/jobs/{run.name}", "name": run.name, "properties": properties}

    def _blob(self, path):
        assert ".." not in Path(path).parts
        return self.folder / path.lstrip("/")

    def _storage(self, method, path, query, headers, body):
        if query.get("sig") != self.signature or "Authorization" in headers:
            return 403, b"", {"x-ms-error-code": "AuthenticationFailed"}
        file = self._blob(path)
        if query.get("comp") == "list":
            names = [each.relative_to(file).as_posix() for each in file.rglob("*") if _is_blob(each)]
            blobs = "".join(_listed(name, file / name) for name in names if name.startswith(query["prefix"]))
            listing = f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>"
            return 200, listing.encode(), {"Content-Type": "application/xml"}
        if method == "PUT":
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(body)
            return 201, b"", {}
        if not _is_blob(file):
            return 404, b"", {"x-ms-error-code": "BlobNotFound"}
        if method == "DELETE":
            file.unlink()
            return 202, b"", {}
        data = _content(file)[: -self.log_lag or None]
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", headers["x-ms-range"] or headers["Range"]).groups())
        if not (part := data[first : last + 1]):
            return 416, b"", {"x-ms-error-code": "InvalidRange"}
        span = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return (
            206,
            part,
            {"Content-Range": span, "ETag": f'"{file.lstat().st_mtime_ns}"', "x-ms-blob-type": "BlockBlob"},
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, standin, certificate, key):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.standin = standin
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)

    def finish_request(self, request, address):
        if self.standin.away:
            return
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError, ssl.SSLError), self._tls.wrap_socket(request, True) as secure:
            super().finish_request(secure, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        standin, body = self.server.standin, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if standin.away or not (reply := standin.answer(self.command, self.path, self.headers, body)):
            self.close_connection = True
            return
        status, content, headers = reply
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def _is_blob(file):
    return file.is_symlink() or file.is_file()


def _content(file):
    """As BlobFuse stores a link."""
    return os.readlink(bytes(file)) if file.is_symlink() else file.read_bytes()


def _listed(name, file):
    status, mark = file.lstat(), "<is_symlink>true</is_symlink>" * file.is_symlink()
    modified = f"<Last-Modified>{formatdate(status.st_mtime, usegmt=True)}</Last-Modified>"
    size = f"<Content-Length>{status.st_size}</Content-Length>"
    properties = f"<Properties>{modified}{size}<BlobType>BlockBlob</BlobType></Properties>"
    return f"<Blob><Name>{escape(name)}</Name>{properties}<Metadata>{mark}</Metadata></Blob>"


def _environment(name, version):
    path = f"{WORKSPACE}/environments/{name}/versions/{version}"
    return {"id": path, "name": version, "properties": {"image": "plain", "isAnonymous": False}}


def _error(status, code, message):
    return status, {"error": {"code": code, "message": message}}, {}


def _signal(process, number):
    if process and process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _certify(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=stand-in"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    return folder / "certificate.pem", folder / "key.pem"
