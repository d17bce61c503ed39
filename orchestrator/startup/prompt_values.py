"""The values that a task gives its prompts, and early checks of a task's own prompts."""

from collections.abc import Iterator

from orchestrator.support.templates import Templates
from orchestrator.support.units import format_duration, format_score, format_size
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox.network import allowed_hosts
from orchestrator.task.sections.types import split_mount


def task_values(task: Task) -> dict[str, object]:
    """What a template may use. Those that depend on the run are empty here."""
    sandbox = task.sandbox
    score = task.visible_score
    target = score.target if score else None
    machine = [
        f"{sandbox.cpus:g} CPUs" if sandbox.cpus else "",
        f"{format_size(sandbox.memory)} of memory" if sandbox.memory else "",
    ]
    return {
        "goal": task.goal,
        "score": score,
        "unseen": bool(task.score and not score),
        "target": "" if target is None else format_score(target),
        "done": task.done,
        "checklist": task.checklist,
        "excluded": task.snapshots.exclude,
        "wants_answer": task.wants_answers,
        "reviewed": task.is_reviewed,
        "network": bool(sandbox.network),
        "allowed_hosts": ", ".join(map(str, allowed_hosts(sandbox.network))),
        "secrets": ", ".join(sandbox.secrets),
        "machine": " and ".join(filter(None, machine)),
        "mounts": [split_mount(mount)[1:] for mount in sandbox.mounts],
        "command_timeout": format_duration(sandbox.command_timeout),
        "score_timeout": format_duration(score.timeout) if score else "",
        "has_wait_tool": not task.agent.is_external,
        "is_timed": bool(task.budget.time or (task.reset.enabled and task.reset.every)),
        "resets": task.reset.enabled,
        "restores": task.restore == "best",
        "carries_note": "note" in task.carry,
        "carries_attempts": "attempts" in task.carry,
        "attempts": "",
        **dict.fromkeys(("workdir", "limits", "briefing", "baseline", "best", "direction"), ""),
        **dict.fromkeys(("note", "note_origin", "person_lines", "hardware", "programs"), ""),
    }


def check_templates(task: Task) -> None:
    """Render a task's own prompts now, rather than find a mistake at the first reset."""
    templates = Templates({name: path for name, path in task.prompts if path})
    for filler in ("", "x"):
        values = {key: filler if v == "" else v for key, v in task_values(task).items()}
        for name in ("system", "first", "instance"):
            templates.render(name, **values)
        templates.render(
            "note", goal=task.goal, words=1, inherited=filler, sections=task.note.sections
        )


def left_out(task: Task) -> Iterator[str]:
    """Warnings of what a task's own prompts never pass on."""
    if not (own := {name: path for name, path in task.prompts if path}):
        return
    templates = Templates(own)
    values = task_values(task) | {"goal": "<GOAL>", "note": "<NOTE>", "attempts": "<ATTEMPTS>"}
    carried = [key for key in ("note", "attempts") if key in task.carry and task.reset.enabled]
    for name, needed in (("first", ["goal"]), ("instance", ["goal", *carried])):
        sent = templates.render("system", **values) + templates.render(name, **values)
        for key in needed:
            if f"<{key.upper()}>" not in sent:
                yield f"prompts.{name} leaves out the {key}. Add {{{{ {key} }}}} to it."
