"""Whatever a model sends, its reply can be stored and sent back."""

import pytest

from orchestrator.messages import Call, Prompt, Reply, Result, Text, Thinking, Usage
from tests.fakes import bash, call, calls, raw_stream, say
from tests.models.rig import SYSTEM, anthropic_only, chunk, events, history, openai_only


async def test_thinking_text_and_calls_arrive_in_order_and_go_back(rig):
    reply = await rig.replayed(calls(bash("ls é", text="Looking.", thinking="Hmm."), bash("pwd")))
    assert [type(block) for block in reply.blocks] == [Thinking, Text, Call, Call]
    assert (reply.blocks[0].text, reply.text, reply.stop) == ("Hmm.", "Looking.", "calls")
    assert [(c.name, c.arguments, c.problem) for c in reply.calls] == [
        ("bash", {"command": "ls é"}, None),
        ("bash", {"command": "pwd"}, None),
    ]
    seen = rig.provider.requests[-1]
    assert "Hmm." in seen.raw
    assert (seen.system, seen.tools, seen.first) == (SYSTEM, ["bash"], "Make it fast.")
    assert (seen.turn, seen.results, seen.last) == (1, ["ok", "ok"], "ok\nok")


async def test_usage_is_what_was_billed(rig):
    await rig.step(bash("ls"))
    usage = (await rig.ask(say("é" * 20, thinking="x" * 80))).usage
    bill = rig.provider.requests[-1].usage
    assert bill.cache_read > 0
    assert usage == Usage(bill.input, bill.cache_read, bill.cache_write, 30, thinking=20)
    assert (rig.progress.usage, rig.progress.received) == (usage, 120)


async def test_appending_leaves_earlier_messages_alone_over_one_connection(rig):
    for answer in (bash("ls"), say("Done?"), say(""), calls(bash("a"), bash("b")), say("Yes.")):
        await rig.step(answer)
        await rig.ask()
        rig.thread.append(Prompt("Ten minutes are left."))
    sent = [history(seen.body) for seen in rig.provider.requests]
    assert all(sent[-1][: len(earlier)] == earlier for earlier in sent)
    assert rig.provider.connections == 1


async def test_a_new_client_sends_the_same_bytes(rig):
    await rig.replayed(call("bash", {"z": 1.5, "a": ["é", None]}, thinking="Hmm."))
    rig.connect()
    await rig.ask()
    assert rig.provider.requests[-1].raw == rig.provider.requests[-2].raw


async def test_results_go_ahead_of_a_prompt_that_came_between_them(rig):
    await rig.step(calls(bash("a"), bash("b")))
    rig.thread.insert(-1, Prompt("Try harder."))
    await rig.ask()
    assert rig.provider.requests[-1].last == "ok\nok\nTry harder."


@pytest.mark.parametrize(
    ("answer", "max_tokens"),
    [(say(" \n"), 1000), (say("", thinking="Only this."), 1000), (say("No.", "x" * 400), 10)],
    ids=["blank", "only thinking", "cut off while thinking"],
)
async def test_a_reply_with_nothing_to_send_back_is_skipped(rig, answer, max_tokens):
    assert (await rig.replayed(answer, max_tokens)).blocks == ()
    assert rig.provider.requests[-1].turn == 0


async def test_a_cut_off_reply_runs_none_of_its_calls(rig):
    reply = await rig.replayed(calls(bash("ls"), bash("x" * 400)), max_tokens=40)
    assert reply.stop == "length"
    assert [c.arguments for c in reply.calls] == [{"command": "ls"}, {}]
    assert all("cut off" in c.problem for c in reply.calls)


async def test_a_malformed_call_gets_a_problem_and_spares_its_neighbour(rig):
    broken = ['{"command": "ls', "[1]", '"ls"', "[" * 5000, '{"a":' * 60 + "1" + "}" * 60]
    answer = calls(*(call("bash", text) for text in broken), call("", {}), bash("ls"))
    reply = await rig.replayed(answer, max_tokens=5000)
    assert reply.stop == "calls"
    assert all(c.arguments == {} and "not run" in c.problem for c in reply.calls[:6])
    assert reply.calls[6].problem is None


