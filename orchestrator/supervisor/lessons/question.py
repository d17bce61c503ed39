"""The question that asks for lessons: a bounded account of the run, from its journal."""

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.supervisor.lessons.citations import citable_attempts
from orchestrator.support.text import clip, one_line, size
from orchestrator.support.units import format_score

MOST_LESSONS = 3  # in a run, however often it is resumed
LONGEST_LESSON = 600  # characters
_MOST_NOTES = 4
_MOST_METRICS = 6


def has_findings(state: RunState) -> bool:
    """With neither an attempt nor a note, there is nothing to draw a lesson from."""
    return len(citable_attempts(state)) > 1 or any(each.note for each in state.instances)


def question_values(state: RunState, limit: int) -> dict[str, object]:
    """For prompts/propose_lessons.j2. What comes from the run takes about `limit` bytes."""
    task = state.task
    notes = [(i.number, i.note.text) for i in state.instances if i.note][-_MOST_NOTES:]
    attempts = _attempts(state, limit * 2 // 5)
    lessons = (*state.lessons.proposed, *state.lessons.told)
    known = "\n".join(f"- {one_line(each['text'], 300)}" for each in lessons)
    return {
        "task": task.name,
        "goal": clip(task.goal, limit // 8),
        "score": task.visible_score,
        "attempts": attempts,
        "left_out": len(citable_attempts(state)) - len(attempts),
        "notes": [(number, clip(text, limit * 2 // 5 // len(notes))) for number, text in notes],
        "known": clip(known, limit // 8),
        "most": MOST_LESSONS - len(state.lessons.proposed),
        "longest": LONGEST_LESSON * 2 // 3,  # models count characters poorly
    }


def _attempts(state: RunState, room: int) -> list[dict[str, object]]:
    """If not all fit: the baseline and the best, then the gains, then the latest."""
    attempts = citable_attempts(state)

    def priority(number: int) -> tuple[bool, bool, int]:
        attempt = state.attempts[number]
        return attempt in (state.baseline, state.best), attempt.seq in state.gains, number

    rows: dict[int, dict[str, object]] = {}
    for number in sorted(attempts, key=priority, reverse=True):
        row = _row(number, attempts[number], state)
        if (room := room - size(str([*row.values()]))) < 0 and len(rows) >= 2:
            break
        rows[number] = row
    return [rows[number] for number in sorted(rows)]


def _row(number: int, attempt: e.Scored, state: RunState) -> dict[str, object]:
    metrics = [f"{key}={value}" for key, value in attempt.metrics.items()][:_MOST_METRICS]
    return {
        "number": number,
        "is_baseline": state.attempts[number] is state.baseline,
        "is_comparable": attempt.seq > state.scores_since,
        "value": format_score(attempt.value),
        "error": one_line(attempt.error or "", 200),
        "is_best": state.attempts[number] is state.best,
        "description": one_line(attempt.description, 300),
        "metrics": one_line(", ".join(metrics), 200),
    }
