"""Reads what a program says of its own work. In direct mode, that is all that we know of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from orchestrator.messages import Result, Stop, Text, Thinking, Usage
from orchestrator.models.base import Progress
from orchestrator.models.draft import Draft, DraftCall
from orchestrator.models.relay import format_at
from orchestrator.models.relay.format import text_of
from orchestrator.models.wire import Json, count, encode


@dataclass(frozen=True)
class LoggedReply:
    """One reply of the model."""

    drafts: list[Draft]
    stop: Stop
    usage: Usage | None
    is_main: bool = True


@dataclass(frozen=True)
class LoggedError:
    """A request failed. The program may yet try again."""

    text: str


News = LoggedReply | Result | LoggedError


class Feed(Protocol):
    def take(self, file: str, line: Json) -> Iterator[News]: ...


class ClaudeFeed:
    """Its stream-json output, which holds the API's own events for the main thread."""

    def __init__(self) -> None:
        self._format = format_at("/v1/messages")
        self._progress = Progress()
        self._reader = self._format.reader(self._progress)
        self._sides: set[str] = set()

    def take(self, file: str, line: Json) -> Iterator[News]:
        match line:
            case {"type": "assistant", "parent_tool_use_id": str(), "message": message}:
                if message["id"] not in self._sides:  # it comes again with each block
                    self._sides.add(message["id"])
                    reader = self._format.reader(progress := Progress())
                    for event in self._format.as_events(message):
                        reader.take(event)
                    yield LoggedReply(list(reader.drafts()), "end", progress.usage, is_main=False)
            case {"parent_tool_use_id": str()}:
                pass
            case {"type": "stream_event", "event": event}:
                if event["type"] == "message_start":
                    self._progress = Progress()
                    self._reader = self._format.reader(self._progress)
                self._reader.take(event)
                if event["type"] == "message_stop" and self._reader.stop:
                    yield LoggedReply(
                        list(self._reader.drafts()), self._reader.stop, self._progress.usage
                    )
            case {"type": "user", "message": message}:
                yield from (m for m in self._format.heard(message) if isinstance(m, Result))
            case {"type": "result", "is_error": True}:
                yield LoggedError(f"{line.get('api_error_status') or ''} {line.get('result')}")


class CodexFeed:
    """Its rollout files, one for each thread. Its output has no usage until the end."""

    def __init__(self) -> None:
        self._format = format_at("/v1/responses")
        self._sides: set[str] = set()
        self._output: dict[str, list[Json]] = {}

    def take(self, file: str, line: Json) -> Iterator[News]:
        payload = line.get("payload") or {}
        is_main = file not in self._sides
        match line.get("type"):
            case "session_meta" if payload.get("thread_source", "user") != "user":
                self._sides.add(file)
            case "response_item" if self._format.is_reply(payload):
                self._output.setdefault(file, []).append(payload)
            case "response_item" if is_main:
                yield from (m for m in self._format.heard(payload) if isinstance(m, Result))
            case "token_usage_record":
                usage = payload["usage"]
                usage["input_tokens_details"] = {"cached_tokens": usage.get("cached_input_tokens")}
                whole = {"output": self._output.pop(file, []), "usage": usage}
                reader = self._format.reader(progress := Progress())
                reader.take({"type": "response.completed", "response": whole})
                yield LoggedReply(list(reader.drafts()), "end", progress.usage, is_main)
            case "event_msg" if is_main and payload.get("error"):
                yield LoggedError(str(payload["error"].get("message")))


class PiFeed:
    """Its JSON output, where an error is the stop reason of a reply."""

    def take(self, file: str, line: Json) -> Iterator[News]:
        message = line["message"] if line.get("type") == "message_end" else {}
        match message.get("role"):
            case "assistant" if message.get("stopReason") == "error":
                yield LoggedError(str(message.get("errorMessage")))
            case "assistant":
                names = ("input", "cacheRead", "cacheWrite", "output")
                usage = Usage(*(count(message, f"usage.{name}") or 0 for name in names))
                stop: Stop = "length" if message.get("stopReason") == "length" else "end"
                yield LoggedReply([*map(_pi_block, message["content"])], stop, usage)
            case "toolResult":
                text = text_of(message["content"])
                failed = bool(message.get("isError"))
                yield Result(str(message["toolCallId"]), text, failed)


def _pi_block(block: Json) -> Draft:
    if block["type"] == "toolCall":
        return DraftCall(block["id"], block["name"], encode(block["arguments"]).decode())
    if block["type"] == "thinking":
        return Thinking({"thinking": block["thinking"]})
    return Text(text_of([block]))
