"""The provider's end of the gateway. The real key is added here, and goes nowhere else."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

import httpx2

from orchestrator.journal.state.raw_request import Item, RawRequest
from orchestrator.messages import Message
from orchestrator.models.base import (
    Completion,
    Model,
    ModelLimits,
    ModelRequest,
    Progress,
    ReplySink,
)
from orchestrator.models.claude import Ttl
from orchestrator.models.draft import StreamReader, completed
from orchestrator.models.endpoint import credentials
from orchestrator.models.failures import CONNECT_SECONDS, classify, headers_after, lost, outage
from orchestrator.models.relay import format_at
from orchestrator.models.relay.format import end_of
from orchestrator.models.wire import OUTPUT_LIMITS, Json, encode, with_extra
from orchestrator.task.schema import ModelSpec

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_CACHE_MARK = re.compile(rb'"cache_control":\{[^{}]*"ephemeral"[^{}]*\}')
# What would keep a note from being plain text, or cut it short.
_SHAPING = ("response_format", "text", "stop", "stop_sequences", "max_output_tokens")


class Upstream:
    """A Model that sends an external agent's threads as that agent wrote them."""

    def __init__(self, model: Model, spec: ModelSpec, ttl: Ttl | None) -> None:
        """`model` takes the supervisor's own threads."""
        self._model = model
        self._spec = spec
        self._endpoint = credentials(spec)
        self._mark = b'"cache_control":' + encode(ttl and {"type": "ephemeral", "ttl": ttl})
        self._headers = {"content-type": "application/json"}
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(spec.stall_timeout, connect=CONNECT_SECONDS)
        )

    async def limits(self) -> ModelLimits:
        return await self._model.limits()

    async def close(self) -> None:
        await self._http.aclose()
        await self._model.close()

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        if (native := request.native) is None:
            return await self._model.complete(request, progress)
        reader = format_at(native.path).reader(progress)
        url, headers = self._address(native)
        post = httpx2.Request("POST", url, content=self._content(native, request), headers=headers)
        try:
            async with aclosing(await self._http.send(post, stream=True)) as response:
                progress.accepted = response.is_success
                progress.refused = not response.is_success
                if progress.accepted and native.settings.get("stream"):
                    await self._read_stream(response, reader, native, request.tap)
                else:
                    await self._read_whole(response, reader, native, request.tap)
            return completed(reader, self._endpoint, request, progress)
        except httpx2.HTTPError as error:
            failure = lost(self._endpoint, self._spec.stall_timeout, error, progress)
            self._headers |= headers_after(self._endpoint, failure)
            raise failure from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise outage(self._endpoint, f"sent a reply that cannot be read ({error!r})") from None

    def _address(self, native: RawRequest) -> tuple[str, dict[str, str]]:
        base = self._endpoint.base_url
        key = self._endpoint.key or "none"
        headers = native.headers | self._headers
        if self._spec.dialect == "openai":
            headers["authorization"] = f"Bearer {key}"
            return base + native.path.removeprefix("/v1"), headers
        return base + native.path, {"anthropic-version": "2023-06-01", **headers, "x-api-key": key}

    def _content(self, native: RawRequest, request: ModelRequest) -> bytes:
        format = format_at(native.path)
        body: Json = {format.history: _extended(native, request.unsent)}
        body |= with_extra(native.settings, self._spec.extra) | {"model": self._spec.name}
        if request.tap is None:  # the question is the supervisor's
            body = {k: v for k, v in body.items() if k not in (*_SHAPING, *OUTPUT_LIMITS)}
            if body.get("tool_choice") not in ("auto", {"type": "auto"}):
                body.pop("tool_choice", None)
        format.limit(body, request.max_tokens, self._endpoint.official)
        content = encode(body)
        # The price of a cache write depends on its lifetime, so the task's is the one asked for.
        first = content.find(b"cache_control") if self._spec.dialect == "anthropic" else -1
        if first < 0:
            return content
        view = memoryview(content)  # a long history is searched and copied only once
        return b"".join((view[: first - 1], _CACHE_MARK.sub(self._mark, view[first - 1 :])))

    async def _read_whole(
        self,
        response: httpx2.Response,
        reader: StreamReader,
        native: RawRequest,
        tap: ReplySink | None,
    ) -> None:
        data = await response.aread()
        try:
            whole = json.loads(data)
        except ValueError:
            whole = data.decode(errors="replace")
        self._check(response, whole)
        for event in format_at(native.path).as_events(whole):
            reader.take(event)
        if tap:
            tap.hold(data)

    async def _read_stream(
        self,
        response: httpx2.Response,
        reader: StreamReader,
        native: RawRequest,
        tap: ReplySink | None,
    ) -> None:
        wants_usage = bool(native.settings.get("stream_options"))
        async for raw in _events(response):
            lines = (line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
            data = b"\n".join(lines).strip() or raw.strip()
            if data.startswith(b"{"):
                event = json.loads(data)
                self._check(response, event)
                reader.take(event)
                if event.get("usage") and event.get("choices") == [] and not wants_usage:
                    continue  # we asked for this chunk, and the agent may not expect it
            if tap and reader.stop:
                tap.hold(raw)
            elif tap:
                tap.send(raw)

    def _check(self, response: httpx2.Response, body: object) -> None:
        match body:
            case {"type": "response.failed", "response": failed}:
                body = failed
            case {"type": "error"} | {"error": dict() | str()}:
                pass
            case _ if response.is_success:
                return
        name = self._spec.name
        raise classify(self._endpoint, name, response.status_code, body, response.headers)


def _extended(native: RawRequest, unsent: Sequence[Message]) -> list[Item | Json]:
    format = format_at(native.path)
    added = format.items(unsent)
    at = len(native.items) if added and format.is_reply(added[0]) else end_of(native.items)
    return [*native.items[:at], *added, *native.items[at:]]


async def _events(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Each server-sent event, byte for byte."""
    pending = b""
    async for chunk in response.aiter_bytes():
        pending = pending + chunk
        start = 0
        for end in _EVENT_END.finditer(pending):
            yield pending[start : end.end()]
            start = end.end()
        pending = pending[start:]
    if pending:
        yield pending
