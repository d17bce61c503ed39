"""Harbor's Agent Trajectory Interchange Format. Each file of a chain is one instance."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.diagnose.episodes import Diagnosis, diagnose_instance
from orchestrator.diagnose.importers.base import (
    HEAD,
    Json,
    Part,
    PromptTracker,
    answered,
    read_head,
    replied,
    text_of,
)
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.messages import Call, Text, Thinking, Usage
from orchestrator.signals.parse.fenced_commands import written_command


class _Call(Struct):
    tool_call_id: str
    function_name: str
    arguments: Json


class _Result(Struct):
    source_call_id: str | None = None
    content: str | list[Part] | None = None
    extra: Json | None = None


class _Observation(Struct):
    results: list[_Result] = []


class _Counts(Struct):
    reasoning_tokens: int | None = None


class _Metrics(Struct):
    prompt_tokens: int | None = None
    extra: _Counts | None = None


class _Step(Struct):
    source: str
    message: str | list[Part] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    extra: Json | None = None


class _Document(Struct):
    steps: list[_Step]
    continued_trajectory_ref: str | None = None
    extra: Json | None = None


def recognises(document: Json) -> bool:
    named = str(document.get("schema_version")).startswith("ATIF")
    return named or {"agent", "steps"} <= document.keys()


def begins_like_atif(head: str) -> bool:
    """For a file that is cut short, or too large to parse just to learn its kind."""
    has_keys = all(re.search(key, head) for key in (r'"agent"\s*:\s*\{', r'"step_id"\s*:'))
    return head.lstrip().startswith("{") and ('"ATIF-v' in head[:4096] or has_keys)


def diagnose_chain(first: Path) -> Diagnosis:
    """Where the chain is broken, the files before the break are diagnosed, with a warning."""
    diagnosis = Diagnosis(str(first), "atif", [])
    path = first
    seen = set[Path]()
    while True:
        seen.add(path.resolve())
        document = _load(path)
        diagnosis.instances.append(diagnose_instance(_events(document), len(seen)))
        diagnosis.rehearsal |= (document.extra or {}).get("rehearsal") is True
        if not (reference := document.continued_trajectory_ref):
            return diagnosis
        if fault := _fault(path.parent / reference, first.parent, seen):
            diagnosis.warnings.append(f"{path} continues in {reference!r}, which {fault}.")
            return diagnosis
        path = path.parent / reference


def _fault(path: Path, folder: Path, seen: set[Path]) -> str | None:
    if not path.is_file():
        return "is missing; put it beside the first file to have it diagnosed too"
    if not path.resolve().is_relative_to(folder.resolve()):
        return "is outside its folder and was not read; diagnose that file by its own name"
    return "has been read already" if path.resolve() in seen else None


def _load(path: Path) -> _Document:
    try:
        if path.stat().st_size > HEAD and not begins_like_atif(read_head(path)):
            raise ValueError("it begins with neither its version nor its agent and steps")
        return msgspec.convert(json.loads(path.read_text("utf-8-sig", "replace")), _Document)
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory. Split its steps over several files, and diagnose each."
        ) from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{path} is not valid ATIF: {error}. Export it again.") from None


def _events(document: _Document) -> Iterator[e.Event]:
    prompts = PromptTracker()
    for step in document.steps:
        extra = step.extra or {}  # our own exports say what each step was for
        if step.is_copied_context or extra.get("why") == "nudge":
            continue
        if step.source == "user" and extra.get("why", "agent") == "agent":
            yield from prompts.add_prompt(text_of(step.message))
        elif step.source == "user":  # our supervisor's words, and no command's output
            yield from (
                x for x in prompts.add_prompt(text_of(step.message)) if isinstance(x, e.Steered)
            )
        elif step.source == "system":
            yield e.Prompted("agent", "\n".join([text_of(step.message), *_observed(step)]))
        elif step.source == "agent" and extra.get("purpose") not in ("note", "summary", "review"):
            yield from _step(step)


def _observed(step: _Step) -> list[str]:
    return [text_of(r.content) for r in step.observation.results] if step.observation else []


def _step(step: _Step) -> Iterator[e.Event]:
    results = step.observation.results if step.observation else []
    calls = [Call(c.tool_call_id, c.function_name, c.arguments) for c in step.tool_calls or ()]
    said = text_of(step.message)
    if results and not calls:  # an agent whose actions are parsed from its text
        command = written_command(said)
        arguments = {"command": command} if command else {"message": said}
        calls = [Call("", "bash" if command else "action", arguments)]
    thoughts = [Thinking({"thinking": step.reasoning_content})] if step.reasoning_content else []
    metrics = step.metrics or _Metrics()
    thinking = (metrics.extra or _Counts()).reasoning_tokens
    usage = Usage(metrics.prompt_tokens or 0, thinking=thinking)
    yield replied([*thoughts, Text(said), *calls], usage)
    for call in calls:
        # A terminal agent sees one screen for all of a step's commands.
        own = [r for r in results if not call.id or r.source_call_id in (call.id, None)]
        failed = any((r.extra or {}).get(key) for r in own for key in ("failed", "is_error"))
        yield answered(call.id, "\n".join(text_of(result.content) for result in own), failed)
