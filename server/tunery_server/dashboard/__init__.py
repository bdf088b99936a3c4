"""The dashboard: static files that call the HTTP API, the CSV download, and a study's file."""

from starlette.routing import BaseRoute, Route

from tunery_server.dashboard.csv_download import RpcCall, trials_csv
from tunery_server.dashboard.static_files import DashboardFiles
from tunery_server.dashboard.study_file import study_file


def routes(call: RpcCall) -> list[BaseRoute]:
    """The files hold no data, so they need no token."""
    files = DashboardFiles()
    return [
        Route("/", files.serve),
        Route("/static/{name:path}", files.serve),
        Route("/trials.csv", trials_csv(call)),
        Route("/study-file", study_file(call)),
    ]
