"""Answers the agent's `score` command, one request at a time, and hears of its `wait-for`."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from orchestrator.journal import events as e
from orchestrator.sandbox.base import SandboxDown
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.supervisor.checks.best_files import BestFiles
from orchestrator.supervisor.checks.completion import CompletionCheck
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.limits import deadline, usage
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.templates import message
from orchestrator.support.units import format_score

QUEUE = 3
_POLL = 0.02
_TIME_TO_COLLECT = 5.0  # whoever asked may be gone
_TIME_TO_EXIT = 0.5
_WAIT_HEARTBEAT = 3.0  # `wait-for` shows that it lives more often than this

_say = partial(message, "score_refusals")


class ScoreRequests:
    """Serves the mailbox of one instance's sandbox."""

    def __init__(
        self,
        log: LaneLog,
        sandbox: LaneSandbox,
        scorer: Scorer,
        best_files: BestFiles,
        completion: CompletionCheck,
        prompts: RunPrompts,
    ) -> None:
        self._log = log
        self._sandbox = sandbox
        self._scorer = scorer
        self._best_files = best_files
        self._completion = completion
        self._prompts = prompts
        self._mailbox = sandbox.current.mailbox
        self._busy = asyncio.Lock()
        self._closed = False

    async def serve(self) -> None:
        while True:
            waiting = await self._mailbox.waiting()
            for name in waiting[QUEUE:]:
                self._mailbox.answer(name, False, _say("too_many"))
            async with self._busy:
                await self._serve(waiting[0])
            await self._scorer.publish_best()
            await asyncio.sleep(_POLL)

    async def _serve(self, name: str) -> None:
        try:
            description = await self._mailbox.read(name)
        except SandboxDown:
            return  # it will still be waiting when the sandbox is back
        ok = False
        text = _say("over")
        with suppress(CutOff):
            closing = deadline.reaches(self._log.run_state, deadline.CLOSING)
            ok, text = await run_until(closing, self._answer(description))
        self._mailbox.answer(name, ok, self._log.journal.redact(text))

    async def wait_idle(self) -> None:
        """Wait out the scoring under way, if there is one, and let `score` print its result."""
        if self._busy.locked():
            async with self._busy:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TIME_TO_COLLECT):
                        while not await self._mailbox.is_collected():
                            await asyncio.sleep(_POLL)
                await asyncio.sleep(_TIME_TO_EXIT)

    async def time_out(self, seconds: float) -> None:
        """Return when a command has had `seconds`, counted afresh after any `wait-for` in it."""
        await asyncio.sleep(seconds)
        patience = max(seconds, _WAIT_HEARTBEAT)
        while (left := patience - await self._mailbox.seconds_since_wait()) > 0:
            await asyncio.sleep(left)
        await self.wait_idle()

    def set_wake_reason(self, why: str | None) -> None:
        self._mailbox.set_wake_reason(why)

    async def prune_snapshots(self, snapshots: Snapshots) -> None:
        """Between steps, drop the snapshots of past scorings; but never wait for one."""
        if not self._busy.locked():
            async with self._busy:
                await snapshots.prune(self._log.run_state, in_passing=True)

    def held_back(self) -> AbstractAsyncContextManager[None]:
        """Keep the agent's requests waiting, while the supervisor uses the scorer's sandbox."""
        return self._busy

    async def close(self) -> None:
        self._closed = True
        await self.wait_idle()
        await self._scorer.publish_best()

    async def _answer(self, description: str) -> tuple[bool, str]:
        task = self._log.task
        option = description.partition(" ")[0]
        if option in ("-h", "--help"):
            return True, self._prompts.render("score_help", score=task.visible_score)
        if option in ("--best", "--restore") and not self._closed:
            if not task.visible_score:
                return False, _say("unseen" if task.score else "no_score")
            return await self._best(restore=option == "--restore")
        if self._closed or usage.left(self._log.run_state, self._log.number).get("attempts", 1) < 1:
            return False, _say("over")
        if task.visible_score:
            return await self._score(description)
        if task.done and task.done.command:
            findings = await self._completion.check(await self._sandbox.snapshot(), review=False)
            return not findings, findings or _say(
                "accepted", is_done=bool(self._log.run_state.done)
            )
        return False, _say("unseen" if task.score else "no_scorer")

    async def _best(self, restore: bool) -> tuple[bool, str]:
        """The attempt's description is left out: it may be from before a wipe."""
        best = self._log.state.best
        tree = self._log.state.best_tree
        assert self._log.task.score
        differences = await self._best_files.differences(tree) if tree else []
        problem = await self._best_files.restore(differences) if restore and differences else None
        text = self._prompts.render(
            "score_best",
            best=best and format_score(best.value),
            editable=self._log.task.score.editable,
            differences=differences,
            restored=restore,
            problem=problem,
        )
        return bool(best) and problem is None, text

    async def _score(self, description: str) -> tuple[bool, str]:
        known = [self._log.run_state.baseline, self._log.state.best, *self._log.instance.attempts]
        comparable = [a for a in known if a and a.seq > self._log.run_state.scores_since]
        snapshot = await self._sandbox.snapshot()
        earlier = await self._scorer.same_files(snapshot, comparable)
        best_before = self._log.state.best
        attempt = await self._scorer.score(snapshot, "agent", description)
        text = self._result(attempt, best_before, earlier.value if earlier else None)
        return attempt.error is None, text

    def _result(
        self, attempt: e.Scored, best_before: e.Scored | None, same_files_scored: float | None
    ) -> str:
        state = self._log.run_state
        best = self._log.state.best
        spec = state.task.score
        assert spec
        beats_best = False
        if attempt.value is not None and best and best.value is not None:
            beats_best = spec.beats(attempt.value, best.value)
        # Two scores that differ must not look the same.
        others = {earlier.value for earlier in state.attempts} - {attempt.value}
        needs_all_digits = format_score(attempt.value) in map(format_score, others)
        show = repr if needs_all_digits else format_score
        return self._prompts.render(
            "score_result",
            score=spec,
            output=attempt.output.rstrip() if spec.shows_output else "",
            error=attempt.error,
            value=show(attempt.value),
            values=[format_score(value) for value in sorted(attempt.values)],
            unchanged=attempt.tree == state.snapshots[0].tree,
            scored_before=None
            if same_files_scored in (None, attempt.value)
            else show(same_files_scored),
            is_best=best is attempt,
            beats_best=beats_best,
            ties_best=best and best.value == attempt.value,
            best=best and show(best.value),
            best_before=best_before and show(best_before.value),
        )
