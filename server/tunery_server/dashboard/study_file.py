"""A study's spec as the text of a study file, to be edited and sent back to UpdateStudy."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tunery.studyfile.layout import as_yaml
from tunery.v1 import manager_pb2 as pb
from tunery_server.api.http.encoder import spec_form
from tunery_server.dashboard.csv_download import RpcCall


def study_file(call: RpcCall) -> Callable[[Request], Response]:
    """The page cannot write this itself: to JavaScript, 1 and 1.0 are one value, and a long seed is rounded."""

    def read(request: Request) -> Response:
        study = call(request, "GetStudy", pb.GetStudyRequest(study=request.query_params.get("study", ""))).study
        return JSONResponse({"text": as_yaml(spec_form(study.spec)), "revision": study.revision})

    return read
