"""A real Kubernetes cluster of one node, on loopback. It needs root, containerd and runc.

`python -m tests.servers.kubernetes` installs its programs in .cache/kubernetes/.

It has its own user, mount and process namespaces, and a read-only /proc/sys, so that kubelet cannot
change this machine's kernel settings. Its pods have no network but their own loopback.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "kubernetes"
PROGRAMS = CACHE / "conda" / "bin"
LOOPBACK_PLUGIN = CACHE / "debian" / "usr" / "lib" / "cni" / "loopback"
VERSION = "1.34"
IMAGE = "localhost/orchestrate-test:1"
PAUSE = "localhost/orchestrate-test-pause:1"
_VOLUMES = Path("/tmp/hostpath_pv")  # where the controller's own provisioner makes them

# It reports an address that it never makes.
_NO_NETWORK = """#!/bin/sh
cat >/dev/null
[ "$CNI_COMMAND" != ADD ] || echo '{"cniVersion": "0.4.0", "interfaces": [{"name": "eth0"}],
    "ips": [{"version": "4", "interface": 0, "address": "127.0.0.2/8"}]}'
"""
_CONTAINERD = """
version = 2
root = "{folder}/containerd-root"
state = "{folder}/containerd-state"
grpc.address = "{folder}/containerd.sock"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
cni = {{bin_dir = "{folder}/cni", conf_dir = "{folder}/cni"}}
"""
# The first process of the namespaces. When it is killed, every pod and mount goes with it.
_NODE = """
set -e
mount --bind -o ro /proc/sys /proc/sys
mount --bind run /run; mount --bind lib /var/lib; mount --bind log /var/log
mount --bind volumes {volumes}
mount --make-rshared /
start() {{ "$@" >"$1.log" 2>&1 & }}
start containerd -c containerd.toml
start etcd --data-dir etcd --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:{peer} \\
    --listen-client-urls http://127.0.0.1:{etcd} --advertise-client-urls http://127.0.0.1:{etcd}
start kube-apiserver --etcd-servers http://127.0.0.1:{etcd} --watch-cache=false \\
    --bind-address 127.0.0.1 --secure-port {api} --endpoint-reconciler-type none \\
    --tls-cert-file crt --tls-private-key-file key --client-ca-file crt --authorization-mode RBAC \\
    --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://localhost \\
    --service-account-key-file key --service-account-signing-key-file key \\
    --kubelet-client-certificate crt --kubelet-client-key key \\
    --kubelet-preferred-address-types Hostname
until kubectl get --raw /readyz; do sleep 0.5; done
client="--kubeconfig kubeconfig --secure-port 0 --leader-elect=false"
start kube-scheduler $client
start kube-controller-manager $client --root-ca-file crt --flex-volume-plugin-dir "$PWD/plugins" \\
    --enable-hostpath-provisioner
start kubelet --kubeconfig kubeconfig --config kubelet.json --root-dir "$PWD/kubelet" \\
    --cert-dir pki --hostname-override localhost
