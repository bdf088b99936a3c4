"""Where the cluster is, and who the manager is there: from a kubeconfig, or from the manager's own Pod."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kubernetes import client, config

from tunery.errors import hint
from tunery_workers.interface import SettingsError, WorkerError
from tunery_workers.kubernetes.client import exec_plugin
from tunery_workers.kubernetes.settings import KubernetesSettings

POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
MIN_LIFETIME = 1.0
"""Seconds, so that a clock that is ahead does not run a plug-in for every call."""


@dataclass(frozen=True, repr=False)
class Login:
    configuration: Any
    """The client library's, which itself renews a Pod's token and an `auth-provider`'s."""
    pool: Any
    """Connections, which carry a client certificate if there is one."""
    expiry: float

    def headers(self) -> dict[str, str]:
        return {each["key"]: each["value"].strip() for each in self.configuration.auth_settings().values()}


class ClusterCredentials:
    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        given = os.fspath(settings.kubeconfig) if settings.kubeconfig else os.environ.get("KUBECONFIG")
        self._in_pod = not given and not settings.context and "KUBERNETES_SERVICE_HOST" in os.environ
        self._file = given or "~/.kube/config"

    @cached_property
    def namespace(self) -> str:
        if self._settings.namespace:
            return self._settings.namespace
        with self._reading():
            return POD_NAMESPACE.read_text().strip() if self._in_pod else self._context.get("namespace") or "default"

    @cached_property
    def server(self) -> str:
        with self._reading():
            return "the manager's own cluster" if self._in_pod else self._context["server"]

    def load(self) -> Login:
        """Reads them anew."""
        configuration, expiry = client.Configuration(), math.inf
        with self._reading():
            if self._in_pod:
                config.load_incluster_config(configuration)
            else:
                expiry = self._load_kubeconfig(configuration)
            return Login(configuration, client.rest.RESTClientObject(configuration).pool_manager, expiry)

    def _load_kubeconfig(self, configuration: Any) -> float:
        """Returns when the credentials expire."""
        name, expiry = self._context["name"], math.inf
        merged = config.kube_config.KubeConfigMerger(self._file).config
        context = merged["contexts"].get_with_name(name)["context"]
        cluster = merged["clusters"].get_with_name(context["cluster"])["cluster"].value
        if cluster["server"] != self.server:
            # Its jobs would count as lost there, and run twice.
            problem = f"the context `{name}` of {self._file} now names another server than {self.server}"
            raise SettingsError(f"{problem}; set it back, or restart the manager")
        entry = merged["users"].get_with_name(context.safe_get("user"), safe=True)
        user = (entry and entry.safe_get("user")) or {}
        if (plugin := user.pop("exec", None)) and not (user.get("token") or user.get("tokenFile")):
            credential = exec_plugin.run(plugin, Path(entry.path).absolute().parent, cluster)
            user |= credential.user
            expiry = max(credential.expiry, time.time() + MIN_LIFETIME)
        config.kube_config.KubeConfigLoader(merged, name, config_base_path=None).load_and_set(configuration)
        return expiry

    @cached_property
    def _context(self) -> dict[str, str]:
        """Chosen once, so that `kubectl config use-context` does not move a running study to another cluster."""
        if not any(os.path.exists(os.path.expanduser(path)) for path in self._file.split(os.pathsep)):
            raise SettingsError(f"there is no kubeconfig at {self._file}; set the worker's `kubeconfig`")
        merged = config.kube_config.KubeConfigMerger(self._file).config
        contexts = {each["name"]: each["context"].value for each in merged["contexts"]}
        name = self._settings.context or merged.safe_get("current-context") or ""
        if name not in contexts:
            problem = f"has no context `{name}`" if name else "has no current context, so set the worker's `context`"
            raise SettingsError(f"{self._file} {problem}; {hint(name, contexts)}")
        servers = {each["name"]: each["cluster"]["server"] for each in merged["clusters"]}
        return {**contexts[name], "name": name, "server": servers[contexts[name]["cluster"]]}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except WorkerError:
            raise
        except Exception as error:
            # A parser's message quotes the file, which holds tokens.
            reason = error if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig"
            raise SettingsError(
                f"cannot use {'the credentials of this Pod' if self._in_pod else self._file}: {reason}"
            ) from None
