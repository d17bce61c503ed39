"""The lines that code adds to a note. They are facts, and outrank what the agent claims."""

from collections import Counter

from orchestrator.journal import events as e
from orchestrator.journal.describe import why_ended
from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.jobs import Job, list_jobs
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.templates import message
from orchestrator.support.text import one_line, plural
from orchestrator.support.units import format_score, rough_duration


async def measured(
    log: LaneLog, sandbox: Sandbox, attempt: e.Scored | None, is_checked: bool
) -> str:
    """`attempt` measures the workspace as it was left. A judge has read a checked note."""
    state = log.run_state
    instance = log.instance
    best = log.state.best
    checks = [c for c in state.done_checks if (c.by, c.lane) == ("command", log.number)]
    return message(
        "note_facts",
        "measured",
        number=instance.number,
        is_rehearsal=state.created.rehearsal,
        steps=plural(instance.spent.steps, "step"),
        duration=rough_duration(instance.spent.seconds),
        why_ended=why_ended(instance),
        acceptance=checks[-1] if checks else None,
        score=log.task.visible_score,
        attempt=attempt,
        best=best,
        best_description=one_line(best.description) if best else "",
        baseline=state.baseline.value if state.baseline else None,
        format_score=format_score,
        commits=await _commits(sandbox, instance.started.commit),
        jobs=_count_jobs(await list_jobs(sandbox)),
        is_checked=is_checked,
    )


async def _commits(sandbox: Sandbox, since: str | None) -> list[str] | None:
    revisions = f"{since}..HEAD" if since else "HEAD"
    command = f"git log --no-show-signature --format='%h %s' {revisions} --"
    result = await sandbox.run(command, limit=1 << 20)
    return [one_line(line, 70) for line in result.text.splitlines()] if result.ok else None


def _count_jobs(jobs: list[Job]) -> list[str]:
    counted = Counter(one_line(job.command, 70) for job in jobs)
    return [f"`{job}`{f' x{n}' if n > 1 else ''}" for job, n in counted.items()]
