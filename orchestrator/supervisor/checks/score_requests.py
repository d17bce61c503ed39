"""Answers the agent's `score` command, one request at a time, and hears of its `wait-for`."""

import asyncio
from contextlib import suppress

from orchestrator.journal import events as e
from orchestrator.sandbox.mounted.mailbox import Mailbox
from orchestrator.supervisor.checks import best_files, scorer
from orchestrator.supervisor.checks.completion import check_done
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, after, run_until, when
from orchestrator.support.units import format_score

QUEUE = 3
_OVER = "Not scored: this session is over."
_UNSEEN = "This task is graded once, after you have finished. Test your work yourself."
_POLL = 0.05
_TIME_TO_COLLECT = 5.0  # whoever asked may be gone
_TIME_TO_EXIT = 0.5
_WAIT_HEARTBEAT = 3.0  # `wait-for` shows that it lives more often than this


class ScoreRequests:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._mailbox = Mailbox(lane.shell.sandbox.folder)
        self._busy = asyncio.Lock()
        self._closed = False

    async def serve(self) -> None:
        while True:
            waiting = self._mailbox.waiting()
            for name in waiting[QUEUE:]:
                self._mailbox.answer(name, False, "Not scored: too many scorings are waiting.")
            if waiting:
                async with self._busy:
                    ok = False
                    text = _OVER
                    with suppress(CutOff):
                        closing = deadline.reaches(self._lane.run.state, deadline.CLOSING)
                        ok, text = await run_until(
                            closing, self._answer(self._mailbox.read(waiting[0]))
                        )
                    self._mailbox.answer(waiting[0], ok, self._lane.run.journal.redact(text))
            await asyncio.sleep(_POLL)

    async def quiet(self) -> None:
        """Wait out the scoring under way, if there is one, and let `score` print its result."""
        if self._busy.locked():
            async with self._busy:
                with suppress(CutOff):
                    await run_until(after(_TIME_TO_COLLECT), when(self._mailbox.is_collected)())
                await asyncio.sleep(_TIME_TO_EXIT)

    async def time_out(self, seconds: float) -> None:
        """Return when a command has had `seconds`, counted afresh after any `wait-for` in it."""
        await asyncio.sleep(seconds)
        while (left := max(seconds, _WAIT_HEARTBEAT) - self._mailbox.seconds_since_wait()) > 0:
            await asyncio.sleep(left)
        await self.quiet()

    def set_wake_reason(self, why: str | None) -> None:
        self._mailbox.set_wake_reason(why)

    async def tidy(self) -> None:
        """Between steps, drop the snapshots of past scorings; but never wait for one."""
        if not self._busy.locked():
            async with self._busy:
                await self._lane.run.drop_unkept_snapshots()

    async def close(self) -> None:
        self._closed = True
        await self.quiet()

    async def _answer(self, description: str) -> tuple[bool, str]:
        lane = self._lane
        task = self._lane.run.task
        option = description.partition(" ")[0]
        if option in ("-h", "--help"):
            return True, lane.run.templates.render("score_help", score=task.visible_score)
        if option in ("--best", "--restore") and not self._closed:
            if not task.visible_score:
                return False, _UNSEEN if task.score else "This task has no score."
            return await self._best(restore=option == "--restore")
        most = task.reset.enabled and task.reset.attempts
        if self._closed or (most and lane.instance.asked_scorings >= most):
            return False, _OVER
        if task.visible_score:
            attempt = await scorer.score(lane, await lane.snapshot(), "agent", description)
            return attempt.error is None, self._result(attempt)
        if task.done and task.done.command:
            findings = await check_done(lane, await lane.snapshot(), review=False)
            finished = " The task is done." if lane.run.state.done else ""
            return not findings, findings or f"The acceptance check passes.{finished}"
        return False, _UNSEEN if task.score else "This task has no scorer. Test your work yourself."

    async def _best(self, restore: bool) -> tuple[bool, str]:
        """The attempt's description is left out: it may be from before a wipe."""
        lane = self._lane
        best = lane.state.best
        tree = lane.state.best_tree
        assert lane.run.task.score
        differences = await best_files.differences_from_best(lane, tree) if tree else []
        problem = await best_files.restore(lane, differences) if restore and differences else None
        text = lane.run.templates.render(
            "score_best",
            best=best and format_score(best.value),
            editable=lane.run.task.score.editable,
            differences=differences,
            restored=restore,
            problem=problem,
        )
        return bool(best) and problem is None, text

    def _result(self, attempt: e.Scored) -> str:
        state = self._lane.run.state
        best = self._lane.state.best
        spec = state.task.score
        assert spec
        beats_best = False
        if attempt.value is not None and best and best.value is not None:
            beats_best = spec.beats(attempt.value, best.value)
        # Two scores that differ must not look the same.
        others = {earlier.value for earlier in state.attempts} - {attempt.value}
        needs_all_digits = format_score(attempt.value) in map(format_score, others)
        show = repr if needs_all_digits else format_score
        return self._lane.run.templates.render(
            "score_result",
            score=spec,
            output=attempt.output.rstrip() if spec.shows_output else "",
            error=attempt.error,
            value=show(attempt.value),
            values=[format_score(value) for value in sorted(attempt.values)],
            unchanged=attempt.tree == state.snapshots[0].tree,
            is_best=best is attempt,
            beats_best=beats_best,
            ties_best=best and best.value == attempt.value,
            best=best and show(best.value),
        )
