"""What `resume --set` may change in a run that has begun."""

from collections.abc import Sequence

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.writer import Journal
from orchestrator.startup import preflight
from orchestrator.support.files import write_whole
from orchestrator.task.load.loader import amend, differences, to_yaml
from orchestrator.task.schema import Task

_CHANGEABLE = (
    "budget",
    "reset",
    "model",
    "judge",
    "note",
    "patience",
    "score.target",
    "score.confirm",
    "snapshots.max_size",
)


def changed_task(task: Task, sets: Sequence[str]) -> Task:
    new = amend(task, sets)
    for key in differences(task, new):
        if not any(f"{key}.".startswith(f"{allowed}.") for allowed in _CHANGEABLE):
            raise InputError(
                f"{key} cannot change in a run that has begun: its scores would not be "
                f"comparable. Start a new run for that. resume may set {', '.join(_CHANGEABLE)}."
            )
    is_other = (new.model.name, new.model.effective_api) != (
        task.model.name,
        task.model.effective_api,
    )
    if is_other and task.agent.is_external:
        raise InputError(
            f"The session of {task.agent.label} is bound to its model, so the model cannot change "
            "in a run that has begun. Start a new run for that."
        )
    return new


def record_change(journal: Journal, new: Task) -> None:
    state = journal.state
    if new.score and new.score.where == "live" and any(a.by == "final" for a in state.attempts):
        raise InputError(
            "This run was graded in its own sandbox, where an agent could now find the unseen "
            "tests or their results. Start a new run."
        )
    if not state.created.rehearsal:
        preflight.check_price(new)
    if (new.budget.cost or new.reset.cost) and state.spent.cost is None and state.spent.tokens:
        raise InputError(
            "Part of this run had no known price, so a limit on cost cannot be kept. Limit tokens."
        )
    journal.append(e.TaskChanged(new.dump(), differences(state.task, new)))
    write_whole(journal.folder.task, to_yaml(new).encode())
