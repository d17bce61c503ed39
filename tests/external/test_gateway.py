"""What the gateway lets through, and what a task with an external agent is refused."""

import base64
import json
import socket
import time

import pytest

from orchestrator.agents.gateway.history import splice, spliced
from orchestrator.agents.gateway.token_bound import unbounded, weight
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.raw_request import RawRequest, encoded
from orchestrator.runner.launch import launch
from orchestrator.startup.create import create_run
from orchestrator.startup.inherit import inheritance_from
from orchestrator.task.load.loader import load_task
from tests.external.rig import pdf, python, tiny
from tests.fakes import bash, http_error, raw_stream, say, stall
from tests.harness import SCORE, VALUE, in_turn, working

PROBE = """
import json, os, urllib.error, urllib.request
api = "ANTHROPIC" if os.environ["ORCHESTRATE_MODEL"].startswith("claude") else "OPENAI"
url, key = os.environ[f"{api}_BASE_URL"], os.environ[f"{api}_API_KEY"]
old, answers = open("key").read() if os.path.exists("key") else key, []
open("key", "w").write(key)
for probe in json.load(open("probes.json")):
    body = {"messages": [{"role": "user", "content": "Hi."}], "stream": True}
    body |= probe.get("body", {})
    request = urllib.request.Request(
        url + probe.get("path", "/v1/messages"),
        probe.get("raw", json.dumps(body)).encode(),
        {"x-api-key": {"own": key, "old": old}.get(probe.get("key", "own"), "wrong")}
        | probe.get("headers", {}),
        method=probe.get("method", "POST"),
    )
    try:
        answer = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        answer = error
    answers.append([answer.status, answer.read().decode()])
    json.dump(answers, open("answers.json", "w"))
"""
HI = {"role": "user", "content": "Hi."}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def probe(lab, probes, script=None, steps=1, **keys):
    """Have an agent make these requests. The last must be one that is served."""
    files = {"probe.py": PROBE, "probes.json": json.dumps(probes)}
    agent = {"command": python("probe.py")}
    script = script or (lambda seen: bash("true"))
    lab.run(script, files, agent=agent, budget={"steps": steps}, carry=[], **keys)
    return json.loads((lab.workspace / "answers.json").read_text())


def test_only_bounded_model_requests_with_the_instances_key_pass(lab):
    linked = user({"type": "document", "source": {"type": "file", "file_id": "a"}})
    refused = [
        (401, {"key": "wrong"}),
        (404, {"path": "/v1/files"}),
        (404, {"path": "/v1/messages/batches"}),
        (404, {"path": "/v1/messages/../organizations"}),
        (404, {"path": "/v1/responses"}),
        (404, {"method": "GET"}),
        (404, {"method": "HEAD"}),
        (400, {"raw": "[1]"}),
        (400, {"raw": "{"}),
        (400, {"body": {"messages": [3]}}),
        (400, {"body": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}}),
        (400, {"body": {"mcp_servers": [{"name": "any"}]}}),
        (400, {"body": {"n": 5}}),
        *[(400, {"body": {"messages": [HI, linked, HI]}})] * 2,  # a repeat is not taken as vetted
    ]
    dear = {"model": "the-dearest", "max_tokens": 10**6, "speed": "fast"}
    answers = probe(lab, [*(request for _, request in refused), {"body": dear}])

    assert [status for status, _ in answers] == [*(status for status, _ in refused), 200]
    (passed,) = lab.provider.requests
    assert (passed.body["model"], passed.body["max_tokens"]) == ("claude-sonnet-5-6", 25_000)
    assert "speed" not in passed.body
    assert "gateway-" not in str(passed.headers)


