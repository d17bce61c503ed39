"""The one connection to a provider. The real key is added here, and goes nowhere else.

The SDKs are alike below their typed methods. Bodies go out as ready bytes and events come back as
plain JSON: the typed methods walk the whole history on every request, and their stream helpers hide
how a broken reply ended.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

import httpx2

from orchestrator.journal.state.raw_request import RawRequest
from orchestrator.models.base import ModelError, Progress, Rejected, ReplySink, Unavailable
from orchestrator.models.endpoint import Endpoint, endpoint_kind
from orchestrator.models.errors import MALFORMED, classify, outage, unreadable
from orchestrator.models.formats import format_at
from orchestrator.models.formats.base import StreamReader
from orchestrator.models.wire import Json
from orchestrator.task.sections.model import ModelSpec

LOOKUP_SECONDS = 5.0
_CONNECT_SECONDS = 10.0
_EVENT_END = re.compile(rb"\r?\n\r?\n")
# Of an SDK's headers, an external agent's request gets only these. It has its own for the rest.
_ESSENTIAL_HEADERS = ("authorization", "x-api-key", "anthropic-version", "content-type")
_PER_REQUEST_HEADERS = (
    "x-stainless-retry-count",
    "x-stainless-timeout",
    "x-stainless-read-timeout",
)


class Transport:
    """Sends requests through the endpoint's SDK, once each. Every failure is a ModelError."""

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        kind = endpoint_kind(spec)
        self._spec = spec
        self._endpoint = endpoint
        self._url_suffix = kind.url_suffix
        self._sdk = import_module(kind.sdk)
        self._client = getattr(self._sdk, kind.client_class)(
            base_url=endpoint.base_url,
            # Given no key, an SDK would search the machine for one, or refuse to start.
            api_key=endpoint.key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(spec.stall_timeout, connect=_CONNECT_SECONDS),
        )
        self._connection_headers: dict[str, str] = {}
        self._omitted_headers = {
            name.lower(): self._sdk.Omit()
            for name in (*self._client.default_headers, *_PER_REQUEST_HEADERS)
            if name.lower() not in _ESSENTIAL_HEADERS
        }

    async def send(
        self, path: str, headers: Mapping[str, str], content: bytes, reader: StreamReader
    ) -> None:
        """Post a request of our own, and give each event of its reply to `reader`."""
        async with self._post(path, headers, content, reader.progress) as events:
            await self._require_a_stream(events.response)
            async for event in events:
                reader.take(event)

    async def forward(
        self, raw: RawRequest, content: bytes, reader: StreamReader, sink: ReplySink | None
    ) -> None:
        """Post `content` for an external agent. `sink` also gets the reply, byte for byte."""
        headers = self._omitted_headers | raw.headers | {"content-type": "application/json"}
        async with self._post(raw.path, headers, content, reader.progress) as events:
            if raw.settings.get("stream"):
                await self._forward_stream(raw, events.response, reader, sink)
            else:
                await self._forward_whole(raw, events.response, reader, sink)

    async def look_up(self, path: str, *, must_exist: bool = False) -> Json:
        """A free GET, or {} if the server cannot say. Raises Rejected where that is certain."""
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                page = await self._client.get(path.removeprefix(self._url_suffix), cast_to=object)
        except self._sdk.APIStatusError as error:
            # A restricted key can be barred from the list of models, yet be free to use them.
            bad_key = error.status_code == 401 and "missing scope" not in str(error).lower()
            if bad_key or (error.status_code == 404 and must_exist):
                failure = self._failure(error.response, error.body)
                if isinstance(failure, Rejected):
                    raise failure from None
            return {}
        except (self._sdk.APIError, httpx2.HTTPError, TimeoutError, ValueError):
            return {}
        return page if isinstance(page, dict) else {}

    async def close(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _post(
        self, path: str, headers: Mapping[str, object], content: bytes, progress: Progress
    ) -> AsyncIterator[Any]:
        """The SDK's stream of a successful response. Also translates errors in reading it."""
        # `from None` throughout: an SDK's exception can quote the key.
        try:
            async with await self._client.post(
                path.removeprefix(self._url_suffix),
                content=content,
                cast_to=object,
                options={"headers": {**headers, **self._connection_headers}},
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            ) as events:
                progress.accepted = True
                try:
                    yield events
                except MALFORMED as error:
                    raise unreadable(self._endpoint, error) from None
        except self._sdk.APIStatusError as error:
            progress.refused = not progress.accepted
            raise self._failure(error.response, error.body) from None
        except self._sdk.APIConnectionError as error:
            raise self._lost(error.__cause__ or error, progress) from None
        except httpx2.HTTPError as error:
            raise self._lost(error, progress) from None
        except self._sdk.APIError as error:  # how OpenAI's SDK reports an error inside a stream
            raise classify(self._endpoint, self._spec.name, 200, error.body, {}) from None

    async def _require_a_stream(self, response: httpx2.Response) -> None:
        if "application/json" not in response.headers.get("content-type", ""):
            return
        try:
            body = json.loads(await response.aread())
        except ValueError:
            return  # a stream with the wrong label, which can still be read from the start
        if isinstance(body, dict) and body.get("error"):
            raise self._failure(response, body)
        raise Rejected(
            f"{self._endpoint.host} answered with plain JSON where a stream was asked for. "
            "Check model.base_url and model.api, and that the server can stream."
        )

    async def _forward_whole(
        self,
        raw: RawRequest,
        response: httpx2.Response,
        reader: StreamReader,
        sink: ReplySink | None,
    ) -> None:
        format = format_at(raw.path)
        data = await response.aread()
        whole = json.loads(data)
        if error := format.error_in(whole):
            raise self._failure(response, error)
        for event in format.as_events(whole):
            reader.take(event)
        if sink:
            sink.hold(data)

    async def _forward_stream(
        self,
        raw: RawRequest,
        response: httpx2.Response,
        reader: StreamReader,
        sink: ReplySink | None,
    ) -> None:
        format = format_at(raw.path)
        async for chunk in _server_sent_events(response):
            lines = (line[5:] for line in chunk.splitlines() if line.startswith(b"data:"))
            data = b"\n".join(lines).strip() or chunk.strip()
            if data.startswith(b"{"):
                event = json.loads(data)
                if error := format.error_in(event):
                    raise self._failure(response, error)
                reader.take(event)
                if format.is_unrequested(event, raw.settings):
                    continue
            if sink and reader.stop:
                sink.hold(chunk)
            elif sink:
                sink.send(chunk)

    def _failure(self, response: httpx2.Response, body: object) -> ModelError:
        name = self._spec.name
        return classify(self._endpoint, name, response.status_code, body, response.headers)

    def _lost(self, cause: BaseException, progress: Progress) -> Unavailable:
        """For a connection that failed."""
        detail = str(cause) or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            progress.refused = True
            what = f"cannot be reached ({detail}). Check the network and the server"
        elif isinstance(cause, httpx2.TimeoutException):
            return Unavailable(
                "timeout",
                f"{self._endpoint.host} was silent for {self._spec.stall_timeout:g} s. "
                "If the server is only slow, raise model.stall_timeout.",
            )
        else:
            progress.refused = not progress.accepted  # a provider answers before it begins to work
            what = f"dropped the connection ({detail})"
        if self._endpoint.base_url.startswith("http:"):
            # llama.cpp drops connections that are reused, and without TLS a new one is cheap.
            self._connection_headers = {"connection": "close"}
        return outage(self._endpoint, what)


async def _server_sent_events(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Each event, byte for byte."""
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
