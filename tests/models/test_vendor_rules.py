"""What each vendor demands of a client, against a fake that demands it."""

import json

import pytest

from orchestrator.journal.state.thread import without_thinking
from orchestrator.messages import Call, Prompt, Reply, Result, Thinking, Usage
from orchestrator.models.base import ModelLimits, Overflow, Refusal, Rejected, Unavailable
from tests.fakes import bash, calls, http_error, raw_stream, refuse, say, stream_rejection
from tests.fakes.chat_vendors import OpenRouterChat
from tests.models.rig import anthropic_only, chunk, openai_only, responses_only
from tests.models.vendors import VENDORS


@pytest.mark.parametrize("vendor", VENDORS)
async def test_a_thread_goes_back_whole_and_is_read_from_the_cache(at, vendor):
    rig = at(vendor)
    reply = await rig.step(calls(bash("ls", text="Looking.", thinking="Hmm."), bash("pwd")))
    assert (reply.text, reply.stop) == ("Looking.", "calls")
    assert [call.arguments["command"] for call in reply.calls] == ["ls", "pwd"]
    await rig.step(calls(*[bash("ls")] * 25))
    rig.thread.append(Prompt("Write your note."))
    await rig.step(say("Done.", thinking="So."))
    usage = (await rig.ask(say("Yes.", thinking="x" * 40))).usage

    seen = rig.provider.requests
    assert [s.usage.cache_read for s in seen[1:]] == [s.usage.context for s in seen[:-1]]
    bill = seen[-1].usage
    assert usage == Usage(bill.input, bill.cache_read, bill.cache_write, 11, usage.thinking)
    if vendor not in ("gemini", "snowflake"):  # which do not show it
        assert (reply.blocks[0].text, "Hmm." in seen[-1].raw) == ("Hmm.", True)


@pytest.mark.parametrize("vendor", VENDORS)
async def test_a_thread_goes_on_without_its_thinking_after_a_compaction(at, vendor):
    rig = at(vendor)
    await rig.step(bash("ls", text="Looking."))
    await rig.step(bash("pwd"))
    rig.thread = [Prompt("A summary."), *(without_thinking(m, True) for m in rig.thread[3:])]
    await rig.replayed(bash("true"))
    assert rig.provider.requests[-1].results == ["ok", "ok"]


@pytest.mark.parametrize("vendor", ["anthropic", "openai", "gemini", "openrouter", "mistral"])
async def test_attachments_go_to_no_other_provider(at, vendor):
    first = at(vendor)
    reply = await first.replayed(bash("ls", text="Looking.", thinking="PRIVATE"))
    attached = [b.native if isinstance(b, Thinking) else b.attached for b in reply.blocks]
    proofs = [w for w in json.dumps(attached).split('"') if len(w) > 24 or w == "PRIVATE"]
    assert proofs
    assert all(proof in first.provider.requests[-1].raw for proof in proofs)

    # The same model and format, at another server.
    other = at(vendor)
    url = other.provider.url + "/v1"
    name = first.sent["model"]
    key = next(iter(VENDORS[vendor].variables))
    other.connect(name=name, api=VENDORS[vendor].model.get("api"), base_url=url, api_key_env=key)
    other.thread = first.thread
    await other.ask()
    sent = other.provider.requests[-1]
    assert (sent.results, [proof for proof in proofs if proof in sent.raw]) == (["ok"], [])


@openai_only
async def test_an_unknown_attachment_goes_back_and_a_chunks_own_label_does_not(rig):
    call = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": "{}"}, "seal": "S"}
    state = {"vendor_state": {"slot": 3}, "channel": "analysis", "annotations": [{"url": "x"}]}
    await rig.replayed(raw_stream(chunk(**state), chunk("tool_calls", tool_calls=[call])))
    message = rig.sent["messages"][2]
    assert message.keys() == {"role", "content", "tool_calls", "vendor_state"}
    assert (message["vendor_state"], message["tool_calls"][0]["seal"]) == ({"slot": 3}, "S")


