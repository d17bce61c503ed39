"""What `resume --set` may change in a run that has begun, and what each change entails."""

import shlex
from collections.abc import Sequence
from typing import Any

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import secrets_of
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.settings import load_settings
from orchestrator.startup import preflight
from orchestrator.startup.prompt_values import task_values
from orchestrator.support.files import write_whole
from orchestrator.support.templates import message
from orchestrator.task.load.loader import amend, differences, to_yaml
from orchestrator.task.schema import Task

_RESCORE: tuple[e.Effect, ...] = ("recheck", "rescore")
MACHINE_KEYS = ("cpus", "memory", "gpus", "network", "env", "secrets")

# A section stands for all of its keys. What the agent is told of each is in prompts/changes.j2.
CHANGEABLE: dict[str, tuple[e.Effect, ...]] = {
    **dict.fromkeys(("goal", "rules", "budget", "reset", "model", "judge", "note", "patience"), ()),
    **dict.fromkeys(("score.target", "score.confirm", "snapshots.max_size"), ()),
    **dict.fromkeys(("setup.timeout", "setup.network", "setup.secrets"), ()),
    **dict.fromkeys(("sandbox.command_timeout", "sandbox.healthcheck.timeout"), ()),
    "sandbox.start_timeout": (),
    "done.timeout": ("recheck",),
    "score.timeout": _RESCORE,
    **{f"score.sandbox.{key}": _RESCORE for key in MACHINE_KEYS},
    **{f"sandbox.{key}": (*_RESCORE, "restart") for key in (*MACHINE_KEYS, "pids")},
}
JOBS_WILL_END = (
    "This change needs a restart of the sandbox, so its background jobs will end. The workspace "
    "and what the agent installed are kept."
)


class NeedsNewRun(InputError):
    """A change that a run cannot take once it has begun."""


def changed_task(task: Task, sets: Sequence[str]) -> Task:
    """Raises InputError."""
    new = amend(task, sets)
    if new.note.initial != task.note.initial:
        raise NeedsNewRun("note.initial is read once, when a run is created, so it cannot change.")
    effects = effects_of(task, new)
    if "rescore" in effects and (score := new.visible_score) and not score.is_repeatable:
        raise NeedsNewRun(
            f"This change can alter scores, and with score.in: {score.where} the best files cannot "
            "be scored again, so old and new scores would not be comparable."
        )
    is_other = (new.model.name, new.model.effective_api) != (
        task.model.name,
        task.model.effective_api,
    )
    if is_other and task.agent.is_external:
        raise NeedsNewRun(
            f"The session of {task.agent.label} is bound to its model, so the model cannot change "
            "in a run that has begun."
        )
    return new


def effects_of(old: Task, new: Task) -> tuple[e.Effect, ...]:
    """Raises NeedsNewRun for a key that may not change."""
    effects = set[e.Effect]()
    for key, (before, after) in _changes(old, new).items():
        if (row := _row_of(key)) is None:
            raise NeedsNewRun(
                f"{key} cannot change in a run that has begun: its scores would not be comparable."
            )
        # More time cannot alter a score that was had, so it is allowed where no rescoring is.
        is_longer = key == "score.timeout" and after and before and after > before
        is_harmless = is_longer and new.score and not new.score.is_repeatable
        effects.update(("recheck",) if is_harmless else CHANGEABLE[row])
    return tuple(sorted(effects))


def requested_task(folder: RunFolder, state: RunState, sets: Sequence[str]) -> Task:
    """The run's task with these changes. Raises InputError."""
    try:
        new = changed_task(state.task, sets)
        if new != state.task:
            _check_against_run(state, new)
    except NeedsNewRun as error:
        words = ["orchestrate", "run", str(folder.task), "--from", folder.name]
        words += [word for assignment in sets for word in ("--set", assignment)]
        words += ["--rehearse"] if state.created.rehearsal else []
        if folder.runs_dir.resolve() != load_settings().runs_dir.resolve():
            words += ["--runs-dir", str(folder.runs_dir)]
        raise InputError(
            f"{error} Start a new run from this one's files and note:\n  {shlex.join(words)}"
        ) from None
    return new


