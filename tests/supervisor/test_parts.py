"""The parts of a lane work without a supervisor, a model or the rest of the lane."""

import asyncio
import fcntl
from socket import gethostname

import pytest

from orchestrator import sandbox
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.sandbox.base import RunIdentity, SandboxDiskFull, SandboxDown
from orchestrator.startup.create import create_run
from orchestrator.supervisor.checks.checklist import Checklist
from orchestrator.supervisor.checks.runner import CheckRunner
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.lane.sandbox import LaneSandboxes
from orchestrator.supervisor.prepare.preparation import Preparation
from orchestrator.support.aio import when
from orchestrator.task.load.loader import load_task
from tests.harness import SCORE, VALUE


@pytest.fixture
async def prepared(lab):
    """A run's context, and the sandbox of its lane with the baseline scored."""
    task = load_task(lab.task(VALUE, score=SCORE, checklist="todo.md", done={"review": True}))
    with Journal(create_run(task, lab.runs, rehearse=True)) as journal:
        identity = RunIdentity.of(journal.folder, journal.state)
        run = RunContext.of(journal, sandbox.backend(task.sandbox, identity))
        lane_sandbox = LaneSandboxes(run).leader
        await Preparation(lane_sandbox, run.snapshots).prepare()
        yield run, lane_sandbox
        await lane_sandbox.current.remove()


async def test_the_scorer_measures_only_files_that_have_changed(prepared):
    run, box = prepared
    scorer = Scorer(box.log, CheckRunner(box.log, box, run.snapshots), run.snapshots)
    assert await scorer.score_if_changed(await box.snapshot()) is run.state.baseline
    await box.current.run("echo 7 > value")
    attempt = await scorer.score_if_changed(await box.snapshot())
    assert (attempt.by, attempt.value) == ("supervisor", 7)
    await box.current.run("touch -d 2001-01-01 value")
    assert await scorer.score_if_changed(await box.snapshot()) is attempt


async def test_the_checklist_remembers_a_feature_that_was_removed(prepared):
    _, box = prepared
    checklist = Checklist(box.log, box)
    await box.current.run("printf -- '- [x] parse\\n- [ ] print\\n' > todo.md")
    assert await checklist.inspect() == ("", "These features in todo.md are not done:\n- [ ] print")
    await box.current.run("echo '- [x] parse' > todo.md")
    removed, unfinished = await checklist.inspect()
    assert (removed.splitlines()[1:], unfinished) == (["- [ ] print"], "")


async def test_a_rebuilt_sandbox_has_the_files_of_its_snapshot(prepared):
    run, box = prepared
    await box.current.run("echo 7 > value; touch extra")
    await box.rebuild(box.log.first_tree, box.log.base_image)
    assert (await box.current.run("ls; cat value")).text == "value\n1\n"
    assert isinstance(run.state.latest, e.Restored)


@pytest.mark.parametrize("error", [SandboxDown, SandboxDiskFull])
async def test_before_any_spending_an_engine_that_is_down_is_not_waited_for(prepared, error):
    run, box = prepared

    async def attempt():
        raise error("It is down.")

    with pytest.raises(error):
        await box.factory.retry_while_down(attempt)
    assert not isinstance(run.state.latest, e.Waiting)


def scorer_with(prepared, **keys):
    run, box = prepared
    run.state.task = run.state.task.but(score=run.state.task.score.but(**keys))
    return Scorer(box.log, CheckRunner(box.log, box, run.snapshots), run.snapshots)


async def test_an_exclusive_scoring_waits_for_another_run_off_the_clock(lab, prepared):
    _, box = prepared
    scorer = scorer_with(prepared, exclusive=True)
    snapshot = await box.snapshot()
    with box.log.clock.running(), (lab.runs / f".scoring-{gethostname()}.lock").open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        scoring = asyncio.create_task(scorer.score(snapshot, "supervisor"))
        await when(lambda: scoring.done() or not box.log.clock.is_running)()
        assert not scoring.done()
    assert (await scoring).value == 1


async def test_what_a_failed_setup_of_the_scorer_prints_is_no_score(prepared):
    _, box = prepared
    scorer = scorer_with(prepared, setup="echo 99; exit 1", exit_codes=(0, 1))
    attempt = await scorer.score(await box.snapshot(), "supervisor")
    assert (attempt.value, attempt.output.strip()) == (None, "99")