@pytest.mark.parametrize(
    ("settings", "item", "named"),
    [
        ({"thread": {"type": "continue", "previous_message_id": "a"}}, HI, "thread"),
        ({"compaction": {"type": "summarize"}}, HI, "compaction"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, HI, "compaction"),
        ({"context_management": [{"type": "compaction"}]}, HI, "compaction"),
        ({}, {"type": "compaction_trigger"}, "compaction"),
        ({"multi_agent": {"enabled": True}}, HI, "multi_agent"),
        ({"prediction": {"type": "content", "content": "a"}}, HI, "prediction"),
        ({"web_search_options": {}}, HI, "web_search_options"),
        ({"plugins": [{"id": "web"}]}, HI, "plugins"),
        ({"tools": [{"type": "tool_search_tool_bm25_20251119"}]}, HI, "tool_search_tool"),
        ({"tools": [{"type": "tool_search"}]}, HI, "tool_search"),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, HI, "shell"),
        ({"tools": [{"type": "not_invented_yet"}]}, HI, "not_invented_yet"),
        ({}, {"tools": [{"type": "web_search"}]}, "web_search"),
        ({}, {"type": "item_reference", "id": "a"}, "by its id"),
        ({}, {"id": "a"}, "by its id"),
        ({}, user({"type": "input_file", "file_url": "a"}), "a file"),
        ({}, user({"type": "file", "file": {"file_id": "a"}}), "a file"),
        ({}, {"output": [{"type": "input_file", "file_id": "a"}]}, "a file"),
        ({}, user({"content": [{"type": "document", "source": {"type": "url"}}]}), "a file"),
    ],
)
def test_what_would_cost_more_than_the_request_shows_is_named(settings, item, named):
    assert named in unbounded(settings, [encoded(item)])


def test_what_the_agent_runs_or_sends_itself_has_a_bound():
    kinds = ("function", "custom", "bash_20250124", "text_editor_20250728", "local_shell", "shell")
    tools = [{"name": "a"}, {"type": "tool_search", "execution": "client"}]
    settings = {
        "tools": [*tools, *({"type": kind} for kind in kinds)],
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
        "thread": {"type": "create"},
    }
    item = user(
        {"type": "document", "source": {"type": "text", "data": "a"}},
        {"type": "image", "source": {"type": "file", "file_id": "a"}},
        {"type": "tool_use", "input": {"type": "input_file", "file_id": "a"}},
    )
    assert unbounded(settings, [encoded(item)]) is None


def test_a_key_dies_with_its_instance(lab):
    script = working(lambda seen: bash("true"))
    answers = probe(lab, [{"key": "old"}, {}], script, steps=2, reset={"steps": 1})
    assert [status for status, _ in answers] == [401, 200]


@pytest.mark.slow
def test_each_new_process_may_shed_a_feature_that_the_provider_refuses(lab):
    def script(seen):
        return http_error(400, "No such feature") if "novel" in seen.headers else bash("true")

    probes = [{"headers": {"novel": "1"}}, {}]
    answers = probe(lab, probes, script, steps=4, reset={"steps": 1})
    assert [status for status, _ in answers] == [400, 200]
    assert "context_length" not in answers[0][1]
    assert lab.status()["reason"] == "budget_steps"


def test_an_agent_may_mend_a_history_that_is_refused_after_its_own_compaction(lab):
    compacted = {"body": {"messages": [{"role": "user", "content": "The story so far."}]}}
    script = in_turn(bash("true"), http_error(400, "Stale thinking"))
    answers = probe(lab, [{}, compacted, compacted], script, steps=2, reset={"steps": 9})
    assert [status for status, _ in answers] == [200, 400, 200]
    assert [opened.why for opened in lab.events(e.ThreadOpened)] == [None, "compacted"]


def test_a_reply_arrives_byte_for_byte(lab):
    events = [
        ": a comment\r\n\r\n",
        'event: message_start\ndata: {"type":"message_start", "message": {"novel": "\\u00e9"}}\n\n',
        'event: message_delta\ndata: {"type": "message_delta",',
        ' "delta": {"stop_reason": "end_turn"}}\n\n',
        'event: message_stop\ndata: {"type": "message_stop"}\n\n',
    ]
    assert probe(lab, [{}], lambda seen: raw_stream(*events)) == [[200, "".join(events)]]


USAGE = {"input_tokens": 70, "output_tokens": 7}
HELLO = [{"type": "text", "text": "Hello."}]
WHOLE_REPLIES = {
    "/v1/messages": {"content": HELLO, "stop_reason": "end_turn", "usage": USAGE},
    "/chat/completions": {
        "choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 70, "completion_tokens": 7},
    },
    "/responses": {
        "status": "completed",
        "output": [{"type": "message", "content": HELLO}],
        "usage": USAGE,
    },
}


@pytest.mark.parametrize("path", WHOLE_REPLIES)
def test_a_reply_that_is_not_streamed_is_metered_too(lab, path):
    whole = json.dumps(WHOLE_REPLIES[path])
    answer = raw_stream(whole, content_type="application/json")
    history = "input" if path == "/responses" else "messages"
    request = {"path": path, "raw": json.dumps({history: [HI]})}
    model = "claude-sonnet-5-6" if path == "/v1/messages" else "qwen"
    assert probe(lab, [request], lambda seen: answer, model=model) == [[200, whole]]
    (replied,) = lab.events(e.Replied)
    assert (replied.reply.text, replied.usage.tokens) == ("Hello.", 77)


