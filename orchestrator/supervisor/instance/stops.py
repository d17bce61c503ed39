"""Decides what it means when an agent replies without calling a tool."""

from orchestrator.agents.base import Agent
from orchestrator.journal import events as e
from orchestrator.journal.state.run import ENDINGS
from orchestrator.journal.state.streaks import FEW_STEPS, STOPS_IN_A_SPELL, fault_of
from orchestrator.messages import Reply
from orchestrator.sandbox.jobs import Job
from orchestrator.supervisor.checks import scorer
from orchestrator.supervisor.checks.completion import check_done, run_acceptance
from orchestrator.supervisor.checks.score_requests import ScoreRequests
from orchestrator.supervisor.instance.job_wait import JobWaiter
from orchestrator.supervisor.instance.limits import InstanceLimits
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.aio import run_until, when
from orchestrator.support.text import one_line
from orchestrator.support.units import rough_duration


class StopHandler:
    """A stop is a hand-off, a wait for a job, an answer, a claim to be done, or idling."""

    def __init__(
        self, lane: Lane, agent: Agent, desk: ScoreRequests, limits: InstanceLimits
    ) -> None:
        self._lane = lane
        self._instance = lane.instance
        self._task = lane.run.task
        self._agent = agent
        self._desk = desk
        self._limits = limits
        self._jobs = JobWaiter(lane.shell, self._task.sandbox.command_timeout)

    async def handle(self, reply: Reply) -> None:
        """Raises CutOff if a wait for a job ends with a message for the agent, or with a limit."""
        warned_of = self._limits.near_limit() if self._instance.announced else None
        if fault := fault_of(reply):
            if warned_of:
                self._limits.trigger(warned_of)
            elif not self._limits.is_over():
                self._nudge(fault=fault)
            return
        await self._desk.quiet()
        if not warned_of and await self._wait_for_jobs():
            return
        # Where another instance will follow, the last words are for it and are no final answer.
        hands_off = warned_of is not None and warned_of not in ("share", *ENDINGS)
        if self._task.wants_answers and not hands_off:
            self._limits.trigger("answered")
            return
        await self._measure(reply, hands_off)

    async def _measure(self, reply: Reply, hands_off: bool) -> None:
        """An agent that stops talking has not finished until a measurement says so."""
        lane = self._lane
        findings = ""
        with lane.clock.paused():
            snapshot = await lane.snapshot()
            await scorer.score_if_changed(lane, snapshot)
            is_unchecked = self._task.wants_answers or self._task.takes_agents_word
            if self._instance.ended_by != "target" and not (hands_off and is_unchecked):
                findings = await check_done(lane, snapshot, claim=reply.text)
        limit = self._limits.near_limit()
        # A limit that is near from the first step must not hide an agent that does nothing.
        has_worked = self._instance.own_steps > FEW_STEPS + 1 or limit in ("time", "budget_time")
        if not (limit and has_worked):
            lane.record(e.Idled(snapshot.tree))
        if self._limits.is_over():
            return
        if limit:
            self._limits.trigger(limit)
        elif self._instance.idles % STOPS_IN_A_SPELL == 0 and self._task.reset.enabled:
            self._limits.trigger("idle")
        else:
            self._nudge(findings=findings)

    async def _wait_for_jobs(self) -> bool:
        """Whether there was anything to wait for. If so, the agent is told what came of it."""
        lane = self._lane
        jobs = await self._jobs.awaited()
        if not jobs or self._limits.is_over():
            return False
        if (done := self._task.done) and done.command:
            with lane.clock.paused():
                if (await run_acceptance(lane, done, await lane.snapshot())).passed:
                    return False
        lane.record(e.Busy(f"waiting for a job: {'; '.join(map(_describe, jobs))}"))
        has_other_news = when(lambda: self._limits.is_over() or bool(lane.state.notices))
        news = await run_until(has_other_news, self._jobs.wait(jobs))
        if news is None:
            return False
        text = lane.run.templates.render(
            "job_news",
            ended=[*map(_describe, news.ended)],
            running=[*map(_describe, news.running)],
            waited=rough_duration(news.seconds),
            has_wait_tool=any(tool.name == "wait" for tool in self._instance.thread.tools),
        )
        self._tell(text)
        return True

    def _nudge(self, fault: str = "", findings: str = "") -> None:
        score = self._task.visible_score
        text = self._lane.run.templates.render(
            "nudge",
            cut_off=fault == "cut_off",
            fault=fault,
            findings=findings,
            is_open_ended=bool(score and score.target is None and not self._task.done),
            next_stop_resets=self._task.reset.enabled,
        )
        self._tell(text)

    def _tell(self, text: str) -> None:
        self._agent.tell("nudge", f"{text}\n{self._limits.footer()}".strip())


def _describe(job: Job) -> str:
    return f"`{one_line(job.command)}` (pid {job.pid})"
