"""Everything that a new instance is told. Nothing else crosses a wipe."""

from collections import Counter

from orchestrator.journal import events as e
from orchestrator.sandbox.base import DEFAULT_TIMEOUT
from orchestrator.startup.prompt_values import task_values
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.handoff.attempts import attempts_table
from orchestrator.supervisor.handoff.given_notes import with_given_notes
from orchestrator.supervisor.handoff.machine import inspect_machine
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.limits import usage
from orchestrator.support.templates import message
from orchestrator.support.text import plural, size
from orchestrator.support.units import format_score, limits_in_words
from orchestrator.task.sections.sandbox.spec import SandboxSpec

_BRIEFING = 4000  # bytes
_TOOLS_AND_FRAMING = 3000  # tokens, at most


class Opening:
    """Looks at the sandbox as an instance starts, and writes its first messages."""

    def __init__(self, log: LaneLog, sandbox: LaneSandbox, prompts: RunPrompts) -> None:
        self._log = log
        self._sandbox = sandbox
        self._prompts = prompts

    async def inspect_sandbox(self) -> e.InstanceStarted:
        """The event that starts an instance, with what it is to be told of its sandbox."""
        commit, machine = await inspect_machine(self._sandbox.current)
        return e.InstanceStarted(commit, await self._briefing(), machine)

    def fresh_prompt_tokens(self, started: e.InstanceStarted) -> int:
        """A bound on the size of a thread's first request."""
        return sum(map(size, self.opening_messages(started))) + _TOOLS_AND_FRAMING

    async def _briefing(self) -> str:
        command = self._log.task.briefing
        if command is None:
            return ""
        async with self._sandbox.jobs.charged():  # it may ask a server of the agent's
            outcome = await self._sandbox.current.run(command, limit=_BRIEFING)
        if error := outcome.failure(DEFAULT_TIMEOUT):
            self._log.record(
                e.Warned(f"briefing: {error}. The agent gets its output all the same.")
            )
        return outcome.text.strip()

    def extension_notice(self) -> str:
        """For a conversation that was told that its session was ending."""
        return message("notices", "extended", limits=self._limits())

    def fork_notice(self) -> str:
        """For a conversation that goes on in a new lane."""
        branch = self._log.state.branch
        return message(
            "notices",
            "forked",
            workdir=self._sandbox.current.workdir,
            restores=self._log.task.restore == "best",
            limits=self._limits(),
            direction=branch and branch.direction,
        )

    def opening_messages(self, started: e.InstanceStarted) -> tuple[str, str]:
        """The system prompt and the first message."""
        state = self._log.run_state
        task = self._log.task
        note = self._log.state.note if "note" in task.carry else None
        if note and not (task.reset.enabled or state.instances[note.number - 1].wiped):
            note = None  # its author's conversation goes on
        baseline = state.baseline.value if state.baseline and task.visible_score else None
        best = self._log.state.best
        branch = self._log.state.branch
        values = task_values(task) | {
            "workdir": self._sandbox.current.workdir,
            "limits": self._limits(),
            "briefing": started.briefing,
            "hardware": _hardware(task.sandbox, started.machine),
            "programs": ", ".join(started.machine.programs),
            "baseline": "" if baseline is None else format_score(baseline),
            "best": format_score(best.value) if best and task.restore == "best" else "",
            "direction": branch.direction or "" if branch and self._log.state.limits else "",
            "note": note.text if note else "",
            "note_origin": note.origin if note else "",
            "attempts": attempts_table(state, self._log.number) if "attempts" in task.carry else "",
            "person_lines": bool(state.person_lines),
        }
        # It is the first if nobody has worked on its files.
        is_first = len(state.rounds) <= 1 and not any(
            instance.lane in (1, self._log.number) and instance is not self._log.state.instance
            for instance in state.instances
        )
        first = self._prompts.render("first" if is_first else "instance", **values)
        return (
            self._prompts.system("system", self._sandbox.current, **values),
            with_given_notes(first, state) if is_first else first,
        )

    def _limits(self) -> str:
        return limits_in_words(**usage.binding_limits(self._log.run_state, self._log.number))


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