def test_thinking_and_cache_lifetimes_are_fitted_to_the_task(lab):
    body = {
        "thinking": {"type": "enabled", "budget_tokens": 8192},
        "cache_control": {"type": "ephemeral", "ttl": "1h"},
    }
    probe(lab, [{"body": body}], model={"name": "claude-x", "max_tokens": 2000, "cache": "5m"})
    sent = lab.provider.requests[0].body
    assert (sent["thinking"]["budget_tokens"], sent["cache_control"]["ttl"]) == (1999, "5m")


def test_a_picture_weighs_what_a_provider_would_count_and_not_its_bytes():
    picture = {"type": "image", "source": {"data": "A" * 2_000_000}}
    assert 5000 < weight([encoded(user(picture))]) < 10_000
    assert weight([encoded(user({"type": "tool_use", "input": picture}))]) > 2_000_000


def pdf64(pages, padding=0):
    return base64.b64encode(pdf(pages, padding)).decode()


def document(data):
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {"type": "document", "source": source}


@pytest.mark.parametrize(
    "attach",
    [
        document,
        lambda data: {"type": "tool_result", "content": [document(data)]},
        lambda data: {"type": "input_file", "file_data": f"data:application/pdf;base64,{data}"},
        lambda data: {"type": "file", "file": {"file_data": data}},
    ],
)
def test_a_pdf_weighs_by_its_pages_and_a_damaged_one_by_its_bytes(attach, caplog):
    def weigh(data):
        return weight([encoded(user(attach(data)))])

    assert weigh(pdf64(50)) == pytest.approx(400_000, abs=200)
    assert weigh(pdf64(2, padding=200_000)) == pytest.approx(16_000, abs=200)
    assert weigh(pdf64(50)[:3000]) == pytest.approx(3000, abs=300)
    assert caplog.records == []


@pytest.mark.parametrize(("pages", "padding", "sent"), [(2, 400_000, 1), (50, 0, 0)])
def test_a_pdf_is_admitted_to_the_budget_by_its_pages(lab, pages, padding, sent):
    body = {"messages": [user(document(pdf64(pages, padding)))]}
    files = {"probe.py": PROBE, "probes.json": json.dumps([{"body": body}])}
    keys = {"agent": {"command": python("probe.py")}, "budget": {"steps": 1, "tokens": "300k"}}
    status = lab.run(lambda seen: bash("true"), files, carry=[], **keys)
    assert len(lab.provider.requests) == sent
    assert status["reason"] == ("budget_steps" if sent else "budget_tokens")
    assert sent or lab.events(e.Triggered)[0].detail.endswith("and 300k is left.")


def test_a_long_paper_that_fits_the_window_is_sent_with_room_to_reply(lab):
    history = [HI, {"role": "assistant", "content": "Hello."}, user(document(pdf64(50)))]
    probes = [{"body": {"messages": messages, "max_tokens": 8000}} for messages in ([HI], history)]
    probe(lab, probes, lambda seen: say("Hello."), steps=2, reset={"steps": 9})
    work = [seen for seen in lab.provider.requests if seen.first == "Hi."]
    assert [(seen.turn, seen.body["max_tokens"]) for seen in work] == [(0, 8000), (1, 8000)]


def test_words_that_two_like_sub_agents_were_both_given_are_put_back_once():
    request = RawRequest("/v1/messages", items=[encoded(HI)])
    twice = [splice(request, "Be kind."), splice(request, "Be kind.")]
    assert len(spliced(request, twice).items) == 2


def test_a_side_request_that_extends_the_main_thread_is_not_weighed_by_its_bytes(lab):
    history = [{"role": "user", "content": "word " * 20_000}]
    reply = {"role": "assistant", "content": "Hello."}
    warming = {"messages": [*history, reply, HI], "max_tokens": 1}
    probes = [{"body": body} for body in ({"messages": history}, warming)]
    probes.append({"body": {"messages": [*history, reply, HI]}})
    probe(lab, probes, lambda seen: say("Hello."), steps=2, reset={"steps": 9})
    first, aside, *_ = lab.events(e.Requested)
    assert aside.purpose == "aside"
    assert lab.provider.requests[1].usage.context <= aside.input < first.input / 2


