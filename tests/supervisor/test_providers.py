"""A run rides out what providers do at night."""

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from tests.fakes import bash, call, calls, drop, http_error, say, silent_end, stall, stream_error
from tests.harness import SCORE, VALUE, in_turn, note, wants_note, working

QUOTA = http_error(
    429, "Usage limit reached", type="rate_limit_error", headers={"retry-after": "2"}
)
IMPATIENT = {"name": "claude-sonnet-5-6", "stall_timeout": "2s"}


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("orchestrator.support.aio.LONGEST_BACKOFF", 0.05)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_retries")
@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "qwen3"])
def test_every_passing_fault_is_retried_with_the_same_conversation(lab, name):
    faults = [
        *(http_error(status, "trouble") for status in (429, 500, 503, 529)),
        *(stream_error("overloaded_error"), silent_end(), drop(), stall()),
    ]
    status = lab.run(in_turn("true", *faults), model=IMPATIENT | {"name": name})
    tries = lab.provider.requests[1:10]
    assert (status["reason"], status["spent"]["steps"]) == ("budget_steps", 4)
    assert all(seen.body["messages"] == tries[0].body["messages"] for seen in tries)
    assert len(lab.events(e.Waiting)) == 8
    assert status["spent"]["tokens"] >= lab.provider.billed.tokens


@pytest.mark.slow
def test_a_usage_limit_is_waited_out_for_free_and_never_becomes_a_note(lab):
    answers = [QUOTA, note()]
    status = lab.run(
        lambda seen: answers.pop(0) if wants_note(seen) else bash("true"), budget={"steps": 1}
    )
    (waiting,) = lab.events(e.Waiting)
    assert waiting.seconds == 2
    assert lab.off_the_clock(since=waiting) > 1.9
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert "Usage limit" not in status["instances"][0]["note"]


@pytest.mark.usefixtures("quick_retries")
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (QUOTA, "rate_limit"),
        (http_error(529, "Overloaded"), "outage"),
        (stall(), "timeout"),
        (http_error(400, "Your credit balance is too low"), "no_credit"),
        (http_error(402, "Insufficient Balance", type="billing_error"), "no_credit"),
    ],
)
def test_a_lasting_fault_pauses_the_instance_and_says_which_it_was(lab, fault, reason):
    lab.serve(lambda seen: fault if seen.turn else bash("echo BEFORE"))
    status = lab.run(patience="0.7s", model=IMPATIENT)
    assert (status["state"], status["reason"]) == ("stopped", reason)
    assert status["instances"][0]["ended_by"] is None
    assert reason != "no_credit" or len(lab.provider.requests) == 2

    failed = lab.provider.requests[-1]
    provider = lab.serve()
    assert lab.resume()["state"] == "finished"
    assert provider.requests[0].body["messages"] == failed.body["messages"]


@pytest.mark.slow
def test_no_credit_is_exit_3_and_a_wrong_model_or_key_is_one_clear_failure(lab):
    provider = lab.serve(lambda seen: http_error(402, "No credit"), models=["claude-sonnet-5-6"])
    lab.task()
    assert "orchestrate resume" in lab.cli("run", "task.yaml", code=3)
    assert "claude-sonet" in lab.cli("run", "task.yaml", "--set", "model=claude-sonet", code=1)
    wrong = {"ANTHROPIC_API_KEY": "sk-wrong-key-0123456789"}
    assert "ANTHROPIC_API_KEY" in lab.cli("run", "task.yaml", env=wrong, code=1)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "qwen3"])
def test_no_reply_wedges_the_conversation(lab, model):
    odd = [
        call("bash", '{"command": "touch half'),
        call("teleport", {"to": "moon"}),
        call("bash", {"cmd": "ls"}),
        call("edit", {"path": "value", "old_string": "1", "new_text": "oops"}),
        calls(call("bash", {"command": "printf '\\000\\377'"}), call("bash", "[]")),
        say("I cannot help with that.", stop="refusal"),
        say(""),
        say("Thinking on and on", stop="max_tokens"),
    ]
    status = lab.run(
        in_turn(*odd), VALUE, model=model, score=SCORE, budget={"steps": 10}, reset={"steps": 99}
    )
    assert (status["reason"], status["spent"]["steps"]) == ("budget_steps", 10)
    assert "The tools are bash and edit" in lab.provider.requests[2].last
    assert sorted(path.name for path in lab.workspace.iterdir()) == [".git", "value"]
    assert (lab.workspace / "value").read_text() == "1\n"


def test_the_edit_tool_replaces_one_passage_and_keeps_the_rest(lab):
    def edit(**arguments):
        return call("edit", {"path": "a b/-f"} | arguments)

    script = in_turn(
        edit(new_text="x = 1\r\ny = 1\r\n$(z)"),
        edit(old_text="= 1", new_text="= 2"),
        edit(old_text="x = 1\ny", new_text="x = 3\ny"),
        edit(path="missing", old_text="x", new_text="y"),
    )
    lab.run(script, reset={"steps": 9})
    assert (lab.workspace / "a b/-f").read_bytes() == b"x = 3\r\ny = 1\r\n$(z)"
    results = lab.provider.requests[-1].results
    assert "occurs 2 times" in results[1]
    assert "not a readable file" in results[3]


@pytest.mark.slow
def test_a_silent_command_is_left_alone_until_its_time_out(lab):
    lab.run(
        in_turn("sleep 3; echo healthy", bash("echo part; sleep 600", timeout=2.5)),
        model=IMPATIENT,
        budget={"steps": 2},
    )
    assert lab.provider.requests[-1].results == [
        "healthy\n[1 step left in this session]",
        "part\n[Timed out after 2.5s, and was stopped.]",
    ]


def test_a_change_of_model_opens_a_new_thread_without_thinking(lab):
    lab.run(in_turn(bash("echo BEFORE", thinking="PRIVATE"), http_error(402, "No credit")))
    status = lab.resume("model=claude-opus-5-6")
    after = lab.provider.requests[2]
    assert (after.body["model"], after.turn, len(status["instances"])) == ("claude-opus-5-6", 1, 2)
    assert "BEFORE" in after.raw
    assert "PRIVATE" not in after.raw


@pytest.mark.usefixtures("quick_retries")
def test_an_outage_of_broken_replies_pauses_before_it_drains_the_budget(lab):
    broken = working(lambda seen: stream_error("overloaded_error") if seen.turn else bash("true"))
    status = lab.run(broken, budget={"tokens": "100k"})
    assert (status["state"], status["reason"]) == ("stopped", "outage")
    assert status["spent"]["tokens"] < 15_000


def test_a_run_refused_for_its_key_gives_up_its_name(lab, monkeypatch):
    lab.serve()
    with monkeypatch.context() as patch:
        patch.setenv("ANTHROPIC_API_KEY", "sk-not-the-right-key")
        assert lab.run()["reason"] == "rejected"
    assert lab.run()["name"] == "run"


def test_a_misspelt_model_is_not_blamed_on_its_price(lab):
    with pytest.raises(InputError, match=r"Did you mean claude-sonnet-5-6\?"):
        lab.run(model="claude-sonet-5-6", budget={"cost": 5})
    lab.serve(models=["claude-sonnet-5-6"])
    assert "Did you mean claude-sonnet-5-6?" in lab.run(model="claude-sonet-5-6")["message"]
