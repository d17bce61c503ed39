"""Real programs in real sandboxes, whose only way out is the proxy."""

import asyncio
import hashlib
import json
import os
import subprocess
import zipfile

import pytest

from orchestrator.sandbox.jobs import list_jobs
from orchestrator.sandbox.network.proxy import PROXY_PORT
from orchestrator.sandbox.network.tunnels import WINDOW
from orchestrator.support.aio import after
from tests.network.rig import ADDRESS, fetch, make_certificate, serving
from tests.sandbox.conftest import only

both = only("debian", "bubblewrap")
once = only("bubblewrap")  # for what does not depend on the kind


async def output(shell, command, **options):
    result = await shell.run(command, **options)
    assert result.ok, result.text
    return result.text


@both
async def test_only_listed_hosts_are_reached_and_a_refusal_says_why(yard, site, resolver):
    shell = yard.shell(network=["files.test", "gone.test", site.listed])
    assert await output(shell, fetch(f"http://files.test:{site.port}/hello")) == "hello\n"
    for url, why in [
        ("https://other.test/", "403 other.test:443 is not on this sandbox's network allow-list"),
        ("http://files.test:1/", "403: files.test:1 has a private address"),
        ("http://gone.test/", "502: gone.test:80 is allowed, but no address was found"),
    ]:
        result = await shell.run(fetch(url))
        assert why in result.text
        assert len(result.refusals) == why.startswith("403")
    assert "other.test" not in resolver.asked
    assert [outcome for _, outcome in yard.hosts] == ["reached", "not_listed", "private", "unknown"]

    direct = await shell.run("no_proxy=* " + fetch(f"http://{site.listed}/direct"))
    assert "Connection refused" in direct.text
    assert site.paths == ["/hello"]
    assert (await output(shell, "tail -n +3 /proc/net/dev | cut -d: -f1")).split() == ["lo"]


