"""Calls to the API server, in plain JSON. Any thread may make them."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import urllib3

from tunery.errors import hint
from tunery_workers.interface import RefusedError, WorkerError
from tunery_workers.kubernetes.client.credentials import ClusterCredentials, Login
from tunery_workers.kubernetes.client.session import LoginRejectedError, Session, check_logged_in
from tunery_workers.kubernetes.objects import quotas
from tunery_workers.kubernetes.objects.fields import Json, key_of
from tunery_workers.kubernetes.objects.resources import Resource, group_path

CONNECT_SECONDS = 5
CALL_SECONDS = 30
PAGE = 500
REFUSALS = (400, 403, 404, 413, 422)
RETRIES = urllib3.Retry(
    total=3,
    connect=1,
    read=1,
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=0.25,
    backoff_jitter=0.1,
    raise_on_status=False,
    redirect=False,
)
"""Every call here is safe to repeat. It waits as long as a Retry-After header asks."""

# It would log each retry, beside the one line that says that the cluster cannot be reached.
logging.getLogger("urllib3").setLevel(logging.ERROR)


class ApiError(WorkerError):
    """The API server answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def ignore_status(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


@contextmanager
def as_refusal(setting: str = "") -> Iterator[None]:
    """Turns an answer that no retry will change into a `RefusedError` that blames this setting."""
    try:
        yield
    except ApiError as error:
        if quota := quotas.parse_refusal(str(error)):
            if quota.permanent:
                raise RefusedError(quota.message, "resources") from None
            raise WorkerError(quota.message) from None
        if error.status in REFUSALS:
            raise RefusedError(f"the cluster refuses it: {error}", setting) from None
        raise


class KubernetesApi:
    def __init__(self, credentials: ClusterCredentials) -> None:
        self.session = Session(credentials)
        self._resources: dict[str, list[Json]] = {}

    def call(self, method: str, path: str, body: Json | None = None, **query: object) -> Json:
        with self.open(method, path, body, query) as reply, self.as_worker_error():
            answer: Json = json.loads(reply.read())
            return answer

    def get(self, resource: Resource, namespace: str, name: str) -> Json:
        return self.call("GET", resource.path(namespace, name))

    def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        with ignore_status(404):
            return self.get(resource, namespace, name)
        return None

    def select(self, resource: Resource, namespaces: Iterable[str], selector: str) -> Sequence[Json]:
        """The objects that match a label selector. An empty namespace stands for all."""
        return [each for namespace in namespaces for each in self.list(resource, namespace, selector)[0]]

    def list(self, resource: Resource, namespace: str, selector: str) -> tuple[list[Json], int]:
        """The objects that match a label selector, and the resource version from which to watch them."""
        items: list[Json] = []
        more: dict[str, str] = {}
        while True:
            page = self.call("GET", resource.path(namespace), None, labelSelector=selector, limit=PAGE, **more)
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, int(page["metadata"]["resourceVersion"])
            more = {"continue": page["metadata"]["continue"]}

    def create(self, resource: Resource, body: Json, *, dry_run: bool = False) -> Json | None:
        """None if one of its name exists."""
        path = resource.path(body["metadata"]["namespace"])
        try:
            return self.call("POST", path, body, fieldValidation="Strict", dryRun="All" if dry_run else "")
        except ApiError as error:
            # A quota's own bookkeeping can conflict too, and is checked before the name is.
            if error.status == 409 and "already exists" in str(error):
                return None
            if quotas.parse_refusal(str(error)) and self.find(resource, *key_of(body)):
                return None
            raise

    def create_or_get(self, resource: Resource, body: Json) -> Json:
        return self.create(resource, body) or self.get(resource, *key_of(body))

    def create_or_patch(self, resource: Resource, body: Json) -> Json:
        return self.create(resource, body) or self.patch(resource, *key_of(body), body)

    def patch(self, resource: Resource, namespace: str, name: str, changes: Json) -> Json:
        return self.call("PATCH", resource.path(namespace, name), changes)

    def delete(self, resource: Resource, namespace: str, name: str) -> None:
        with ignore_status(404):
            self.call("DELETE", resource.path(namespace, name), propagationPolicy="Background")

    def delete_all(self, resource: Resource, namespace: str, selector: str) -> None:
        for each in self.select(resource, [namespace], selector):
            self.delete(resource, *key_of(each))

    def is_allowed(self, verb: str, resource: Resource, namespace: str, subresource: str = "") -> bool:
        asked = {"verb": verb, "group": resource.group, "resource": resource.plural, "subresource": subresource}
        review = {"spec": {"resourceAttributes": {**asked, "namespace": namespace}}}
        answer = self.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
        return bool(answer["status"]["allowed"])

    def discover(self, api_version: str, kind: str) -> Resource:
        def served() -> dict[str, Json]:
            return {each["kind"]: each for each in self._resources.get(api_version, []) if "/" not in each["name"]}

        if kind not in served():
            with ignore_status(404):
                self._resources[api_version] = self.call("GET", group_path(api_version))["resources"]
        if (found := served().get(kind)) is None:
            advice = hint(kind, served()) if served() else "is its operator installed?"
            raise RefusedError(f"the cluster has no kind {kind} in {api_version}; {advice}")
        if not found["namespaced"]:
            raise RefusedError(f"a {kind} belongs to no namespace, so it cannot be a trial")
        return Resource(api_version, kind, found["name"])

    @contextmanager
    def open(
        self, method: str, path: str, body: Json | None, query: Mapping[str, object], silence: float = CALL_SECONDS
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A reply whose body is yet to be read, and may pause for `silence` seconds."""
        target = f"{path}?{urlencode({name: value for name, value in query.items() if value != ''})}"
        with self.as_worker_error():
            reply = self.session.call(lambda login: _send(login, method, target, body, silence))
        try:
            yield reply
        finally:
            reply.close()
            reply.release_conn()

    @contextmanager
    def as_worker_error(self) -> Iterator[None]:
        """For errors of the connection."""
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise WorkerError(_unreachable(self.session.host, error)) from None

    def close(self) -> None:
        self.session.close()


def _send(login: Login, method: str, target: str, body: Json | None, silence: float) -> urllib3.BaseHTTPResponse:
    host, headers = login.configuration.host.rstrip("/"), login.headers()
    headers["User-Agent"] = "tunery"
    headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
    timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=silence)
    try:
        reply: urllib3.BaseHTTPResponse = login.pool.request(
            method, host + target, json=body, headers=headers, timeout=timeout, retries=RETRIES, preload_content=False
        )
    except urllib3.exceptions.MaxRetryError as error:
        # Certificates are replaced, and the library keeps them in temporary files, which some systems clean away.
        if isinstance(error.reason, urllib3.exceptions.SSLError) or "FileNotFoundError" in str(error.reason):
            raise LoginRejectedError(_unreachable(host, error)) from None
        raise
    if reply.status >= 300:
        message = _error_message(reply)
        check_logged_in(reply.status, message)
        raise ApiError(reply.status, message)
    return reply


def _unreachable(host: str, error: Exception) -> str:
    cause = getattr(error, "reason", None) or error
    return f"cannot reach {host}: " + re.sub(r"^.*?(\)|>): |\[Errno -?\d+\] ", "", str(cause))


def hang_up(reply: urllib3.BaseHTTPResponse | None) -> None:
    """Ends another thread's read."""
    if reply is not None:
        with suppress(OSError, RuntimeError, ValueError):
            reply.shutdown()


def _error_message(reply: urllib3.BaseHTTPResponse) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return " ".join(str(json.loads(reply.read())["message"]).split())
    return f"the API server answered {reply.status} {reply.reason}"
