"""Tells which of a project's files hold credentials, by name and by content."""

import os
import re
import stat
from pathlib import Path, PurePosixPath

PROGRAM_SUFFIXES = r"py[ix]?|pxd|sh|bash|r|jl|lua|pl|rb|m|[cm]?js|ts|go|rs|java|scala|kt|c|cc|cpp|cuh?|h|hpp|f90"
LARGEST_READ = 64 << 10

_PROGRAM = re.compile(rf"\.({PROGRAM_SUFFIXES})$", re.IGNORECASE)
_PROGRAM_NAME = re.compile(r"\.?(secrets?|credentials)\.\w+", re.IGNORECASE)
_NAME = re.compile(
    r"(^|[._-])(secrets?|credentials?|token|api.?keys?|kaggle|kubeconfig|service.?account)(\.\w+)?$"
    r"|^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$"
    r"|\.(pem|key|ppk|p12|pfx|jks|keystore|keytab|kdbx|env|tfstate)$"
    r"|^\.env[._-](?!.*(example|sample|template|dist))"
    r"|^[._](envrc|netrc|pgpass|pypirc|npmrc|htpasswd|s3cfg|boto|dockercfg|databrickscfg|my\.cnf|passwords?)$"
    r"|\.netrc$|^rclone\.conf$",
    re.IGNORECASE,
)
_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".secrets", "secrets", "credentials"}
_PRIVATE_KEYS = (
    re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}"),
    re.compile(rb"\APuTTY-User-Key-File"),
    re.compile(rb"client-key-data: *[A-Za-z0-9+/]{40}"),
)
_OWN_TOKEN = re.compile(rb"""tunery_[0-9a-f]{64}|TUNERY_(TOKEN|DB_PASSWORD)["']? *[=:] *["']?(?=\w*\d)[\w-]{20,}""")


def has_credential_name(path: str) -> bool:
    """`path` is from the project's folder. Of programs, only the likes of `secrets.py` count."""
    *folders, name = PurePosixPath(path).parts or ("",)
    if _PROGRAM.search(name):
        return bool(_PROGRAM_NAME.fullmatch(name))
    return bool(_NAME.search(name)) or not _FOLDERS.isdisjoint(folders)


def holds_credential(file: Path) -> bool:
    """Whether it is a small file with a private key or one of tunery's tokens in it."""
    try:
        status = os.lstat(file)
        content = file.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_READ else b""
    except OSError:
        return False
    if (b"tunery_" in content or b"TUNERY_" in content) and _OWN_TOKEN.search(content):
        return True
    # A key in a program is most often a test's, and without the program nothing would run.
    return not _PROGRAM.search(file.name) and any(each.search(content) for each in _PRIVATE_KEYS)
