"""Everything that a new instance is told. Nothing else crosses a wipe."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.prompting import Templates
from orchestrator.sandbox.shell import CHORE_TIMEOUT
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.limits import gauges
from orchestrator.supervisor.machine import inspect_sandbox
from orchestrator.supervisor.restoring import restore_best
from orchestrator.task.sandbox_keys import SandboxSpec
from orchestrator.task.schema import Task
from orchestrator.task.units import format_duration, format_score, format_size, limits_in_words
from orchestrator.task.values import split_mount
from orchestrator.text import plural, size

_BRIEFING = 4000  # bytes
_TOOLS_AND_FRAMING = 3000  # tokens, at most


async def start_instance(lane: LiveLane) -> e.EndedBy | None:
    """Start one, or continue one that is parked; unless the budget could not pay for a step."""
    run, parked = lane.run, lane.state.instance
    if parked is None and run.task.restore == "best" and not lane.state.restored:
        await restore_best(lane)
    started = parked.started if parked else await look_around(lane)
    prompt = parked.thread.most_tokens if parked else fresh_prompt_tokens(lane, started)
    try:
        run.meter.allowance(prompt, "work", lane.number)
    except BudgetSpent as spent:
        if not run.state.in_flight:  # otherwise there may be enough once those have settled
            return spent.limit
    if parked:
        lane.notify(going_on(lane))
        lane.record(e.InstanceContinued())
    else:
        lane.record(started)
    return None


async def look_around(lane: LiveLane) -> e.InstanceStarted:
    """The event that starts an instance, with what it is to be told of its sandbox."""
    commit, machine = await inspect_sandbox(lane.shell)
    return e.InstanceStarted(commit, await _briefing(lane), machine)


def fresh_prompt_tokens(lane: LiveLane, started: e.InstanceStarted) -> int:
    """A bound on the size of a thread's first request."""
    return sum(map(size, first_words(lane, started))) + _TOOLS_AND_FRAMING


async def _briefing(lane: LiveLane) -> str:
    command = lane.run.task.briefing
    if command is None:
        return ""
    outcome = await lane.shell.run(command, limit=_BRIEFING)
    if error := outcome.failure(CHORE_TIMEOUT):
        lane.record(e.Warned(f"briefing: {error}. The agent gets its output all the same."))
    return outcome.text.strip()


def going_on(lane: LiveLane) -> str:
    """For a conversation that was told that its session was ending."""
    return f"Your session has been extended, by {_limits(lane)}. Carry on."


def first_words(lane: LiveLane, started: e.InstanceStarted) -> tuple[str, str]:
    """The system prompt and the first message."""
    run, state = lane.run, lane.run.state
    note = lane.state.note if "note" in run.task.carry else None
    if note and not (run.task.reset.enabled or state.instances[note.number - 1].wiped):
        note = None  # its author's conversation goes on
    baseline = state.baseline.value if state.baseline and run.task.visible_score else None
    best, branch = lane.state.best, lane.state.branch
    values = task_values(run.task) | {
        "workdir": lane.shell.sandbox.workdir,
        "limits": _limits(lane),
        "briefing": started.briefing,
        "hardware": _hardware(run.task.sandbox, started.machine),
        "programs": ", ".join(started.machine.programs),
        "baseline": "" if baseline is None else format_score(baseline),
        "best": format_score(best.value) if best and run.task.restore == "best" else "",
        "direction": branch.direction or "" if branch and lane.state.limits else "",
        "note": note.text if note else "",
        "note_origin": note.origin if note else "",
        "person_lines": bool(state.person_lines),
    }
    # It is the first if nobody has worked on its files.
    is_first = len(state.rounds) <= 1 and not any(
        instance.lane in (1, lane.number) and instance is not lane.state.instance
        for instance in state.instances
    )
    return (
        run.with_rules(run.templates.render("system", **values)),
        run.templates.render("first" if is_first else "instance", **values),
    )


def task_values(task: Task) -> dict[str, object]:
    """What a template may use. Those that depend on the run are empty here."""
    sandbox, score = task.sandbox, task.visible_score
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
        "wants_answer": task.wants_answers,
        "reviewed": task.is_reviewed,
        "network": sandbox.network,
        "machine": " and ".join(filter(None, machine)),
        "mounts": [split_mount(mount)[1:] for mount in sandbox.mounts],
        "command_timeout": format_duration(sandbox.command_timeout),
        "score_timeout": format_duration(score.timeout) if score else "",
        "has_wait_tool": not task.agent.is_outside,
        "is_timed": bool(task.budget.time or (task.reset.enabled and task.reset.every)),
        "resets": task.reset.enabled,
        "restores": task.restore == "best",
        "carries_note": "note" in task.carry,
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
    templates, values = Templates(own), task_values(task) | {"goal": "<GOAL>", "note": "<NOTE>"}
    carries_note = "note" in task.carry and task.reset.enabled
    for name, needed in (("first", ["goal"]), ("instance", ["goal", *["note"] * carries_note])):
        sent = templates.render("system", **values) + templates.render(name, **values)
        for key in needed:
            if f"<{key.upper()}>" not in sent:
                yield f"prompts.{name} leaves out the {key}. Add {{{{ {key} }}}} to it."


def _limits(lane: LiveLane) -> str:
    return limits_in_words(**gauges.binding_limits(lane.run.state, lane.number))


def _hardware(sandbox: SandboxSpec, machine: e.MachineFacts) -> str:
    """What the task's limits do not already say."""
    found = []
    if machine.cores and not sandbox.cpus:
        found.append(plural(machine.cores, "core"))
    if machine.memory and not sandbox.memory:
        found.append(f"{machine.memory / 2**30:.1f} GiB of memory")
    found += [f"{count} x GPU ({gpu})" for gpu, count in Counter(machine.gpus).items()]
    if machine.cores and not (machine.gpus or sandbox.gpus):
        found.append("no NVIDIA GPU")
    return ", ".join(found)
