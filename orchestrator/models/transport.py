"""The one connection to a provider. The real key is added here, and goes nowhere else.

The SDKs are alike below their typed methods. Bodies go out as ready bytes and events come back as
plain JSON: the typed methods walk the whole history on every request, and their stream helpers hide
how a broken reply ended.
"""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib import import_module

import httpx2

from orchestrator.models.base import ModelError, Progress, Rejected, ReplySink, Unavailable
from orchestrator.models.endpoint import Endpoint, endpoint_kind
from orchestrator.models.errors import MALFORMED, classify, outage, quote, unreadable
from orchestrator.models.formats import format_at
from orchestrator.models.formats.base import StreamReader
from orchestrator.models.wire import Json, encode
from orchestrator.task.sections.model import ModelSpec

LOOKUP_SECONDS = 5.0
_CONNECT_SECONDS = 10.0
_DRAIN_SECONDS = 1.0
_EVENT_END = re.compile(rb"\r?\n\r?\n")
# Of an SDK's headers, an external agent's request gets only these. It has its own for the rest.
_ESSENTIAL_HEADERS = ("authorization", "content-type")
_PER_REQUEST_HEADERS = (
    "x-stainless-retry-count",
    "x-stainless-timeout",
    "x-stainless-read-timeout",
)


@dataclass(frozen=True)
class WireRequest:
    """One request, in its wire format."""

    path: str
    headers: Mapping[str, str]
    body: Json
    encode: Callable[[Json], bytes] = encode
    agents_settings: Json | None = None  # as it wrote them, if the request is an external agent's


class Transport:
    """Sends requests through the endpoint's SDK, once each. Every failure is a ModelError."""

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        """Raises InputError."""
        kind = endpoint_kind(spec)
        self._spec = spec
        self._endpoint = endpoint
        self._url_suffix = kind.url_suffix
        self._sdk = import_module(kind.sdk)
        self._own_headers = dict(endpoint.headers)
        options: Json = {
            "base_url": endpoint.base_url,
            "max_retries": 0,
            "timeout": httpx2.Timeout(spec.stall_timeout, connect=_CONNECT_SECONDS),
        }
        if cloud := endpoint.cloud:
            self._client = cloud.client(endpoint.key, **options)
        else:
            # Given no key, an SDK would search the machine for one, or refuse to start.
            key = endpoint.key or "none"
            self._client = getattr(self._sdk, kind.client_class)(api_key=key, **options)
            # The SDK sends a bearer token, and a proxy may read only the other header.
            if kind.key_header and not endpoint.key_variable.endswith("_AUTH_TOKEN"):
                self._own_headers.setdefault(kind.key_header, key)
        self._login_errors = cloud.login_errors if cloud else ()
        passing = cloud.passing_errors if cloud else ()
        self._lost_errors: tuple[type[Exception], ...] = (httpx2.HTTPError, *passing)
        self._omitted_headers = {
            name.lower(): self._sdk.Omit()
            for name in (*self._client.default_headers, *_PER_REQUEST_HEADERS)
            if name.lower() not in _ESSENTIAL_HEADERS
        }

    async def send(
        self, request: WireRequest, reader: StreamReader, sink: ReplySink | None
    ) -> None:
        """Post a request, and give each event of its reply to `reader`.

        `sink` also gets the reply, byte for byte but for the events that `reader` corrects.
        """
        is_streamed = request.body.get("stream")
        async with self._post(request, reader.progress) as response:
            if not is_streamed:
                await self._read_whole(request, response, reader, sink)
                return
            if request.agents_settings is None:
                await self._require_a_stream(response)
            async with aclosing(_server_sent_events(response)) as chunks:
                await self._read_stream(request, response, chunks, reader, sink)
                # A connection can be used again only if all of it was read.
                with suppress(TimeoutError, httpx2.HTTPError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        async for _ in chunks:
                            pass

    async def look_up(self, path: str, *, must_exist: bool = False) -> Json:
        """A free GET, or {} if the server cannot say. Raises Rejected where that is certain."""
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                page = await self._client.get(
                    path.removeprefix(self._url_suffix),
                    cast_to=object,
                    options={"headers": self._own_headers},
                )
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
        self, request: WireRequest, progress: Progress
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. Also translates the errors in reading it."""
        path = request.path.removeprefix(self._url_suffix)
        headers: Mapping[str, object] = request.headers
        if cloud := self._endpoint.cloud:
            path, headers = cloud.address(request.body, request.headers)
        elif request.agents_settings is not None:
            headers = self._omitted_headers | {**headers, "content-type": "application/json"}
        # `from None` throughout: an SDK's exception can quote the key.
        try:
            async with await self._client.post(
                path,
                content=request.encode(request.body),
                cast_to=object,
                options={"headers": {**headers, **self._own_headers}},
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            ) as stream:
                progress.accepted = True
                try:
                    yield stream.response
                except MALFORMED as error:
                    raise unreadable(self._endpoint, error) from None
                except ModelError as error:
                    # A request that is turned down before a word is written is not billed.
                    has_begun = progress.usage or progress.received
                    progress.refused = not (isinstance(error, Unavailable) or has_begun)
                    raise
        except self._sdk.APIStatusError as error:
            progress.refused = True
            raise self._failure(error.response, error.body) from None
        except self._sdk.APIConnectionError as error:
            raise self._lost(error.__cause__ or error, progress) from None
        except self._lost_errors as error:
            raise self._lost(error, progress) from None
        except self._login_errors as error:
            assert cloud
            progress.refused = True
            said = f"The request could not be signed: {quote(self._endpoint, str(error))}"
            raise Rejected(said, cloud.login_advice) from None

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

    async def _read_whole(
        self,
        request: WireRequest,
        response: httpx2.Response,
        reader: StreamReader,
        sink: ReplySink | None,
    ) -> None:
        format = format_at(request.path)
        data = await response.aread()
        whole = json.loads(data)
        if error := format.error_in(whole):
            raise self._failure(response, error)
        for event in format.as_events(whole):
            reader.take(event)
        if closing := reader.closing_event():
            reader.take(closing)
        if sink:
            sink.hold(encode(whole) if reader.edited else data)

    async def _read_stream(
        self,
        request: WireRequest,
        response: httpx2.Response,
        chunks: AsyncIterator[bytes],
        reader: StreamReader,
        sink: ReplySink | None,
    ) -> None:
        format = format_at(request.path)
        async for chunk in chunks:
            lines = (line[5:] for line in chunk.splitlines() if line.startswith(b"data:"))
            data = b"\n".join(lines).strip() or chunk.strip()
            if data.startswith(b"{"):
                event = json.loads(data.decode(errors="replace"))
                reader.edited = False
                if (error := format.error_in(event)) and not reader.recover(event):
                    raise self._failure(response, error)
                reader.take(event)
                if not sink or format.is_unrequested(event, request.agents_settings or {}):
                    continue
                chunk = format.frame(event) if reader.edited else chunk
            elif data == b"[DONE]" and (closing := reader.closing_event()):
                reader.take(closing)
                chunk = format.frame(closing) + chunk
            if sink and reader.stop:
                sink.hold(chunk)
            elif sink:
                sink.send(chunk)
            if data == b"[DONE]":
                return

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
            self._own_headers["connection"] = "close"
        return outage(self._endpoint, what)


async def _server_sent_events(response: httpx2.Response) -> AsyncGenerator[bytes]:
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
