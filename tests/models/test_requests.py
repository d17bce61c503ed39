"""What goes into a request, and what it finds in the cache."""

import pytest

from orchestrator.errors import InputError
from orchestrator.messages import Prompt
from orchestrator.models import cache_ttl, connect
from orchestrator.models.base import ModelRequest, Progress
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.profiles import profile_of
from orchestrator.task.sections.model import ModelSpec
from tests.fakes import KEY, bash, calls
from tests.models.rig import anthropic_only, history, openai_only


@pytest.mark.parametrize(
    ("name", "adaptive"),
    [
        ("claude-opus-5-6", True),
        ("claude-fable-5", True),
        ("claude-haiku-5-5", True),
        ("claude-sonnet-4-6", True),
        ("claude-haiku-4-5-20251001", False),
        ("claude-sonnet-4-20250514", False),
        ("claude-3-7-sonnet-latest", False),
        ("smollm2", False),
    ],
)
def test_adaptive_thinking_is_for_claude_from_4_6_on(name, adaptive):
    assert profile_of(name).thinks_adaptively is adaptive


@anthropic_only
async def test_thinking_and_effort_are_sent_only_where_they_apply(rig):
    rig.connect(effort="high")
    await rig.ask()
    assert rig.sent["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert rig.sent["output_config"] == {"effort": "high"}
    rig.connect(name="claude-haiku-4-5")
    await rig.ask()
    assert not {"thinking", "output_config"} & rig.sent.keys()


@anthropic_only
async def test_extra_merges_maps_replaces_variants_and_unsets_with_null(rig):
    extra = {"thinking": {"type": "disabled"}, "output_config": {"x": 1}, "cache_control": None}
    rig.connect(effort="low", extra=extra)
    await rig.ask()
    assert rig.sent["thinking"] == {"type": "disabled"}
    assert rig.sent["output_config"] == {"effort": "low", "x": 1}
    assert "cache_control" not in rig.sent


@pytest.mark.parametrize("name", ["max_tokens", "messages"])
async def test_extra_cannot_get_round_the_meter(rig, name):
    with pytest.raises(InputError, match=f"model.extra.{name}"):
        rig.connect(extra={name: 100_000})


@openai_only
async def test_a_compatible_server_gets_max_tokens_effort_and_extra(rig):
    rig.connect(effort="low", extra={"enable_thinking": True})
    await rig.ask(max_tokens=77)
    assert (rig.sent["max_tokens"], rig.sent["reasoning_effort"]) == (77, "low")
    assert rig.sent["enable_thinking"] is True


async def test_openai_itself_gets_max_completion_tokens(provider):
    as_if_official = Endpoint(f"{provider.url}/v1", True, "OPENAI_API_KEY", KEY)
    model = connect(
        ModelSpec(name="gpt-4.1", api="openai"), long_pauses=False, endpoint=as_if_official
    )
    await model.complete(ModelRequest("", [], [Prompt("Hello.")], 77), Progress())
    await model.close()
    body = provider.requests[0].body
    assert (body["max_completion_tokens"], "max_tokens" in body) == (77, False)


async def test_an_empty_system_prompt_and_tool_list_are_left_out(rig):
    await rig.model.complete(ModelRequest("", [], rig.thread, 10), Progress())
    assert not {"system", "instructions", "tools"} & rig.sent.keys()
    assert len(history(rig.sent)) == 1


@anthropic_only
@pytest.mark.parametrize(("width", "marks"), [(1, 2), (9, 2), (10, 3), (30, 3)])
async def test_each_request_reads_all_of_the_last_from_the_cache(rig, width, marks):
    await rig.step(bash("ls"))
    await rig.replayed(calls(*[bash("ls")] * width))  # one thinking block, and two for each call
    before, after = rig.provider.requests[-2:]
    assert after.usage.cache_read == before.usage.context
    assert after.raw.count("cache_control") == marks


@anthropic_only
async def test_a_step_of_exactly_the_look_back_still_finds_the_cache(rig):
    await rig.replayed(calls(*[bash("ls", thinking=None)] * 10))
    before, after = rig.provider.requests
    assert after.usage.cache_read == before.usage.context


@anthropic_only
async def test_a_new_thread_reads_the_system_prompt_from_the_cache(rig):
    await rig.ask()
    rig.thread = [Prompt("Anew")]
    usage = (await rig.ask()).usage
    assert (usage.input, usage.cache_write) == (0, 1)


@anthropic_only
@pytest.mark.parametrize("long_pauses", [True, False])
async def test_the_cache_outlasts_a_long_command_only_if_told_to_expect_one(
    rig, clock, long_pauses
):
    rig.connect(long_pauses=long_pauses)
    await rig.step(bash("sleep 600"))
    clock.now += 600
    assert ((await rig.ask()).usage.cache_read > 0) is long_pauses


@anthropic_only
async def test_caching_can_be_switched_off(rig):
    rig.connect(cache="off")
    await rig.ask()
    assert "cache_control" not in rig.provider.requests[0].raw


def test_a_chosen_lifetime_wins_and_only_claude_has_one():
    assert cache_ttl(ModelSpec(name="claude-opus-5-6", cache="5m"), True) == "5m"
    assert cache_ttl(ModelSpec(name="claude-opus-5-6", cache="1h"), False) == "1h"
    assert cache_ttl(ModelSpec(name="qwen3", cache="1h"), True) is None
