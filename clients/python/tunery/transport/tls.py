"""Certificates and keys, the channel that uses them, and why a handshake fails."""

import os
import re
import socket
import ssl
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import grpc

from tunery.errors import InvalidArgumentError
from tunery.transport.addresses import Address

CA, CERT, KEY = "TUNERY_TLS_CA", "TUNERY_TLS_CERT", "TUNERY_TLS_KEY"
MAX_BYTES = 4 << 20
PROBE_SECONDS = 1.0

Pem = str | os.PathLike[str]
"""A file's path, or its text."""

_BLOCK = re.compile(r"-----BEGIN ([A-Z ]{1,40})-----([A-Za-z0-9+/=\s]+)-----END \1-----")
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


@dataclass(frozen=True)
class Credentials:
    """One side's PEM texts: whom it trusts, and who it is. Any may be empty."""

    ca: str = ""
    cert: str = ""
    key: str = field(default="", repr=False)

    @classmethod
    def read(cls, ca: Pem | None, cert: Pem | None, key: Pem | None, names: Sequence[str]) -> "Credentials":
        """`names` are those under which the three were given. gRPC says nothing of a bad one, so all are tried here."""
        if bool(cert) != bool(key):
            given, lacking = (names[1], names[2]) if cert else (names[2], names[1])
            raise InvalidArgumentError(f"goes with {lacking}; give both", given)
        found = cls(
            read_certificates(ca, names[0]) if ca else "",
            read_certificates(cert, names[1]) if cert else "",
            _read(key, "PRIVATE KEY", names[2]) if key else "",
        )
        try:
            found.context(ssl.PROTOCOL_TLS_CLIENT)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise InvalidArgumentError(f"is not the key of the first certificate in {names[1]}", names[2]) from None
            raise InvalidArgumentError(f"cannot be used: {_words(error)}", names[2]) from None
        return found

    @classmethod
    def of_client(cls, ca: Pem | None = None, cert: Pem | None = None, key: Pem | None = None) -> "Credentials":
        """What is not given comes from the environment."""
        given = {CA: ca, CERT: cert, KEY: key}
        names = [name.removeprefix("TUNERY_").lower() if value else name for name, value in given.items()]
        ca, cert, key = (value or os.environ.get(name, "").strip() for name, value in given.items())
        return cls.read(ca, cert, key, names)

    def context(self, protocol: Any) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        if self.ca:
            context.load_verify_locations(cadata=self.ca)
            context.verify_mode = ssl.CERT_REQUIRED
        if self.cert:
            # Python takes a key only from a file.
            with tempfile.NamedTemporaryFile("w") as file:
                print(self.cert + self.key, file=file, flush=True)
                context.load_cert_chain(file.name)
        return context


def read_certificates(source: Pem, name: str) -> str:
    text = _read(source, "CERTIFICATE", name)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except ssl.SSLError:
        raise InvalidArgumentError("holds a certificate that is damaged; copy it again", name) from None
    return text


def absolute_variables() -> dict[str, str]:
    """Those of this process, for a program that starts in another folder."""
    given = {name: os.path.expanduser(os.environ.get(name, "").strip()) for name in (CA, CERT, KEY)}
    return {name: os.path.abspath(each) if os.path.isfile(each) else each for name, each in given.items() if each}


def open_channel(address: Address, credentials: Credentials, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
    target = f"dns:///{address.host_and_port}"
    if not address.tls:
        return grpc.insecure_channel(target, options)
    ca, key, cert = (text.encode() or None for text in (credentials.ca, credentials.key, credentials.cert))
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(ca, key, cert), options)


def mismatch(address: Address, credentials: Credentials, details: str) -> str:
    """Why waiting will not help, if that is so. gRPC's `details` often say only that the socket closed."""
    if "failed to connect" not in details or re.search("refused|timed out|timeout|deadline", details, re.IGNORECASE):
        return ""
    context = credentials.context(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if not address.tls or not re.search("CERTIFICATE_VERIFY_FAILED|verification|peer name", details, re.IGNORECASE):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not credentials.ca:
        context.load_default_certs()
    has_shaken = False
    try:
        with (
            socket.create_connection((address.host, address.port), PROBE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=address.host) as secured,
        ):
            has_shaken = True
            if address.tls:
                # Under TLS 1.3 the manager judges the client only now.
                secured.sendall(_HTTP2_GREETING)
                if secured.recv(1):
                    return "" if context.verify_mode is ssl.CERT_NONE else _distrust("gRPC refuses it")
    except ssl.SSLCertVerificationError as error:
        if "mismatch" in error.verify_message:
            return f"its certificate is not for {address.host}; use a name that the certificate has"
        return _distrust(error.verify_message)
    except TimeoutError:
        return ""
    except OSError as error:
        if not has_shaken:
            is_plain = address.tls and getattr(error, "reason", "") == "WRONG_VERSION_NUMBER"
            return f"it does not speak TLS; write {address.host_and_port}, or serve with --tls-cert" if is_plain else ""
    if not address.tls:
        return f"it speaks TLS; write tls://{address}"
    if credentials.cert:
        return "it does not accept this client's certificate; use one that its --tls-client-ca has signed"
    return f"it asks for a client certificate; set {CERT} and {KEY}"


def _distrust(reason: str) -> str:
    advice = "" if re.search("expired|not yet", reason) else f"; set {CA} to the certificate of its authority"
    return f"its certificate is not trusted ({reason}){advice}"


def _read(source: Pem, kind: str, name: str) -> str:
    """The blocks of this kind. Their line breaks may have become spaces, as in a variable that is one line."""

    def refuse(problem: str) -> NoReturn:
        raise InvalidArgumentError(problem, name) from None

    text = shown = os.fspath(source)
    if "-----" in text:
        shown = "the text"
    else:
        # What is no short line may be a key without its first line.
        shown = text if len(text) < 250 and text.isprintable() else "that file"
        try:
            with Path(text).expanduser().open(encoding="ascii", errors="replace") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            refuse(f"cannot read {shown}: {error.strerror}")
    if len(text) > MAX_BYTES:
        refuse(f"{shown} has more than {MAX_BYTES:,} bytes")
    if kind == "PRIVATE KEY" and re.search("BEGIN ENCRYPTED|4,ENCRYPTED", text):
        refuse(f"{shown} has a passphrase; remove it with `openssl pkey -in OLD -out NEW`")
    blocks = [(label, "\n".join(body.split())) for label, body in _BLOCK.findall(text) if label.endswith(kind)]
    if not blocks:
        refuse(f"{shown} has no {kind.lower()} in PEM form, from `-----BEGIN {kind}-----` to its `END` line")
    return "".join(f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n" for label, body in blocks)


def _words(error: ssl.SSLError) -> str:
    return (error.reason or "it is damaged").lower().replace("_", " ")
