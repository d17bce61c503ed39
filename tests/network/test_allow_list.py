"""What an allow-list means, as a task writes it and as a run keeps to it."""

import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.network.policy import AllowList, NotReached
from orchestrator.task.load.loader import load_task
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.external.rig import HERE
from tests.harness import SCORE, VALUE, in_turn
from tests.network.rig import fetch, serving
from tests.report.pages import report, words

PUBLIC = "93.184.216.34"  # only ever decided on: no test connects to it


def load(lab, text):
    lab.file.write_text(f"goal: g\nmodel: claude-sonnet-5-6\nbudget: {{steps: 1}}\n{text}\n")
    return load_task(lab.file)


async def decide(items, host, port=443):
    try:
        allowed = AllowList(SandboxSpec(network=items).network)
        return [*map(str, await allowed.addresses(host, port))]
    except NotReached as error:
        return error.outcome


@pytest.mark.parametrize(
    ("items", "host", "decision"),
    [
        (["x.test"], "X.Test.", [PUBLIC]),
        (["x.test"], "a.x.test", "not_listed"),
        (["*.x.test"], "b.a.x.test", [PUBLIC]),
        (["*.x.test"], "x.test", "not_listed"),
        (["*.x.test"], "notx.test", "not_listed"),
        (["x.test:443"], "x.test", [PUBLIC]),
        (["x.test:80"], "x.test", "not_listed"),
        (["x.test"], PUBLIC, "not_listed"),
        (["pypi"], "files.pythonhosted.org", [PUBLIC]),
        (["pypi"], "github.com", "not_listed"),
        (["10.0.0.5:443"], "10.0.0.5", ["10.0.0.5"]),
        (["10.0.0.5:8080"], "10.0.0.5", "not_listed"),
        (["10.0.0.0/24"], "10.0.0.5", ["10.0.0.5"]),
        (["[fd00::5]:443"], "fd00:0::5", ["fd00::5"]),
        (["localhost"], "localhost", ["127.0.0.1", "::1"]),
        (["127.0.0.1"], "localhost", ["127.0.0.1"]),
        (["x.test"], "localhost", "not_listed"),
    ],
)
async def test_which_hosts_a_list_covers(resolver, items, host, decision):
    resolver.names[host.lower().rstrip(".")] = [PUBLIC]
    assert await decide(items, host) == decision
    assert bool(resolver.asked) == (decision == [PUBLIC])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.0.0.5", "192.168.1.1", "100.64.0.1", "169.254.1.1"),
        *("224.0.0.1", "::1", "fd00::5", "fe80::1", "::ffff:10.0.0.5", "64:ff9b::a00:5"),
    ],
)
async def test_a_name_does_not_lead_to_a_private_address_unless_that_is_listed(resolver, address):
    resolver.names["x.test"] = [address]
    assert await decide(["x.test"], "x.test") == "private"
    assert len(await decide(["x.test", address], "x.test")) == 1
    resolver.names["x.test"].append(PUBLIC)
    assert await decide(["x.test"], "x.test") == [PUBLIC]


