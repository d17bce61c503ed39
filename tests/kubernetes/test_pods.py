"""What is particular to a sandbox that is a real pod."""

import asyncio
import hashlib
import json
import os
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from orchestrator.errors import InputError
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.jobs import list_jobs
from orchestrator.support.aio import in_thread
from tests.kubernetes.conftest import NAMESPACE, manuals_yaml, objects
from tests.network.rig import serving
from tests.sandbox.test_conformance import until
from tests.servers.kubernetes import IMAGE, PAUSE

pytestmark = pytest.mark.kubernetes

CHANGES = """set -e
mkdir -p /opt/new/empty; cd /opt/new
head -c 20000000 /dev/urandom > big; ln big hard; ln -s /nowhere link; mkfifo fifo
echo odd > "$(printf 'a\\nb\\377')"; chown 12:34 big; chmod 4750 big; touch -d 2001-02-03 big
rm -r /usr/share/doc /etc/issue /usr/share/misc; mkdir /etc/issue; echo x > /usr/share/misc
mv /usr/share/perl5 /usr/share/renamed; echo more >> /etc/passwd; chmod 700 /mnt
cp /bin/dash /bin/new; echo >> /bin/new; mv /bin/new /bin/dash
"""
DESCRIBE = """
find /opt /usr/share /usr/bin /etc /mnt -xdev ! -name hosts ! -name hostname ! -name resolv.conf \
    \\( -type f -printf '%p %m %U:%G %s %n %TF\\n' -o -printf '%p %y %m %U:%G %l\\n' \\) | sort
sha256sum /opt/new/big /etc/passwd"""


async def text_of(shell, command):
    result = await shell.run(command, limit=1 << 24)
    assert result.ok, result.text
    return result.text


async def test_a_saved_image_has_every_kind_of_change_even_when_saved_again(yard, shell):
    untouched = await text_of(shell, DESCRIBE + " 2>&-; :")
    await text_of(shell, CHANGES)
    changed = await text_of(shell, DESCRIBE)
    assert changed != untouched
    first = yard.shell("first", await shell.save())
    await first.ready()
    second = yard.shell("second", await first.save())
    assert (await text_of(second, DESCRIBE)).splitlines() == changed.splitlines()


