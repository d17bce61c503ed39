"""Decides what it means when an agent replies without calling a tool."""

from orchestrator.agents.base import Agent
from orchestrator.journal import events as e
from orchestrator.journal.state.run import ENDINGS
from orchestrator.journal.state.streaks import FEW_STEPS, STOPS_IN_A_SPELL, fault_of
from orchestrator.messages import Reply
from orchestrator.sandbox.jobs import Job
from orchestrator.supervisor.checks.acceptance import AcceptanceCheck
from orchestrator.supervisor.checks.completion import CompletionCheck
from orchestrator.supervisor.checks.score_requests import ScoreRequests
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.instance.job_wait import JobWaiter
from orchestrator.supervisor.instance.limits import InstanceLimits
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.aio import run_until, when
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score, rough_duration


class StopHandler:
    """A stop is a hand-off, a wait for a job, an answer, a claim to be done, or idling."""

    def __init__(
        self,
        log: LaneLog,
        sandbox: LaneSandbox,
        agent: Agent,
        scorer: Scorer,
        acceptance: AcceptanceCheck,
        completion: CompletionCheck,
        requests: ScoreRequests,
        limits: InstanceLimits,
        prompts: RunPrompts,
    ) -> None:
        self._log = log
        self._sandbox = sandbox
        self._agent = agent
        self._scorer = scorer
        self._acceptance = acceptance
        self._completion = completion
        self._requests = requests
        self._limits = limits
        self._prompts = prompts
        self._instance = log.instance
        self._task = log.task
        self._jobs = JobWaiter(sandbox.current, log.task.sandbox.command_timeout)

    async def handle(self, reply: Reply) -> None:
        """Raises CutOff if a wait for a job ends with a message for the agent, or with a limit."""
        warned_of = self._limits.near_limit() if self._instance.announced else None
        if fault := fault_of(reply):
            if warned_of:
                self._limits.trigger(warned_of)
            elif not self._limits.is_over():
                self._nudge(fault=fault)
            return
        await self._requests.wait_idle()
        if not warned_of and await self._wait_for_jobs():
            return
        # Where another instance will follow, the last words are for it and are no final answer.
        hands_off = warned_of is not None and warned_of not in ("share", *ENDINGS)
        if self._task.wants_answers and not hands_off:
            self._limits.trigger("answered")
            return
        # To stop is to ask for a check, unless the agent was told that a reset or a fork is near.
        is_asked_for = warned_of is None or warned_of in ENDINGS
        await self._measure(reply, hands_off, None if is_asked_for else "strategy")

    async def _measure(self, reply: Reply, hands_off: bool, occasion: e.Occasion | None) -> None:
        """An agent that stops talking has not finished until a measurement says so."""
        findings = ""
        async with self._log.journal.off_the_clock(self._log.number):
            snapshot = await self._sandbox.snapshot()
            best_before = self._log.state.best
            await self._scorer.score_if_changed(snapshot, occasion)
            is_unchecked = self._task.wants_answers or self._task.takes_agents_word
            if self._instance.ended_by != "target" and not (hands_off and is_unchecked):
                findings = await self._completion.check(
                    snapshot, claim=reply.text, occasion=occasion
                )
        limit = self._limits.near_limit()
        # A limit that is near from the first step must not hide an agent that does nothing.
        has_worked = self._instance.own_steps > FEW_STEPS + 1 or limit in ("time", "budget_time")
        if not (limit and has_worked):
            self._log.record(e.Idled(snapshot.tree))
        if self._limits.is_over():
            return
        if limit:
            self._limits.trigger(limit)
        elif self._instance.idles % STOPS_IN_A_SPELL == 0 and self._task.reset.enabled:
            self._limits.trigger("idle")
        else:
            best = self._log.state.best
            self._nudge(findings=findings, new_best=None if best is best_before else best)

    async def _wait_for_jobs(self) -> bool:
        """Whether there was anything to wait for. If so, the agent is told what came of it."""
        jobs = await self._jobs.awaited()
        if not jobs or self._limits.is_over():
            return False
        if (done := self._task.done) and done.command:
            async with self._log.journal.off_the_clock(self._log.number):
                if (await self._acceptance.run(done, await self._sandbox.snapshot())).passed:
                    return False
        self._log.record(e.Busy(f"waiting for a job: {'; '.join(map(_describe, jobs))}"))
        has_other_news = when(lambda: self._limits.is_over() or bool(self._log.state.notices))
        news = await run_until(has_other_news, self._jobs.wait(jobs))
        if news is None:
            return False
        text = self._prompts.render(
            "job_news",
            ended=[*map(_describe, news.ended)],
            running=[*map(_describe, news.running)],
            waited=rough_duration(news.seconds),
            has_wait_tool=any(tool.name == "wait" for tool in self._instance.thread.tools),
        )
        self._tell(text)
        return True

    def _nudge(self, fault: str = "", findings: str = "", new_best: e.Scored | None = None) -> None:
        score = self._task.visible_score
        text = self._prompts.render(
            "nudge",
            cut_off=fault == "cut_off",
            fault=fault,
            findings=findings,
            new_best=new_best and format_score(new_best.value),
            is_open_ended=bool(score and score.target is None and not self._task.done),
            next_stop_resets=self._task.reset.enabled,
        )
        self._tell(text)

    def _tell(self, text: str) -> None:
        self._agent.tell("nudge", f"{text}\n{self._limits.footer()}".strip())


def _describe(job: Job) -> str:
    return f"`{one_line(job.command)}` (pid {job.pid})"