@pytest.mark.parametrize(
    ("written", "network"),
    [
        ("yes", True),
        ("[]", False),
        ("PyPI", ("pypi",)),
        ("[https://PyPI.org/, pypi.org., 10.0.0.5:8080]", ("pypi.org", "10.0.0.5:8080")),
        ('\n    - "*.x.org"\n    - "[::1]:80"', ("*.x.org", "[::1]:80")),
        ("[bücher.example]", ("xn--bcher-kva.example",)),
    ],
)
def test_a_list_is_read_as_people_write_it(lab, written, network):
    task = load(lab, f"sandbox:\n  network: {written}")
    assert task.sandbox.network == network
    assert task.model_validate(task.dump()) == task


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sandbox: {network: [pipy]}", "not one of the short names pypi, "),
        ("sandbox: {network: [*.x.org]}", "quotes"),
        ("sandbox: {network: ['*']}", "write network: true"),
        ("sandbox: {network: [0.0.0.0/0]}", "write network: true"),
        ("sandbox: {network: [.x.org]}", r'write "\*.x.org"'),
        ("sandbox: {network: [github.com/me/repo]}", "remove the path"),
        ("sandbox: {network: ['x.org:70000']}", "not a port"),
        ("sandbox: {network: ['https://me:pw@x.org']}", "network: this holds a user's name"),
        ("sandbox:\n  network: pypi, github", "write them as a list"),
        ("sandbox: {kind: host, network: [pypi]}", "cannot keep to an allow-list"),
        ("sandbox: host\nsetup: {command: x, network: [pypi]}", "write true for setup.network"),
        (
            "score: {command: x, direction: max, in: live, sandbox: {network: [pypi]}}",
            "the scorer has the agent's network",
        ),
    ],
)
def test_a_list_that_cannot_be_kept_is_refused(lab, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load(lab, text)


@pytest.mark.slow
def test_setup_agent_and_scorer_each_keep_to_their_own_list(lab, in_docker, site, tmp_path):
    with serving(tmp_path / "a") as for_setup, serving(tmp_path / "b") as for_scorer:
        sites = (for_setup, site, for_scorer)

        def try_all(who):
            return "; ".join(fetch(f"http://{s.listed}/hello?{who}") + " 2>&-" for s in sites)

        scorer = {"command": f"{try_all('scorer')}; cat value", "setup": "true"}
        status = lab.run(
            in_turn(try_all("agent"), try_all("agent")),
            VALUE,
            sandbox=in_docker | {"network": ["pypi", site.listed], "user": "nobody"},
            setup={"command": f"{try_all('setup')}; true", "network": [for_setup.listed]},
            score=SCORE | scorer | {"sandbox": {"network": [for_scorer.listed]}},
            budget={"steps": 2},
            reset={"steps": 1},
        )
    assert status["baseline"] == 1
    assert [{*s.paths} for s in sites] == [{"/hello?setup"}, {"/hello?agent"}, {"/hello?scorer"}]
    first = lab.provider.requests[0].first
    assert f"only these hosts: pypi.org, files.pythonhosted.org, {site.listed}." in first
    for answered in lab.events(e.CallAnswered):
        assert f"refused: {for_setup.listed} is not on this sandbox's" in answered.result.text
    assert len(lab.events(e.HostRequested)) == 9  # each once
    page = words(report(lab.folder))
    assert f"agent reached {site.listed} " in page
    assert f"agent refused: not on the allow-list {for_setup.listed}, {for_scorer.listed} " in page
    assert f"setup reached {for_setup.listed} " in page


def test_an_image_without_python_is_refused_at_the_start(lab, busybox_image):
    assert lab.run(sandbox={"image": busybox_image, "network": ["pypi"]})["reason"] == "bad_input"
    said = lab.events(e.RunEnded)[0].message
    assert "python3: not found" in said
    assert "Use an image that has it" in said
    assert lab.provider.requests == []


@pytest.mark.slow
def test_an_agent_that_breaks_python_is_told_and_can_repair_it(lab, in_docker, site):
    gone = "mv /usr/bin/python3 /opt/; kill $(pgrep -x relay); sleep 1"
    back = "mv /opt/python3 /usr/bin/"
    lab.run(
        in_turn(gone, back, fetch(f"http://{site.listed}/hello")),
        sandbox=in_docker | {"network": [site.listed]},
        budget={"steps": 3},
        reset={"steps": 9},
    )
    assert "has lost its network" in lab.provider.requests[2].raw
    assert sum("relay did not start" in warned.text for warned in lab.events(e.Warned)) == 1
    assert site.paths == ["/hello"]


@pytest.mark.slow
def test_an_external_agent_has_both_its_gateway_and_the_list(lab, in_docker, site):
    files = {"agent.py": (HERE / "tiny_agent.py").read_text()}
    keys = {"agent": {"command": "python3 agent.py messages"}, "carry": []}
    script = in_turn(fetch(f"http://{site.listed}/hello"))
    sandbox = in_docker | {"network": [site.listed]}
    lab.run(script, files, sandbox=sandbox, budget={"steps": 1}, **keys)
    assert lab.events(e.CallAnswered)[0].result.text == "hello\n"
    assert [event.host for event in lab.events(e.HostRequested)] == [site.listed]
