"""A study's trials as CSV, as `tunery trials --format csv` prints them, with a BOM where Excel needs one."""

import io
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response

from tunery.analysis import csv_export
from tunery.v1 import manager_pb2 as pb

RpcCall = Callable[[Request, str, Message], Any]
"""Authenticates the request and runs an RPC."""

PAGE_SIZE = 1000


def trials_csv(call: RpcCall) -> Callable[[Request], Response]:
    def download(request: Request) -> Response:
        name = request.query_params.get("study", "")
        spec = call(request, "GetStudy", pb.GetStudyRequest(study=name)).study.spec
        listing = pb.ListTrialsRequest(study=name, page_size=PAGE_SIZE)
        rows: list[csv_export.Row] = []
        while True:
            page = call(request, "ListTrials", listing)
            rows += map(csv_export.trial_row, page.trials)
            if not page.next_page_token:
                break
            listing.page_token = page.next_page_token
        text = io.StringIO()
        csv_export.write_csv(text, rows, csv_export.trial_columns(spec, rows))
        headers = {"Content-Disposition": "attachment"}
        return Response(csv_export.for_spreadsheet(text.getvalue()), media_type="text/csv", headers=headers)

    return download
