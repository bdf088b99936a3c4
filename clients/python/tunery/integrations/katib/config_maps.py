"""Finds a template that Katib would read from a ConfigMap: in the experiment's file, or in one beside it."""

import os
from collections.abc import Iterator
from contextlib import suppress

from tunery.errors import InvalidArgumentError
from tunery.integrations.fields import Field
from tunery.studyfile.yaml import Document, read_text


def find_template(source: Field, folder: str, name: str, namespace: str, key: str) -> Field:
    """Raises InvalidArgumentError at `source` unless there is exactly one such text."""
    for documents in (source.document, *source.document.siblings), _beside(folder, key):
        found: dict[str, Field] = {}
        for document in documents:
            top = Field.top(document, source.out)
            is_list = isinstance(top.value, dict) and isinstance(top.value.get("items"), list)
            for each in top["items"].items() if is_list else [top]:
                if _is_config_map(each.value, name, namespace) and (template := each["data"][key]).given:
                    found.setdefault(template.text(), template)
        if len(found) > 1:
            files = " and ".join(dict.fromkeys(each.document.name for each in found.values()))
            raise source.error(f"the ConfigMap `{name}` has different texts for `{key}` in {files}; keep one")
        if found:
            return next(iter(found.values()))
    command = f"kubectl get configmap {name} {f'-n {namespace} ' if namespace else ''}-o yaml > {name}.yaml"
    raise source.error(f"no ConfigMap `{name}` with `{key}` is in this file or beside it; save it there: {command}")


def _is_config_map(data: object, name: str, namespace: str) -> bool:
    match data:
        case {"kind": "ConfigMap", "metadata": dict(metadata), "data": dict()}:
            return metadata.get("name") == name and (not namespace or metadata.get("namespace") in (None, namespace))
    return False


def _beside(folder: str, key: str) -> Iterator[Document]:
    """The folder may hold anything, so what cannot be read is passed over."""
    with suppress(OSError):
        for name in sorted(os.listdir(folder)):
            if name.lower().endswith((".yaml", ".yml", ".json")) and os.path.isfile(path := os.path.join(folder, name)):
                with suppress(InvalidArgumentError):
                    if "ConfigMap" in (text := read_text(path)) and key in text:
                        yield from Document.read_all(path)
