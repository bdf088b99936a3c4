"""Reads what squeue lists, and says why a job waits."""

import re
import time
from typing import NamedTuple

_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}
_ENDED |= {"LAUNCH_FAILED", "RECONFIG_FAIL", "REVOKED", "TIMEOUT"}
_NEVER = re.compile(r"PartitionTimeLimit|(Account|QOS)NotAllowed|DependencyNeverSatisfied|Max\w+Per(Job|Node)|QOSMin")
_REASONS = {
    "None|Prolog|SchedDefer|Cleaning": "Slurm has not scheduled it yet",
    "Priority": "other jobs have a higher priority",
    "Resources": "it is next, once enough nodes have room",
    "PartitionTimeLimit": "its `time` is longer than the partition allows",
    "Partition(Down|Inactive)": "the partition is closed",
    "Partition(Config|NodeLimit)|BadConstraints": "no node of the partition suits it now",
    "ReqNodeNotAvail.*|Nodes required .*": "the nodes that it needs are down, drained or reserved",
    "JobHeld.*": "it is held, until `scontrol release`",
    "Invalid(Account|QOS)|(Account|QOS)NotAllowed": "it may not use this account or QOS",
    r"\w*Max\w+Per(Job|Node)\w*|QOSMin.*": "it breaks a limit on single jobs",
    "QOS.*": "a limit of the QOS is reached",
    "Assoc.*|Max.*Per(Account|User)": "a limit of the account is reached",
}


class QueueEntry(NamedTuple):
    id: str
    state: str
    start: int | None
    """For a job that waits, Slurm's estimate."""
    end: int | None
    nodes: str
    partitions: str
    reason: str
    name: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def can_never_start(self) -> bool:
        """With several partitions, the reason may hold for only one."""
        return self.state == "PENDING" and "," not in self.partitions and bool(_NEVER.search(self.reason))


def parse(listing: str) -> list[QueueEntry]:
    def seconds(text: str) -> int | None:
        return int(text) if text.isdecimal() else None

    lines = re.findall(r"(?m)^(\d+)\|(\w+)" + r"\|(.*?)" * 6 + "$", listing)
    return [
        QueueEntry(number, state, seconds(start), seconds(end), *rest) for number, state, start, end, *rest in lines
    ]


def why_waiting(entry: QueueEntry, now: float) -> str:
    sentence = next((text for pattern, text in _REASONS.items() if re.fullmatch(pattern, entry.reason)), "")
    is_plain = entry.reason in ("None", "Priority", "Resources")
    why = sentence if is_plain else f"{sentence} ({entry.reason})" if sentence else entry.reason
    if entry.start and entry.start > now:
        why += time.strftime("; Slurm expects it to start on %b %d at %H:%M %Z", time.localtime(entry.start))
    return why