wait
"""
_STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {
        "name": "local",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": "kubernetes.io/host-path",
}


def install():
    CACHE.mkdir(parents=True, exist_ok=True)
    if not (PROGRAMS / "kubelet").exists():
        packages = [f"kubernetes-{part}={VERSION}" for part in ("server", "node", "client")]
        create = ["micromamba", "create", "-qy", "-p", PROGRAMS.parent, "-c", "conda-forge"]
        subprocess.run([*create, *packages, "etcd"], check=True)
    if not LOOPBACK_PLUGIN.exists():
        download = "apt-get download containernetworking-plugins && dpkg -x *.deb debian"
        subprocess.run(download, shell=True, check=True, cwd=CACHE)


class TestCluster:
    """The running cluster, as its administrator sees it."""

    __test__ = False

    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.variables = os.environ | {
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def run(self, *command, **options):
        done = subprocess.run(command, env=self.variables, capture_output=True, **options)
        if done.returncode:
            raise RuntimeError(f"{command} failed: {done.stderr.decode()}")
        return done.stdout.decode()

    def kubectl(self, *words, given=None):
        return self.run("kubectl", *words, input=json.dumps(given).encode())

    def create(self, manifest, *words):
        self.kubectl("create", "-f", "-", *words, given=manifest)

    def ctr(self, *words, **options):
        socket_file = self.folder / "containerd.sock"
        return self.run("ctr", "-a", socket_file, "-n", "k8s.io", *words, **options)

    def load(self, docker, image, name, *changes):
        """Copy an image from Docker to the node, with these lines of a Dockerfile applied."""
        unstarted = docker.containers.create(image, ["sh"], network_mode="none")
        try:
            unstarted.commit(*name.split(":"), changes=list(changes))
        finally:
            unstarted.remove()
        try:
            self.ctr("images", "import", "-", input=b"".join(docker.api.get_image(name)))
        finally:
            docker.api.remove_image(name)


@contextmanager
def cluster(docker, debian_image, busybox_image):
    """Yields a TestCluster whose node has `debian_image` under the name IMAGE."""
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="k8s-"))  # short, for the sockets in it
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o711)
        made = TestCluster(folder)
        script = _configure(made)
        _VOLUMES.mkdir(exist_ok=True)
        stack.enter_context(_cgroup(folder.name))
        stack.enter_context(_namespaces(made, script))
        eventually(made.ctr, "version")
        made.load(docker, busybox_image, PAUSE, 'CMD ["/bin/sleep", "999999"]')
        made.load(docker, debian_image, IMAGE)
        eventually(made.kubectl, "wait", "--for=condition=Ready", "node/localhost", "--timeout=5s")
        eventually(made.kubectl, "get", "serviceaccount", "default")
        made.create(_STORAGE_CLASS)
        yield made


def eventually(function, *arguments):
    deadline = time.monotonic() + 150
    while True:
        try:
            return function(*arguments)
        except (RuntimeError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _configure(made):
    """Write the servers' files, and return the script that starts them."""
    folder = made.folder
    for name in ("run", "lib", "log", "cni", "volumes"):
        (folder / name).mkdir()
    api, etcd, peer, kubelet = _free_ports(4)
    made.run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
        *("-keyout", "key", "-out", "crt", "-subj", "/O=system:masters/CN=admin"),
        *("-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"),
        cwd=folder,
    )
    crt = str(folder / "crt")
    server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": crt}
    admin = {"client-certificate": crt, "client-key": str(folder / "key")}
    files = {
        "kubeconfig": {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": admin}],
        },
        "cni/0.conflist": {"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "none"}]},
        "kubelet.json": {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "port": kubelet,
            "healthzPort": 0,
            "authentication": {"x509": {"clientCAFile": crt}},
            "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
            "volumePluginDir": str(folder / "plugins"),
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{folder.name}",
            "failCgroupV1": False,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "makeIPTablesUtilChains": False,
            "featureGates": {"KubeletInUserNamespace": True},
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder, pause=PAUSE))
    shutil.copy(LOOPBACK_PLUGIN, folder / "cni")
    (folder / "cni" / "none").write_text(_NO_NETWORK)
    (folder / "cni" / "none").chmod(0o755)
    return _NODE.format(api=api, etcd=etcd, peer=peer, volumes=_VOLUMES)


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


@contextmanager
def _cgroup(name):
    root = Path("/sys/fs/cgroup")
    is_unified = (root / "cgroup.controllers").exists()
    groups = {(parent / name).resolve() for parent in ([root] if is_unified else root.iterdir())}
    for group in groups:
        group.mkdir()
    for file in () if is_unified else ("cpuset.cpus", "cpuset.mems"):
        (root / "cpuset" / name / file).write_text((root / "cpuset" / file).read_text())
    try:
        yield
    finally:
        for group in groups:
            for below, _, _ in os.walk(group, topdown=False):
                eventually(os.rmdir, below)


@contextmanager
def _namespaces(made, script):
    # It says when it has its user namespace, and waits until that has been given its ids.
    enter = 'echo; read -r _; exec unshare -mpf --mount-proc --kill-child sh -c "$0" >node.log 2>&1'
    with subprocess.Popen(
        ["setpriv", "--pdeathsig", "KILL", "unshare", "-U", "sh", "-c", enter, script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=made.folder,
        env=made.variables,
        start_new_session=True,
    ) as outer:
        try:
            outer.stdout.readline()
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{outer.pid}/{ids}").write_text("0 0 65536")
            outer.stdin.close()
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in psutil.Process(outer.pid).children() or [outer]:
                    process.kill()


if __name__ == "__main__":
    install()
