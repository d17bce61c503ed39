"""A real server and a real, tiny model. It can solve nothing, so only mechanics are asserted."""

import pytest

from orchestrator.journal import events as e
from tests.harness import SCORE, VALUE
from tests.live.server import llama_server

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def url():
    with llama_server(context=8192) as url:
        yield url


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_real_model_is_taken_through_two_resets(lab, in_docker, url, api):
    base_url = url if api == "anthropic" else f"{url}/v1"
    lab.task(
        VALUE,
        goal="Use the bash tool to write a larger number into the file `value`.",
        model={"name": "smollm2", "api": api, "base_url": base_url, "max_tokens": 200},
        sandbox=in_docker,
        score=SCORE,
        note={"max_tokens": 150},
        budget={"steps": 9, "instances": 3},
        reset={"steps": 2},
    )
    process = lab.start("run", ".", stdout=None, stderr=None)
    assert process.wait() in (0, 3)  # 3: it stalled, which a model that calls no tool does

    status, replies = lab.status(), lab.events(e.Replied)
    assert status["reason"] in ("budget_instances", "stalled")
    assert len(status["instances"]) == 3
    assert all("## Measured" in instance["note"] for instance in status["instances"])
    assert lab.events(e.ModelChecked)[0].context_window == 8192
    assert not any(reply.estimated for reply in replies)
    assert any(reply.usage.cache_read for reply in replies)
    assert len(lab.events(e.Waiting)) <= 1  # the server drops a reused connection, once
    print(*(instance["note"] for instance in status["instances"]), sep="\n-----\n")
