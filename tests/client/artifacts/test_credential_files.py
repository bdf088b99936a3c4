import io
import os
import stat
import tarfile

import pytest

from tests.rig import write_files
from tunery.artifacts import archive
from tunery.errors import InvalidArgumentError

LIMIT = 10**6
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'bWFkZSB1cA' * 7}\n-----END OPENSSH PRIVATE KEY-----\n"
BY_NAME = ".env prod.env .env.local .envrc .pgpass .netrc id_ed25519 a/tls.key secrets.py .aws/config secrets/db"
BY_NAME += " .env~ credentials.json.bak id_rsa.old.1 secrets.py.orig secrets.prod.yaml client_secret_123.apps.json"
BY_NAME += " password.txt db_password .Renviron kaggle.json token hf_token.txt my-github-token .vault-token"
HEX = "9f86d081884c7d659a2feaa0c55ad015"
BY_CONTENT = {
    **dict.fromkeys(["mlflow_token.txt", "pypi-token", "token_mlflow.txt", "mlflow_tokens2.txt"], f"{HEX}\n"),
    **dict.fromkeys(["gdrive_token.json", "my_kaggle.json", "kaggle (1).json"], f'{{"user": "me", "key": "{HEX}"}}'),
    "google_token.pickle": f"\x04\0token\x20ya29.{HEX}\x01",
    "deploy": KEY,
    "settings": "REGION=north\r\nAWS_SECRET_ACCESS_KEY=made/up+aws+secret\r\n",
    "vars.txt": "export DB_PASSWORD='Summer2024!x'  # of the lab",
    "db.ini": "[db]\npassword = hunter2x",
    "data.cfg": "url=postgresql://me:Summer2024@db.invalid/x",
    "mine.txt": f"hf_{'q7Lm2Xv9Rt' * 4}\n",
    ".env.sample": "OPENAI_KEY=11111111-2222-4333-8444-555555555555",
    "project-4f2a.json": f'{{"private_key": "{KEY}"}}'.replace("\n", "\\n"),
    "login.sh": f"export TUNERY_TOKEN={'a1' * 32}",
    "notes.txt": f"mine is tunery_{'a1' * 32}",
}
HARMLESS = {
    **dict.fromkeys([".env.example", "id_ed25519.pub", "tokenizer.json", "token.py", "secrets/__init__.py"], ""),
    **dict.fromkeys(["data/titanic_kaggle.csv", "conf/task/next_token.yaml", "train.py.bak", "password.svg"], ""),
    **dict.fromkeys(["secrets.example.yaml", "secret_santa.csv", "secretary.json"], ""),
    **dict.fromkeys(["tokenizer_config.json", "add_token.ipynb", "revision.txt"], HEX),
    **dict.fromkeys(["class_token.yaml", "config_kaggle.json"], '{"model": "distilbert-base-multilingual-cased"}'),
    "Flickr8k.token.txt": "1000268201_693b08cb0e.jpg#0 a dog",
    "tokens.txt": "Geschwindigkeitsbegrenzung\n" * 200,
    "will-it-keep-a-secret-from-you.yaml": "",
    "env.template": "HF_TOKEN=hf_abcdef\nDB_PASSWORD=hunter2",
    "usage.txt": "HF_TOKEN=<token>\nAPI_KEY=your-key-here\nDB_PASSWORD=${PASSWORD}\nDB_PASSWORD=postgres\nHF_TOKEN=",
    "model.gin": "MAX_TOKENS=512\nVocabulary.token = 'word_piece'\napi_key = os.environ['KEY']",
    "launch": "#!/bin/sh\nDB_PASSWORD=Summer2024",
    "test_keys.py": f'KEY = """{KEY}"""',
    "README.md": "export TUNERY_TOKEN=$(cat token); a key starts with -----BEGIN PRIVATE KEY-----",
}


def files_of(folder):
    listing = archive.list_folder(folder, LIMIT)
    return {name for name in listing.names if (folder / name).is_file()} - {".tuneryignore"}, set(listing.credentials)


def test_credentials_are_known_by_name_and_by_content(tmp_path):
    credentials = dict.fromkeys(BY_NAME.split(), "") | BY_CONTENT
    assert files_of(write_files(tmp_path, credentials | HARMLESS)) == (set(HARMLESS), set(credentials))


@pytest.mark.parametrize(
    ("line", "sent"),
    [("!.env", {".env"}), ("!a/ca.pem", {"a/ca.pem"}), ("!*.pem", {"a/ca.pem"}), ("!*", set()), ("!a/**", set())],
)
def test_only_a_line_that_names_a_credential_sends_it(tmp_path, line, sent):
    files = {".env": "", "a/ca.pem": "", ".gitignore": ".*\n*.pem", ".tuneryignore": line}
    assert files_of(write_files(tmp_path, files))[0] - {".gitignore"} == sent
    archive.pack(tmp_path, packed := io.BytesIO(), LIMIT)
    archive.check_upload(packed, LIMIT)


def test_an_archive_from_another_tool_is_refused_for_a_credential(tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        tar.add(write_files(tmp_path, {".env": "", ".gitignore": ".env", "a/deploy": KEY, "train.py": ""}), ".")
    with pytest.raises(InvalidArgumentError, match=r"credentials: \.env, a/deploy; leave them out"):
        archive.check_upload(packed, LIMIT)


def test_modes_survive_an_archive(tmp_path):
    modes = {"private": 0o700, "private/a": 0o600, "b": 0o400, "c": 0o640, "d": 0o750, "e": 0o644}
    folder = write_files(tmp_path / "from", dict.fromkeys(list(modes)[1:], ""))
    for name, mode in modes.items():
        os.chmod(folder / name, mode)
    archive.pack(folder, packed := io.BytesIO(), LIMIT)
    archive.unpack(packed, tmp_path / "to", LIMIT)
    assert {name: stat.S_IMODE((tmp_path / "to" / name).stat().st_mode) for name in modes} == modes
