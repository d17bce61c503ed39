"""Whole runs with each vendor, through the built-in agent and through the gateway."""

import json

import pytest
from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.models.vendors import vendors
from tests.comparison.rig import Compared, write_task
from tests.external.rig import ends, tiny
from tests.fakes import KEY, bash, call, refuse
from tests.fakes.chat_vendors import OpenRouterChat
from tests.harness import in_turn, wait_for, working
from tests.models.vendors import VENDORS

FORMATS = {
    "anthropic": "messages",
    "bedrock": "messages",
    "vertex": "messages",
    "openai": "responses",
}
QUICK = ("gemini", "deepseek", "openrouter", "snowflake", "mistral", "bedrock")


def serve(lab, monkeypatch, vendor, script=None, **options):
    """Returns the task's `model`."""
    provider = lab.serve(script, chat=VENDORS[vendor].chat, **options)
    return VENDORS[vendor].point_at(provider, monkeypatch)


def through_the_gateway(vendor):
    return tiny(FORMATS.get(vendor, "plain_chat" if vendor in QUICK else "chat"))["agent"]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["builtin", "external"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_run_survives_two_resets_and_a_kill(lab, monkeypatch, vendor, agent):
    hang = "touch hung; for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done"
    script = in_turn("echo one", "echo two", "echo three", "echo four", hang)
    keys = {"model": serve(lab, monkeypatch, vendor, script), "reset": {"steps": 3}}
    keys["agent"] = "builtin" if agent == "builtin" else through_the_gateway(vendor)
    supervisor = lab.start("run", lab.task(budget={"steps": 8}, **keys))
    wait_for((lab.workspace / "hung").exists)
    supervisor.kill()
    supervisor.wait()
    before = len(lab.provider.requests)
    (lab.workspace / "go").touch()

    status = lab.resume()
    assert ends(status) == [("steps", "agent"), ("steps", "agent"), ("budget_steps", "agent")]
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert not lab.events(e.RequestFailed)
    resumed = lab.provider.requests[before]
    assert "four" in resumed.results[0]
    if agent == "external" and FORMATS.get(vendor) == "messages":  # it marks nothing to cache
        sent = lab.provider.requests[before - 1].body["messages"]
        assert resumed.body["messages"][: len(sent)] == sent
    else:
        assert resumed.usage.cache_read  # so its history came back as it had been sent
    assert KEY not in lab.folder.journal.read_text()


@pytest.mark.parametrize("vendor", QUICK)
def test_an_agent_that_knows_nothing_of_its_vendor_works_through_the_gateway(
    lab, monkeypatch, vendor
):
    model = serve(lab, monkeypatch, vendor, in_turn("echo one", "echo two"), min_prefix=0)
    keys = {"budget": {"steps": 3}, "reset": {"steps": 9}}
    status = lab.run(model=model, agent=through_the_gateway(vendor), **keys)

    assert ends(status) == [("budget_steps", "agent")]
    assert [answer.result.text for answer in lab.events(e.CallAnswered)[:2]] == ["one\n", "two\n"]
    assert not any("skip_thought" in seen.raw for seen in lab.provider.requests)
    if vendor == "deepseek":
        assert lab.provider.requests[1].body["messages"][1]["reasoning_content"]
    if vendor != "bedrock":  # there the agent itself marks what to cache
        assert all(seen.usage.cache_read for seen in lab.provider.requests[1:])


def test_an_agent_and_the_journal_agree_on_a_call_whose_id_was_used_before(lab, monkeypatch):
    script = working(lambda seen: call("bash", {"command": f"echo {seen.turn}"}, id="call_0"))
    model = serve(lab, monkeypatch, "openai", script)
    lab.run(model=model, agent=through_the_gateway("openai"), reset={"steps": 9})
    assert [answer.result.text for answer in lab.events(e.CallAnswered)[:2]] == ["0\n", "1\n"]


def test_the_bill_is_the_cost_even_of_a_model_with_no_known_price(lab, monkeypatch):
    serve(lab, monkeypatch, "openrouter")
    status = lab.run(model="openrouter/lab/unlisted")
    assert not lab.events(e.ModelChecked)[0].priced
    assert status["spent"]["cost"] == pytest.approx(OpenRouterChat.cost(lab.provider.billed))


def test_a_refusals_reason_reaches_the_log_the_status_and_the_report(lab):
    why = "This may speed up frontier AI development."
    status = lab.run(lambda seen: refuse("frontier_llm", why), budget={"steps": 20})

    assert (status["state"], status["reason"]) == ("stopped", "refused")
    assert f"refusals (frontier_llm): {why} Check" in status["message"]
    count = len(lab.provider.requests)
    assert status["refusals"] == [{"category": "frontier_llm", "explanation": why, "count": count}]
    assert f"{count} times (frontier_llm): {why}" in lab.cli("status", "run")
    for file in (lab.folder.log, lab.folder.report):
        assert f"the model refused (frontier_llm): {why}" in file.read_text()


@pytest.mark.parametrize("agent", ["builtin", "external"])
@pytest.mark.parametrize(
    ("variable", "header"),
    [("ANTHROPIC_AUTH_TOKEN", "authorization"), ("ANTHROPIC_API_KEY", "x-api-key")],
)
def test_a_proxy_gets_the_key_and_the_tasks_headers(lab, monkeypatch, agent, variable, header):
    secret = "team-secret-0123456789"
    lab.serve(working(lambda seen: bash("true", text=secret, thinking=None)), key_headers=[header])
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("TEAM", f"Bearer {secret}")
    model = {"name": "claude-sonnet-5-6", "headers": {"X-Tiny": "TEAM"}}
    keys = tiny() if agent == "external" else {}
    status = lab.run(**keys | {"model": model, "budget": {"steps": 1}})

    assert ends(status) == [("budget_steps", "agent")]
    assert {seen.headers["x-tiny"] for seen in lab.provider.requests} == {f"Bearer {secret}"}
    assert ("x-api-key" in lab.provider.requests[0].headers) is (header == "x-api-key")
    assert secret not in lab.folder.journal.read_text() + lab.folder.report.read_text()


@pytest.mark.parametrize(
    ("headers", "remedy"),
    [
        ({"X-Team": "NOT_SET"}, "Set NOT_SET,"),
        ({"X-Team": "sk-pasted-key"}, "name of a variable"),
        ({"X Team": "TEAM"}, "name of a header"),
        ({"Host": "TEAM"}, "remove it"),
    ],
)
def test_a_wrong_header_is_refused_at_once(lab, headers, remedy):
    with pytest.raises(InputError, match=remedy) as caught:
        lab.run(model={"name": "claude-sonnet-5-6", "headers": headers})
    assert "sk-pasted-key" not in str(caught.value)


@pytest.fixture
def as_if_at_openai(monkeypatch):
    """Makes the fake's host one at which Responses is the default."""

    def switch():
        monkeypatch.setitem(vendors(), "azure", replace(vendors()["azure"], hosts=r"127\.0\.0\.1"))

    return switch


def paths(lab, since=0):
    return {seen.path for seen in lab.provider.requests[since:]}


@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "from an older version"])
def test_a_run_that_began_on_chat_stays_there_until_its_model_changes(
    lab, as_if_at_openai, is_recorded
):
    lab.run(model="gpt-5.4", budget={"steps": 1})
    if not is_recorded:
        text = lab.folder.journal.read_text()
        assert ',"chat_models":["gpt-5.4"]' in text
        lab.folder.journal.write_text(text.replace(',"chat_models":["gpt-5.4"]', ""))
    as_if_at_openai()
    lab.resume("budget.steps=2")
    assert paths(lab) == {"/v1/chat/completions"}

    before = len(lab.provider.requests)
    lab.resume("budget.steps=3", "model=gpt-6-astra")
    assert paths(lab, before) == {"/v1/responses"}


