"""What crosses a reset under each of the four basic strategies."""

import pytest

import orchestrator
from orchestrator.journal import events as e
from orchestrator.startup.create import create_run
from orchestrator.startup.inherit import inheritance_from
from orchestrator.task.load.loader import load_task
from tests.fakes import bash, http_error, say
from tests.harness import SCORE, VALUE, in_turn, note, wait_for, wants_note, wants_summary, working

LONG = bash("seq 1 1500")


def openings(provider):
    return [seen for seen in provider.requests if seen.turn == 0]


def test_blank_carries_the_workspace_and_asks_for_no_note(lab):
    status = lab.run(
        in_turn("echo kept > file", "echo 7654 > value", "cat file"),
        VALUE,
        strategy="blank",
        score=SCORE,
    )
    assert [i["note"] for i in status["instances"]] == [None, None]
    assert not any(map(wants_note, lab.provider.requests))
    assert "7654" not in openings(lab.provider)[1].raw
    assert lab.provider.requests[-1].last.startswith("kept")


def test_continue_ignores_triggers_and_resumes_in_the_same_thread(lab):
    status = lab.run(strategy="continue", reset={"steps": 1, "every": "1ms"})
    assert [(i["ended_by"], i["note_origin"]) for i in status["instances"]] == [
        ("budget_steps", "agent")
    ]
    status = lab.resume("budget.steps=6")
    work = [seen for seen in lab.provider.requests if not wants_note(seen)]
    assert [seen.turn for seen in work] == [0, 1, 2, 3, 4, 5]
    assert "## Strategies" not in work[-1].raw
    assert len(status["instances"]) == 1


def test_continue_is_summarised_only_when_the_window_fills_and_keeps_the_rules(lab):
    provider = lab.serve(working(lambda seen: LONG), window=16_000)
    status = lab.run(strategy="no-forget", budget={"steps": 16}, rules=["Never {{ this }}."])
    assert status["spent"]["steps"] == 16
    asked = [seen for seen in provider.requests if wants_summary(seen)]
    assert asked
    assert all(seen.usage.context > 8000 and seen.usage.cache_read for seen in asked)
    assert "The summary so far." in openings(provider)[1].first
    assert all("Never {{ this }}." in seen.system for seen in provider.requests)
    assert len(status["instances"]) == 1


def test_continue_compacts_from_a_digest_after_an_overflow(lab):
    overflow = http_error(400, "prompt is too long: 9 tokens > 8 maximum")
    status = lab.run(in_turn("echo EARLIER", overflow), strategy="continue")
    (asked,) = filter(wants_summary, lab.provider.requests)
    assert (asked.turn, "echo EARLIER" in asked.first) == (0, True)
    assert (status["reason"], len(status["instances"])) == ("budget_steps", 1)


@pytest.mark.parametrize("strategy", ["memento", "blank", "continue", "forget"])
@pytest.mark.parametrize("steps", [1, 20])
def test_every_strategy_stalls_by_the_same_rule(lab, strategy, steps):
    idle = working(lambda seen: say("Shall I continue?"))
    status = lab.run(
        idle, VALUE, strategy=strategy, score=SCORE, budget={"steps": 50}, reset={"steps": steps}
    )
    assert (status["state"], status["reason"], status["spent"]["steps"]) == (
        "stopped",
        "stalled",
        6,
    )


@pytest.mark.slow
def test_forget_leaves_only_the_best_files_to_be_found(lab, in_docker):
    good = "echo 5 > value; echo LOST > scratch; git add -A; git commit -qm LOST; score LOST"
    worse = (
        "echo 2 > value; git commit -qam LOST; echo LOST > /tmp/x; echo LOST > ~/x; "
        "sh -c 'sleep 600; : LOST' &"
    )
    search = (
        "cat value; git log --all --reflog --format=%s; git fsck --lost-found 2>&1; "
        "grep -rls LO[S]T /workspace /tmp /root /proc/[0-9]*/cmdline; true"
    )
    lab.run(in_turn(good, worse, search), VALUE, strategy="forget", score=SCORE, sandbox=in_docker)
    assert lab.provider.requests[3].last.startswith("5\nThe workspace as it was given")
    assert "LOST" not in lab.provider.requests[3].raw
    assert "/" not in lab.provider.requests[3].last
    assert "which scores 5" in openings(lab.provider)[1].first


