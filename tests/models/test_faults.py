"""Each way a provider fails becomes the error that says what to do, and what it may have cost."""

import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from orchestrator.messages import Prompt
from orchestrator.models.base import NoCredit, Overflow, Rejected, Unavailable
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.errors import classify, retry_after
from tests.fakes import KEY, drop, http_error, raw_stream, say, silent_end, stall, stream_error
from tests.fakes.answers import stream_rejection
from tests.models.rig import anthropic_only, openai_only

OUT_OF_MONEY = [
    http_error(400, "Your credit balance is too low to access the Anthropic API."),
    http_error(400, "You have reached your specified workspace API usage limits."),
    http_error(402, "Pay up."),
    http_error(429, "Limit reached.", code="enforced_spend_limit_reached"),
    http_error(429, "Limit reached.", code="contract_spend_limit_reached"),
    http_error(429, "You exceeded your current quota.", type="insufficient_quota"),
    http_error(429, "Insufficient balance or no resource package.", code="1113"),
    http_error(400, "Make sure your account is in good standing.", type="Arrearage"),
]
TOO_LONG = [
    http_error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    http_error(400, "This model's maximum context length is 4096 tokens."),
    http_error(400, "Too much.", code="context_length_exceeded"),
    http_error(400, "request (9031 tokens) exceeds the available context size (2048 tokens)"),
    http_error(500, "Try increasing it.", type="exceed_context_size_error"),
    http_error(400, "Range of input length should be [1, 30720]"),
    http_error(400, "Prompt 超长", code="1261"),
    http_error(413, "Request exceeds the maximum allowed number of bytes."),
]
WORTH_WAITING = [
    (http_error(429, headers={"retry-after": "7"}), "rate_limit", 7),
    (http_error(429, "Too many tokens. See the billing page for limits."), "rate_limit", None),
    (http_error(429, "Allocated quota exceeded.", code="insufficient_quota"), "rate_limit", None),
    (http_error(429, "Usage limit reached.", headers={"retry-after": "9000"}), "rate_limit", 9000),
    (http_error(408), "timeout", None),
    (http_error(504), "timeout", None),
    (http_error(409), "outage", None),
    (http_error(500), "outage", None),
    (http_error(503, headers={"retry-after-ms": "1500"}), "outage", 1.5),
    (http_error(529), "outage", None),
]


async def failure(rig, answer, kind):
    with pytest.raises(kind) as caught:
        await rig.ask(answer)
    return caught.value


async def test_passing_trouble_is_unbilled_and_left_to_the_caller_to_retry(rig):
    for answer, trouble, wait in WORTH_WAITING:
        error = await failure(rig, answer, Unavailable)
        assert (error.trouble, error.retry_after) == (trouble, wait), answer
        assert (rig.progress.refused, rig.progress.accepted) == (True, False)
    assert len(rig.provider.requests) == len(WORTH_WAITING)


def test_retry_after_may_be_a_date_and_may_be_nonsense():
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    assert retry_after({"retry-after": in_a_minute}) == pytest.approx(60, abs=5)
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert retry_after({"retry-after": "2", "retry-after-ms": "250"}) == 0.25
    assert [retry_after({"retry-after": text}) for text in ("soon", "nan", "inf")] == [None] * 3


async def test_no_credit_is_recognised_under_any_status(rig):
    for answer in OUT_OF_MONEY:
        assert "resume" in str(await failure(rig, answer, NoCredit))


async def test_overflow_is_recognised_in_each_servers_wording(rig):
    for answer in TOO_LONG:
        await failure(rig, answer, Overflow)
    rig.thread.append(Prompt("x" * 4 * rig.provider.window))
    await failure(rig, say("Never reached."), Overflow)
    assert rig.progress.refused


async def test_a_rejection_says_what_to_change(rig):
    assert "model.extra" in str(await failure(rig, http_error(400, "top_k: no"), Rejected))
    rig.provider.models = ["another"]
    assert "model.name" in str(await failure(rig, None, Rejected))
    rig.provider.key = "another"
    variable = "ANTHROPIC_API_KEY" if rig.api == "anthropic" else "OPENAI_API_KEY"
    assert variable in str(await failure(rig, None, Rejected))


