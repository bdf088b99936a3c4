"""The names of a study's jobs and output folders on workers.

A study that has been restored gives out numbers again. Its timeline keeps their names apart from the undone ones'.
"""

import re

MAX_JOB_NAME = 40


def folder_name(name: str, uid: str) -> str:
    """A safe path segment that no other study has, and that a person can recognise."""
    return f"{_slug(name, 40)}-{uid[:10]}"


def outputs_key(name: str, uid: str, trial: int, timeline: str) -> str:
    """`timeline` is the trial's own."""
    return f"{folder_name(name, uid)}/{trial}" + (f"-{timeline}" if timeline else "")


def job_name(name: str, uid: str, trial: int, run: int, evaluation: int = 0, timeline: str = "") -> str:
    suffix = f"-{uid[:10]}{timeline}-{trial}-{run}" + (f"e{evaluation}" if evaluation else "")
    return _slug(name, MAX_JOB_NAME - len(suffix)) + suffix


def _slug(name: str, length: int) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return (words if words[:1].isalpha() else f"study-{words}")[:length].rstrip("-")
