"""Triggers, the five limits, and the meter that keeps them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.messages import Usage
from orchestrator.meter.admission import BudgetSpent, Remaining, admit
from orchestrator.models.prices import find_price
from orchestrator.supervisor.instance import job_wait
from orchestrator.task.sections.model import ModelSpec
from tests.external.rig import tiny
from tests.fakes import bash, calls, say
from tests.harness import SCORE, VALUE, in_turn, wants_note, working

WORDY = working(lambda seen: bash("seq 1 700", text="word " * 300))


def dollars(bill):
    """At Sonnet 5.6's prices, with the one-hour cache."""
    return (2 * bill.input + 0.1 * bill.cache_read + 4 * bill.cache_write + 10 * bill.output) / 1e6


@pytest.mark.parametrize(
    ("reset", "ended_by"),
    [
        ({"steps": 2}, "steps"),
        ({"context": "2k"}, "context"),
        ({"tokens": "4k"}, "tokens"),
        ({"cost": 0.015}, "cost"),
    ],
)
def test_each_trigger_ends_an_instance(lab, reset, ended_by):
    status = lab.run(WORDY, reset=reset, budget={"steps": 20, "instances": 2})
    assert [i["ended_by"] for i in status["instances"]] == [ended_by] * 2
    assert 4 <= status["spent"]["steps"] <= 6


def test_attempts_are_a_trigger_that_cannot_be_overdrawn(lab):
    script = in_turn("score one", "score two; score three")
    status = lab.run(script, VALUE, score=SCORE, reset={"attempts": 2}, budget={"steps": 3})
    assert status["instances"][0]["ended_by"] == "attempts"
    assert [a.description for a in lab.events(e.Scored) if a.by == "agent"] == ["one", "two"]


def test_an_instance_ends_before_the_window_fills(lab):
    provider = lab.serve(working(lambda seen: bash("seq 1 9000")), window=20_000)
    status = lab.run(budget={"steps": 20}, reset={"every": "1h"})
    assert status["instances"][0]["ended_by"] == "context"
    assert {i["note_origin"] for i in status["instances"]} == {"agent"}
    assert all(seen.usage.context for seen in provider.requests)


def test_the_agent_is_told_the_time_left_and_warned_once(lab):
    lab.run(budget={"steps": 21}, reset={"steps": 20, "every": "1h"})
    results = next(filter(wants_note, lab.provider.requests)).results
    assert "left in this session]" in results[0]
    assert [n for n, text in enumerate(results, 1) if "ends soon" in text] == [17]


@pytest.mark.parametrize("budget", [{"tokens": 60_000}, {"cost": 0.25}], ids=["tokens", "cost"])
def test_a_budget_is_never_passed_and_still_pays_for_the_last_note(lab, budget):
    status = lab.run(WORDY, budget=budget, reset={"every": "1h"})
    billed, ((key, limit),) = lab.provider.billed, budget.items()
    assert (status["state"], status["reason"]) == ("finished", f"budget_{key}")
    assert status["spent"]["tokens"] == billed.tokens
    assert status["spent"]["cost"] == pytest.approx(dollars(billed))
    assert limit * 0.4 < status["spent"][key] <= limit
    assert status["instances"][-1]["note_origin"] == "agent"
    assert lab.provider.requests[-2].body["max_tokens"] < 32_000


def test_a_tiny_cap_stops_everything(lab):
    status = lab.run(budget={"cost": 0.0001})
    assert (status["reason"], status["instances"], lab.provider.requests) == ("budget_cost", [], [])


def test_a_cost_limit_needs_a_price_and_an_unknown_cost_is_not_zero(lab):
    with pytest.raises(InputError, match=r"model\.price"):
        lab.run(model="my-model", budget={"cost": 5})
    with pytest.raises(InputError, match=r"judge\.model\.price"):
        lab.run(judge={"model": "my-model"}, budget={"cost": 5})
    assert not lab.folder.path.exists()
    assert lab.run(model="my-model")["spent"]["cost"] is None


def test_every_call_of_a_stopped_step_is_answered_and_the_rest_are_not_run(lab):
    step = calls(bash("sleep 600"), bash("touch late"))
    lab.run(in_turn(step), budget={"steps": 1}, reset={"grace": "1s"})
    assert ["Stopped" in text for text in lab.provider.requests[-1].results] == [True, False]
    assert not (lab.workspace / "late").exists()


