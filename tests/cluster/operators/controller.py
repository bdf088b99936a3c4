"""The loop that every stand-in runs: watch jobs and their children, and reconcile a job from a fresh read."""

import contextlib
import functools
import logging
import threading
import time
import zlib

import urllib3

from tests.cluster.operators.api import Refused, now

RETRY_SECONDS = 0.5


class Controller:
    """A subclass gives these attributes, `objections` and `reconcile`."""

    kind = plural = None
    children = "pods"
    name_label = None  # On a child, it holds the job's name.

    def __init__(self, api, violations, errors):
        self.api, self._violations, self._errors = api, violations, errors
        self._due, self._changed, self._admitted = {}, threading.Condition(), {}

    def objections(self, job):
        """Yields each reason why the real webhook would refuse the job."""
        raise NotImplementedError

    def reconcile(self, job, children):
        raise NotImplementedError

    def loops(self):
        return [self._work, functools.partial(self._watch, self.plural), functools.partial(self._watch, self.children)]

    def wake(self):
        with self._changed:
            self._changed.notify()

    def enqueue(self, name, delay=0):
        with self._changed:
            self._due[name] = min(self._due.get(name, float("inf")), time.monotonic() + delay)
            self._changed.notify()

    def warn(self, job, reason, message):
        """Records a Warning Event. As with Kubernetes' own recorder, a repeat only raises its count."""
        about = {key: job[key] for key in ("apiVersion", "kind")}
        about |= {key: job["metadata"][key] for key in ("name", "namespace", "uid")}
        name = f"{about['name']}.{zlib.crc32((about['uid'] + message).encode()):x}"
        if earlier := self.api.get("events", name):
            self.api.patch("events", name, {"count": earlier["count"] + 1, "lastTimestamp": now()})
            return
        event = {"metadata": {"name": name}, "involvedObject": about, "type": "Warning", "reason": reason}
        event |= {"message": message, "count": 1, "firstTimestamp": now(), "lastTimestamp": now()}
        self.api.create("events", {**event, "source": {"component": f"{job['kind'].lower()}-controller"}})

    def _watch(self, plural):
        own = plural == self.plural
        while not self.api.closed.is_set():
            with self._surviving():
                for metadata in self.api.watch(plural, "" if own else self.name_label):
                    if name := metadata["name"] if own else self._owner(metadata).get("name"):
                        self.enqueue(name)
            self.api.closed.wait(RETRY_SECONDS)

    def _work(self):
        while name := self._next():
            with self._surviving(retry=name):
                self._visit(name)

    def _next(self):
        with self._changed:
            while not self.api.closed.is_set():
                name = min(self._due, key=self._due.get, default=None)
                wait = name and self._due[name] - time.monotonic()
                if name and wait <= 0:
                    del self._due[name]
                    return name
                self._changed.wait(wait)
        return None

    def _visit(self, name):
        job = self.api.get(self.plural, name)
        if not job:
            # The garbage collector learns of a new CRD only after up to 30 seconds, which is too long for a test.
            for plural, selector in ((self.children, f"{self.name_label}={name}"), ("services", "")):
                items = self.api.list(plural, selector)
                owned = [item for item in items if self._owner(item["metadata"]).get("name") == name]
                self.api.delete(plural, [item for item in owned if len(item["metadata"]["ownerReferences"]) == 1])
            return
        uid = job["metadata"]["uid"]
        if uid not in self._admitted:
            objections = list(self.objections(job))
            self._violations.extend(f"{self.kind} {name} would be refused: {each}." for each in objections)
            self._admitted[uid] = not objections
        if self._admitted[uid] and "deletionTimestamp" not in job["metadata"]:
            children = self.api.list(self.children, f"{self.name_label}={name}")
            self.reconcile(job, [each for each in children if self._owner(each["metadata"]).get("uid") == uid])

    def _owner(self, metadata):
        return next((each for each in metadata.get("ownerReferences", []) if each["kind"] == self.kind), {})

    @contextlib.contextmanager
    def _surviving(self, retry=None):
        try:
            yield
        except Exception as error:
            if isinstance(error, urllib3.exceptions.HTTPError) or (isinstance(error, Refused) and error.passing):
                if retry:
                    self.enqueue(retry, RETRY_SECONDS)
            elif not self.api.closed.is_set():
                # The log shows it beside the test that then waits in vain.
                logging.getLogger(__name__).exception("the stand-in for %s failed", self.kind)
                self._errors.append(error)


def owned_by(job):
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {key: job["metadata"][key] for key in ("name", "uid")}
    return [{**owner, "controller": True, "blockOwnerDeletion": True}]


def variables(**values):
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def named(items, name):
    return next((item for item in items if item.get("name") == name), None)


def holds(status, *types):
    return any(each["type"] in types and each["status"] == "True" for each in status.get("conditions") or [])


def phase(pod):
    return pod["status"].get("phase")


def exit_codes(pod):
    statuses = pod["status"].get("containerStatuses", [])
    return {each["name"]: each["state"]["terminated"]["exitCode"] for each in statuses if "terminated" in each["state"]}