def ends_jobs(state: RunState, new: Task) -> bool:
    """Whether the change restarts a sandbox that may have jobs. A finished run has none."""
    is_finished = state.ended and state.ended.state == "finished"
    return bool(state.instances) and not is_finished and "restart" in effects_of(state.task, new)


def record_change(journal: Journal, new: Task) -> None:
    """One event holds the change and all that it entails, so a crash cannot leave half of it."""
    state = journal.state
    old = state.task
    change = e.TaskChanged(new.dump(), _changes(old, new), effects_of(old, new))
    if state.instances:  # otherwise nobody has been told anything, and every warning is to come
        change.notice = _notice(state, new, change, is_fresh=False)
        change.fresh_notice = _notice(state, new, change, is_fresh=True)
        known = preflight.warnings(old, state.created.rehearsal)
        warnings = [x for x in preflight.warnings(new, state.created.rehearsal) if x not in known]
        for warning in warnings + [JOBS_WILL_END] * ends_jobs(state, new):
            journal.append(e.Warned(warning))
    journal.append(change)


def refresh_task_file(journal: Journal) -> None:
    """Done at every start, since a crash may have come between a change and this."""
    if journal.state.changes:
        write_whole(journal.folder.task, to_yaml(journal.state.task).encode())


def _changes(old: Task, new: Task) -> dict[str, tuple[Any, Any]]:
    """Without the empty lists and maps that come into being with their section."""
    found = differences(old, new).items()
    return {key: pair for key, pair in found if not all(x in (None, [], {}) for x in pair)}


def _row_of(key: str) -> str | None:
    return next((row for row in CHANGEABLE if f"{key}.".startswith(f"{row}.")), None)


def _check_against_run(state: RunState, new: Task) -> None:
    if new.score and new.score.where == "live" and any(a.by == "final" for a in state.attempts):
        raise InputError(
            "This run was graded in its own sandbox, where an agent could now find the unseen "
            "tests or their results. Start a new run."
        )
    if new.goal != state.task.goal:
        if state.done and state.done.by == "command":
            raise NeedsNewRun(
                "done.command already passes, so the run would end before any work on another "
                "goal. That needs another done.command too."
            )
        if new.wants_answers and state.rounds:
            raise NeedsNewRun("This run's lanes give answers to the goal that it began with.")
    written = str([after for _, after in differences(state.task, new).values()])
    if any(secret in written for secret in secrets_of(state.with_former_secrets(new))):
        raise InputError(
            "The change contains one of your keys or secrets, which would be stored in the run's "
            "folder. Remove it; sandbox.secrets passes a variable by name."
        )
    if not state.created.rehearsal:
        preflight.check_price(new)
    if (new.budget.cost or new.reset.cost) and state.spent.cost is None and state.spent.tokens:
        raise InputError(
            "Part of this run had no known price, so a limit on cost cannot be kept. Limit tokens."
        )


def _notice(state: RunState, new: Task, change: e.TaskChanged, is_fresh: bool) -> str:
    rules = [*new.rules, *state.pinned]
    lines = message(
        "changes",
        "lines",
        **task_values(new),
        changed={_row_of(key) for key in change.changes},
        is_fresh=is_fresh,
        is_rescored="rescore" in change.effects,
        new_rules=[rule for rule in rules if rule not in state.rules],
        removed_rules=[rule for rule in state.rules if rule not in rules],
        variables=[k.rpartition(".")[2] for k in change.changes if _row_of(k) == "sandbox.env"],
        sandbox=new.sandbox,
    )
    return lines and message("changes", "notice", lines=lines, is_fresh=is_fresh)
