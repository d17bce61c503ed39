"""What a run is given before its first instance: its parent's note, and `note.initial`."""

from orchestrator.journal.state.run import RunState
from orchestrator.support.templates import message


def with_given_notes(text: str, state: RunState) -> str:
    """The first instance's message, followed by them. A task's own template cannot drop them."""
    inherited = state.inherited
    is_measured = inherited and inherited.is_merged and state.baseline and not state.baseline.error
    given = message(
        "given_notes",
        "given",
        parent=state.parent,
        initial=state.created.initial_note,
        goal=state.task.goal,
        baseline=is_measured and state.task.visible_score,
    )
    return f"{text}\n\n{given}" if given else text