def test_a_side_request_is_weighed_in_full_where_the_main_thread_is_cleared(lab):
    history = [{"role": "user", "content": "word " * 20_000}]
    clearing = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    later = {"messages": [*history, {"role": "assistant", "content": "Hello."}, HI]}
    bodies = [{"messages": history} | clearing, later | {"max_tokens": 1}, later | clearing]
    probe(
        lab, [{"body": b} for b in bodies], lambda seen: say("Hello."), steps=2, reset={"steps": 9}
    )
    assert lab.events(e.Requested)[1].input > 100_000


async def test_a_call_is_journalled_before_the_agent_can_run_it(lab):
    def hold_up(event, state):
        if isinstance(event, e.CallStarted):
            time.sleep(0.3)
            ran.append((lab.workspace / "ran").exists())

    lab.serve(lambda seen: bash("touch ran"))
    task, ran = load_task(lab.task(budget={"steps": 1}, carry=[], **tiny())), []
    await launch(create_run(task, lab.runs), listeners=[hold_up])
    assert ran == [False]


def test_a_proxy_in_the_sandbox_is_not_asked_for_the_gateway(lab):
    with socket.socket() as proxy:  # it never listens
        proxy.bind(("127.0.0.1", 0))
        env = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": "inside"}
        script = working(lambda seen: bash("echo $no_proxy"))
        lab.run(script, sandbox={"kind": "host", "env": env}, budget={"steps": 1}, **tiny())
    assert lab.events(e.CallAnswered)[0].result.text == "inside,127.0.0.1\n"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"agent": "codex"}, "speaks only the openai API"),
        ({"agent": "claude-code", "model": "qwen"}, "speaks only the anthropic API"),
        ({"agent": "pi", "strategy": "summary"}, "cannot honour compact"),
        ({"agent": {"command": "x"}, "strategy": "fold"}, "cannot honour tools"),
        ({"agent": "cursor"}, "claude-code"),
        ({"agent": {"name": "pi", "command": "x"}}, "keep one of the two"),
        ({"agent": {"name": "pi", "resume": "x"}}, "resume goes with a command"),
        ({"agent": {"command": "x", "login": "X"}}, "login is for"),
        ({"agent": {"name": "pi", "login": "X"}}, "sandbox.network: true"),
    ],
)
def test_what_cannot_be_honoured_is_refused(lab, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        load_task(lab.task(**keys))


@pytest.mark.slow
def test_a_missing_program_is_bad_input_and_a_rehearsal_does_without_it(lab, in_docker):
    lab.serve()
    lab.task(agent="claude-code", sandbox=in_docker)
    assert "claude-code/Dockerfile" in "".join(lab.cli("run", "task.yaml", code=2).split())
    assert lab.provider.requests == []
    assert "built-in stand-in" in " ".join(lab.cli("run", "task.yaml", "--rehearse").split())


def test_a_session_moves_neither_to_another_model_nor_to_another_run(lab):
    lab.run(budget={"steps": 1}, **tiny())
    with pytest.raises(InputError, match="bound to its model"):
        lab.resume("model=claude-opus-5-6")
    with pytest.raises(InputError, match="another run's conversation"):
        create_run(load_task(lab.task()), lab.runs, inherited=inheritance_from(lab.folder))


def test_it_can_be_asked_aside_without_hearing_of_it(lab):
    def step(seen):
        if not seen.tools:
            return say("ALTERNATIVE: yes")
        return bash("echo work") if seen.turn == 0 or seen.last == "work\n" else say("Go left.")

    reset = {"steps": 100, "signals": ["no_alternative"]}
    lab.run(working(step), VALUE, score=SCORE, reset=reset, judge={"every": 2}, **tiny())
    assert [judged.value for judged in lab.events(e.Judged)] == [0]
    assert "Go left." not in lab.provider.requests[-1].raw
    assert lab.provider.requests[2].headers["x-tiny"] == "agent"


@pytest.mark.slow
def test_an_agent_that_keeps_hanging_up_pauses_the_run(lab):
    files = {
        "probe.py": PROBE.replace("(request)", "(request, timeout=1)"),
        "probes.json": "[{}]",
    }
    keys = {"agent": {"command": python("probe.py")}, "patience": "1s"}
    status = lab.run(lambda seen: stall(), files, **keys)
    assert (status["state"], status["reason"]) == ("stopped", "timeout")
    assert status["spent"]["tokens"] > 0
