"""Everything that a new instance is told. Nothing else crosses a wipe."""

from collections import Counter

from orchestrator.journal import events as e
from orchestrator.meter.admission import BudgetSpent
from orchestrator.sandbox.mounted.shell import CHORE_TIMEOUT
from orchestrator.startup.prompt_values import task_values
from orchestrator.supervisor.handoff.machine import inspect_sandbox
from orchestrator.supervisor.lane.sandbox import restore_best
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.supervisor.limits import usage
from orchestrator.support.text import plural, size
from orchestrator.support.units import format_score, limits_in_words
from orchestrator.task.sections.sandbox import SandboxSpec

_BRIEFING = 4000  # bytes
_TOOLS_AND_FRAMING = 3000  # tokens, at most


async def start_instance(lane: Lane) -> e.EndedBy | None:
    """Start one, or continue one that is parked; unless the budget could not pay for a step."""
    run = lane.run
    parked = lane.state.instance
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


async def look_around(lane: Lane) -> e.InstanceStarted:
    """The event that starts an instance, with what it is to be told of its sandbox."""
    commit, machine = await inspect_sandbox(lane.shell)
    return e.InstanceStarted(commit, await _briefing(lane), machine)


def fresh_prompt_tokens(lane: Lane, started: e.InstanceStarted) -> int:
    """A bound on the size of a thread's first request."""
    return sum(map(size, first_words(lane, started))) + _TOOLS_AND_FRAMING


async def _briefing(lane: Lane) -> str:
    command = lane.run.task.briefing
    if command is None:
        return ""
    outcome = await lane.shell.run(command, limit=_BRIEFING)
    if error := outcome.failure(CHORE_TIMEOUT):
        lane.record(e.Warned(f"briefing: {error}. The agent gets its output all the same."))
    return outcome.text.strip()


def going_on(lane: Lane) -> str:
    """For a conversation that was told that its session was ending."""
    return f"Your session has been extended, by {_limits(lane)}. Carry on."


def first_words(lane: Lane, started: e.InstanceStarted) -> tuple[str, str]:
    """The system prompt and the first message."""
    run = lane.run
    state = lane.run.state
    note = lane.state.note if "note" in run.task.carry else None
    if note and not (run.task.reset.enabled or state.instances[note.number - 1].wiped):
        note = None  # its author's conversation goes on
    baseline = state.baseline.value if state.baseline and run.task.visible_score else None
    best = lane.state.best
    branch = lane.state.branch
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


def _limits(lane: Lane) -> str:
    return limits_in_words(**usage.binding_limits(lane.run.state, lane.number))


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
