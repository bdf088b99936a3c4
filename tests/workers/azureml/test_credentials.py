import contextlib
import logging
import os
import subprocess
import sys
import time
import traceback

import pytest

from tunery_workers import SettingsError, WorkerError, portable


def test_a_token_is_read_again_once_it_has_expired(bench, azure):
    bench.worker.poll()
    azure.expire_token(renew_file=False)
    with pytest.raises(SettingsError, match=f"rejects the `token` in {azure.token_file}"):
        bench.worker.poll()
    azure.expire_token()
    assert bench.worker.poll() == {}


@pytest.mark.parametrize("value", ["", "wrong-value", "wrong-value\non two lines"])
def test_a_missing_or_wrong_token_is_named_and_not_shown(bench_with, monkeypatch, value):
    monkeypatch.setenv("AML_TOKEN", value)
    with pytest.raises(SettingsError, match="AML_TOKEN") as failure:
        bench_with(token={"env": "AML_TOKEN"}).worker.poll()
    assert "wrong-value" not in "".join(traceback.format_exception(failure.value))


def test_a_service_principal_signs_in_again_with_its_present_secret(bench_with, azure, monkeypatch):
    from azure.core.credentials import AccessToken
    from azure.core.exceptions import ClientAuthenticationError

    sign_ins = []

    class Principal(contextlib.nullcontext):
        def __init__(self, tenant, client, secret, authority, **_):
            super().__init__()
            self.secret = secret
            sign_ins.append((tenant, client, authority))

        def get_token(self, scope):
            assert scope == f"{azure.url}/.default"
            if self.secret != "right-value":
                raise ClientAuthenticationError(f"AADSTS7000215: {self.secret} is invalid")
            return AccessToken(azure.secret, int(time.time()) + 3600)

    monkeypatch.setattr("azure.identity.ClientSecretCredential", Principal)
    monkeypatch.setenv("AML_SECRET", "wrong-value")
    worker = bench_with(token=None, tenant_id="t", client_id="c", client_secret={"env": "AML_SECRET"}).worker
    with pytest.raises(SettingsError, match=r"`client_secret` in AML_SECRET.*AADSTS7000215") as failure:
        worker.poll()
    assert "wrong-value" not in "".join(traceback.format_exception(failure.value))
    monkeypatch.setenv("AML_SECRET", "right-value")
    assert worker.poll() == worker.poll() == {}
    azure.expire_token()
    assert worker.poll() == {}
    assert sign_ins == [("t", "c", azure.url)] * 3


def test_no_secret_reaches_a_log_an_error_or_the_terminal(bench, azure, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    environment, private = dict(os.environ), {"PRIVATE": "private-value"}
    (folder := tmp_path / "project").mkdir()
    status, _ = bench.run('touch "$OUT/file"', directory=folder, private_env=private, image="plain")
    (run,) = azure.jobs.values()
    bench.worker.clean_up(run.name)
    bench.worker.delete_outputs(bench.study)
    echo = f"{azure.secret} {portable.seal(private)} {azure.url}/blob?sv=1&sig={azure.signature}"
    azure.fail("PUT W/jobs/.*", 400, message=echo)
    with pytest.raises(WorkerError) as failure:
        bench.worker.submit(bench.job(private_env=private))
    shown = "".join([caplog.text, str(status), run.properties["command"], *traceback.format_exception(failure.value)])
    hidden = (azure.secret, azure.signature, "private-value", portable.seal(private))
    assert [value for value in hidden if value in shown] == []
    assert capfd.readouterr() == ("", "")
    assert dict(os.environ) == environment


def test_the_sdk_is_not_imported_until_it_is_needed():
    script = "import sys, tunery_workers.azureml; sys.exit('azure.ai.ml' in sys.modules or 'azure.core' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
