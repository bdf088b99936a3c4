"""The limit on a request's size, and the words for one that is past it. The client and both edges share them."""

from typing import Any

from tunery.errors import ResourceExhaustedError

MAX_REQUEST_BYTES = 16 << 20

_SPEC = "a spec holds 1 MiB at most, so keep data in files beside the study"
_ADVICE = {
    "ReportMetrics": "send its reports in several calls",
    "CreateTrial": "add the trial with fewer reports, or smaller parameters",
    "CompleteTrials": "send its results in several calls",
    "UploadDirectory": "send the archive in smaller pieces",
    "SendOutputs": "send the outputs in smaller pieces",
    **dict.fromkeys(("CreateStudy", "ApplyStudy", "UpdateStudy", "PreviewStudy", "RunTrial", "RegisterRun"), _SPEC),
}


def too_large(method: str, size: int | None, field: str = "") -> ResourceExhaustedError:
    """`size` is None for a request that was not read to its end."""
    has = "is too large" if size is None else f"has {size:,} bytes"
    cause = f", mostly in `{field}`" if field else ""
    advice = _ADVICE.get(method, "send less in one call")
    limit = f"{MAX_REQUEST_BYTES >> 20} MiB ({MAX_REQUEST_BYTES:,} bytes)"
    return ResourceExhaustedError(f"this {method} request {has}{cause}, and the limit is {limit}; {advice}")


def check_size(method: str, request: Any) -> None:
    if (size := request.ByteSize()) > MAX_REQUEST_BYTES:
        raise too_large(method, size, ".".join(_bulk_of(request, size)))


def _bulk_of(message: Any, size: int) -> list[str]:
    """The path of the innermost field that holds over half of `size`."""
    for field, value in message.ListFields():
        (rest := type(message)()).CopyFrom(message)
        rest.ClearField(field.name)
        if message.ByteSize() - rest.ByteSize() > size / 2:
            return [field.name, *(_bulk_of(value, size) if hasattr(value, "ListFields") else ())]
    return []
