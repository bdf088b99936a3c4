"""OpenPAI's REST API."""

import base64
import io
import json
import re
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from ruamel.yaml import YAML

from tunery_workers.interface import RefusedError, SettingsError
from tunery_workers.openpai.settings import OpenPaiSettings
from tunery_workers.transport.http import HttpConnection
from tunery_workers.transport.logins import describe_source

PAGE = 100
OLDEST = (1, 4)
"""Earlier releases serve no logs through the API."""
_ADVICE = "put an application token from your profile page there"
_MAX_LIMIT = 50_000
_UNFINISHED = "WAITING,RUNNING,STOPPING,UNKNOWN"


class OpenPaiApi:
    def __init__(self, settings: OpenPaiSettings) -> None:
        self.connection = HttpConnection("OpenPAI", settings, "token", settings.token)
        self._settings = settings

    @property
    def user(self) -> str:
        """The present token's owner. OpenPAI files a job under that name, and no other would find or stop it."""
        return _owner(self.connection.login().get_secret_value()) or _owner(self._reread_token())

    def check_release(self) -> None:
        version = str(self._get("info").get("version"))
        if (found := re.match(r"v?(\d+)\.(\d+)", version)) and tuple(map(int, found.groups())) < OLDEST:
            needed = "v{}.{}".format(*OLDEST)
            raise SettingsError(f"OpenPAI {version} serves no logs through its API; the worker needs {needed} or later")

    def page(self, job: str) -> str:
        return f"{self._settings.url}/job-detail.html?{urlencode({'username': self.user, 'jobName': job})}"

    def has_virtual_cluster(self, name: str) -> bool:
        reply = self._call("GET", f"virtual-clusters/{quote(name, safe='')}")
        return _code(reply) != "NoVirtualClusterError" and self.connection.json(reply) is not None

    def storages(self) -> list[str]:
        return [each["name"] for each in self._get("storages")["storages"]]

    def submit(self, protocol: dict[str, Any]) -> None:
        reply = self._call("POST", "jobs", content=_as_yaml(protocol), headers={"Content-Type": "text/yaml"})
        if reply.is_success or reply.status_code == 409:
            return
        problem = f"OpenPAI refused the job: {self.connection.describe(reply)}"
        if reply.status_code == 403 or _code(reply) in ("NoVirtualClusterError", "NoStorageError"):
            raise SettingsError(f"{problem}; check `virtual_cluster` and `storages`")
        if reply.status_code in (400, 413):
            raise RefusedError(problem)
        raise self.connection.unexpected(reply)

    def jobs(self, keyword: str, expected: int) -> tuple[list[dict[str, Any]], bool]:
        """The latest jobs, and whether there are no others. From v1.7, the unfinished ones are all among them."""
        jobs: list[dict[str, Any]] = []
        # This order puts unfinished jobs first. Earlier releases ignore it, and put the last submitted first.
        query = {"username": self.user, "keyword": keyword, "order": "completionTime,DESC", "limit": expected + PAGE}
        while True:
            jobs += (page := self._get("jobs", params={**query, "offset": len(jobs)}))
            if (is_all := len(page) < expected + PAGE) or page[-1].get("completedTime"):
                return jobs, is_all

    def unfinished_jobs(self, keyword: str) -> list[dict[str, Any]]:
        query = {"username": self.user, "keyword": keyword, "state": _UNFINISHED, "limit": _MAX_LIMIT}
        return list(self._get("jobs", params=query))

    def job(self, job: str, part: str = "") -> Any:
        """The job, or a part of it. None if there is none."""
        reply = self._call("GET", self._path(job) + part)
        return None if reply.status_code == 404 and _code(reply) else self.connection.json(reply)

    def stop(self, job: str) -> None:
        reply = self._call("PUT", self._path(job) + "/executionType", json={"value": "STOP"})
        if not reply.is_success and _code(reply) != "NoJobError":
            raise self.connection.unexpected(reply)

    def _reread_token(self) -> str:
        if not _owner(token := self.connection.login(reread=True).get_secret_value()):
            raise SettingsError(f"the `token` in {describe_source(self._settings.token)} is not OpenPAI's; {_ADVICE}")
        return token

    def _path(self, job: str) -> str:
        return f"jobs/{quote(self.user, safe='')}~{job}"

    def _get(self, path: str, **options: Any) -> Any:
        return self.connection.json(self._call("GET", path, **options))

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        advice = f"it may have expired, so {_ADVICE}"
        return self.connection.send_signed(
            method, f"/rest-server/api/v2/{path}", rejection=401, advice=advice, **options
        )


def _owner(token: str) -> str:
    """A token is a JWT, which the server checks with each call. It has a call to ask for the name only from v1.6."""
    try:
        return str(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["username"])
    except (ValueError, LookupError, TypeError):
        return ""


def _code(reply: httpx.Response) -> str:
    try:
        return str(reply.json()["code"])
    except (ValueError, KeyError, TypeError):
        return ""


def _as_yaml(protocol: dict[str, Any]) -> bytes:
    """In block style: OpenPAI hides `secrets:` from other users only where that starts a line."""
    yaml = YAML(pure=True)
    yaml.width = 1 << 30
    yaml.dump(protocol, text := io.BytesIO())
    return text.getvalue()
