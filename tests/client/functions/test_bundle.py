import io
import os
import tarfile

import pytest

from tests.rig import spec, write_files
from tunery.errors import InvalidArgumentError
from tunery.functions import bundle


@pytest.fixture
def sent(client, monkeypatch):
    """Uploads a function, and gives the files that the manager got."""

    def send(function, directory=""):
        def spy(connection, archive, digest):
            upload(connection, archive, digest)
            archive.seek(0)
            with tarfile.open(fileobj=io.BytesIO(archive.read())) as tar:
                files.update({each.name: tar.extractfile(each).read() for each in tar if each.isfile()})

        files, upload = {}, bundle.upload_archive
        monkeypatch.setattr(bundle, "upload_archive", spy)
        bundle.upload_function(client._connection, function, ["loss"], str(directory))
        return files

    return send


def test_the_users_own_modules_travel_with_what_they_import_and_no_others(sent, own_modules, caplog):
    own_modules(
        {
            "training.py": "import functools, reading\n@functools.cache\ndef train():\n    from nets.small import Net",
            "reading.py": "def load():\n    import numpy, credentials, local_settings",
            "nets/small.py": "",
            "nets/weights.bin": "",
            "credentials.py": "",
            "local_settings.py": "",
            ".gitignore": "local_*",
            "late.py": "",
            "unrelated.py": "",
        }
    )
    import unrelated  # noqa: F401
    from training import train

    def objective(trial):
        import late

        return train(), late

    names = {name.split("/", 2)[2] for name in sent(objective) if name.startswith("tunery-function/modules-")}
    assert names == {"training.py", "reading.py", "nets/small.py", "late.py"}
    assert "stay behind: credentials.py, local_settings.py;" in caplog.text


def test_a_directory_travels_too_but_for_its_credentials(sent, tmp_path):
    folder = write_files(tmp_path / "project", {"data/train.csv": "1", ".env": "A=1"})
    assert [name for name in sent(lambda trial: 1, folder) if "tunery-function" not in name] == ["data/train.csv"]


def test_the_callers_environment_does_not_travel(sent, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cret-value")
    environ = os.environ
    files = sent(lambda trial: environ["API_KEY"])
    assert not any(b"s3cret" in content for content in files.values())


def test_a_function_that_holds_the_callers_token_is_refused(sent, client):
    study = client.create_study(spec())
    with pytest.raises(InvalidArgumentError, match=r"it uses `study`.* holds your token"):
        sent(lambda trial: study.name)


def test_a_function_that_is_too_large_is_refused_with_its_size(start_manager, connect):
    client, data = connect(start_manager({"manager": {"max_directory_size": "1Mi"}})), bytes(2 << 20)
    with pytest.raises(InvalidArgumentError, match=r"takes 2\.0 MiB, and the manager takes 1\.0 MiB at most"):
        client.create_study(spec()).optimize(lambda trial: len(data), workers="local")


def test_a_credential_that_the_caller_has_set_in_a_module_does_not_travel(sent, own_modules):
    own_modules({"knobs.py": "import local_knobs\nAPI_KEY = None\nLABEL = ''", "local_knobs.py": "HOST = ''"})
    own_modules({".gitignore": "local_*"})
    import knobs

    knobs.API_KEY, knobs.local_knobs.HOST, knobs.LABEL = "s3cret-9fK2mQ7x", "s3cret-host", "second-try"
    pickled = sent(lambda trial: knobs.LABEL)["tunery-function/function.pickle"]
    assert (b"second-try" in pickled, b"s3cret" in pickled) == (True, False)
