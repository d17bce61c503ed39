"""Direct mode with the real binaries. The login is the fake provider's key: no real one is tried.

Each CLI reaches the provider through an allow-list, and a wrapper tells it the address.
"""

import json

import pytest

from orchestrator.journal import events as e
from tests.external.rig import commands, ends, installed, real, shell
from tests.fakes import KEY, call, http_error, say, stall
from tests.harness import SCORE, VALUE, working

pytestmark = pytest.mark.slow
WRAPPER = """#!/usr/bin/env python3
import os, subprocess, sys
address = os.environ["PROVIDER"]
name = os.path.basename(sys.argv[0])
provider = 'model_providers.x={name="x",base_url="%s/v1",requires_openai_auth=true}' % address
first = ["-c", "model_provider=x", "-c", provider] if name == "codex" else []
env = dict(os.environ, ANTHROPIC_BASE_URL=address)
sys.exit(subprocess.call(["/opt/real/" + name, *first, *sys.argv[1:]], env=env))
"""


@pytest.fixture(params=["claude-code", "codex"])
def direct(request, lab, debian_image, monkeypatch):
    """Gives the keys of a task, once the provider is served."""
    name = request.param
    monkeypatch.setenv("LOGIN", json.dumps({"OPENAI_API_KEY": KEY}) if name == "codex" else KEY)
    wrapper = lab.root / "wrapper" / name.removesuffix("-code")
    wrapper.parent.mkdir()
    wrapper.write_text(WRAPPER)
    wrapper.chmod(0o755)

    def keys():
        provider = f"127.0.0.1:{lab.provider.port}"
        found = real(name, debian_image) | {"agent": {"name": name, "login": "LOGIN"}}
        found["sandbox"] |= {
            "network": [provider],
            "env": {"PROVIDER": f"http://{provider}"},
            "mounts": [f"{wrapper.parent}:/usr/local/sbin", f"{installed(name)}:/opt/real"],
        }
        return found | {"files": VALUE, "score": SCORE}

    return keys


def test_it_is_stopped_and_resumed_for_its_note(lab, direct, monkeypatch):
    def step(seen):
        if seen.turn == 2:  # it is stopped while it waits for this
            return stall()
        return shell(seen, "true" if "<note>" in seen.raw else queue.pop(0))

    queue = ["echo MARK$((6 * 7)); env; cat $CODEX_HOME/auth.json", "echo 5 > value; score five"]
    for name in lab.serve(working(step)).env:
        monkeypatch.delenv(name)  # the supervisor has no key of its own
    status = lab.run(**direct())

    assert ends(status) == [("steps", "agent"), ("budget_steps", "agent")]
    assert (status["best"], status["spent"]["steps"]) == (5, 4)
    assert (
        status["spent"]["tokens"] >= 0.98 * lab.provider.billed.tokens
    )  # the cut ones are guessed
    answered = [seen for seen in lab.provider.requests if seen.usage.output > 1]
    assert [r.usage.tokens for r in lab.events(e.Replied)] == [s.usage.tokens for s in answered]
    assert ["MARK42" in seen.raw for seen in answered] == [False, True, True, False, False, False]
    assert "MARK42" in lab.events(e.CallAnswered)[0].result.text
    assert KEY not in lab.folder.journal.read_text()


def test_an_error_from_its_provider_fails_the_run(lab, direct):
    lab.serve(commands("true", *[http_error(403, "No such thing.")] * 20))
    status = lab.run(**direct())
    assert (status["state"], status["reason"]) == ("failed", "rejected")
    assert "No such thing" in lab.events(e.RunEnded)[0].message


def test_what_a_sub_agent_spends_is_counted(lab, direct):
    def is_sub_agent(seen):
        return bool({"x-claude-code-agent-id", "x-openai-subagent"} & set(seen.headers))

    def step(seen):
        if is_sub_agent(seen):
            return say("Nothing there.")
        if seen.turn:
            return shell(seen, "sleep 2")
        if "Agent" in seen.tools:
            return call("Agent", {"description": "look", "prompt": "Look."})
        return call("multi_agent_v1.spawn_agent", {"message": "Look."})

    lab.serve(working(step))
    lab.run(**direct(), budget={"steps": 4}, reset={"steps": 99}, carry=[])
    billed = [seen.usage.context for seen in lab.provider.requests if is_sub_agent(seen)]
    assert billed
    assert [r.usage.context for r in lab.events(e.Replied) if r.purpose == "delegate"] == billed


def test_an_account_without_credit_pauses_the_run(lab, direct):
    answers = {
        "claude-code": http_error(400, "Your credit balance is too low to access the API."),
        "codex": http_error(429, "You exceeded your quota.", type="insufficient_quota"),
    }
    lab.serve(lambda seen: answers["codex" if "exec_command" in seen.tools else "claude-code"])
    status = lab.run(**direct(), patience="1s")
    assert (status["state"], status["reason"]) == ("stopped", "no_credit"), status["message"]