async def test_harmless_oddities_in_arguments_are_accepted(rig):
    odd = '{"big": 99999999999999999999999, "nan": NaN, "inf": 1e999, "n": -3, "text": "a\nb"}'
    reply = await rig.replayed(calls(call("bash", odd), call("bash", "")))
    kept = {"big": "9" * 23, "nan": "NaN", "inf": "1e999", "n": -3, "text": "a\nb"}
    assert [(c.arguments, c.problem) for c in reply.calls] == [(kept, None), ({}, None)]


async def test_missing_and_repeated_call_ids_are_replaced(rig):
    await rig.step(call("bash", {}, id="old"))
    reply = await rig.replayed(calls(*(call("bash", {}, id=id) for id in ("", "old", "a", "a"))))
    ids = [c.id for c in reply.calls]
    assert len({*ids, "old", ""}) == 6
    assert ids[2] == "a"


async def test_lone_surrogates_are_replaced_in_both_directions(rig):
    rig.thread.append(Prompt("name\udcff"))
    reply = await rig.replayed(call("bash", '{"k\\ud800": ["\\udc00"]}', text="a\ud83d"))
    assert (reply.text, reply.calls[0].arguments) == ("a\ufffd", {"k\ufffd": ["\ufffd"]})
    assert "name\ufffd" in rig.provider.requests[-1].raw


async def test_a_character_split_between_two_events_is_joined(rig):
    assert (await rig.step(say("\ud83d\ude00"))).text == "\U0001f600"


async def test_an_empty_result_is_given_words(rig):
    rig.thread += [Reply((Call("a", "bash", {}),), "calls"), Result("a", "", failed=True)]
    await rig.ask()
    assert rig.provider.requests[-1].results == ["(no output)"]


async def test_history_from_the_other_format_goes_back_without_its_thinking(rig):
    foreign = {
        "anthropic": {"reasoning_content": "FOREIGN"},
        "openai": {"type": "thinking", "thinking": "FOREIGN", "signature": "s"},
        "responses": {"reasoning_content": "FOREIGN"},
    }[rig.api]
    blocks = (Thinking(foreign), Call("functions.bash:0", "bash", {}))
    rig.thread += [Reply(blocks, "calls"), Result("functions.bash:0", "ok")]
    await rig.ask()
    assert "FOREIGN" not in rig.provider.requests[-1].raw
    assert rig.provider.requests[-1].results == ["ok"]


@pytest.mark.parametrize(
    ("api", "stops"),
    [
        (
            "anthropic",
            {
                "end_turn": "calls",
                "stop_sequence": "calls",
                "tool_use": "calls",
                "max_tokens": "length",
                "model_context_window_exceeded": "window",
                "pause_turn": "pause",
                "refusal": "refusal",
                "schema_enforcement_failed": "invalid",
                "never_heard_of": "invalid",
            },
        ),
        (
            "openai",
            {
                "stop": "calls",
                "tool_calls": "calls",
                "length": "length",
                "model_context_window_exceeded": "window",
                "content_filter": "refusal",
                "sensitive": "refusal",
                "never_heard_of": "invalid",
            },
        ),
    ],
)
async def test_a_whole_call_may_run_only_if_its_reply_finished(rig, stops):
    for word, stop in stops.items():
        reply = await rig.step(call("bash", {"command": "ls"}, stop=word))
        assert (reply.stop, reply.calls[0].problem is None) == (stop, stop == "calls"), word


async def test_a_reply_that_announces_calls_but_has_none_has_ended(rig):
    assert (await rig.step(say("Done.", stop="calls"))).stop == "end"