def test_a_reviewer_spends_from_the_same_budget(lab):
    def script(seen):
        return bash("seq 1 3000") if "reviewer" in seen.system else say("Finished.")

    status = lab.run(working(script), budget={"tokens": "60k"}, reset={"every": "1h"})
    assert any(r.purpose == "review" for r in lab.events(e.Replied))
    assert status["spent"]["tokens"] == lab.provider.billed.tokens <= 60_000


@settings(derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["claude-sonnet-5-6", "claude-haiku-5-5"]),
    tokens=st.integers(1, 3_000_000),
    cost=st.floats(0.001, 5),
    steps=st.lists(
        st.tuples(st.integers(1, 150_000), st.floats(0, 1), st.floats(0, 1)), max_size=40
    ),
    note=st.sampled_from([0, 2000]),
)
def test_whatever_is_admitted_fits_the_budget(name, tokens, cost, steps, note):
    prices = find_price(ModelSpec(name=name), "1h")
    left = Remaining(tokens, cost)
    for prompt, cached, used in steps:
        try:
            allowed = admit(left, prices, prompt, 32_000, note)
        except BudgetSpent:
            continue
        read = int(prompt * cached)
        usage = Usage(cache_read=read, cache_write=prompt - read, output=int(allowed * used))
        left = Remaining(left.tokens - usage.tokens, left.cost - prices.cost(usage))
        assert 256 <= allowed <= 32_000
        assert left.tokens >= 0
        assert left.cost >= -1e-12


def test_a_cost_limit_set_after_a_false_start_with_no_price_is_kept(lab):
    lab.serve(WORDY, models=["qwen3"])
    assert lab.run(model="qwen", budget={"steps": 200}, reset={"steps": 99})["state"] == "failed"
    status = lab.resume("model=qwen3", "model.price={input: 2, output: 10}", "budget.cost=0.1")
    assert status["reason"] == "budget_cost"
    assert 0 < status["spent"]["cost"] <= 0.1


@pytest.mark.slow
def test_reviews_take_working_time_and_a_logging_job_does_not_hide_a_stall(lab, monkeypatch):
    logging = [bash("(while :; do date +%N >> log; sleep 0.01; done) &")]

    def script(seen):
        if "reviewer" in seen.system:
            return say("VERDICT: NOT DONE", delay=0.3)
        return logging.pop() if logging else say("All done.")

    monkeypatch.setattr(job_wait, "LONGEST_WAIT", 0.5)
    status = lab.run(working(script), budget={"time": "1h"}, reset={"steps": 99})
    # Each of the four instances also waits once for the job.
    assert (status["reason"], status["spent"]["steps"]) == ("stalled", 9 + 4)
    assert status["spent"]["seconds"] > 8 * 0.3


@pytest.mark.parametrize("strategy", ["memento", "continue"])
@pytest.mark.parametrize(
    ("budget", "share", "keys"),
    [
        ({"cost": 1}, 0.85, {}),
        # An outside agent's new text is bounded by its bytes, so about $0.18 must stay in hand.
        pytest.param({"cost": 1}, 0.8, tiny(), marks=pytest.mark.slow),
        pytest.param({"cost": 5}, 0.95, {}, marks=pytest.mark.slow),
        pytest.param({"tokens": 1_000_000}, 0.9, {}, marks=pytest.mark.slow),
    ],
    ids=["$1", "$1 outside", "$5", "tokens"],
)
def test_a_long_thread_gives_way_so_that_the_budget_is_used(lab, strategy, budget, share, keys):
    lab.serve(working(lambda seen: bash("seq 1 3000")), window=1_000_000)
    status = lab.run(strategy=strategy, budget=budget, reset={"every": "6h"}, **keys)
    ((key, limit),) = budget.items()
    assert status["reason"] == f"budget_{key}"
    assert limit * share <= status["spent"][key] <= limit
    assert status["spent"]["cost"] == pytest.approx(dollars(lab.provider.billed))
    assert [i["ended_by"] for i in status["instances"]][:-1] == [key] * len(status["instances"][1:])
    assert any(o.why == "budget" for o in lab.events(e.ThreadOpened)) == (strategy == "continue")
    assert status["instances"][-1]["note_origin"] != "code"


def test_resets_can_be_turned_on_for_the_last_instance_of_the_budget(lab):
    lab.run(strategy="continue", reset={}, budget={"steps": 1})
    status = lab.resume("reset.enabled=true", "reset.steps=2", "budget={steps: 9, instances: 1}")
    assert (status["reason"], status["spent"]["steps"]) == ("budget_instances", 2)