@openai_only
async def test_streamed_reasoning_details_are_joined_block_by_block(rig):
    def text(words, **more):
        return {"type": "reasoning.text", "index": 0, "text": words} | more

    secret = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "AB"]
    pieces = [text("a"), text("b"), text("", signature="1"), text("c"), *secret]
    chunks = [chunk(reasoning_details=[piece]) for piece in pieces]
    reply = await rig.step(raw_stream(*chunks, chunk("stop", content="So.")))
    joined = [text("ab", signature="1"), text("c"), *secret]
    assert (reply.blocks[0].native, reply.blocks[0].text) == (
        {"reasoning_details": joined},
        "ab\nc",
    )


@responses_only
async def test_responses_are_stateless_and_get_their_items_back_as_they_came(rig):
    rig.connect(effort="high")
    await rig.replayed(bash("ls", text="Looking."))
    assert (rig.sent["store"], rig.sent["reasoning"]) == (False, {"effort": "high"})
    _, reasoning, message, call, result = rig.sent["input"]
    assert len(reasoning["encrypted_content"]) > 20  # as it was when the item began
    assert (message["phase"], call["id"][:3]) == ("commentary", "fc_")
    assert result == {"type": "function_call_output", "call_id": call["call_id"], "output": "ok"}


@responses_only
async def test_reasoning_that_the_server_kept_to_itself_is_left_out_with_its_ids(rig):
    rig.connect(name="gpt-4o")
    await rig.replayed(bash("ls", text="Looking."))
    assert [item.get("id") for item in rig.sent["input"]] == [None] * 4


@responses_only
async def test_a_model_whose_name_hides_that_it_cannot_reason_is_pointed_to_chat(rig):
    with pytest.raises(Rejected, match=r"Set model\.api to openai"):
        await rig.ask(http_error(400, "Encrypted content is not supported with this model."))


@openai_only
@pytest.mark.parametrize(
    ("name", "limits"), [("gpt-5.4", (1_050_000, None)), ("gpt-5.2-chat-latest", (128_000, 16_384))]
)
async def test_gpts_limits_are_known_though_its_server_gives_none(rig, name, limits):
    rig.provider.pages["/v1/models"] = {"data": [{"id": name}]}
    assert await rig.connect(name=name).limits() == ModelLimits(*limits)


@responses_only
async def test_a_blank_message_stays_with_the_reasoning_that_it_follows(rig):
    await rig.replayed(bash("ls", text=""))
    assert [item.get("type") for item in rig.sent["input"][1:3]] == ["reasoning", "message"]


@openai_only
@pytest.mark.parametrize("keys", [{"name": "gpt-6-astra"}, {"name": "gpt-5.4", "effort": "low"}])
async def test_a_model_that_takes_no_tools_in_chat_is_pointed_to_responses(rig, keys):
    rig.connect(**keys)
    with pytest.raises(Rejected, match=r"Set model\.api to responses"):
        await rig.ask()


async def test_gemini_is_given_a_placeholder_for_a_call_that_it_did_not_make(at):
    rig = at("gemini")
    rig.thread += [Reply((Call("a", "bash", {}),), "calls"), Result("a", "ok")]
    await rig.replayed(bash("ls"))
    assert rig.provider.requests[-1].raw.count("skip_thought_signature_validator") == 1


async def test_the_tables_extra_lies_beneath_the_tasks(at):
    for extra, sent in (({}, True), ({"tool_stream": None}, None)):
        rig = at("glm", extra=extra)
        await rig.ask()
        assert rig.sent.get("tool_stream") is sent


async def test_claude_over_chat_is_marked_for_the_cache_unless_that_is_off(at):
    for cache, marks in (("1h", 3), ("off", 0)):
        rig = at("openrouter", cache=cache)
        await rig.replayed(bash("ls"))
        seen = rig.provider.requests[-1]
        assert (seen.raw.count('"ttl":"1h"'), seen.raw.count("cache_control")) == (marks, marks)
        assert bool(seen.usage.cache_read) is bool(marks)


