"""What each event adds to a transcript. The pages and `logs` lay these out in their own ways."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_call, describe_event
from orchestrator.journal.state.run import RunState
from orchestrator.messages import Call, Message, Prompt, Result, Thinking
from orchestrator.support.text import one_line
from orchestrator.support.units import rough_duration

_ASIDES = {"work": "", "delegate": "sub-agent", "review": "reviewer", "aside": "asked aside"}


class TranscriptText(NamedTuple):
    """One prompt, thought, call or result. It is not yet safe to print."""

    kind: str  # a class in run.css
    label: str
    text: str


class TranscriptItem(NamedTuple):
    """A headline, and the texts below it. A result has no headline: it belongs to its reply."""

    label: str
    headline: str
    texts: Sequence[TranscriptText] = ()


def whose_thread(opened: e.ThreadOpened) -> str:
    """Empty for the agent's own."""
    return _ASIDES.get(opened.purpose, opened.purpose)


def transcript_item(event: e.Event, state: RunState) -> TranscriptItem | None:
    """None for bookkeeping."""
    match event:
        case e.ThreadOpened():
            texts = (
                [] if event.parent else [TranscriptText("prompt", "system prompt", event.system)]
            )
            texts += [text for message in event.messages for text in _texts(message)]
            why = f" ({event.why})" if event.why and event.purpose != "delegate" else ""
            model = "the stand-in" if state.created.rehearsal else event.model
            headline = f"a {event.purpose} thread opens with {model}{why}"
            return TranscriptItem(
                "compaction" if event.is_compaction else "prompt", headline, texts
            )
        case e.Prompted():
            texts = list(_texts(Prompt(event.text)))
            return TranscriptItem("prompt", f"{event.why}: {event.text}", texts)
        case e.Replied(reply=reply):
            label = f"step {state.spent.steps}" if event.is_step else event.purpose
            headline = "; ".join(map(describe_call, reply.calls)) or reply.text or reply.stop
            return TranscriptItem(label, headline, list(_texts(reply)))
        case e.CallAnswered():
            result, *pictures = _texts(event.result)
            code = "" if event.exit_code is None else f", exit code {event.exit_code}"
            took = f", {rough_duration(event.seconds)}" if event.seconds else ""
            labelled = result._replace(label=result.label + code + took)
            return TranscriptItem("", "", [labelled, *pictures])
        case e.RequestFailed():
            texts = [TranscriptText("failed", "error", event.error)]
            return TranscriptItem("", f"a request failed: {event.error}", texts)
    if not (line := describe_event(event, state)):
        return None
    if isinstance(event, e.DoneChecked):
        return TranscriptItem("", line, [TranscriptText("result", "output", event.output)])
    return TranscriptItem("signal" if isinstance(event, e.Signalled) else "", line)


def _texts(message: Message) -> Iterator[TranscriptText]:
    if isinstance(message, Prompt):
        yield TranscriptText("prompt", "supervisor", message.text)
    elif isinstance(message, Result):
        yield TranscriptText("failed" if message.failed else "result", "result", message.text)
        for image in message.images:
            yield TranscriptText("image", f"image, {image.width} x {image.height}", image.file)
    else:
        for block in message.blocks:
            if isinstance(block, Call):
                yield TranscriptText("call", one_line(block.name), _arguments(block))
            elif block.text:
                kind = "thinking" if isinstance(block, Thinking) else "says"
                yield TranscriptText(kind, kind, block.text)


def _arguments(call: Call) -> str:
    if call.name == "bash" and call.arguments.keys() == {"command"}:
        return str(call.arguments["command"])
    lines = []
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)
