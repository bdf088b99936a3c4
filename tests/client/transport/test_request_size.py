import urllib.request
from urllib.error import HTTPError

import pytest

from tests.rig import on_sqlite, refused, spec
from tunery.errors import ResourceExhaustedError
from tunery.transport.request_size import MAX_REQUEST_BYTES
from tunery_server.api.dispatch import SERVICE

pytestmark = on_sqlite


def test_the_client_names_the_limit_and_the_field_to_blame(client):
    words = r"^this StopStudy request has [\d,]+ bytes, mostly in `reason`, and the limit is 16 MiB"
    with pytest.raises(ResourceExhaustedError, match=words):
        client.create_study(spec()).stop("x" * MAX_REQUEST_BYTES)


def test_every_method_tells_any_client_the_limit(manager, channel):
    # An unknown field, which every request may have.
    large = b"\xfa\x7f\x80\x80\x80\x08" + bytes(MAX_REQUEST_BYTES)
    for method in SERVICE.methods:
        call = channel.stream_stream(f"/{SERVICE.full_name}/{method.name}")
        with refused("RESOURCE_EXHAUSTED", f"this {method.name} request has 16,777,222 bytes, and the limit is 16 MiB"):
            list(call(iter([large]), metadata=[("authorization", f"Bearer {manager.token}")]))


def test_http_says_the_same(manager, client):
    url = client.dashboard_url().partition("#")[0] + "v1/ReportMetrics"
    headers = {"Authorization": f"Bearer {manager.token}", "Content-Length": str(MAX_REQUEST_BYTES + 1)}
    request = urllib.request.Request(url, headers=headers, method="POST")
    with pytest.raises(HTTPError, match="413") as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert b"16 MiB (16,777,216 bytes); send its reports in several calls" in caught.value.read()
