"""Signals as triggers, and the models that judge an agent."""

import pytest

from orchestrator.journal import events as e
from tests.fakes import bash, say
from tests.harness import NOTE, SCORE, VALUE, in_turn, wants_summary, working

JUDGE = {"model": "claude-haiku-5-5", "every": 3}
LOOPING = working(lambda seen: bash("python3 -c 'import missing'"))


def judged_by(verdicts, agent=LOOPING):
    def script(seen):
        if "impartial judge" in seen.system:
            return say(verdicts(seen))
        return say("ASIDE-ANSWER") if "A question aside" in seen.last else agent(seen)

    return script


@pytest.mark.slow
def test_a_free_signal_is_recorded_but_resets_only_where_it_is_asked_to(lab):
    lab.run(LOOPING, budget={"steps": 12}, reset={"steps": 99})
    assert [s.name for s in lab.events(e.Signalled)] == ["repetition"]
    assert len(lab.status()["instances"]) == 1


@pytest.mark.slow
def test_a_signal_resets_after_the_minimum_length_with_its_evidence(lab):
    watch = {"signals": [{"name": "repetition", "threshold": 3}], "min_steps": 6, "steps": 99}
    status = lab.run(LOOPING, budget={"steps": 8}, reset=watch)
    assert [i["ended_by"] for i in status["instances"]] == ["stuck", "budget_steps"]
    evidence, _ = lab.events(e.Signalled, e.Triggered)[-3:-1]
    assert (evidence.name, evidence.last_step) == ("repetition", 6)


def test_a_judge_has_its_own_model_is_paid_for_and_can_cause_a_summary(lab):
    status = lab.run(
        judged_by(lambda seen: "Hmm.\nSTUCK: 1, 3"),
        strategy="continue",
        compact={"signals": "struggle"},
        reset={"min_steps": 3},
        judge=JUDGE,
        budget={"steps": 5},
    )
    requests = lab.provider.requests
    assert [s.body["model"] for s in requests if "impartial" in s.system] == ["claude-haiku-5-5"]
    assert sum(map(wants_summary, requests)) == 1
    assert not any("STUCK" in seen.raw for seen in requests if seen.tools)
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert [(s.name, s.judged) for s in lab.events(e.Signalled)] == [("struggle", True)]
    assert "model-labelled" in lab.cli("diagnose", "run")


@pytest.mark.slow
def test_the_aside_about_alternatives_never_enters_the_agents_thread(lab):
    verdicts = ["ALTERNATIVE: yes", "ALTERNATIVE: no"]
    status = lab.run(
        judged_by(lambda seen: verdicts.pop(0)),
        reset={"signals": "no_alternative", "min_steps": 1, "steps": 99},
        judge=JUDGE,
        budget={"steps": 7},
    )
    assert [j.value for j in lab.events(e.Judged)] == [0, 1]
    assert status["instances"][0]["ended_by"] == "stuck"
    assert not any("ASIDE-ANSWER" in seen.raw for seen in lab.provider.requests if seen.tools)


def test_how_an_instance_ended_is_a_majority_of_votes(lab):
    votes = [
        "ENDING: gave_up",
        "ENDING: uncertain",
        "no idea",
        "**ENDING:** gave up",
        "ENDING: gave_up",
    ]
    lab.run(judged_by(lambda seen: votes.pop(0)), judge={"outcome": True}, budget={"steps": 1})
    assert [(j.label, j.value) for j in lab.events(e.Judged)] == [("gave_up", 0.75)]


def test_a_note_is_checked_against_the_log_before_the_wipe(lab):
    def repair(seen):
        assert all(text in seen.last for text in ("Tried things.", "DEAD-END", '3, "three"'))
        return NOTE.format("Tried DEAD-END, which failed.")

    script = judged_by(repair, in_turn("false DEAD-END", "echo 3 > value; score three"))
    status = lab.run(script, VALUE, score=SCORE, note={"check": True}, budget={"steps": 2})
    assert "Tried DEAD-END, which failed." in status["instances"][0]["note"]
    assert "model-labelled" in status["instances"][0]["note"]


def test_a_feature_list_cannot_shrink_and_gates_the_review(lab):
    agent = in_turn(
        "printf -- '- [ ] easy\\n- [ ] hard\\n' > FEATURES.md",
        "true",
        "echo '- [x] easy' > FEATURES.md",
        say("Done."),
        "echo '- [x] hard' >> FEATURES.md",
        say("Done."),
    )
    script = lambda seen: say("VERDICT: DONE") if "reviewer" in seen.system else agent(seen)  # noqa: E731
    status = lab.run(script, strategy="progress", budget={"steps": 10})
    assert "Put them back, word for word:\n- [ ] hard" in lab.provider.requests[4].raw.replace(
        "\\n", "\n"
    )
    assert (status["reason"], status["spent"]["steps"]) == ("done", 6)
    assert sum("reviewer" in seen.system for seen in lab.provider.requests) == 1
