"""Other tests are only as good as the fake is strict, so it is tested with no client of ours."""

import json
import re
from http.client import HTTPConnection

import pytest

from tests.fakes import KEY, Provider, bash, http_error, say

MARK = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}


def post(provider, *messages, path="/v1/messages", **keys):
    body = {"model": "m", "max_tokens": 100, "stream": True, "messages": messages} | keys
    connection = HTTPConnection("127.0.0.1", provider.port)
    connection.request("POST", path, json.dumps(body), {"authorization": f"Bearer {KEY}"})
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def chat(provider, *messages):
    return post(provider, *messages, path="/v1/chat/completions")


def bill(provider, *messages, **keys):
    assert post(provider, *messages, **keys)[0] == 200
    return provider.requests[-1].usage


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words="word", **keys):
    return {"type": "text", "text": words, **keys}


def use(id="a"):
    return {"type": "tool_use", "id": id, "name": "bash", "input": {}}


def result(id="a"):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok"}


def calling(id="a", arguments="{}", **keys):
    call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call], **keys}


def tool(id="a"):
    return {"role": "tool", "tool_call_id": id, "content": "ok"}


HI = user(text())
LONG = text("x" * 4000)
THOUGHT = {"type": "thinking", "thinking": "Hmm.", "signature": "forged"}


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([HI, assistant(use()), HI], "without `tool_result`"),
        ([HI, assistant(use()), user(text(), result())], "without `tool_result`"),
        ([HI, assistant(use()), user(result(), result("b"))], "unexpected `tool_use_id`"),
        ([HI, assistant(use()), user(result(), result())], "single result"),
        ([HI, *[assistant(use()), user(result())] * 2], "must be unique"),
        ([HI, assistant(use("a:0")), user(result("a:0"))], "match pattern"),
        ([HI, assistant(text(), THOUGHT), HI], "final block"),
        ([HI, assistant(THOUGHT, text()), HI], "Invalid `signature`"),
        ([HI, assistant(), HI], "non-empty content"),
        ([user(text(" "))], "non-whitespace"),
        ([user(text("\ud800"))], "not valid"),
        ([HI, assistant(text())], "prefill"),
        ([user(*[text(cache_control=MARK)] * 5)], "maximum of 4"),
        ([user(text(cache_control=MARK), text(cache_control=HOUR))], "must not come after"),
    ],
)
def test_messages_refuses(provider, messages, words):
    status, body = post(provider, *messages)
    assert (status, json.loads(body)["error"]["type"]) == (400, "invalid_request_error")
    assert words in provider.refusals[0]
    assert provider.billed.tokens == 0


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([HI, calling(), HI], "must be followed by tool messages"),
        ([HI, calling(), HI, tool()], "must be followed by tool messages"),
        ([HI, calling(), tool(), tool()], "must be a response"),
        ([HI, tool()], "must be a response"),
        ([HI, calling(arguments='{"a'), tool()], "Failed to parse"),
        ([HI, assistant(), HI], "must not be empty"),
        ([HI, assistant(text())], "prefill"),
    ],
)
def test_chat_completions_refuses(provider, messages, words):
    assert chat(provider, *messages)[0] == 400
    assert words in provider.refusals[0]


def test_thinking_is_bound_to_all_that_came_before_it_except_cache_marks(provider):
    provider.script = lambda seen: say("word", thinking="Hmm.")
    signature = re.findall(r'"signature": "([^"]+)"', post(provider, HI, system="Rules")[1])[0]
    after = [assistant(THOUGHT | {"signature": signature}, text()), HI]
    assert post(provider, user(text(cache_control=MARK)), *after, system="Rules")[0] == 200
    post(provider, user(text("edited")), *after, system="Rules")
    post(provider, HI, *after, system="Other rules")
    post(provider, HI, *after, system="Rules", tools=[{"name": "bash"}])
    assert ["bound to a different conversation" in r for r in provider.refusals] == [True] * 3


def test_reasoning_must_come_back_with_its_call(provider):
    provider.script = lambda seen: bash("ls", thinking="Hmm.")
    id = re.findall(r"call_\w+", chat(provider, HI)[1])[0]
    assert chat(provider, HI, calling(id, reasoning_content="Hmm."), tool(id))[0] == 200
    assert chat(provider, HI, calling(id), tool(id))[0] == 400


def test_overflow_is_refused_but_is_not_the_clients_fault(provider):
    provider.window = 1050
    assert post(provider, user(LONG))[0] == 200
    assert "prompt is too long: 2000" in post(provider, user(LONG, LONG))[1]
    assert "maximum context length" in chat(provider, user(LONG))[1]  # max_tokens counts here
    assert provider.refusals == []


def test_only_a_marked_prefix_of_some_length_is_cached(provider):
    assert bill(provider, user(LONG)).input == 1000
    assert bill(provider, HI, cache_control=MARK).input == 1
    split = bill(provider, user(LONG | {"cache_control": HOUR}, LONG), cache_control=MARK)
    assert (split.input, split.cache_write, split.cache_write_1h) == (0, 2000, 1000)


def test_a_hit_renews_the_cache_and_time_empties_it(provider, clock):
    reads = []
    for pause in (0, 299, 299, 301):
        clock.now += pause
        reads.append(bill(provider, user(LONG), cache_control=MARK).cache_read)
    assert reads == [0, 1000, 1000, 0]


@pytest.mark.parametrize(("added", "read"), [(19, 1000), (20, 0)])
def test_a_breakpoint_looks_back_twenty_blocks(provider, added, read):
    bill(provider, user(LONG), cache_control=MARK)
    assert bill(provider, user(LONG, *[text()] * added), cache_control=MARK).cache_read == read


def test_an_error_is_neither_billed_nor_cached(provider):
    provider.script = lambda seen: http_error(529) if len(provider.requests) == 1 else say("word")
    post(provider, user(LONG), cache_control=MARK)
    assert bill(provider, user(LONG), cache_control=MARK).cache_read == 0
    assert provider.billed.tokens == 1001


def test_a_failing_script_fails_the_test():
    with pytest.raises(ZeroDivisionError), Provider(lambda seen: 1 / 0) as provider:
        post(provider, HI)