@anthropic_only
async def test_a_paused_turn_goes_back_as_the_last_message(rig):
    rig.thread.append((await rig.ask(say("So far", thinking="Hmm.", stop="pause"))).reply)
    await rig.replayed(bash("ls"))
    assert rig.provider.requests[1].body["messages"][-1]["role"] == "assistant"


@anthropic_only
async def test_redacted_and_empty_thinking_is_kept_and_unsigned_thinking_is_not(rig):
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    unsigned = {"type": "thinking", "thinking": "As llama.cpp sends it.", "signature": ""}
    use = {"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "ls"}}
    await rig.step(raw_stream(*events(redacted, unsigned, use, stop="tool_use")))
    await rig.replayed(bash("ls", thinking=""))
    assert rig.sent["messages"][1]["content"] == [redacted, use]
    assert rig.sent["messages"][3]["content"][0]["thinking"] == ""


@anthropic_only
@pytest.mark.parametrize(
    ("last", "usage"),
    [
        ({"input_tokens": 1, "cache_read_input_tokens": 24}, Usage(1, 24, 0, 9)),
        ({"input_tokens": 0}, Usage(25, 0, 0, 9)),
    ],
    ids=["corrected", "zero for not counted"],
)
async def test_later_counts_replace_earlier_ones(rig, last, usage):
    start = {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 25, "output_tokens": 1}},
    }
    end = events()[0] | {"usage": last | {"output_tokens": 9}}
    assert (await rig.ask(raw_stream(start, end))).usage == usage


async def test_a_server_that_reports_no_usage_is_not_taken_to_be_free(rig):
    zeros = {"usage": {"input_tokens": 0, "prompt_tokens": 0, "output_tokens": 0}}
    assert (await rig.ask(raw_stream(rig.last_event | zeros))).usage is None


@openai_only
@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
async def test_reasoning_goes_back_under_the_name_it_came_with(rig, name):
    await rig.replayed(raw_stream(chunk(**{name: "Hm"}), chunk("stop", content="A", **{name: "m"})))
    assert rig.sent["messages"][2] == {"role": "assistant", "content": "A", name: "Hmm"}


@openai_only
async def test_deepseek_gets_its_reasoning_field_even_when_there_was_none(rig):
    rig.connect(name="deepseek-flash")
    await rig.replayed(bash("ls", thinking=None))
    assert rig.sent["messages"][2]["reasoning_content"] == ""


@openai_only
async def test_calls_are_told_apart_by_index_or_else_by_id(rig):
    def part(arguments, name=None, **keys):
        return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **keys}])

    interleaved = [part('{"n"', "bash", index=0), part('{"n"', "bash", index=1)]
    interleaved += [part(":1}", index=0), part(":2}", index=1)]
    unindexed = [part({"n": 3}, "bash", id="c"), part('{"n"', "bash", id="d"), part(":4}")]
    reply = await rig.replayed(raw_stream(*interleaved, *unindexed, chunk("tool_calls")))
    assert [c.arguments for c in reply.calls] == [{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}]


@openai_only
async def test_a_refusal_in_its_own_field_is_a_refusal(rig):
    reply = await rig.replayed(raw_stream(chunk(refusal="I cannot."), chunk("stop")))
    assert (reply.text, reply.stop) == ("I cannot.", "refusal")


@openai_only
async def test_cached_tokens_are_read_from_each_vendors_field(rig):
    counts = {"prompt_tokens": 100, "completion_tokens": 5}
    for report in (
        {"usage": counts | {"prompt_tokens_details": {"cached_tokens": 60}}},
        {"usage": counts | {"prompt_cache_hit_tokens": 60, "prompt_tokens_details": None}},
        {"usage": counts | {"cached_tokens": 60}},
        {"usage": counts, "timings": {"cache_n": 60}},
    ):
        assert (await rig.ask(raw_stream(chunk("stop"), report))).usage == Usage(40, 60, 0, 5)