async def test_a_damaged_layer_is_never_half_used_and_a_lost_pod_is_never_saved(yard, shell):
    await text_of(shell, "head -c 300000 /dev/urandom > /opt/file")
    image = await shell.save()
    (layer,) = (yard.owner.store / "layers").iterdir()
    data = bytearray(layer.read_bytes())
    data[len(data) // 2] ^= 1
    layer.write_bytes(data)
    copy = yard.shell("copy", image)
    with pytest.raises(SandboxDown, match="could not unpack what was installed"):
        await copy.ready()
    copy.runtime.containers.start_sidecar()  # a pod with only the image's files
    with pytest.raises(SandboxDown, match="not running"):
        await copy.save()


async def test_no_command_runs_without_the_layer_after_the_container_has_died(yard, shell):
    await text_of(shell, "echo from-setup > /opt/a")
    copy = yard.shell("copy", await shell.save())
    await text_of(copy, "echo later > /opt/b; echo kept > file")
    pod = json.loads(yard.cluster.kubectl("get", "pod", copy.runtime.containers.name, "-o", "json"))
    status = next(x for x in pod["status"]["containerStatuses"] if x["name"] == "sandbox")
    yard.cluster.ctr("tasks", "kill", "-s", "KILL", status["containerID"].partition("//")[2])
    await until(lambda: not any(channel.is_open for channel in copy._idle))
    for _ in range(5):  # as a supervisor would
        with suppress(SandboxDown):
            await copy.ready()
    assert await text_of(copy, "ls /opt; cat file") == "a\nkept\n"
    assert yard.starts == ["created"] * 3


async def test_the_pod_has_its_limits_its_patch_and_its_policy_but_no_token(yard):
    patch = manuals_yaml("nodeSelector")["sandbox"]["pod"]
    yard.cluster.kubectl("label", "--overwrite", "node", "localhost", "pool=a100")
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": wanted}
    yard.cluster.create(claim | {"metadata": {"name": "imagenet"}})
    shell = yard.shell(cpus=0.5, memory="256m", pod=patch)
    limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>&-; :"
    assert await text_of(shell, limit) == f"{256 << 20}\n"
    assert "Read-only" in (await shell.run("touch /data/new")).text
    assert "Read-only" in (await shell.run('touch "$ORCHESTRATE_DIR/bin/new"')).text
    assert not (await shell.run("ls /var/run/secrets")).ok
    yard.shell("online", network=True).runtime.containers.start_sidecar()
    (policy,) = objects(yard.cluster, "networkpolicies")
    ((label, value),) = policy["spec"].pop("podSelector")["matchLabels"].items()
    assert policy["spec"] == {"policyTypes": ["Ingress", "Egress"]}
    selected = yard.cluster.kubectl("get", "pods", "-o", "name", "-l", f"{label}={value}")
    assert selected == f"pod/{shell.runtime.containers.name}\n"


async def test_inside_a_cluster_the_service_account_is_used(
    yard, researchers_kubeconfig, monkeypatch
):
    (token := yard.folder / "token").write_text(researchers_kubeconfig["users"][0]["user"]["token"])
    files = {"TOKEN": token, "CERT": yard.cluster.folder / "crt"}
    for name, file in files.items():
        monkeypatch.setattr(
            f"kubernetes.config.incluster_config.SERVICE_{name}_FILENAME", str(file)
        )
    address = urlsplit(researchers_kubeconfig["clusters"][0]["cluster"]["server"])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
    (yard.folder / "kubeconfig").unlink()
    assert await text_of(yard.shell(namespace=NAMESPACE), "echo ran") == "ran\n"


async def test_an_allow_list_goes_through_the_supervisor(yard, tmp_path):
    with serving(tmp_path / "site") as site:
        (site.folder / "page").write_text("served")
        get = f"import urllib.request as r; print(r.urlopen('http://{site.listed}/page').read())"
        shell = yard.shell(network=[site.listed])
        assert await text_of(shell, f'python3 -c "{get}"') == "b'served'\n"


async def test_the_images_own_user_and_folder_are_found(yard, docker_client, debian_image):
    image = "localhost/orchestrate-test-user:1"
    yard.cluster.load(docker_client, debian_image, image, "USER nobody", "WORKDIR /srv/app")
    shell = yard.shell("lane", image, user="image", workdir="image")
    assert await text_of(shell, "touch file; id -un; pwd") == "nobody\n/srv/app\n"
    process = await shell.attach("id -un", None)
    assert await in_thread(list, process.output()) == [(1, b"nobody\n")]
    process.close()


async def test_a_job_that_was_stopped_before_a_pause_stays_stopped(shell):
    await shell.run("sleep 600 & echo $! > a; sleep 600 & echo $! > b; kill -STOP $!")
    await shell.pause()
    states = "for job in a b; do ps -o s= -p $(cat $job); done"
    assert await text_of(shell, states) == "S\nT\n"


async def test_a_persons_command_loses_nothing_to_a_slow_reader_and_ends_with_us(yard):
    shell = yard.shell(secrets=["TOKEN"], values={"TOKEN": "two\nlines '"})
    await shell.ready()
    data = os.urandom(16 << 20)
    process = await shell.attach('cat > file; cat file; printf %s "$TOKEN" >&2; exit 7', None)
    process.feed(iter([data]))
    seen = {1: bytearray(), 2: bytearray()}
    for channel, piece in process.output():
        seen[channel] += piece
        time.sleep(0.005)
    assert hashlib.sha256(seen[1]).digest() == hashlib.sha256(data).digest()
    assert (seen[2], process.exit_code()) == (b"two\nlines '", 7)
    process.close()

    process = await shell.attach("stty size; sleep 4321; :", os.terminal_size((77, 40)))
    assert next(process.output())[1].startswith(b"40 77")
    assert await list_jobs(shell) == []
    process.close()
    async with asyncio.timeout(60):
        while (await shell.run("pgrep -f 'sleep 432[1]|orchestrate-shel[l]'")).ok:
            await asyncio.sleep(0.1)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"cpus": 9999}, r"did not start within 10s: .*Insufficient cpu.*sandbox\.start_timeout"),
        ({"gpus": 1}, "Insufficient nvidia.com/gpu"),
        ({"storage_class": "nothing"}, '"nothing" not found'),
        ({"pod": {"spec": {"nodeSelecter": {}}}}, r"unknown field .*nodeSelecter.*sandbox\.pod"),
        ({"namespace": "default"}, r"forbidden.*sandbox\.namespace"),
    ],
)
async def test_a_pod_that_cannot_start_says_why_and_is_not_left(yard, keys, said):
    yard.spec["start_timeout"] = "10s"
    with pytest.raises(SandboxDown, match=said):
        await yard.shell(**keys).ready()
    assert objects(yard.cluster, "pods,networkpolicies") == []


async def test_an_image_that_is_missing_or_lacks_python_is_refused(yard, tmp_path):
    with serving(tmp_path / "empty registry") as registry:
        problems = {f"{registry.listed}/none:1": "cannot pull .*/none:1", PAUSE: "has no python3"}
        for image, said in problems.items():
            yard.spec["image"] = image
            with pytest.raises(InputError, match=said):
                yard.shell(start_from=None)
    assert objects(yard.cluster) == []
    yard.spec["image"] = IMAGE
    assert yard.shell(start_from=None).config.image == IMAGE
