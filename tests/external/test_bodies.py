"""A body means the same whether or not part of it is taken over from the one before."""

import json
import random

import pytest

from orchestrator.agents.gateway.parse import ParsedBody, parse
from orchestrator.journal.state.raw_request import decoded

SECRET = "sk-never-written-down"


def meaning(body):
    return body.settings | {"messages": [*map(decoded, body.items)]}


def after(earlier, later):
    return parse(later, "messages", [SECRET], parse(earlier, "messages", [SECRET], ParsedBody()))


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"indent": 2}])
def test_any_edit_of_a_conversation_is_read_as_it_was_written(style):
    chance, body, repeated = random.Random(0), ParsedBody(), 0
    request = {"first": 0, "messages": [{"content": "a"}], "last": 0}
    for _ in range(500):
        messages, item = request["messages"], {"content": chance.choice(["a", "é\n", '"}, {'])}
        match chance.randrange(10):
            case 0:
                request[chance.choice(["first", "last"])] = chance.choice([1, [*messages]])
            case 1:
                messages[chance.randrange(len(messages))] = item
            case 2:
                del messages[chance.randint(1, len(messages)) :]
            case _:
                messages.append(item)
        body = parse(json.dumps(request, **style).encode(), "messages", [], body)
        assert meaning(body) == request
        repeated += body.repeated
    assert repeated > 500


def test_of_two_histories_in_a_body_only_the_last_counts():
    earlier = b'{"messages": [{"a": 1}, {"b": 2}]}'
    later = b'{"messages": [{"a": 1}, {"b": 2}], "messages": [{"c": 3}]}'
    assert meaning(after(earlier, later)) == {"messages": [{"c": 3}]}


def test_a_secret_is_redacted_however_it_is_spelled_and_half_a_character_is_replaced():
    start = b'{"system": "%b", "messages": [{"a": "\\u0073%b"}, {"b": 2}' % (
        SECRET.encode(),
        SECRET[1:].encode(),
    )
    wanted = {"system": "[redacted]", "messages": [{"a": "[redacted]"}, {"b": 2}]}
    assert meaning(after(start + b"]}", start + b"]}")) == wanted
    wanted["messages"].append({"c": "\ufffd"})
    assert meaning(after(start + b"]}", start + b', {"c": "\\ud83d"}]}')) == wanted


def test_a_history_that_is_a_string_is_one_message():
    (item,) = parse(b'{"input": "Hi."}', "input", [], ParsedBody()).items
    assert decoded(item) == {"role": "user", "content": "Hi."}
