import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from tests.sandbox.conftest import Yard
from tests.servers import kubernetes as server

NAMESPACE = "research"
MANUAL = Path(__file__).parents[2] / "docs" / "kubernetes.md"
ON_POD = {"kind": "kubernetes", "image": server.IMAGE, "start_timeout": "2m"}


def manuals_yaml(containing):
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return YAML(typ="safe").load(next(block for block in blocks if containing in block))


@pytest.fixture(scope="session")
def running_cluster(docker_client, debian_image, busybox_image):
    with server.cluster(docker_client, debian_image, busybox_image) as running:
        yield running


@pytest.fixture(scope="session")
def researchers_kubeconfig(running_cluster):
    """It has a token with only the manual's permissions, in a namespace that limits its pods."""
    kubectl = running_cluster.kubectl
    kubectl("config", "set-context", "--current", "--namespace", NAMESPACE)
    kubectl("create", "namespace", NAMESPACE)
    kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=baseline")
    server.eventually(kubectl, "get", "serviceaccount", "default")
    running_cluster.create(manuals_yaml("kind: Role"))
    kubectl("create", "serviceaccount", "researcher")
    account = f"--serviceaccount={NAMESPACE}:researcher"
    kubectl("create", "rolebinding", "researcher", "--role=orchestrate", account)
    settings = json.loads(kubectl("config", "view", "--raw", "-o", "json"))
    token = kubectl("create", "token", "researcher", "--duration=6h").strip()
    settings["users"][0]["user"] = {"token": token}
    return settings


@pytest.fixture
def cluster(running_cluster, researchers_kubeconfig, tmp_path, monkeypatch):
    """The product uses it as the researcher, and the test as its administrator."""
    (tmp_path / "kubeconfig").write_text(json.dumps(researchers_kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield running_cluster
    running_cluster.kubectl("delete", "pods,pvc,networkpolicies", "--all", "--wait")


def objects(cluster, kinds="pods,pvc,networkpolicies"):
    found = json.loads(cluster.kubectl("get", kinds, "-o", "json"))["items"]
    return [each for each in found if "deletionTimestamp" not in each["metadata"]]


def evict(cluster, pod):
    """As a node that is being drained does."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    cluster.create(eviction, "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction")


class PodYard(Yard):
    def __init__(self, cluster, folder):
        super().__init__(SimpleNamespace(param="kubernetes"), folder)
        self.spec = dict(ON_POD)
        self.cluster = cluster
        self._volumes = {}

    def shell(self, name="lane", start_from=server.IMAGE, *more, **keys):
        return super().shell(name, start_from, *more, **keys)

    def volume(self, name):
        """Where the node keeps it."""
        if not self._volumes:
            pod = self.shells[0].runtime.containers
            pod.start_sidecar()
            read = self._read
            path = read("pv", read("pvc", pod.claim, "spec.volumeName"), "spec.hostPath.path")
            own = self.cluster.folder / "kubelet" / "pods" / read("pod", pod.name, "metadata.uid")
            self._volumes = {
                "workspace": self.cluster.folder / "volumes" / Path(path).name / "files",
                "io": own / "volumes" / "kubernetes.io~empty-dir" / "io",
            }
        return self._volumes[name]

    def _read(self, kind, name, field):
        return self.cluster.kubectl("get", kind, name, "-o", f"jsonpath={{.{field}}}")


@pytest.fixture
async def yard(cluster, tmp_path):
    yard = PodYard(cluster, tmp_path)
    yield yard
    for shell in yard.shells:
        shell.close()
        shell.runtime.link.close()


@pytest.fixture
def shell(yard):
    return yard.shell()
