"""The keys, the manifests and the errors that need no cluster."""

import io
import json
import socket
import tarfile
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity
from orchestrator.sandbox.kubernetes import locations
from orchestrator.sandbox.kubernetes.cluster import Location, locate
from orchestrator.sandbox.kubernetes.layers import holds_only
from orchestrator.sandbox.kubernetes.manifests import is_offline, pod_manifest
from orchestrator.sandbox.kubernetes.run_pods import pin
from orchestrator.startup.preflight import warnings
from orchestrator.task.load.loader import load_task, to_yaml
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.harness import SCORE
from tests.kubernetes.conftest import manuals_yaml

KIND = {"kind": "kubernetes"}
OWNER = RunIdentity("1234abcd", Path("/runs/run"), Path("/runs/run/store"))


@pytest.fixture
def kubeconfig(lab, monkeypatch):
    """Its cluster is a port of ours on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}
        contexts = [
            {"name": "lab", "context": {"cluster": "c", "user": "u", "namespace": "team"}},
            {"name": "cloud", "context": {"cluster": "c", "user": "u"}},
        ]
        settings = {
            "current-context": "lab",
            "contexts": contexts,
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": {"token": "not-a-token"}}],
        }
        (file := lab.root / "kubeconfig").write_text(json.dumps(settings))
        monkeypatch.setenv("KUBECONFIG", str(file))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield file


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"mounts": ["./source:/data"]}, "volumes with sandbox.pod"),
        ({"build": "./task.yaml"}, "push it to a registry"),
        ({"gpus": "all"}, "write how many"),
        ({"gpus": [0, 1]}, "write how many"),
        ({"pids": 100}, "for each node"),
        ({"entrypoint": "image"}, "write the command"),
        ({"transport": "mount"}, "shares no folder"),
        ({"namespace": "../other"}, "cannot name a namespace"),
        ({"pod": {"nodeSelector": {"a": "b"}}}, "`metadata` and `spec`"),
        ({"pod": {"spec": {"containers": {"name": "sandbox"}}}}, "must be a list"),
        ({"pod": {"spec": {"hostPID": True}}}, "the node's processes"),
        ({"pod": {"spec": {"hostNetwork": True}}}, "no NetworkPolicy applies"),
        ({"kind": "docker", "namespace": "team"}, "use kind: kubernetes"),
    ],
)
def test_what_a_pod_cannot_do_is_refused_with_the_remedy(lab, keys, said):
    with pytest.raises(InputError, match=said):
        load_task(lab.task(sandbox=KIND | keys))


def test_a_scorers_own_sandbox_is_held_to_the_same(lab):
    with pytest.raises(InputError, match=r"score\.sandbox\.gpus cannot be used"):
        load_task(lab.task(sandbox=KIND, score=SCORE | {"sandbox": {"gpus": "all"}}))


def test_a_run_that_relies_on_a_policy_is_warned(lab):
    def is_warned(network, **keys):
        task = load_task(lab.task(sandbox=KIND | {"network": network}, **keys))
        return any("NetworkPolicy" in warning for warning in warnings(task))

    assert is_warned(False)
    assert is_warned(["pypi"])
    assert is_warned(True, setup={"command": "true", "network": False})
    assert not is_warned(True, setup="true")


def test_a_patch_keeps_its_types_and_adds_to_the_pod_without_renaming_it(lab):
    patch = manuals_yaml("nodeSelector")["sandbox"]["pod"]
    patch["metadata"] = {"name": "other", "labels": {"team": "7"}}
    patch["spec"] |= {"priority": 7, "securityContext": None}
    limits = {"cpus": 0.5, "memory": "1g", "gpus": 2}
    task = load_task(lab.task(sandbox=KIND | limits | {"pod": patch}))
    lab.file.write_text(to_yaml(task))
    spec = load_task(lab.file).sandbox
    assert spec.pod == patch

    pod = pod_manifest("ours", OWNER, spec, "image:1", [], None, is_online=False)
    assert (pod["metadata"]["name"], pod["metadata"]["labels"]["team"]) == ("ours", "7")
    assert is_offline(pod)
    assert "securityContext" not in pod["spec"]
    assert pod["spec"]["automountServiceAccountToken"] is False
    sandbox, sidecar = pod["spec"]["containers"]
    assert [mount["mountPath"] for mount in sandbox["volumeMounts"]] == ["/dev/shm", "/data"]
    wanted = {"cpu": "0.5", "memory": str(1 << 30), "nvidia.com/gpu": "2"}
    assert sandbox["resources"] == {"limits": wanted}
    hides_gpus = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    assert (sandbox["env"], sidecar["env"]) == ([], hides_gpus)


@pytest.mark.parametrize(
    ("image", "pulled", "pinned"),
    [
        ("python:3.12", "docker.io/library/python@sha256:ab", "python:3.12@sha256:ab"),
        ("host:5000/a/b", "docker-pullable://host:5000/a/b@sha256:ab", "host:5000/a/b@sha256:ab"),
        ("b:1@sha256:ab", "docker.io/library/b@sha256:cd", "b:1@sha256:ab"),
        ("loaded:1", "sha256:ab", "loaded:1"),
        ("loaded:1", "docker.io/library/import-2026-01-01@sha256:ab", "loaded:1"),
    ],
)
def test_only_an_image_from_a_registry_is_pinned(image, pulled, pinned):
    assert pin(image, pulled) == pinned


@pytest.mark.parametrize(
    ("names", "is_taken"),
    [
        (["out/", "out/a/", "out/a/file", "out/link@"], True),
        ([], False),
        (["other"], False),
        (["out/", "out/../file"], False),
        (["out/", "/out/file"], False),
        (["out/", "out/link@", "out/link/file"], False),
        (["out/", "out/a/", "out/a@"], False),
    ],
)
def test_an_artifact_is_taken_only_if_it_is_the_tree_that_was_asked_for(names, is_taken):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name in names:
            member = tarfile.TarInfo(name.rstrip("/@"))
            member.type = {"/": tarfile.DIRTYPE, "@": tarfile.SYMTYPE}.get(name[-1], member.type)
            tar.addfile(member)
    assert holds_only(data, "out") is is_taken


def test_the_cluster_is_found_as_kubectl_finds_it(kubeconfig, monkeypatch):
    assert locate(None, None) == Location("lab", "team")
    assert locate("cloud", None) == Location("cloud", "default")
    assert locate(None, "mine") == Location("lab", "mine")
    with pytest.raises(InputError, match=r"no context 'clod'.*lab, cloud"):
        locate("clod", None)
    kubeconfig.write_text("token: [not-a-token")
    with pytest.raises(InputError, match="cannot be used") as raised:
        locate(None, None)
    assert "not-a-token" not in str(raised.value)
    kubeconfig.unlink()
    with pytest.raises(InputError, match="There is no kubeconfig"):
        locate(None, None)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert locate(None, "mine") == Location(None, "mine")


@pytest.mark.slow
def test_a_cluster_that_is_down_fails_a_run_and_only_warns_a_list(lab, kubeconfig):
    owner = RunIdentity("1234abcd", lab.root, lab.root / "store")
    with pytest.raises(InputError, match="does not answer for namespace team of lab"):
        backend(SandboxSpec(**KIND), owner).image(print)
    assert locations.of_user() == [Location("lab", "team")]
    assert "warning: pods in namespace team of lab cannot be listed" in lab.cli("list")