async def test_a_servers_words_are_quoted_without_the_key_or_escapes_and_not_at_length(rig):
    answer = http_error(401, f"Bad key {KEY}\x1b[2J\n" + "x" * 50_000)
    message = str(await failure(rig, answer, Rejected))
    assert "Bad key [key]" in message
    assert message.isprintable()
    assert len(message) < 700


@pytest.mark.parametrize(
    "answer", [drop(), silent_end(), stream_error()], ids=lambda a: str(a.fault)
)
async def test_a_broken_stream_gives_no_reply_but_can_be_charged(rig, answer):
    assert (await failure(rig, answer, Unavailable)).trouble == "outage"
    assert (rig.progress.accepted, rig.progress.refused) == (True, False)
    assert rig.progress.received == len(answer.pieces[0].text)
    if rig.api == "anthropic":
        assert rig.progress.usage.context == rig.provider.billed.context
    assert (await rig.ask()).reply.text == "Fine."


def test_a_bad_key_is_recognised_in_the_list_that_gemini_sends():
    endpoint = Endpoint("https://gemini.test", False, "GEMINI_API_KEY", "a-wrong-key")
    body = [{"error": {"code": 400, "message": "Please pass a valid API key"}}]
    assert "Put a valid key in GEMINI_API_KEY" in str(classify(endpoint, "m", 400, body, {}))


async def test_a_router_may_give_the_status_as_a_code_inside_its_stream(rig):
    await failure(rig, stream_rejection("402"), NoCredit)
    assert (await failure(rig, stream_rejection("429"), Unavailable)).trouble == "rate_limit"


async def test_an_error_inside_a_stream_keeps_its_meaning(rig):
    error = await failure(rig, stream_error("rate_limit_error"), Unavailable)
    assert error.trouble == "rate_limit"
    await failure(rig, stream_error("exceed_context_size_error"), Overflow)
    await failure(rig, stream_error("billing_error"), NoCredit)
    await failure(rig, stream_error("authentication_error"), Rejected)


async def test_an_empty_or_garbled_stream_is_an_outage(rig):
    for answer in (
        raw_stream(),
        raw_stream("<html>Sign in</html>", content_type="text/html"),
        raw_stream("event: message_start\ndata: {not json\n\n"),
        raw_stream("event: message_start\ndata: [1]\n\n"),
        raw_stream({"type": "content_block_delta", "choices": [7]}),
    ):
        await failure(rig, answer, Unavailable)


async def test_plain_json_in_place_of_a_stream_is_not_waited_out(rig):
    def labelled_json(*body):
        return raw_stream(*body, content_type="application/json")

    await failure(rig, labelled_json('{"error": {"type": "exceed_context_size_error"}}'), Overflow)
    assert "base_url" in str(await failure(rig, labelled_json('{"choices": []}'), Rejected))
    assert (await rig.ask(labelled_json(rig.last_event))).reply.stop == "end"


@openai_only
@pytest.mark.parametrize("finish", ["insufficient_system_resource", "network_error"])
async def test_an_outage_dressed_as_a_finished_reply_is_an_outage(rig, finish):
    await failure(rig, say("Half a th", stop=finish), Unavailable)


@anthropic_only
async def test_a_reply_that_fills_the_window_is_kept(rig):
    rig.provider.window = (await rig.ask()).usage.context + 5
    reply = (await rig.ask(say("x" * 100))).reply
    assert (reply.text, reply.stop) == ("x" * 20, "window")


async def test_a_stall_ends_at_the_idle_limit(rig):
    rig.connect(stall_timeout="0.3s")
    error = await failure(rig, stall(), Unavailable)
    assert error.trouble == "timeout"
    assert "model.stall_timeout" in str(error)
    assert not rig.progress.refused


async def test_cancelling_closes_the_stream(rig):
    asking = asyncio.create_task(rig.ask(stall()))
    async with asyncio.timeout(20):
        while not rig.progress.accepted:
            await asyncio.sleep(0.005)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert rig.provider.requests[0].abandoned.wait(5)


async def test_a_server_that_is_down_is_named_and_costs_nothing(rig):
    with socket.socket() as reserved:  # bound, so nothing else can be listening there
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        model = rig.connect(base_url=f"http://user:hunter2@{address}/v1", context_window=4096)
        assert (await model.limits()).context_window == 4096
        message = str(await failure(rig, None, Unavailable))
    assert message.startswith(f"{address} cannot be reached")
    assert (rig.progress.refused, rig.progress.accepted) == (True, False)