async def test_a_reported_bill_is_the_cost_unless_the_task_has_a_price(at):
    rig = at("openrouter")
    assert (await rig.ask()).cost == OpenRouterChat.cost(rig.provider.billed)
    assert (await at("openrouter", price={"input": 1, "output": 1}).ask()).cost is None


@openai_only
async def test_a_bill_includes_the_users_own_key_and_is_ignored_if_it_is_no_amount(rig):
    upstream = {"cost_details": {"upstream_inference_cost": 2}}
    for report, cost in [
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": False} | upstream, 0.5),
        ({"cost": 0.5, "is_byok": True} | upstream, 2.5),
        ({"cost": 0.5, "is_byok": True}, None),
        *(({"cost": odd}, None) for odd in (-1, "1", {"total": 1}, True, float("nan"))),
    ]:
        answer = raw_stream(chunk("stop") | {"usage": {"prompt_tokens": 9} | report})
        assert (await rig.ask(answer)).cost == cost, report


async def test_a_routers_error_is_read_from_what_its_upstream_said(at):
    rig = at("openrouter")
    with pytest.raises(Overflow, match="prompt is too long"):
        await rig.ask(http_error(400, "prompt is too long: 9 tokens > 8 maximum"))


async def test_a_reply_with_no_finish_reason_is_cut_off_if_it_reached_the_limit(at):
    rig = at("snowflake")
    assert (await rig.step(say("x" * 400), max_tokens=10)).stop == "length"
    with pytest.raises(Unavailable):  # with no usage, nothing shows that it is whole
        await rig.ask(raw_stream(chunk(content="Half"), "data: [DONE]\n\n"))


@openai_only
async def test_an_error_that_only_tells_how_the_reply_ended_keeps_the_reply(rig):
    again = chunk() | {"error": {"code": 400, "message": "Token limit reached"}}
    assert (await rig.step(raw_stream(chunk("length", content="A"), again))).stop == "length"

    written = json.dumps({"name": "bash", "arguments": {"cmd": "ls"}})
    error = {"type": "invalid_request_error", "code": "tool_use_failed", "message": "Bad call."}
    reply = await rig.replayed(raw_stream({"error": error | {"failed_generation": written}}))
    assert [(call.name, call.arguments) for call in reply.calls] == [("bash", {"cmd": "ls"})]
    with pytest.raises(Unavailable):
        await rig.ask(raw_stream({"error": error | {"failed_generation": "<garbled"}}))


async def test_a_request_above_the_limit_per_minute_is_too_long_and_not_waited_out(rig):
    rig.provider.tokens_per_minute = 100
    with pytest.raises(Overflow, match=r"reset\.context"):
        await rig.ask()


@pytest.mark.parametrize("code", ["invalid_request_error", "invalid_prompt", "bio_policy"])
async def test_a_permanent_error_inside_a_stream_is_not_waited_out(rig, code):
    with pytest.raises(Rejected, match="not allowed") as caught:
        await rig.ask(stream_rejection(code))
    assert caught.value.is_about_content
    assert rig.progress.refused is (rig.api != "anthropic")  # which has counted the prompt by then


@anthropic_only
async def test_claudes_refusal_keeps_its_category_and_explanation(rig):
    completion = await rig.ask(refuse("frontier_llm", "Too\x1b[2J\nfar."))
    assert completion.reply.stop == "refusal"
    assert completion.refusal.category == "frontier_llm"
    assert completion.refusal.explanation.isprintable()
    assert (await rig.ask(refuse(None, None))).refusal == Refusal(None, None)
    assert (await rig.ask()).refusal is None


@responses_only
async def test_a_refusal_in_responses_is_a_refusal(rig):
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}
    done = {"type": "response.completed", "response": {"output": [item]}}
    completion = await rig.ask(raw_stream(done))
    assert (completion.reply.text, completion.reply.stop) == ("I cannot.", "refusal")
    assert completion.refusal == Refusal(None, "I cannot.")
    assert (await rig.ask(refuse(None, None))).refusal == Refusal("content_filter", None)
