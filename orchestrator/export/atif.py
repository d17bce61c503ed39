"""A run in Harbor's Agent Trajectory Interchange Format: one file per instance, chained."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.state.run import RunState
from orchestrator.messages import Message, Prompt, Reply, Result, Thinking, Tool

Json = dict[str, Any]

_REPLACED = {"context_management": {"type": "compaction", "boundary": "replace"}}


def write_trajectories(folder: RunFolder, target: Path) -> None:
    reader = JournalReader(folder.journal)
    events = defaultdict[int | None, list[e.Event]](list)
    owners: dict[int | None, int] = {}  # by thread
    for event in reader.events():
        if isinstance(event, e.ThreadOpened):
            # An advisor or a vote between instances goes with the latest, so that totals add up.
            owners[event.thread] = event.instance or len(reader.state.instances) or 1
        events[owners.get(event.thread)].append(event)
    state = reader.state
    if not state.instances:
        raise InputError(f"{folder.name} has no trajectory to export: no instance has started.")
    target.mkdir()
    for instance in state.instances:
        document = _instance(state, instance, events[instance.number])
        if instance is not state.instances[-1]:
            document["continued_trajectory_ref"] = _file_name(instance.number + 1)
        (target / _file_name(instance.number)).write_text(json.dumps(document, indent=1) + "\n")


def _file_name(instance: int) -> str:
    return "trajectory.json" if instance == 1 else f"trajectory.cont-{instance - 1}.json"


def _instance(state: RunState, instance: InstanceState, events: Sequence[e.Event]) -> Json:
    """Work threads follow one another in the steps. The others are embedded as sub-agents."""
    main = _Trajectory(f"{state.created.id}-{instance.number}")
    threads: dict[int | None, _Trajectory] = {}
    for event in events:
        if isinstance(event, e.ThreadOpened):
            threads[event.thread] = main if event.purpose == "work" else main.aside(event)
        if trajectory := threads.get(event.thread):
            trajectory.apply(event)
    if not main.steps:
        main.step(instance.started, "system", "The instance has not been sent anything.")
    asides = [aside.document(state) for aside in threads.values() if aside is not main]

    document = main.document(state)
    branch = state.lanes[instance.lane].branch
    charges = [event for event in events if isinstance(event, e.Charged)]
    document["final_metrics"] = _totals(charges, len(main.steps))
    document["extra"] = {
        "run": state.created.name,
        "rehearsal": state.created.rehearsal,
        "instance": instance.number,
        "lane": instance.lane,
        "parent_lane": branch.parent if branch else None,
        "ended_by": instance.ended_by,
        "note": instance.note.text if instance.note else None,
        "note_origin": instance.note.origin if instance.note else None,
        "attempts": [
            {"by": a.by, "score": a.value, "error": a.error, "description": a.description}
            for a in instance.attempts
        ],
    }
    return document | _known(subagent_trajectories=asides or None)


class _Trajectory:
    def __init__(self, name: str) -> None:
        self.name = name
        self.steps: list[Json] = []
        self._first: e.ThreadOpened | None = None
        self._model: str | None = None
        self._callers: dict[str, Json] = {}  # the step that made each call
        self._charges: list[e.Charged] = []

    def document(self, state: RunState) -> Json:
        first = self._first
        rehearsal = state.created.rehearsal
        return _known(
            schema_version="ATIF-v1.8",
            session_id=state.created.id,
            trajectory_id=self.name,
            agent=_known(
                name="orchestrate",
                version=state.created.version,
                model_name=first.model if first else None,
                tool_definitions=[*map(_definition, first.tools)] if first else None,
            ),
            notes="A rehearsal: a stand-in wrote these replies, not a model."
            if rehearsal
            else None,
            steps=self.steps,
            final_metrics=_totals(self._charges, len(self.steps)),
            extra={"purpose": first.purpose, "branched": bool(first.parent)} if first else None,
        )

    def step(self, event: e.Event, source: str, message: str, **fields: Any) -> Json:
        head = {"step_id": len(self.steps) + 1, "timestamp": event.time.isoformat()}
        self.steps.append(head | _known(source=source, message=message, **fields))
        return self.steps[-1]

    def aside(self, opened: e.ThreadOpened) -> "_Trajectory":
        aside = _Trajectory(f"{self.name}-{opened.purpose}-{opened.thread}")
        results = [{"subagent_trajectory_ref": [{"trajectory_id": aside.name}]}]
        text = f"A {opened.purpose} thread was opened aside."
        self.step(opened, "system", text, observation={"results": results})
        return aside

    def apply(self, event: e.Event) -> None:
        if isinstance(event, e.Charged):
            self._charges.append(event)
        match event:
            case e.ThreadOpened():
                self._open(event)
            case e.Prompted():
                self.step(event, "user", event.text, extra={"why": event.why})
            case e.Replied():
                extra = {"purpose": event.purpose, "stop": event.reply.stop}
                used = {"model_name": self._model, "metrics": _metrics(event), "llm_call_count": 1}
                self._reply(event, event.reply, **used, extra=extra)
            case e.CallAnswered():
                self._result(event, event.result, exit_code=event.exit_code, seconds=event.seconds)

    def _open(self, opened: e.ThreadOpened) -> None:
        extra = _REPLACED | _known(why=opened.why) if self._first else None
        self._first = self._first or opened
        self._model = opened.model
        self.step(opened, "system", opened.system, extra=extra)
        # Turns that come with a thread were made elsewhere: in an earlier thread, or another run.
        copied = any(isinstance(message, Reply) for message in opened.messages) or None
        for message in opened.messages:
            self._message(opened, message, copied)

    def _message(self, event: e.Event, message: Message, copied: bool | None) -> None:
        match message:
            case Prompt():
                self.step(event, "user", message.text, is_copied_context=copied)
            case Reply():
                self._reply(event, message, is_copied_context=copied)
            case Result():
                self._result(event, message)

    def _reply(self, event: e.Event, reply: Reply, **fields: Any) -> None:
        thoughts = [block.text for block in reply.blocks if isinstance(block, Thinking)]
        calls = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in reply.calls
        ]
        fields |= {"reasoning_content": "\n".join(thoughts) or None, "tool_calls": calls or None}
        step = self.step(event, "agent", reply.text, **fields)
        self._callers = {call.id: step for call in reply.calls}

    def _result(self, event: e.Event, result: Result, **extra: Any) -> None:
        # A thread that branched off can answer a call that its parent made.
        caller = self._callers.get(result.call)
        step = caller or self.step(event, "system", "The answer to a call from before the branch.")
        step.setdefault("observation", {"results": []})["results"].append(
            _known(
                source_call_id=result.call if caller else None,
                content=result.text,
                extra=_known(failed=result.failed, **extra),
            )
        )


def _definition(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _metrics(charge: e.Charged) -> Json:
    usage = charge.usage
    return _known(
        prompt_tokens=usage.context,
        completion_tokens=usage.output,
        cached_tokens=usage.cache_read,
        cost_usd=charge.cost,
        extra=_known(
            cache_write_tokens=usage.cache_write,
            reasoning_tokens=usage.thinking,
            estimated=charge.estimated,
        ),
    )


def _totals(charges: Sequence[e.Charged], steps: int) -> Json:
    costs = [charge.cost for charge in charges if charge.cost is not None]
    return _known(
        total_prompt_tokens=sum(charge.usage.context for charge in charges),
        total_completion_tokens=sum(charge.usage.output for charge in charges),
        total_cached_tokens=sum(charge.usage.cache_read for charge in charges),
        total_cost_usd=sum(costs) if len(costs) == len(charges) else None,
        total_steps=steps,
    )


def _known(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
