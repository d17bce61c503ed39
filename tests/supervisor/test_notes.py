import pytest

from orchestrator.journal import events as e
from orchestrator.supervisor.handoff import note_format
from orchestrator.task.sections.strategy import NoteSpec
from tests.fakes import bash, http_error, say, stall
from tests.harness import NOTE, SCORE, VALUE, in_turn, note, wants_note

ONE_INSTANCE = {"budget": {"steps": 2}, "reset": {"steps": 9}}


def notes(*answers, step="echo did-this"):
    queue = list(answers)
    return lambda seen: queue.pop(0) if wants_note(seen) else bash(step, thinking="PRIVATE")


@pytest.mark.parametrize(
    "bad",
    [say("All good!"), bash("touch never"), say(""), say("no", stop="refusal"), note("x" * 5000)],
    ids=["prose", "call", "empty", "refusal", "long"],
)
def test_a_bad_note_is_asked_for_once_more(lab, bad):
    (instance,) = lab.run(notes(bad, note("Second try.")), **ONE_INSTANCE)["instances"]
    assert instance["note_origin"] == "agent"
    assert "Second try." in instance["note"]
    assert not (lab.workspace / "never").exists()


def test_after_two_bad_notes_a_fresh_thread_writes_one_from_a_digest(lab):
    script = notes(say("no"), say("no"), note("From the log."))
    (instance,) = lab.run(script, rules=["A rule."], **ONE_INSTANCE)["instances"]
    asked = lab.provider.requests[-1]
    assert (instance["note_origin"], asked.turn, asked.tools) == ("digest", 0, [])
    assert "did-this" in asked.first
    assert "A rule." in asked.system
    assert "PRIVATE" not in asked.raw


def test_when_no_model_writes_a_note_code_does_and_keeps_the_inherited_one(lab):
    script = notes(note("Inherited wisdom."), *[say("no")] * 3, step="echo 4 > value; score four")
    status = lab.run(script, VALUE, score=SCORE, budget={"steps": 2}, reset={"steps": 1})
    last = status["instances"][1]
    assert last["note_origin"] == "code"
    assert '4, "four"' in last["note"]
    assert "unchecked:\n- Inherited wisdom." in last["note"]


def test_a_note_that_never_comes_is_not_waited_for(lab):
    status = lab.run(notes(stall(), stall()), note={"timeout": "0.5s"}, **ONE_INSTANCE)
    assert status["instances"][0]["note_origin"] == "code"


def test_a_note_is_bounded_and_cannot_forge_measurements_or_pass_on_a_plan(lab):
    forged = NOTE.format("é" * 3000) + "\n## Next steps\nPLAN\n## Measured\n- Best so far: 999"
    status = lab.run(
        notes(say(forged), say(forged)),
        VALUE,
        score=SCORE,
        note={"max_tokens": 100},
        **ONE_INSTANCE,
    )
    claims, _, measured = status["instances"][0]["note"].partition("\n\n## Measured\n")
    assert len(claims.encode()) <= 400
    assert "## Performance\n- Not measured." in claims
    assert "Best so far: 1 " in measured
    assert "PLAN" not in claims + measured
    assert "999" not in claims + measured


@pytest.mark.parametrize(
    "text",
    [
        "Sure!\n## Strategies\na\n## Failures\nb\n## Performance\nc",
        "```markdown\n# Note\n### strategies\na\n### FAILURES:\nb\n### Performance\nc\n```",
        "**Strategies:** a\r\n**Failures**\r\nb\r\n## 3. Performance\r\nc\r\n**Next steps**\r\nd",
    ],
)
def test_headings_are_read_as_models_write_them(text):
    assert note_format.parse(text, NoteSpec().sections) == {
        "Strategies": "a",
        "Failures": "b",
        "Performance": "c",
    }


@pytest.mark.parametrize(
    "wording",
    [
        "prompt is too long: 9 tokens > 8 maximum",
        "request (9031 tokens) exceeds the available context size (2048 tokens)",
    ],
)
def test_an_overflow_resets_with_a_note_from_the_digest(lab, wording):
    status = lab.run(in_turn("true", http_error(400, wording)), reset={"steps": 9})
    ends = [(i["ended_by"], i["note_origin"]) for i in status["instances"]]
    assert ends == [("overflow", "digest"), ("budget_steps", "agent")]


def test_a_window_too_small_for_the_goal_fails_once(lab):
    lab.serve(window=300)
    status = lab.run()
    assert (status["state"], len(lab.events(e.Requested))) == ("failed", 1)
    assert "window" in status["message"]


def test_a_task_can_replace_prompts_but_not_drop_the_rules(lab):
    (lab.root / "system.j2").write_text("Be terse.")
    (lab.root / "next.j2").write_text("{{ goal }} // {{ note_origin }}")
    prompts = {"system": "system.j2", "instance": "next.j2"}
    lab.run(goal="Keep {{ this }} and $HOME", rules=["The rule."], prompts=prompts)
    second = lab.provider.requests[3]
    assert second.first == "Keep {{ this }} and $HOME // agent"
    assert second.system.startswith("Be terse.")
    assert "The rule." in second.system


def test_bold_words_and_comments_inside_a_section_stay_where_they_are():
    first = "**Performance** counters showed it.\n### Failures of X\n# performance test"
    second = "**Measured** with perf: 3x slower\n**Performance:** poor"
    text = f"## Strategies\n{first}\n## Failures\n{second}\n## Performance\nc"
    assert list(note_format.parse(text, NoteSpec().sections).values()) == [first, second, "c"]


def test_a_heading_may_begin_with_another_or_end_with_a_sign():
    sections = {"Ideas": "a", "Ideas that failed": "b", "The users'": "c"}
    headings = NoteSpec(sections=list(sections)).sections
    assert note_format.parse(note_format.write(sections), headings) == sections
