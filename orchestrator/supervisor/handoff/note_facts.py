"""The lines that code adds to a note. They are facts, and outrank what the agent claims."""

from collections import Counter

from orchestrator.journal import events as e
from orchestrator.journal.describe import why_ended
from orchestrator.sandbox.jobs import Job, list_jobs
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.text import one_line, plural
from orchestrator.support.units import format_score, rough_duration

_LISTED = 4


async def measured(lane: Lane, attempt: e.Scored | None) -> str:
    instance = lane.instance
    rehearsal = lane.run.state.created.rehearsal
    lines = [
        f"Instance {instance.number}{' of a rehearsal' if rehearsal else ''} took "
        f"{plural(instance.spent.steps, 'step')} in {rough_duration(instance.spent.seconds)}, "
        f"and ended because {why_ended(instance)}.",
        *_scores(lane, attempt),
        await _commits(lane),
        _jobs(await list_jobs(lane.shell)),
    ]
    return "\n".join(f"- {line}" for line in lines if line)


def _scores(lane: Lane, attempt: e.Scored | None) -> list[str]:
    state = lane.run.state
    score = lane.run.task.visible_score
    checks = [
        check for check in state.done_checks if (check.by, check.lane) == ("command", lane.number)
    ]
    lines = [f"The acceptance check {'passes' if c.passed else 'fails'}." for c in checks[-1:]]
    if score is None:
        return lines
    if attempt is None:
        left = "could not be scored in time"
    elif attempt.error:
        left = f"fails to score: {attempt.error}"
    else:
        left = f"scores {format_score(attempt.value)}"
    better = "lower" if score.direction == "minimize" else "higher"
    lines.append(f"The workspace as left {left} ({better} is better).")
    if best := lane.state.best:
        source = f"instance {best.instance}" if best.instance else "the untouched workspace"
        tried = f', "{one_line(best.description)}"' if best.description else ""
        baseline = format_score(state.baseline.value if state.baseline else None)
        lines.append(
            f"Best so far: {format_score(best.value)} ({source}{tried}). Baseline: {baseline}."
        )
    return lines


async def _commits(lane: Lane) -> str:
    start = lane.instance.started.commit
    log = await lane.shell.run(
        f"git log --no-show-signature --format='%h %s' {f'{start}..' if start else ''}HEAD --",
        limit=1 << 20,
    )
    if not log.ok:
        return ""
    commits = [one_line(line, 70) for line in log.text.splitlines()]
    return f"New commits, latest first: {_some(commits)}" if commits else "No new commits."


def _jobs(jobs: list[Job]) -> str:
    counted = Counter(one_line(job.command, 70) for job in jobs)
    named = [f"`{job}`{f' x{n}' if n > 1 else ''}" for job, n in counted.items()]
    return f"Jobs still running: {_some(named)}" if named else ""


def _some(items: list[str]) -> str:
    more = f"; and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return "; ".join(items[:_LISTED]) + more
