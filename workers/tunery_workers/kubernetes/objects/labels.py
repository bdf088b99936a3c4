"""The labels and names that tunery gives its objects. Jobs of earlier releases are found by them."""

import hashlib
import re

PREFIX = "tunery.dev/"
OWNER = PREFIX + "owner"
"""One worker of one database. Every watch selects by it."""
STUDY = PREFIX + "study"
JOB = PREFIX + "job"
PART = PREFIX + "part"
"""What a ConfigMap is for: `run`, `kept`, `directory`, `outputs` or `tensorboard`."""


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def owner_label(scope: str, worker: str) -> str:
    return f"{scope[:40]}-{digest(worker, 8)}"


def is_same_worker(owner: str, other: str) -> bool:
    """In any database, since a study that was moved has objects of two."""
    return owner.rpartition("-")[2] == other.rpartition("-")[2]


def study_label(outputs: str) -> str:
    """The study's part of an output folder's key, made valid both as a label's value and in a name."""
    study = outputs.partition("/")[0]
    return study if re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?", study) else digest(study, 20)


def study_selector(owner: str, outputs: str) -> str:
    return f"{OWNER}={owner},{STUDY}={study_label(outputs)}"


def record_name(job: str) -> str:
    """Of a job's record, and of the Secret with its private variables."""
    return f"{job}-tunery"
