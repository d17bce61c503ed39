"""Only the holder of the link gets in, and looking changes nothing."""

import psutil
import pytest

from orchestrator import InputError
from orchestrator.journal import inbox
from orchestrator.serve.actions import ACTIONS
from orchestrator.serve.server import WebServer
from tests.report.journals import write_journal
from tests.serve.rig import files_in

PAGES = ["/", "/index.html", "/lessons", "/run/report.html"]
DATA = ["/run/stretch?name=1-0", "/run/search?query=make", "/run/edit-note?number=1"]
ACTS = [*(f"/run/{action}" for action in ACTIONS), "/approve-lesson", "/retire-lesson"]
EVERY = [*PAGES, *DATA, *ACTS, "/run/results.csv", "/run/journal.jsonl", "/nothing"]
STEER = {"text": "Hello."}


@pytest.fixture(autouse=True)
def run(lab):
    return write_journal(lab.folder.path, steps=20, each=10)


def test_every_address_needs_the_token_the_host_and_the_origin(lab, site):
    before = files_in(lab.runs)
    here = f"127.0.0.1:{site.port}"
    cases = [
        (401, {}),
        (401, {"Authorization": f"Bearer {site.token[:-1]}"}),
        (401, {"Cookie": f"orchestrate-{site.port}=guess"}),
        (403, site.allowed | {"Host": f"localhost.example.invalid:{site.port}"}),
        (403, site.allowed | {"Origin": "http://127.0.0.1:1"}),
        (403, site.allowed | {"Origin": f"https://{here}.example.invalid"}),
        (403, site.allowed | {"Origin": "null"}),
    ]
    for path in EVERY:
        for method in ("GET", "POST", "OPTIONS"):
            for code, headers in cases:
                response = site.client.request(method, path, headers=headers)
                assert response.status_code == code, (method, path, headers)
                assert "set-cookie" not in response.headers
    assert site.client.get("/", params={"token": "é"}).status_code == 401
    assert files_in(lab.runs) == before


def test_the_link_works_through_a_tunnel_and_its_cookie_only_reads(site, run):
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    cookie = site.client.get(site.link, headers=tunnel).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert site.token not in cookie
    tunnel["Cookie"] = cookie.partition(";")[0]
    assert site.client.get("/run/report.html", headers=tunnel).status_code == 200
    assert site.client.post("/run/steer", json=STEER, headers=tunnel).status_code == 401
    assert list(inbox.waiting(run)) == []
    site.client.post("/run/steer", json=STEER, headers=tunnel | site.allowed).raise_for_status()
    assert list(inbox.waiting(run)) == [inbox.Steer("Hello.", False)]


def test_a_get_changes_nothing_and_every_answer_has_a_policy(lab, site):
    before = files_in(lab.runs)
    for path in EVERY:
        response = site.client.get(path, headers=site.allowed)
        assert response.status_code in ([200] if path in PAGES + DATA else [200, 400, 404, 405])
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert site.token not in response.text
    assert files_in(lab.runs) == before


def test_no_file_is_served_and_no_address_leaves_the_runs_folder(lab, site, run):
    write_journal(lab.root / "outside", steps=1)
    write_journal(run.workspace(), steps=1)
    for file in (run.report, run.workspace() / "report.html", lab.runs / "index.html"):
        file.write_text("<script>written by an agent</script>")
    for path in PAGES:
        assert "written by an agent" not in site.get(path).text
    for place in ["run/workspace", "%2e%2e/outside", "run/runs/%2e%2e", "%00", "x" * 300]:
        response = site.client.get(f"/{place}/report.html", headers=site.allowed)
        assert response.status_code in (400, 404)
    site.get(f"/{lab.root}/outside/report.html", 404)
    site.get("/run/task.yaml", 404)


def test_it_listens_on_loopback_only_and_says_when_its_port_is_taken(lab, site):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == site.port] == ["127.0.0.1"]
    with pytest.raises(InputError, match=r"already in use.*--port 0"):
        WebServer(lab.runs, site.port)
