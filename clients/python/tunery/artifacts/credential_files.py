"""Tells which of a project's files hold credentials, by name and by content."""

import os
import re
import stat
from pathlib import Path, PurePosixPath

from tunery.credentials import credentials_in, is_distinctive, looks_random

PROGRAM_SUFFIXES = r"py[ix]?|pxd|sh|bash|r|jl|lua|pl|rb|m|[cm]?js|ts|go|rs|java|scala|kt|c|cc|cpp|cuh?|h|hpp|f90"
LARGEST_READ = 64 << 10
LARGEST_TOKEN_FILE = 4 << 10
"""A vocabulary is larger, and may have words that look random."""

_PROGRAM = re.compile(rf"\.({PROGRAM_SUFFIXES})$", re.IGNORECASE)
_PROGRAM_NAME = re.compile(r"\.?(secrets?|credentials)\.\w+", re.IGNORECASE)
_BACKUP = re.compile(r"(~|[._-](bak|backup|old|orig|save|copy|sw[op])|\.\d{1,8})$", re.IGNORECASE)
_EXAMPLE = re.compile(r"example|sample|template|(?<![a-z])dist(?![a-z])", re.IGNORECASE)
_TOKEN_PREFIXES = (
    "access|api|auth|bearer|bot|oauth|refresh|secret|service|session"
    "|comet|discord|gh|git|github|gitlab|hf|hub|huggingface|neptune|openai|slack|telegram|tunery|vault|wandb"
)
_SETTINGS_NAME = re.compile(
    r"\.?([a-z0-9]+[._-]){0,3}((secrets?|credentials?)[ _-][^.]*|passwords?|passwd)"
    r"|\.?([a-z0-9]+[._-]){0,3}((secrets?|credentials?)[ ._-].*|passwords?|passwd)"
    r"\.(json|ya?ml|toml|ini|cfg|conf|txt|properties)",
    re.IGNORECASE,
)
"""These words are also in the names of pages, pictures and data, and in names that are whole sentences."""
_NAME = re.compile(
    r"(^|[._-])(secrets?|credentials?|api.?keys?|kubeconfig|service.?account)(\.\w+)?$"
    rf"|(^\.?|(^|[._-])({_TOKEN_PREFIXES})[._-]?)token(\.\w+)?$"
    r"|^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$"
    r"|\.(pem|key|ppk|p12|pfx|jks|keystore|keytab|kdbx|env|tfstate)$"
    r"|^\.env[._-](?!.*(example|sample|template|dist))"
    r"|^[._](envrc|netrc|pgpass|pypirc|npmrc|htpasswd|s3cfg|boto|dockercfg|databrickscfg|my\.cnf|renviron)$"
    r"|\.netrc$|^rclone\.conf$|^kaggle\.json$",
    re.IGNORECASE,
)
_MAY_NAME_A_TOKEN = re.compile(r"(token(?!i[sz])|kaggle)(?!.*\.ipynb$)", re.IGNORECASE)
"""Such as `mlflow_token.txt`, but also `class_token.yaml`, so the content decides."""
_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".secrets", "secrets", "credentials"}
_PRIVATE_KEYS = (
    re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}"),
    re.compile(rb"\APuTTY-User-Key-File"),
    re.compile(rb"client-key-data: *[A-Za-z0-9+/]{40}"),
)
_OWN_TOKEN = re.compile(rb"""tunery_[0-9a-f]{64}|TUNERY_(TOKEN|DB_PASSWORD)["']? *[=:] *["']?(?=\w*\d)[\w-]{20,}""")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export +)?([A-Za-z_][\w.-]{0,99})[ \t]*=[ \t]*(["']?)([^\s"']{1,2000})\2[ \t]*(?:#.*)?\r?$""",
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    r"^[$%<{\[@]|\$[{(]|\w[(\[].*[)\]]|[,(\[]$|\.\.\.|\*\*\*|xxxx|your|change.?(me|this)|replace|placeholder|dummy"
    r"|^(my|the)?[_-]?(pass(word)?|secret|token|(api)?[_-]?key)$",
    re.IGNORECASE,
)
"""Or a reference to the value, or code."""


def has_credential_name(path: str) -> bool:
    """`path` is from the project's folder. Of programs, only the likes of `secrets.py` count."""
    *folders, name = PurePosixPath(path).parts or ("",)
    while backup := _BACKUP.search(name):
        name = name[: backup.start()]
    if _PROGRAM.search(name):
        return bool(_PROGRAM_NAME.fullmatch(name))
    is_settings = _SETTINGS_NAME.fullmatch(name) and not _EXAMPLE.search(name)
    return bool(is_settings or _NAME.search(name)) or not _FOLDERS.isdisjoint(folders)


def holds_credential(file: Path) -> bool:
    """Whether it is a small file with one of tunery's tokens in it or, unless it is a program, another credential."""
    try:
        status = os.lstat(file)
        content = file.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_READ else b""
    except OSError:
        return False
    if (b"tunery_" in content or b"TUNERY_" in content) and _OWN_TOKEN.search(content):
        return True
    # A key in a program is most often a test's, and without the program nothing would run.
    if _PROGRAM.search(file.name):
        return False
    if any(each.search(content) for each in _PRIVATE_KEYS):
        return True
    if len(content) <= LARGEST_TOKEN_FILE and _MAY_NAME_A_TOKEN.search(file.name) and _has_random_word(content):
        return True
    is_text = b"\0" not in content and not content.startswith(b"#!")
    return is_text and _sets_credential(content.decode("utf-8-sig", "replace"), bool(_EXAMPLE.search(file.name)))


def _has_random_word(content: bytes) -> bool:
    return any(looks_random(word.decode()) for word in re.findall(rb"[\w+-]{20,}", content))


def _sets_credential(text: str, is_example: bool) -> bool:
    """In a `NAME=value` line, or as the whole text. A mistake keeps back a file that trials may need."""
    lines = _ASSIGNMENT.findall(text) if "=" in text else []
    if re.fullmatch(r"[\w.-]{1,2000}", word := text.strip()):
        lines.append(("", "", word))
    for name, _, whole in lines:
        for value, _ in credentials_in(name, whole):
            if _PLACEHOLDER.search(value) or not is_distinctive(value):
                continue
            # `token = word_piece` is a setting.
            is_setting = not name.isupper() and re.fullmatch(r"[A-Za-z_.-]+", value)
            if looks_random(value) or not (is_example or is_setting):
                return True
    return False
