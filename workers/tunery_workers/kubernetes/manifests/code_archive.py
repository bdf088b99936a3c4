"""A study's folder, as a ConfigMap that its jobs unpack."""

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path

from tunery.artifacts.ignore import IGNORE_FILE
from tunery_workers.interface import RefusedError
from tunery_workers.kubernetes.manifests.scripts import ARCHIVE_KEY
from tunery_workers.kubernetes.objects.fields import Json
from tunery_workers.kubernetes.objects.labels import digest
from tunery_workers.launch import code_archive

MAX_PACKED = 1_000_000
"""A ConfigMap holds 1 MiB."""
MAX_UNPACKED = 16 << 20
ADVICE = "put the code in the image or on a volume, and write `directory: none`"


@dataclass(frozen=True)
class CodeArchive:
    name: str
    """Of its ConfigMap, which the runs of one study share while the content is the same."""
    data: bytes = field(repr=False)

    def config_map(self, namespace: str, labels: Json) -> Json:
        return {
            "metadata": {"name": self.name, "namespace": namespace, "labels": labels},
            "immutable": True,
            "binaryData": {ARCHIVE_KEY: base64.b64encode(self.data).decode()},
        }


def pack(folder: Path, owner: str, study: str) -> CodeArchive:
    content = code_archive.pack(folder, packed := io.BytesIO(), MAX_UNPACKED, ADVICE)
    if packed.tell() > MAX_PACKED:
        raise RefusedError(
            f"the folder packs to {packed.tell() / 1e6:.1f} MB, and a job can carry {MAX_PACKED / 1e6:g} MB; "
            f"name what trials do not need in its {IGNORE_FILE}, or {ADVICE}",
            "directory",
        )
    return CodeArchive(f"{study}-{digest(owner + content)}", packed.getvalue())
