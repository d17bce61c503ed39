"""What a run reads from the store, and what it proposes."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.external.rig import tiny
from tests.fakes import KEY, http_error, say
from tests.harness import SCORE, in_turn, working
from tests.lessons.rig import (
    TASK,
    TWO_GAINS,
    files_of,
    lessons,
    proposal,
    proposing,
    stored,
    wants_lessons,
    write_lesson,
)
from tests.processes import exit_code, spawn
from tests.schedule.rig import ONE_STEP

GOOD = proposal("Unrolling took the score from 4 to 10.", [1, 2])
TWO_STEPS = {"budget": {"steps": 2}, "reset": {"steps": 1}}


def asked(lab):
    return [seen for seen in lab.provider.requests if wants_lessons(seen)]


def warnings(lab):
    return "\n".join(warned.text for warned in lab.events(e.Warned))


def test_a_run_reads_once_and_proposes_three_checked_candidates(lab, hook, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-very-secret-value")
    file = write_lesson("known", "KNOWN to be so.")
    write_lesson("waiting", "UNAPPROVED.", state="candidate")
    write_lesson("broken", "BROKEN.", kind="[")
    markup = proposal("<script>alert()</script> {{ goal }} \x1b[2J is text.", scope="all")
    script = proposing(
        proposal("Unrolling gives 11.5.", [2]),
        proposal("Blocks help.", [8]),
        proposal("The token is a-very-secret-value."),
        proposal(f"The key is {KEY}."),
        proposal("KNOWN to be so."),
        GOOD,
        markup,
        proposal("Blocks of 64 help.", [1]),
        proposal("One too many."),
        work=in_turn(f"{TWO_GAINS[0]}; sed -i s/OWN/EW/ {file.resolve()}", TWO_GAINS[1]),
    )
    sandbox = {"kind": "host", "secrets": ["TOKEN"]}
    status = lab.run(script, **TASK, **TWO_STEPS, sandbox=sandbox, rules=["Be kind."])

    new = [lesson for lesson in stored().values() if lesson.source == "run run"]
    assert sorted(status["lessons"]["proposed"]) == [lesson.id for lesson in new]
    assert [lesson.state for lesson in new] == ["candidate"] * 3
    good = stored()[GOOD["text"]]
    assert (good.kind, good.scope) == ("method", ("run",))
    assert good.evidence == ('attempt 1: 4, "blocks of 64"', 'attempt 2: 10, "unrolled"')
    assert [dropped.why for dropped in lab.events(e.LessonsProposed)[0].dropped] == [
        "the journal does not bear out its number 11.5",
        "it cites attempt 8, which this run does not have",
        *["it holds a secret"] * 2,
        "it is known already",
        "a run may propose only 3",
    ]
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert "broken.md" in warnings(lab)

    page = lab.folder.report.read_text()
    assert "4 lessons await review" in page
    assert "&lt;script&gt;alert()" in page
    assert "<script>alert()" not in page
    (notice,) = hook.received
    assert "4 lessons await review." in notice["text"]
    assert set(notice["run"]["lessons"]["awaiting_review"]) == {"waiting", *(x.id for x in new)}
    written = str(files_of()) + page + lab.folder.journal.read_text()
    assert "a-very-secret-value" not in written
    assert KEY not in written

    lessons("retire", "known")
    lab.resume("budget.steps=3")
    openings = [seen.first for seen in lab.provider.requests if seen.tools and not seen.turn]
    assert [text.endswith("> KNOWN to be so.") for text in openings] == [True] * 3
    assert "rank below the rules" in openings[0]
    sent = "".join(seen.raw for seen in lab.provider.requests)
    assert not [word for word in ("UNAPPROVED", "BROKEN", "KNEW") if word in sent]
    assert len(asked(lab)) == 1


@pytest.mark.parametrize(("unit", "limit"), [("tokens", 30_000), ("cost", 0.1)])
def test_a_run_that_uses_up_its_budget_can_still_pay_for_its_proposals(lab, unit, limit):
    # With no note and no cache, the last step leaves less than the request for lessons needs.
    keys = {"carry": [], "model": {"name": "claude-sonnet-5-6", "cache": "off"}}
    script = proposing(proposal("Echoing does not help."), work=in_turn(TWO_GAINS[0]))
    status = lab.run(script, **TASK, **keys, budget={unit: limit}, reset={"steps": 1000})
    assert status["reason"] == f"budget_{unit}"
    assert status["spent"][unit] <= limit
    assert list(stored()) == ["Echoing does not help."]


def test_an_external_agent_reads_and_proposes(lab):
    write_lesson("known", "KNOWN.")
    lab.run(proposing(GOOD), **TASK, budget={"steps": 2}, **tiny())
    assert "> KNOWN." in lab.provider.requests[0].first
    assert stored()[GOOD["text"]].state == "candidate"


def test_a_rehearsal_and_propose_false_write_nothing(lab):
    write_lesson("known", "KNOWN.")
    before = files_of()
    lab.serve(proposing(GOOD))
    file = lab.task(**TASK, budget={"steps": 1}, rehearsal=TWO_GAINS[:1])
    rehearsed = orchestrator.run(file, rehearse=True)
    quiet = orchestrator.run(file, settings=["lessons.propose=false"])
    assert rehearsed["lessons"]["read"] == quiet["lessons"]["read"] == ["known"]
    assert "asking for lessons" not in Path(rehearsed["folder"], "journal.jsonl").read_text()
    assert (files_of(), asked(lab)) == (before, [])


@pytest.mark.parametrize("answer", [http_error(402), http_error(400), say("No JSON here.")])
def test_a_failed_request_for_lessons_costs_the_run_only_a_warning(lab, answer):
    work = in_turn(*TWO_GAINS)
    keys = TASK | {"score": SCORE | {"visible": False}, "budget": {"steps": 1}}
    status = lab.run(lambda seen: answer if wants_lessons(seen) else work(seen), **keys)
    assert (status["state"], status["best"]) == ("finished", 4)
    assert "No lessons were proposed." in warnings(lab)
    assert "<attempts>" not in asked(lab)[0].last  # an unseen score stays unseen


@pytest.mark.parametrize("exclude", [[], ["lessons"]])
def test_a_store_in_the_source_is_in_neither_the_workspace_nor_its_history(lab, exclude):
    write_lesson("waiting", "UNAPPROVED.", store="source/lessons", state="candidate")
    commit = "git init -q; git add -A; git -c user.name=a -c user.email=a@b.invalid commit -qm all"
    subprocess.run(commit, shell=True, cwd="source", check=True)
    script = in_turn("grep -r UNAPP . ; git log -p --all; echo looked")
    workspace = {"source": "source", "exclude": exclude}
    lab.run(script, lessons={"store": "source/lessons"}, workspace=workspace, **ONE_STEP)
    assert "looked" in lab.events(e.CallAnswered)[0].result.text
    assert "UNAPPROVED" not in lab.folder.journal.read_text()
    assert "starts without history" in warnings(lab)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"lessons": {"store": "source"}}, "holds the workspace"),
        ({"sandbox": {"kind": "bubblewrap", "mounts": [".:/data"]}}, "sandbox.mounts gives"),
        ({"lessons": {"store": "task.yaml"}}, "is a file; name a folder"),
    ],
)
def test_a_store_that_the_agent_could_reach_is_refused(lab, keys, words):
    with pytest.raises(InputError, match=words):
        orchestrator.run(lab.task(**TASK | keys))


@pytest.mark.slow
async def test_a_night_proposes_unless_its_run_goes_on_the_next_night(lab, nights):
    lab.serve(proposing(proposal("Little helps."), work=working()))
    files = [
        nights.task(mode, schedule={"mode": mode, "budget": {"steps": 1}}, **TASK)
        for mode in ("fresh", "resume")
    ]
    await nights.at(1, "22:00", nights.scheduler(*files))
    assert [run.reason for run in nights.runs.values()] == ["night_budget"] * 2
    assert stored()["Little helps."].scope == ("fresh",)
    assert len(asked(lab)) == 1


@pytest.mark.slow
def test_kills_at_each_step_of_a_proposal_neither_lose_nor_repeat_it(lab):
    lab.serve(proposing(GOOD))
    create_run(load_task(lab.task(**TASK, budget={"steps": 2})), lab.runs)
    for point in ("before:lessons_proposed", "after:lessons_proposed", "before:lessons_saved"):
        assert exit_code(spawn("resume", "run", crash_at=(point, 1))) == -signal.SIGKILL
    lessons("retire", stored()[GOOD["text"]].id)
    assert lab.resume()["state"] == "finished"
    assert [lesson.state for lesson in stored().values()] == ["retired"]
    assert len(asked(lab)) == len(lab.events(e.LessonsProposed)) == len(files_of()) == 1


@pytest.mark.slow
def test_three_nights(lab):
    def killed(point, *arguments):
        assert exit_code(spawn(*arguments, crash_at=point)) == -signal.SIGKILL

    def night(name, *points, flags=()):
        """Kill it at each point, let it finish, and return how each of its instances opened."""
        before = len(lab.provider.requests)
        killed(points[0], "run", lab.file, "--name", name, *flags)
        for point in points[1:]:
            killed(point, "resume", name)
        assert orchestrator.resume(name)["state"] == "finished"
        requests = lab.provider.requests[before:]
        assert "REJECTED" not in "".join(seen.raw for seen in requests)
        return [seen.first for seen in requests if seen.tools and not seen.turn]

    rejected = proposal("REJECTED: blocks are all that matters.", [1], kind="hypothesis")
    lab.serve(proposing(GOOD, rejected, work=in_turn(*TWO_GAINS, "echo 2 > value")))
    lab.task(**TASK, budget={"steps": 3}, reset={"steps": 1})
    first = night("one", ("after:instance_ended", 1), ("after:lessons_proposed", 1))
    assert len(first) == 3
    assert not any("Earlier findings" in opening for opening in first)
    ids = {each["text"]: each["id"] for each in json.loads(lessons("list", "--json").stdout)}
    assert len(ids) == 2
    assert "2 lessons await review" in (lab.runs / "one" / "report.html").read_text()
    lessons("approve", ids[GOOD["text"]])
    lessons("retire", ids[rejected["text"]])

    lab.serve(proposing(work=working()))
    lab.task(**TASK, goal="Make it smaller.", budget={"steps": 2}, reset={"steps": 1})
    points = ("after:lessons_read", 1), ("after:instance_ended", 1)
    second = night("two", *points, flags=["--from", "one@instance:2"])
    assert lab.status("two")["baseline"] == 10
    assert len(second) == 2
    for opening in second:
        assert "Make it smaller." in opening
        assert opening.endswith(f"> {GOOD['text']}")

    file = Path("lessons", f"{ids[GOOD['text']]}.md")
    expiry = f"expires: {stored()[GOOD['text']].expires}"
    file.write_text(file.read_text().replace(expiry, "expires: 2001-01-01"))
    third = night("three", ("before:lessons_read", 1))
    assert len(third) == 2
    assert not any("Earlier findings" in opening for opening in third)
    assert lab.status("three")["lessons"]["read"] == []


def test_the_metrics_of_a_scorer_whose_output_is_hidden_reach_no_lesson(lab):
    command = """echo '{"score": '$(cat value)', "held_out": '$((7730 + 1))'}'"""
    score = SCORE | {"command": command, "metric": "score", "show_output": False}
    leak = proposal("The held-out score is 7731.", [1])
    lab.run(proposing(GOOD, leak), **TASK | {"score": score}, budget={"steps": 2})
    assert not any("7731" in seen.raw for seen in lab.provider.requests)
    assert "attempt 2: 10 (the best)" in lab.provider.requests[-1].last
    assert [*stored()] == [GOOD["text"]]
