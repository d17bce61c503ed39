"""Reaches one namespace of a cluster, and explains why when it cannot.

Objects are plain dictionaries, because the client's typed API takes two seconds to import.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.kubernetes.exec_stream import ExecStream
from orchestrator.support.text import one_line

Manifest = dict[str, Any]
Resource = Literal["pods", "persistentvolumeclaims", "networkpolicies", "events"]

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TIMEOUTS = (5, 60)  # seconds to connect, and to answer
_PROTOCOL = "v5.channel.k8s.io"  # the first that can close a program's input


@dataclass(frozen=True)
class Location:
    """A namespace of a cluster. With no context, it is the cluster that this process runs in."""

    context: str | None
    namespace: str

    def __str__(self) -> str:
        return f"namespace {self.namespace} of {self.context or 'this cluster'}"


def require_client() -> None:
    if not find_spec("kubernetes"):
        raise InputError(
            "sandbox.kind: kubernetes needs its client. "
            "Install it with: pip install 'memento-orchestrator[kubernetes]'"
        )


def locate(context: str | None, namespace: str | None) -> Location:
    """Fill in what is None as kubectl would. Raises InputError."""
    require_client()
    files = _kubeconfig()
    if not any(os.path.isfile(os.path.expanduser(file)) for file in files.split(os.pathsep)):
        if context is None and os.environ.get("KUBERNETES_SERVICE_HOST"):
            own = _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else "default"
            return Location(None, namespace or own)
        raise InputError(
            f"There is no kubeconfig at {files}. Set KUBECONFIG, so that `kubectl get pods` works."
        )
    from kubernetes.config.kube_config import KubeConfigMerger

    with _reading_config():
        merged = KubeConfigMerger(files).config.value
        contexts = merged.get("contexts") or []
        known = {each["name"]: each["context"].safe_get("namespace") for each in contexts}
        context = context or merged.get("current-context")
    if context not in known:
        lacks = f"no context {context!r}" if context else "no current context"
        raise InputError(
            f"{files} has {lacks}. Set sandbox.context to one of: {', '.join(known) or '(none)'}."
        )
    return Location(context, namespace or known[context] or "default")


def _kubeconfig() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


@contextmanager
def _reading_config() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client passes on whatever a bad file or plug-in causes
        # A YAML error quotes the file's lines, which can hold a key.
        why = type(error).__name__ if hasattr(error, "problem_mark") else one_line(str(error), 300)
        raise InputError(
            f"The settings for the cluster cannot be used ({why}). "
            "Check that `kubectl get pods` works."
        ) from None


class Cluster:
    """The objects of one namespace. Its methods block, and any may raise SandboxDown."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def get(self, resource: Resource, name: str) -> Manifest | None:
        return self._call("GET", resource, name, tolerated=404)

    def find(self, resource: Resource, **query: str) -> list[Manifest]:
        found = self._call("GET", resource, query=query)
        assert found
        return list(found["items"])

    def create(self, resource: Resource, manifest: Manifest) -> Manifest:
        """The one of that name, if it exists already. A mistyped field is an error."""
        name = manifest["metadata"]["name"]
        made = self._call("POST", resource, "", manifest, {"fieldValidation": "Strict"}, 409)
        if not (made := made or self.get(resource, name)):
            raise SandboxDown(f"The cluster was too busy to make {name}.")
        return made

    def annotate_pod(self, name: str, annotations: Mapping[str, str]) -> None:
        self._call("PATCH", "pods", name, {"metadata": {"annotations": dict(annotations)}})

    def delete(self, resource: Resource, name: str, force: bool = False) -> None:
        """Ask for it to be deleted, if it exists. It may take a while to go."""
        query = {"gracePeriodSeconds": "0"} if force else {}
        self._call("DELETE", resource, name, query=query, tolerated=404)

    def exec(
        self, pod: str, container: str, command: Sequence[str], terminal: bool = False
    ) -> ExecStream:
        """The cluster may log the command, so it must hold no secret."""
        from kubernetes.stream.ws_client import create_websocket, get_websocket_url

        flags = ("stdin", "stdout", "tty" if terminal else "stderr")
        query = [("container", container), *((flag, "true") for flag in flags)]
        query += [("command", word) for word in command]
        with self._reaching():
            _, url, headers, *_ = self._request("GET", "pods", f"{pod}/exec")
            websocket = create_websocket(
                self._client.configuration, get_websocket_url(url, query), headers
            )
        stream = ExecStream(websocket)
        if websocket.getheaders().get("sec-websocket-protocol") != _PROTOCOL:
            stream.close()
            raise SandboxDown("The cluster is too old. Kubernetes 1.30 or later is needed.")
        return stream

    @cached_property
    def _client(self) -> Any:
        from kubernetes import client, config

        settings = client.Configuration()
        settings.retries = 1
        try:
            with _reading_config():
                if self.location.context is None:
                    config.load_incluster_config(settings)
                else:
                    config.load_kube_config(_kubeconfig(), self.location.context, settings)
        except InputError as error:
            raise SandboxDown(str(error)) from None
        return client.ApiClient(settings)

    def _request(self, method: str, resource: Resource, name: str, **more: Any) -> Any:
        group = "/apis/networking.k8s.io/v1" if resource == "networkpolicies" else "/api/v1"
        path = f"{group}/namespaces/{self.location.namespace}/{resource}/{name}".rstrip("/")
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Accept": "application/json", "Content-Type": f"application/{kind}"}
        return self._client.param_serialize(
            method, path, header_params=headers, auth_settings=["BearerToken"], **more
        )

    def _call(
        self,
        method: str,
        resource: Resource,
        name: str = "",
        body: Manifest | None = None,
        query: Mapping[str, str] | None = None,
        tolerated: int | None = None,
    ) -> Manifest | None:
        with self._reaching():
            request = self._request(method, resource, name, body=body, query_params=query)
            response = self._client.call_api(*request, _request_timeout=_TIMEOUTS)
            answer = response.read()
            if response.status < 300:
                return dict(json.loads(answer))
        if response.status != tolerated:
            raise self._refusal(response.status, answer)
        return None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError
        from websocket import WebSocketBadStatusException, WebSocketException

        try:
            yield
        except WebSocketBadStatusException as error:
            raise self._refusal(error.status_code, error.resp_body or b"") from None
        except (ApiException, HTTPError, WebSocketException, OSError, ValueError) as error:
            why = one_line(str(getattr(error, "reason", error)), 300)
            raise SandboxDown(
                f"Kubernetes does not answer for {self.location} ({why}). "
                "Check that `kubectl get pods` works."
            ) from None

    def _refusal(self, status: int, answer: bytes) -> SandboxDown:
        try:
            said = json.loads(answer)["message"]
        except (ValueError, LookupError, TypeError):
            said = answer.decode(errors="replace") or f"status {status}"
        if status == 401:
            self.__dict__.pop("_client", None)  # so that the next try has the renewed login
        remedies = {
            401: "Log in to the cluster again.",
            403: "Ask the cluster's administrator, or choose another sandbox.namespace.",
            404: "Check sandbox.namespace." if said.startswith("namespaces") else "",
            **dict.fromkeys((400, 422), "Check sandbox.pod and the other keys of sandbox."),
        }
        said = one_line(said, 600).rstrip(".")
        return SandboxDown(f"Kubernetes says: {said}. {remedies.get(status, '')}".strip())