@pytest.mark.slow
def test_arms_go_on_from_a_stuck_run_each_in_its_own_way(lab):
    stuck = in_turn("echo 5 > value; score good", "echo 3 > value; echo FIXATION")
    lab.run(stuck, VALUE, score=SCORE, budget={"steps": 2}, reset={"steps": 9})
    seen = {}
    for arm in ("continue", "memento", "forget"):
        provider = lab.serve(in_turn("cat value"))
        task = load_task(lab.file, [f"strategy={arm}"])
        folder = create_run(task, lab.runs, arm, inherited=inheritance_from(lab.folder))
        status = orchestrator.resume(folder.path)
        assert (status["baseline"], status["spent"]["steps"]) == (5, 2)
        assert status["spent"]["tokens"] == provider.billed.tokens
        assert provider.refusals == []
        seen[arm] = provider.requests

    assert (seen["continue"][0].turn, seen["continue"][1].last[0]) == (2, "3")
    assert "FIXATION" in seen["continue"][0].raw
    assert "## Strategies" not in seen["continue"][0].raw
    assert wants_note(seen["memento"][0])
    assert "FIXATION" in seen["memento"][0].raw
    assert "FIXATION" not in seen["memento"][1].raw
    assert seen["memento"][2].last[0] == "3"
    assert "FIXATION" not in seen["forget"][0].raw
    assert seen["forget"][1].last[0] == "5"


def test_a_run_can_start_from_the_snapshot_that_a_score_took(lab):
    lab.run(
        in_turn("echo 5 > value; score first", "echo 9 > value; score LATER"), VALUE, score=SCORE
    )
    first = next(a for a in lab.events(e.Scored) if a.description == "first")
    inherited = inheritance_from(lab.folder, first.snapshot)
    assert inherited.best == inherited.tree
    assert inherited.conversation.messages[-1].text.startswith("5\nScore: 5")
    with pytest.raises(orchestrator.InputError, match="has no snapshot 99"):
        inheritance_from(lab.folder, 99)


@pytest.mark.parametrize(
    ("strategy", "model"),
    [
        ("memory", "claude-sonnet-5-6"),  # only Anthropic's API can clear results
        ("keep-latest", "kimi-k2"),
        pytest.param("discard", "glm", marks=pytest.mark.slow),
        pytest.param("keep-latest-summary", "glm", marks=pytest.mark.slow),
    ],
)
def test_on_the_chat_api_old_results_go_and_kept_calls_keep_their_reasoning(lab, strategy, model):
    script = working(lambda seen: bash(f"seq 1500; echo out-$((0+{seen.turn}))", thinking="Hm."))
    keys = {"model": {"name": model, "api": "openai"}, "budget": {"steps": 6}}
    lab.run(script, strategy=strategy, compact={"context": "4k"}, **keys)
    last = lab.provider.requests[-2]
    assert "out-0" not in last.raw
    assert {m["reasoning_content"] for m in last.body["messages"] if "tool_calls" in m} == {"Hm."}


def test_an_inheritance_has_the_score_that_came_after_a_second_request_for_the_note(lab):
    agent = in_turn("echo 2 > value; score", "echo 9 > value")

    def script(seen):
        if not wants_note(seen):
            return agent(seen)
        wait_for(lambda: len(lab.events(e.SnapshotTaken)) == 3)
        return note("word " * 2000)

    assert lab.run(script, VALUE, score=SCORE, budget={"steps": 2})["best"] == 9
    assert [request.purpose for request in lab.events(e.Requested)].count("note") == 2
    inherited = inheritance_from(lab.folder)
    assert inherited.best == inherited.tree


def test_a_setup_that_cannot_be_repeated_for_an_heir_is_told_so(lab):
    lab.run(setup="mkdir data")
    heir = create_run(load_task(lab.file), lab.runs, "heir", inherited=inheritance_from(lab.folder))
    assert "safe to repeat" in orchestrator.resume(heir.name)["message"]


def test_switching_resets_off_keeps_the_note_of_an_instance_that_was_wiped(lab):
    lab.run()
    count = len(lab.provider.requests)
    lab.resume("budget.steps=5", "reset.enabled=false")
    assert "Tried things." in lab.provider.requests[count].first
