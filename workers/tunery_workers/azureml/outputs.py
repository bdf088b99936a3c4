"""Deletes output folders from a blob datastore."""

import contextlib
import logging
from typing import Any

from azure.core.exceptions import ResourceNotFoundError

from tunery_workers.azureml.connection import Connection

log = logging.getLogger(__name__)


def delete(connection: Connection, outputs: str) -> None:
    from azure.storage.blob import ContainerClient

    settings, what = connection.settings, f"delete the outputs of {outputs}"
    path = f"/datastores/{settings.datastore}"
    store = connection.resource(what, path)["properties"]
    if store["datastoreType"] != "AzureBlob":
        log.warning("the outputs of %s stay in %s, which is not a blob datastore", outputs, settings.datastore)
        return
    credential: Any = connection.credential
    secret = ""
    if store["credentials"]["credentialsType"] in ("AccountKey", "Sas"):
        secrets = connection.resource(what, f"{path}/listSecrets", "POST")
        secret = secrets.get("key") or secrets["sasToken"]
        credential = {"account_name": store["accountName"], "account_key": secret} if secrets.get("key") else secret
    url = settings.storage_url or f"https://{store['accountName']}.blob.{store['endpoint']}"

    def remove() -> None:
        container = ContainerClient(url, store["containerName"], credential, transport=connection.lend(), retry_total=0)
        names = container.list_blob_names(name_starts_with=f"{settings.datastore_path}/{outputs}/")
        # Where the account has real folders, each must be empty before it goes.
        for name in sorted(names, reverse=True):
            with contextlib.suppress(ResourceNotFoundError):
                container.delete_blob(name)

    connection.call(what, remove, signed_in=False, hide=secret)
