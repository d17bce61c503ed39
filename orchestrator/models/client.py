"""A model behind an API: its formats write and read, and the transport sends."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote, urlsplit

from orchestrator.journal.state.raw_request import Item, RawRequest
from orchestrator.journal.state.thread import without_thinking
from orchestrator.messages import Message, Reply
from orchestrator.models.base import Completion, ModelLimits, ModelRequest, Progress, Rejected
from orchestrator.models.endpoint import Endpoint, Route, endpoint_kind
from orchestrator.models.errors import MALFORMED, outage, unreadable
from orchestrator.models.formats import FORMATS, format_at
from orchestrator.models.formats.base import RequestOptions, WireFormat, end_of
from orchestrator.models.listings import listed_window
from orchestrator.models.reply import build_reply, call_ids
from orchestrator.models.transport import Transport, WireRequest
from orchestrator.models.wire import OUTPUT_LIMITS, Json, check_extra, count, with_extra

# llama.cpp also gives n_ctx_train, which is what the model could take and not what it was given.
_WINDOWS = (
    *("max_input_tokens", "max_model_len", "meta.n_ctx", "n_ctx", "context_length"),
    *("max_context_length", "context_window"),
)
_OUTPUTS = (
    "max_tokens",
    "max_output_tokens",
    "top_provider.max_completion_tokens",
    "max_completion_tokens",
)
# What would keep a note from being plain text, or cut it short.
_SHAPING = ("response_format", "text", "stop", "stop_sequences", "max_output_tokens")


class ModelClient:
    """The Model for both kinds of agent. An external agent's thread goes as that agent wrote it."""

    def __init__(self, endpoint: Endpoint, route: Route, options: RequestOptions) -> None:
        """Raises InputError."""
        check_extra(options.spec)
        self._spec = options.spec
        self._endpoint = endpoint
        self._options = options
        self._transport = Transport(options.spec, endpoint)
        known = options.profile.limits
        self._known = known if known.context_window else ModelLimits(listed_window(route))
        # A port in a variable is often a tunnel's, which changes while the provider does not.
        self._server = endpoint.host if self._spec.base_url else urlsplit(route.base_url).hostname

    async def limits(self) -> ModelLimits:
        """From whichever of the task, the server and our own tables can tell them."""
        entry = {} if self._endpoint.cloud else await self._servers_entry()
        if entry.get("lifecycle") == "retired":
            name = self._spec.name
            raise Rejected(f"{name} has been retired. Put a current model in model.name.")
        return ModelLimits(
            self._spec.context_window or _first(entry, _WINDOWS) or self._known.context_window,
            _first(entry, _OUTPUTS) or self._known.max_output,
        )

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        raw = request.raw
        format = format_at(raw.path) if raw else FORMATS[self._spec.effective_api]
        origin = f"{self._spec.name} at {self._server}{format.path}"
        request = replace(
            request,
            messages=_as_seen_by(origin, request.messages),
            unsent=_as_seen_by(origin, request.unsent),
        )
        outgoing = self._forwarded(format, raw, request) if raw else self._own(format, request)
        reader = format.reader(progress, call_ids(request.messages))
        await self._transport.send(outgoing, reader, request.sink)
        if reader.aborted:
            raise outage(self._endpoint, f"gave up on the reply ({reader.aborted})")
        if reader.stop is None:
            raise outage(self._endpoint, "ended its stream before the reply was complete")
        is_at_limit = progress.usage and progress.usage.output >= request.max_tokens
        stop = "length" if reader.is_stop_guessed and is_at_limit else reader.stop
        try:
            reply = build_reply(reader.blocks(), stop, (), origin)
        except MALFORMED as error:
            raise unreadable(self._endpoint, error) from None
        cost = None if self._spec.price else progress.billed
        return Completion(reply, progress.usage, cost, reader.refusal)

    async def close(self) -> None:
        await self._transport.close()

    async def _servers_entry(self) -> Json:
        name = self._spec.name
        official = self._endpoint.official
        entry: Json = {}
        if official or endpoint_kind(self._spec).describes_models:
            path = f"/v1/models/{quote(name, safe='')}"
            entry = await self._transport.look_up(path, must_exist=official)
        if not official and not _first(entry, _WINDOWS):
            entry = _listed(await self._transport.look_up("/v1/models"), name) or entry
        return entry

    def _own(self, format: WireFormat, request: ModelRequest) -> WireRequest:
        body = with_extra(format.write_body(request, self._options), self._spec.extra)
        return WireRequest(format.path, format.headers(self._options), body)

    def _forwarded(self, format: WireFormat, raw: RawRequest, request: ModelRequest) -> WireRequest:
        body: Json = {format.history_key: _extended(raw, request.unsent)}
        body |= with_extra(raw.settings, self._spec.extra) | {"model": self._spec.name}
        if request.sink is None:  # the question is the supervisor's
            body = {k: v for k, v in body.items() if k not in (*_SHAPING, *OUTPUT_LIMITS)}
            if body.get("tool_choice") not in ("auto", {"type": "auto"}):
                body.pop("tool_choice", None)
        format.adapt(body, request, self._options)
        format.limit_reply(body, request.max_tokens, self._options)
        encode = partial(format.encode_forwarded, options=self._options)
        headers = {**format.agents_headers, **raw.headers}
        return WireRequest(raw.path, headers, body, encode, raw.settings)


def _as_seen_by(origin: str, messages: Sequence[Message]) -> list[Message]:
    """Without what another provider attached. A reply with no origin may go to any."""
    ours = ("", origin)
    return [
        without_thinking(m) if isinstance(m, Reply) and m.origin not in ours else m
        for m in messages
    ]


def _extended(raw: RawRequest, unsent: Sequence[Message]) -> list[Item | Json]:
    format = format_at(raw.path)
    added = format.write_items(unsent)
    at = len(raw.items) if added and format.is_reply(added[0]) else end_of(raw.items)
    return [*raw.items[:at], *added, *raw.items[at:]]


def _listed(page: Json, name: str) -> Json:
    data = page.get("data")
    entries = [entry for entry in data if isinstance(entry, dict)] if isinstance(data, list) else []
    # llama.cpp serves its one model under any name.
    only = entries[0] if len(entries) == 1 else {}
    return next((entry for entry in entries if entry.get("id") == name), only)


def _first(entry: Json, paths: tuple[str, ...]) -> int | None:
    return next(filter(None, (count(entry, path) for path in paths)), None)
