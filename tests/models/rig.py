"""A real client and a thread, wired to the fake provider."""

from typing import Any

import msgspec
import pytest

from orchestrator.messages import Message, Prompt, Reply, Result, Tool
from orchestrator.models import connect
from orchestrator.models.base import Completion, Model, ModelRequest, Progress
from orchestrator.task.sections.model import ModelSpec
from tests.fakes import Answer, Provider, say

BASH = Tool("bash", "Run a command.", {"type": "object", "properties": {"command": {}}})
SYSTEM = "Work hard. " * 300  # long enough to be cached

anthropic_only = pytest.mark.parametrize("api", ["anthropic"])
openai_only = pytest.mark.parametrize("api", ["openai"])
responses_only = pytest.mark.parametrize("api", ["responses"])


class Clock:
    now = 0.0

    def __call__(self) -> float:
        return self.now


class Rig:
    def __init__(self, api: str, provider: Provider) -> None:
        self.api = api
        self.provider = provider
        self.thread: list[Message] = [Prompt("Make it fast.")]
        self.progress = Progress()
        self._models: list[Model] = []

    def connect(self, *, long_pauses: bool = False, **keys: Any) -> Model:
        name = "claude-sonnet-5-6" if self.api == "anthropic" else "qwen3"
        spec = ModelSpec.model_validate({"name": name, "api": self.api} | keys)
        self._models.append(connect(spec, long_pauses=long_pauses))
        return self._models[-1]

    @property
    def model(self) -> Model:
        return self._models[-1] if self._models else self.connect()

    @property
    def sent(self) -> dict[str, Any]:
        return self.provider.requests[-1].body

    @property
    def last_event(self) -> dict[str, Any]:
        """One that ends a reply, with no usage."""
        completed = {"type": "response.completed", "response": {"usage": {"input_tokens": 0}}}
        return {"anthropic": events()[0], "openai": chunk("stop"), "responses": completed}[self.api]

    async def ask(self, answer: Answer | None = None, max_tokens: int = 1000) -> Completion:
        self.provider.script = lambda seen: answer or say("Fine.")
        self.progress = Progress()
        request = ModelRequest(SYSTEM, [BASH], self.thread, max_tokens)
        return await self.model.complete(request, self.progress)

    async def step(self, answer: Answer | None = None, max_tokens: int = 1000) -> Reply:
        """Ask, then append the reply as a journal would give it back, and an answer to it."""
        reply = (await self.ask(answer, max_tokens)).reply
        stored = msgspec.json.decode(msgspec.json.encode(reply), type=Reply)
        assert stored == reply
        results = [
            Result(call.id, call.problem or "ok", bool(call.problem)) for call in reply.calls
        ]
        self.thread += [stored, *(results or [Prompt("Carry on.")])]
        return reply

    async def replayed(self, answer: Answer, max_tokens: int = 1000) -> Reply:
        """A step, and one more to prove that the provider takes its reply back."""
        reply = await self.step(answer, max_tokens)
        await self.ask()
        return reply

    async def close(self) -> None:
        for model in self._models:
            await model.close()


def history(body: dict[str, Any]) -> list[dict[str, Any]]:
    return body.get("messages") or body["input"]


def chunk(finish: str | None = None, **delta: Any) -> dict[str, Any]:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def events(*blocks: dict[str, Any], stop: str = "end_turn") -> list[dict[str, Any]]:
    """An Anthropic stream whose blocks each arrive whole."""
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    return [*starts, {"type": "message_delta", "delta": {"stop_reason": stop}}]