@pytest.mark.slow
def test_a_run_can_be_moved_from_chat_to_responses_with_its_conversation(lab):
    lab.run(in_turn("echo one"), model="gpt-5.4", strategy="continue", budget={"steps": 1})
    before = len(lab.provider.requests)
    lab.resume("budget.steps=2", "model.api=responses")
    assert paths(lab, before) == {"/v1/responses"}
    assert "one" in lab.provider.requests[before].results[0]


def test_a_new_run_takes_responses_and_keeps_it(lab, as_if_at_openai):
    as_if_at_openai()
    lab.run(model="gpt-6-astra", budget={"steps": 1})
    assert lab.resume("budget.steps=2")["spent"]["steps"] == 2
    assert paths(lab) == {"/v1/responses"}


@pytest.mark.slow
@pytest.mark.parametrize("began", ["on chat", "in an older version", "on responses"])
def test_repeats_added_to_a_comparison_use_the_api_that_it_began_on(lab, as_if_at_openai, began):
    lab.serve(working(lambda seen: bash("true")))
    write_task(lab, model="gpt-5.4")
    if began == "on responses":
        as_if_at_openai()
    file = Compared(lab).folder.plan
    if began == "in an older version":
        plan = json.loads(file.read_text())
        assert plan.pop("chat_models") == ["gpt-5.4"]
        file.write_text(json.dumps(plan))
    as_if_at_openai()

    assert len(Compared(lab, repeats=2).runs) == 4
    assert paths(lab) == {"/v1/responses" if began == "on responses" else "/v1/chat/completions"}