def publish(folder):
    """A package index with one wheel, and a git repository with one file."""
    (folder / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('from pip')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    commit = "git -c user.name=t -c user.email=t@t.invalid commit -qm t"
    script = f"git init -q; echo from git > f; git add f; {commit}; git update-server-info"
    (folder / "repo").mkdir()
    subprocess.run(script, shell=True, cwd=folder / "repo", check=True)


@both
@pytest.mark.parametrize("scheme", ["https", pytest.param("http", marks=pytest.mark.slow)])
async def test_pip_git_and_curl_work(yard, tmp_path, scheme):
    certificate = make_certificate(tmp_path / "site.pem", "files.test")
    with serving(tmp_path / "site", certificate=scheme == "https" and certificate) as site:
        publish(site.folder)
        shell = yard.shell(network=["files.test", site.listed])
        await shell.ready()
        trusted = await shell.put_file("site.pem", certificate.read_bytes())
        env = dict.fromkeys(["PIP_CERT", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE"], trusted)
        env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        env |= {"PIP_TRUSTED_HOST": "files.test"} if scheme == "http" else {}
        url = f"{scheme}://files.test:{site.port}"
        pip = f"python3 -m pip install -q -i {url}/simple -t lib tiny && python3 lib/tiny.py"
        assert (await output(shell, pip, env=env)).endswith("from pip\n")
        git = f"git clone -q {url}/repo/.git copy && cat copy/f"
        assert await output(shell, git, env=env) == "from git\n"
        if yard.kind == "bubblewrap":  # the image has no curl, but its git uses curl's library
            assert await output(shell, f"curl -fsS {url}/hello", env=env) == "hello\n"


@both
async def test_large_bodies_arrive_whole_in_both_directions(yard, site):
    data = os.urandom(3 * WINDOW + 1)
    (site.folder / "large").write_bytes(data)
    shell = yard.shell(network=[site.listed])
    await output(shell, fetch(f"http://{site.listed}/large") + " > large")
    post = "import urllib.request as r; print(r.urlopen('%s', open('large', 'rb').read()).read())"
    said = await output(shell, "python3 -", stdin=(post % f"http://{site.listed}/").encode())
    assert hashlib.sha256(data).hexdigest() in said


@once
async def test_a_server_gets_an_ordinary_request_for_the_host_that_was_checked(yard, site):
    shell = yard.shell(network=[site.listed])
    options = "-H 'Host: other.test' -H 'Expect: 100-continue' -U me:pw -d x"
    *_, head, body = (
        await output(shell, f"curl -isS {options} 'http://{site.listed}/a?b=c'")
    ).split("\n\n")
    seen = json.loads(body)
    assert (seen["path"], seen["headers"]["Host"]) == ("/a?b=c", site.listed)
    assert not [name for name in seen["headers"] if name.lower().startswith("proxy")]
    assert "Connection: close" in head
    # curl would send its second request over the first one's connection, if that were left open.
    both_hosts = await output(shell, f"curl -sS http://{site.listed}/hello http://other.test/")
    assert both_hosts.startswith("hello\nother.test:80 is not on")


@once
async def test_what_is_no_proxy_request_is_answered_with_what_one_is(yard):
    shell = yard.shell(network=["files.test"])
    for options in (f"http://127.0.0.1:{PROXY_PORT}/", "-x $http_proxy ftp://files.test/"):
        assert "This proxy takes CONNECT" in await output(shell, f"curl -sS {options}")


@once
async def test_a_listed_port_of_localhost_is_this_machines_and_the_others_are_its_own(yard):
    with (
        serving(yard.folder / "a", "127.0.0.1") as listed,
        serving(yard.folder / "b", "127.0.0.1") as other,
    ):
        shell = yard.shell(network=[f"localhost:{listed.port}"])
        assert await output(shell, f"curl -sS http://{listed.listed}/hello") == "hello\n"
        await output(shell, f"echo own > hello; python3 -m http.server {other.port} -b 127.0.0.1 &")
        curl = f"curl -s --retry 30 --retry-connrefused --retry-delay 1 http://{other.listed}/hello"
        assert await output(shell, curl) == "own\n"
        assert other.paths == []


@once
async def test_a_listed_host_that_is_down_is_not_called_refused(yard):
    with serving(yard.folder / "site") as site:
        shell = yard.shell(network=[ADDRESS])
    result = await shell.run(f"curl -sS http://{site.listed}/")
    assert "is allowed, but it does not accept a connection" in result.text
    assert result.refusals == ()


@pytest.mark.slow
@once
async def test_a_client_that_does_not_read_holds_up_nobody_and_fills_no_memory(yard, site):
    shell = yard.shell(network=[site.listed])
    reader = await output(shell, f"curl -s http://{site.listed}/endless | sleep 999 & echo $!")
    while site.sent < WINDOW:
        await asyncio.sleep(0.05)
    many = (
        f"curl -sS --no-progress-meter -Z --parallel-max 300 'http://{site.listed}/hello?[1-300]'"
    )
    assert await output(shell, many) == "hello\n" * 300
    assert site.sent < 64 << 20  # the window, and the buffers of three sockets
    await output(shell, f"kill {reader}")
    assert await asyncio.to_thread(site.client_left.wait, 60)


@both
async def test_the_relay_is_no_job_and_comes_back_however_it_ends(yard, site):
    shell = yard.shell(network=[site.listed])
    hello = fetch(f"http://{site.listed}/hello")
    assert await list_jobs(shell) == []
    assert not (await shell.run("pgrep python")).ok  # agents often end all of those
    relay = int(await output(shell, "pgrep -x relay"))
    again = f"until {hello} 2>/dev/null; do sleep 0.1; done"
    assert await output(shell, f"kill -9 {relay} && {again}", stop=after(15)) == "hello\n"
    await shell.wipe()
    await output(shell, f"(until [ -e go ]; do sleep 0.1; done; {hello} > a; mv a got) >&- &")
    await shell.pause()
    resumed = yard.shell(network=[site.listed])
    wait = "touch go; until [ -e got ]; do sleep 0.1; done; cat got"
    assert await output(resumed, wait, stop=after(15)) == "hello\n"
    assert yard.relay_failures == []
